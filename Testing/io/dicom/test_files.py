"""A study as it is downloaded or burnt to a disc, and as its pixels are stored."""

import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile

import numpy as np
import pydicom
import pytest
from makers import assert_same_scan, dicom, small_scan
from studies import as_series, flat, saved, slices_of, tagged

from ConformalSegLib import InputError, read_scan
from ConformalSegLib.io.dicom import files
from ConformalSegLib.io.dicom.headers import read_header

CINE = small_scan((3, 4, 21, 17))
IMAGES = flat(slices_of(CINE))


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "download").mkdir()
    with zipfile.ZipFile(tmp_path / "download/Study.ZIP", "w", zipfile.ZIP_DEFLATED) as zipped:
        for file in saved(tmp_path / "plain", IMAGES).iterdir():
            zipped.write(file, f"../DICOM/Müller/{file.name}")
            zipped.writestr(f"__MACOSX/._{file.name}", b"\0\5\26\7")
    return tmp_path / "download/Study.ZIP"


def test_a_zip_is_read_without_being_unpacked(archive, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(archive.parent / "no such folder"))
    for path in (archive, archive.parent):
        scan = read_scan(path)
        assert_same_scan(scan, CINE)
        assert scan.notes == ()
    assert list(archive.parent.iterdir()) == [archive]
    assert read_header(pickle.loads(pickle.dumps(scan)).dicom_files[2][1]).InstanceNumber == 6


@pytest.mark.parametrize("fault", ["cut short", "changed", "password", "limit"])
def test_a_zip_that_cannot_be_read_is_refused_with_the_cause(archive, monkeypatch, fault):
    content = bytearray(archive.read_bytes())
    if fault == "cut short":
        del content[-500:]
    elif fault == "changed":
        content[300] ^= 0xFF
    elif fault == "password":
        content[content.index(b"PK\1\2") + 8] |= 1
    else:
        monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1000)
    archive.write_bytes(content)
    with pytest.raises(InputError, match=f"Study.ZIP .*{fault if fault in ('password', 'limit') else 'damaged'}"):
        read_scan(archive)


def test_another_archive_is_named_with_the_remedy(tmp_path):
    packed = shutil.make_archive(tmp_path / "study", "gztar", saved(tmp_path / "plain", IMAGES))
    with pytest.raises(InputError, match=r"only these files: \.tar .*Unpack"):
        read_scan(packed)


def test_a_dicomdir_gives_the_files_that_it_lists(tmp_path):
    dated = tagged(IMAGES, PatientName="", StudyDate="20240331", StudyTime="1015")
    names = [f"DICOM/{file.name}" for file in saved(tmp_path / "DICOM", dated).iterdir()]
    subprocess.run(["dcmmkdir", "+I", "-Nxc", "-Nec", "-Nrc", *names], cwd=tmp_path, check=True, capture_output=True)
    assert read_scan(tmp_path).notes == ()
    dicom(tmp_path / "another download", small_scan(), PatientID="other")
    (tmp_path / "DICOM").rename(tmp_path / "dicom")
    scan = read_scan(tmp_path / "DICOMDIR")
    assert_same_scan(scan, CINE)
    assert scan.notes == ()
    (tmp_path / "dicom/IM0011").unlink()
    with pytest.raises(InputError, match=r"1 of the 12 files .* DICOM/IM0011"):
        read_scan(tmp_path / "DICOMDIR")


def test_12_bit_jpeg_is_read_quietly_and_leaves_nothing_behind(tmp_path, capfd, monkeypatch):
    for file in saved(tmp_path / "study", tagged(IMAGES, BitsStored=12, HighBit=11)).iterdir():
        subprocess.run(["dcmcjpeg", "+ee", "+bt", "+q", "100", "+un", file, file], check=True, capture_output=True)
    assert pydicom.dcmread(file).file_meta.TransferSyntaxUID == pydicom.uid.JPEGExtended12Bit
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    np.testing.assert_allclose(read_scan(tmp_path / "study").voxels, CINE.voxels, atol=6)
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["study"]


def test_monochrome1_is_turned_round(tmp_path):
    inverted = tagged(
        IMAGES,
        PhotometricInterpretation="MONOCHROME1",
        PixelData=lambda index: (4095 - IMAGES[index].pixel_array).tobytes(),
    )
    assert_same_scan(read_scan(saved(tmp_path, inverted)), CINE)


def test_a_half_copied_file_of_another_series_does_not_matter(tmp_path):
    saved(tmp_path, IMAGES + as_series(IMAGES[:1], 2, "localizer"))
    (tmp_path / "IM0012").write_bytes((tmp_path / "IM0012").read_bytes()[:-100])
    assert_same_scan(read_scan(tmp_path), CINE)


def test_uids_with_leading_zeros_are_read_and_exported_quietly(tmp_path, model, phantom):
    dicom(tmp_path / "in", phantom, StudyInstanceUID="1.2.03", FrameOfReferenceUID="1.2.04")
    command = ["predict", tmp_path / "in", "--model", model.folder, "--out", tmp_path / "out", "--dicom"]
    run = subprocess.run([sys.executable, "-m", "ConformalSegLib", *command], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert "UI" not in run.stdout


def test_a_linked_folder_is_read_and_a_broken_link_is_counted(tmp_path):
    study = saved(tmp_path / "study", IMAGES[:9])
    (study / "added").symlink_to(saved(tmp_path / "archive", IMAGES[9:]))
    (study / "up").symlink_to(tmp_path)
    (study / "not fetched").symlink_to(tmp_path / "nowhere")
    scan = read_scan(study)
    assert_same_scan(scan, CINE)
    assert scan.notes == ("Left out 1 file with no image to measure: broken link (1).",)
