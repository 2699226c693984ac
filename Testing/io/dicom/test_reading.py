from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from makers import assert_same_scan, dicom, enhanced_dicom, rotated, small_scan
from pydicom.uid import ImplicitVRLittleEndian, RLELossless
from studies import flat, saved, slices_of, spoilt

from ConformalSegLib import Grid, InputError, read_scan

VOLUME, CINE = small_scan(), small_scan((5, 6, 21, 17))


def test_slice_spacing_comes_from_positions_not_thickness(tmp_path):
    dicom(tmp_path, VOLUME, SliceThickness=8, SpacingBetweenSlices=2)
    assert_same_scan(read_scan(tmp_path), VOLUME)


@pytest.mark.parametrize("slices_a_series", [None, 1, 2])
@pytest.mark.parametrize("timed", [True, False])
def test_a_shuffled_cine_among_scouts_and_strays_is_grouped_rightly(tmp_path, slices_a_series, timed):
    dicom(tmp_path / "deep/inside", CINE, slices_a_series, timed=timed)
    dicom(
        tmp_path,
        replace(VOLUME, grid=rotated(VOLUME.grid, (90, 0, 0))),
        first_series=20,
        SeriesDescription="3-plane Localizer",
    )
    long_axis = small_scan((5, 1, 21, 17))
    dicom(
        tmp_path, replace(long_axis, grid=rotated(long_axis.grid, (0, 90, 0))), first_series=21, SeriesDescription="4ch"
    )
    for name, content in {"notes.txt": b"hello", ".DS_Store": b"\0\0\0\1Bud1" * 40, "empty": b""}.items():
        (tmp_path / name).write_bytes(content)
    scan = read_scan(tmp_path)
    assert_same_scan(scan, CINE)
    assert scan.frame_times_ms == (tuple(42.5 * np.arange(5)) if timed else None)


def test_enhanced_files_are_read_whole_or_a_slice_each(tmp_path):
    assert_same_scan(read_scan(enhanced_dicom(tmp_path / "whole.dcm", CINE, range(6))), CINE)
    for index in range(6):
        enhanced_dicom(tmp_path / f"slices/{7 * index % 6}", CINE, [index])
    assert_same_scan(read_scan(tmp_path / "slices"), CINE)


@pytest.mark.parametrize("scan", [VOLUME, CINE])
@pytest.mark.parametrize("slices_a_series", [None, 1])
def test_a_missing_slice_is_refused_by_position(tmp_path, scan, slices_a_series):
    for (_, index), path in dicom(tmp_path, scan, slices_a_series).items():
        if index == 2:
            path.unlink()
    with pytest.raises(InputError, match=r"slices at .* mm are 20.0 mm apart.*missing"):
        read_scan(tmp_path)


@pytest.mark.parametrize("scan", [VOLUME, CINE])
@pytest.mark.parametrize("index", [0, 3])
def test_another_image_under_the_same_header_is_refused_by_position(tmp_path, scan, index):
    slices = slices_of(scan)
    saved(tmp_path, flat(slices) + spoilt(slices[index][:1]))
    with pytest.raises(InputError, match=rf"slice {index + 1} \(series 1, at .* mm\) is repeated"):
        read_scan(tmp_path)


@pytest.mark.parametrize("slices_a_series", [None, 1])
def test_an_end_slice_with_one_frame_left_is_refused_not_dropped(tmp_path, slices_a_series):
    files = dicom(tmp_path, CINE, slices_a_series)
    for frame in range(1, 5):
        files[frame, 5].unlink()
    with pytest.raises(InputError, match="misses frames"):
        read_scan(tmp_path)


def test_an_end_slice_planned_a_little_askew_is_refused_not_dropped(tmp_path):
    for (_, index), path in dicom(tmp_path, CINE, slices_a_series=1).items():
        if index == 5:
            file = pydicom.dcmread(path)
            file.ImageOrientationPatient = [
                f"{x:.6f}" for x in rotated(CINE.grid, (2, 0, 0)).direction[:, :2].T.ravel()
            ]
            file.save_as(path)
    with pytest.raises(InputError, match="degrees"):
        read_scan(tmp_path)


@pytest.mark.parametrize("kept", [0.3, 0.9])
def test_a_half_copied_end_slice_is_refused_not_dropped(tmp_path, kept):
    path = dicom(tmp_path, VOLUME)[0, 5]
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        read_scan(tmp_path)


def test_slices_that_drift_sideways_are_refused(tmp_path):
    affine = VOLUME.grid.affine.copy()
    affine[:3, 2] += affine[:3, 0]
    for (_, index), path in dicom(tmp_path, VOLUME).items():
        file = pydicom.dcmread(path)
        file.ImagePositionPatient = [f"{x:.4f}" for x in (affine @ (0, 0, index, 1))[:3]]
        file.save_as(path)
    with pytest.raises(InputError, match="sheared"):
        read_scan(tmp_path)


@pytest.mark.parametrize("other", [{}, {"PatientID": "another"}])
def test_two_stacks_are_listed_and_can_be_chosen(tmp_path, other):
    second = small_scan((5, 6, 21, 17), seed=1)
    dicom(tmp_path, CINE)
    dicom(tmp_path, second, first_series=8, **other)
    with pytest.raises(InputError, match=r"--series:\n  1: series 1.*\n  2: series 8.*17 x 21 x 6, 5 frame"):
        read_scan(tmp_path)
    assert_same_scan(read_scan(tmp_path, series=2), second)


def test_two_sequences_on_neighbouring_slices_are_not_joined(tmp_path):
    beyond = CINE.grid.affine.copy()
    beyond[:, 3] += 6 * beyond[:, 2]
    dicom(tmp_path, CINE)
    dicom(tmp_path, replace(CINE, grid=Grid(CINE.grid.shape, beyond)), first_series=8, SeriesDescription="tagging")
    with pytest.raises(InputError, match=r"continues the stack, but the names .* Choose one"):
        read_scan(tmp_path)
    scan = read_scan(tmp_path, series=1)
    assert_same_scan(scan, CINE)
    assert "series 8 'tagging' (tagging, 30)" in scan.notes[0]


def test_compression_implicit_vr_and_a_missing_preamble(tmp_path):
    for (_, index), path in dicom(tmp_path, VOLUME).items():
        file = pydicom.dcmread(path)
        if index % 2:
            file.compress(RLELossless)
        else:
            file.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        if index == 0:
            file.preamble = None
            del file.file_meta
        file.save_as(path, implicit_vr=index % 2 == 0)
    assert_same_scan(read_scan(tmp_path), VOLUME)


def test_lossless_jpeg_and_a_rescale(tmp_path):
    for (_, index), path in dicom(tmp_path, VOLUME, RescaleSlope=2, RescaleIntercept=-5).items():
        if index % 2:
            file = pydicom.dcmread(path)
            sitk.WriteImage(
                sitk.GetImageFromArray(file.pixel_array), path, True, imageIO="GDCMImageIO", compressor="JPEG"
            )
            packed = pydicom.dcmread(path)
            assert "JPEG Lossless" in packed.file_meta.TransferSyntaxUID.name
            file["PixelData"], file.file_meta.TransferSyntaxUID = (
                packed["PixelData"],
                packed.file_meta.TransferSyntaxUID,
            )
            file.save_as(path)
    assert_same_scan(read_scan(tmp_path), replace(VOLUME, voxels=2 * VOLUME.voxels - 5))


def test_slices_named_by_hand_are_joined(tmp_path):
    for (_, index), path in dicom(tmp_path, CINE, slices_a_series=1).items():
        file = pydicom.dcmread(path)
        file.SeriesDescription = ("SA base", "SA mid", "SA apex")[index // 2]
        file.save_as(path)
    assert_same_scan(read_scan(tmp_path), CINE)


@pytest.mark.parametrize(
    ("size", "weight", "expected"), [(1.8, 75, (180, 75)), (0, 0, (None, None)), (180, 75, (None, 75))]
)
def test_height_and_weight_are_taken_only_if_plausible(tmp_path, size, weight, expected):
    dicom(tmp_path, VOLUME, PatientSize=size, PatientWeight=weight)
    scan = read_scan(tmp_path)
    assert (scan.height_cm, scan.weight_kg) == expected


def test_a_real_cine(sunnybrook):
    scan = read_scan(sunnybrook)
    assert scan.voxels.shape == (20, 10, 256, 256)
    np.testing.assert_allclose(scan.grid.spacing_mm, (8, 1.289, 1.289), atol=1e-3)
    steps = [np.abs(scan.voxels - np.roll(scan.voxels, shift, 0)).mean() for shift in (1, 2, 5)]
    assert steps == sorted(steps), "neighbouring frames are the most alike"
