import gzip
import tracemalloc
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from makers import LPS_RAS, assert_same_scan, dicom, figures, nifti, nrrd, small_scan, written

from ConformalSegLib import Grid, InputError, read_scan
from ConformalSegLib.reports import wording

SCAN = small_scan()


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".nhdr"])
@pytest.mark.parametrize("spell", [str.lower, str.upper, str.title])
def test_each_format_in_any_letter_case_gives_the_same_scan(tmp_path, suffix, spell):
    folder = tmp_path / "Zoë's scans 心臓"
    folder.mkdir()
    path = written(folder / f"scan{suffix}", SCAN).rename(folder / f"scan{spell(suffix)}")
    assert_same_scan(read_scan(path), SCAN)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "uint16", "int32", "int64", "float32", "float64", "thousandfold", "dicom"]
)
def test_type_scale_and_format_do_not_change_the_result(tmp_path, model, phantom, dtype):
    plain = replace(phantom, voxels=(phantom.voxels // 16).clip(0, 127))
    if dtype == "dicom":
        dicom(tmp_path, plain)
    else:
        nifti(
            tmp_path / "a.nii",
            plain.voxels * 1000.0 if dtype == "thousandfold" else plain.voxels.astype(dtype),
            plain.grid,
        )
    scan = read_scan(tmp_path if dtype == "dicom" else tmp_path / "a.nii")
    np.testing.assert_allclose(*(figures(model.bounds(model.predict(each))) for each in (scan, plain)), rtol=1e-3)
    assert scan.fingerprint == plain.fingerprint


def test_a_unit_sform_yields_to_pixdim(tmp_path):
    path = nifti(
        tmp_path / "a.nii", SCAN.voxels, Grid.of(SCAN.grid.shape, (1, 1, 1)), pixdim=[1, 1.5, 1.25, 10, 1, 1, 1, 1]
    )
    np.testing.assert_allclose(read_scan(path).grid.spacing_mm, (10, 1.25, 1.5))


def test_two_spacings_that_disagree_are_refused(tmp_path):
    with pytest.raises(InputError, match="two voxel spacings"):
        read_scan(nifti(tmp_path / "a.nii", SCAN.voxels, SCAN.grid, pixdim=[1, 1, 1, 1, 1, 1, 1, 1]))


def sheared(amount):
    affine = SCAN.grid.affine.copy()
    affine[:3, 2] += amount * 10 * SCAN.grid.direction[:, 0]
    return Grid(SCAN.grid.shape, affine)


@pytest.mark.parametrize("write", [nifti, nrrd])
def test_a_slight_skew_is_read_and_a_real_shear_refused(tmp_path, write):
    path = tmp_path / ("a.nii" if write is nifti else "a.nrrd")
    assert read_scan(write(path, SCAN.voxels, sheared(4e-4))).grid.voxel_ml == pytest.approx(
        SCAN.grid.voxel_ml, rel=1e-5
    )
    with pytest.raises(InputError, match="sheared"):
        read_scan(write(path, SCAN.voxels, sheared(0.2)))


def test_a_square_qform_does_not_hide_a_sheared_sform(tmp_path):
    with pytest.raises(InputError, match="sheared"):
        read_scan(nifti(tmp_path / "a.nii", SCAN.voxels, sheared(0.2), qform_code=1))


def test_one_frame_is_a_volume_and_more_are_a_cine(tmp_path):
    cine = small_scan((3, 6, 21, 17))
    assert_same_scan(read_scan(nifti(tmp_path / "one.nii", SCAN.voxels[None], SCAN.grid)), SCAN)
    assert_same_scan(read_scan(nifti(tmp_path / "cine.nii.gz", cine.voxels, cine.grid)), cine)
    assert_same_scan(read_scan(written(tmp_path / "cine.nrrd", cine)), cine)
    for kind in ("list", "time"):
        assert_same_scan(read_scan(nrrd(tmp_path / "cine.seq.nrrd", cine.voxels, cine.grid, kind)), cine)


@pytest.mark.parametrize("slices", [1, 2, 3])
def test_a_few_slices_are_slices_and_not_applicable(tmp_path, model, phantom, slices):
    voxels = phantom.voxels[11 : 11 + slices]
    scan = read_scan(nifti(tmp_path / "a.nii", voxels, Grid(voxels.shape, phantom.grid.affine)))
    assert scan.voxels.shape == voxels.shape
    assert "number of slices" in wording.verdict(model.bounds(model.predict(scan)))


def test_colour_vector_and_label_input_is_refused(tmp_path):
    colour = np.stack([SCAN.voxels.astype(np.uint8)] * 3)
    sitk.WriteImage(sitk.GetImageFromArray(np.moveaxis(colour, 0, -1), isVector=True), tmp_path / "vector.nii")
    for path in (tmp_path / "vector.nii", nrrd(tmp_path / "rgb.nrrd", colour, SCAN.grid, "RGB-color")):
        with pytest.raises(InputError, match="colour, vector"):
            read_scan(path)
    with pytest.raises(InputError, match="label map"):
        read_scan(nifti(tmp_path / "label.nii", SCAN.voxels % 4, SCAN.grid))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd"])
def test_one_voxel_that_is_not_finite_is_refused(tmp_path, name, value):
    voxels = SCAN.voxels.astype(np.float32)
    voxels[3, 4, 5] = value
    with pytest.raises(InputError, match="NaN or infinite"):
        read_scan((nrrd if name == "a.nrrd" else nifti)(tmp_path / name, voxels, SCAN.grid))


def test_a_constant_image_is_refused(tmp_path):
    with pytest.raises(InputError, match="constant"):
        read_scan(nifti(tmp_path / "a.nii", SCAN.voxels * 0, SCAN.grid))


def test_a_spacing_of_zero_is_refused(tmp_path):
    with pytest.raises(InputError, match="spacing of zero"):
        read_scan(nifti(tmp_path / "a.nii", SCAN.voxels, SCAN.grid, sform_code=0, pixdim=[1, 1.5, 1.25, 0, 1, 1, 1, 1]))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_file_cut_short_is_refused_by_name(tmp_path, name, kept):
    path = written(tmp_path / name, SCAN)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=rf"{name} is (empty|damaged)"):
        read_scan(path)


def test_a_header_that_claims_100_gb_is_refused_before_allocating(tmp_path):
    huge = nifti(tmp_path / "a.nii", SCAN.voxels, SCAN.grid, dim=[3, 4000, 4000, 3200, 1, 1, 1, 1])
    other = nrrd(tmp_path / "a.nrrd", SCAN.voxels, SCAN.grid)
    other.write_bytes(other.read_bytes().replace(b"17 21 6", b"4000 4000 3200"))
    tracemalloc.start()
    for path in (huge, other):
        with pytest.raises(InputError, match="above the limit"):
            read_scan(path)
    assert tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()


def test_a_compressed_file_is_not_confused_with_its_plain_namesake(tmp_path):
    other = nifti(tmp_path / "a.nii", small_scan(seed=1).voxels, SCAN.grid)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(nifti(tmp_path / "b.nii", SCAN.voxels, SCAN.grid).read_bytes()))
    assert other.exists()
    assert_same_scan(read_scan(tmp_path / "a.nii.gz"), SCAN)


def test_big_endian_nifti_with_an_extension_and_a_slope(tmp_path):
    header = nibabel.Nifti1Header(endianness=">")
    image = nibabel.Nifti1Image(SCAN.voxels.T / 7, LPS_RAS @ SCAN.grid.affine, header, dtype="int16")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"written by another tool"))
    image.to_filename(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(read_scan(tmp_path / "a.nii.gz").voxels, SCAN.voxels / 7, atol=0.01)


def test_what_is_no_scan_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path, reason in (
        (tmp_path / "gone.nii", "does not exist"),
        (tmp_path / "notes.txt", "NIfTI"),
        (tmp_path, "DICOM"),
    ):
        with pytest.raises(InputError, match=reason):
            read_scan(path)


def test_a_folder_that_has_lost_a_frame_is_at_fault(tmp_path):
    cine = small_scan((6, 3, 21, 17))
    for number in range(6):
        written(tmp_path / f"frame{number + 1:02}.nii", cine.frame(number))
    assert read_scan(tmp_path).faults == ()
    (tmp_path / "frame03.nii").unlink()
    assert "after frame 2" in read_scan(tmp_path).faults[0]
