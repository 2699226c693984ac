"""Files as converters write them, names that ITK cannot open, and writes that fall short."""

import os
import resource
import signal
import tempfile

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from makers import LPS_RAS, assert_same_scan, dicom, nifti, small_scan, written

from ConformalSegLib import InputError, read_scan
from ConformalSegLib.io import itk_paths

SCAN, CINE = small_scan(), small_scan((6, 4, 21, 17))
NOT_UTF8 = os.fsdecode("Müller".encode("latin-1"))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("order", "<>")
def test_nifti_2_is_read(tmp_path, name, order):
    header = nibabel.Nifti2Header(endianness=order)
    image = nibabel.Nifti2Image(CINE.voxels.T, LPS_RAS @ CINE.grid.affine, header, dtype="int16")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"written by another tool"))
    image.to_filename(tmp_path / name)
    assert_same_scan(read_scan(tmp_path / name), CINE)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:400])
    with pytest.raises(InputError, match="cut short"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("name", ["cine.seq.nrrd", "cine.nii.gz", "cine.mha"])
def test_frames_stored_as_the_components_of_a_vector_are_a_cine(tmp_path, name):
    image = sitk.GetImageFromArray(np.moveaxis(CINE.voxels, 0, -1), isVector=True)
    image.CopyInformation(sitk.ReadImage(written(tmp_path / "frame.nrrd", CINE.frame(0))))
    sitk.WriteImage(image, tmp_path / name)
    assert_same_scan(read_scan(tmp_path / name), CINE)


@pytest.mark.parametrize(
    "name", [lambda n: f"cine_t{37 * n}" if n else "cine", lambda n: f"patient7_frame{n + 8}", lambda n: f"Phase {n}"]
)
def test_a_folder_with_a_file_for_each_frame_is_a_cine(tmp_path, name):
    for number, frame in enumerate(CINE.voxels):
        nifti(tmp_path / f"{name(number)}.nii", frame, CINE.grid)
        (tmp_path / f"{name(number)}.json").write_text("{}")
    scan = read_scan(tmp_path)
    assert_same_scan(scan, CINE)
    assert scan.notes[0].startswith("Read 6 files as the frames")
    nifti(tmp_path / f"{name(3)}.nii", SCAN.voxels, SCAN.grid)
    with pytest.raises(InputError, match="not a volume on the grid"):
        read_scan(tmp_path)


def test_a_folder_of_patients_is_no_cine(tmp_path):
    for number, frame in enumerate(CINE.voxels):
        nifti(tmp_path / f"patient{number}.nii", frame, CINE.grid)
    with pytest.raises(InputError, match=r"NIfTI.*Give one of them"):
        read_scan(tmp_path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", "DICOM"])
@pytest.mark.parametrize(("name", "encoding"), [(NOT_UTF8, "utf-8"), ("Müller", "cp1252")], ids=["Linux", "Windows"])
def test_a_name_that_itk_cannot_open_is_written_and_read(tmp_path, monkeypatch, suffix, name, encoding):
    monkeypatch.setattr(itk_paths, "SYSTEM_ENCODING", encoding)
    path = tmp_path / f"{name}{suffix}"
    (dicom if suffix == "DICOM" else written)(path, SCAN)
    scan = read_scan(path)
    assert_same_scan(scan, SCAN)
    assert b"ller" in scan.source.encode()


def test_where_no_plain_name_can_stand_in_the_cause_is_named(tmp_path, monkeypatch):
    (tmp_path / "plain").mkdir()
    for name in ("a.mhd", "a.nii"):
        written(tmp_path / "plain" / name, SCAN)
    folder = (tmp_path / "plain").rename(tmp_path / NOT_UTF8)
    with pytest.raises(InputError, match=r"M\\xfcller/a.mhd has letters in its path"):
        read_scan(folder / "a.mhd")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with pytest.raises(InputError, match="TMPDIR"):
        read_scan(folder / "a.nii")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("bytes_short", [3, 2000])
def test_a_short_write_raises_and_leaves_no_file(tmp_path, name, bytes_short):
    size = written(tmp_path / name, SCAN).stat().st_size
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - bytes_short, limits[1]))
    try:
        with pytest.raises(OSError, match="could not be written whole"):
            written(tmp_path / name, SCAN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not (tmp_path / name).exists()
