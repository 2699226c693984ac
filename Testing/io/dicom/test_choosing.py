"""A whole study in, the short-axis cine out."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
from makers import assert_same_scan, enhanced_dicom, small_scan
from pydicom.dataset import Dataset
from pydicom.uid import RawDataStorage
from scipy.spatial.transform import Rotation
from studies import as_series, flat, saved, series_each, slices_of, spoilt, tagged, with_private

from ConformalSegLib import Grid, InputError, read_scan
from ConformalSegLib.errors import SeveralStacks
from ConformalSegLib.io.dicom.reading import read_dicom_files


def facing(normal, shape, seed=0):
    scan, turn = small_scan(shape, seed), np.eye(4)
    turn[:3, :3] = Rotation.align_vectors([normal], [scan.grid.direction[:, 2]])[0].as_matrix()
    return replace(scan, grid=Grid(scan.grid.shape, turn @ scan.grid.affine))


SHORT_AXIS, FOUR_CHAMBER, AXIAL = (-0.55, 0.75, 0.35), (0.1, -0.35, 0.93), (0, 0, 1)
CINE = facing(SHORT_AXIS, (4, 6, 21, 17))
SLICES = slices_of(CINE, PatientName="Doe^Jane")
IMAGES, STILLS = flat(SLICES), flat(slices_of(facing(SHORT_AXIS, (6, 21, 17), seed=1)))
OTHERS = {
    "localizer": as_series(STILLS, 1, "localizer"),
    "two-chamber": as_series(flat(slices_of(facing((0.7, 0.6, 0), (4, 1, 21, 17)))), 2, "2ch"),
    "long-axis stack": as_series(flat(slices_of(facing(FOUR_CHAMBER, (4, 4, 21, 17)))), 3, "stack"),
    "axial cine": as_series(flat(slices_of(facing(AXIAL, (4, 7, 21, 17)))), 4, "RV"),
    "late enhancement": as_series(STILLS, 50, "SAX", InversionTime=300, CardiacNumberOfImages=1),
    "unmarked stills": as_series(STILLS, 51, "SAX", CardiacNumberOfImages=None),
    "perfusion": as_series(spoilt(IMAGES), 52, "SAX", ScanOptions="SR"),
    "tagging": as_series(spoilt(flat(SLICES[::2])), 55, "cine_tag"),
    "derived": as_series(spoilt(IMAGES), 53, "InlineVF", ImageType=["DERIVED", "SECONDARY", "M"]),
    "uncorrected": as_series(spoilt(IMAGES), 54, "cine_ND", ImageType=["ORIGINAL", "PRIMARY", "M", "ND"]),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name, images in OTHERS.items():
        saved(folder / name, images)
    each = series_each(SLICES)
    saved(folder / "spoilt", spoilt(each[2]))
    saved(folder / "cine", flat(each[:2] + each[3:5]))
    saved(folder / "added", as_series(each[5], 41, "Jane Doe, apex") + as_series(each[2], 40))
    saved(folder / "raw", tagged(IMAGES[:1], SOPClassUID=RawDataStorage, PixelData=None))
    (folder / "Jane Doe.pdf").write_bytes(b"%PDF")
    return folder


def test_a_whole_study_gives_its_short_axis_cine_unasked(study):
    scan = read_scan(study)
    assert_same_scan(scan, CINE)
    assert scan.acquisition.contrast is None


def test_what_is_left_out_is_counted_and_named_without_the_patient(study):
    notes = " ".join(read_scan(study).notes)
    assert f"left out {sum(map(len, OTHERS.values()))} other images" in notes
    for on_the_grid in ("1 'localizer' (scout, 6)", "50 'SAX' (inversion", "51 'SAX' (6)", "53 'InlineVF' (derived"):
        assert f"series {on_the_grid}" in notes
    assert "2 files with no image to measure: .pdf (1), Raw Data (1)" in notes
    for private in ("Jane", "Doe", str(study)):
        assert private not in notes


def test_every_other_stack_can_still_be_chosen_and_no_two_read_alike(study):
    with pytest.raises(SeveralStacks) as several:
        read_scan(study, series=0)
    choices = several.value.choices
    assert len(set(choices)) == len(choices) == len(OTHERS) + 2
    number = next(number for number, choice in enumerate(choices, 1) if choice.startswith("series 52"))
    assert read_scan(study, series=number).acquisition.contrast == "perfusion"


def test_only_the_cines_are_listed_when_there_are_several(tmp_path):
    saved(tmp_path, flat(OTHERS.values()) + as_series(IMAGES, 10) + as_series(spoilt(IMAGES), 60))
    with pytest.raises(SeveralStacks) as several:
        read_scan(tmp_path)
    assert [choice[:9] for choice in several.value.choices] == ["series 10", "series 60"]


def test_another_patients_cine_is_never_taken_unasked(tmp_path):
    with pytest.raises(SeveralStacks, match="patient 'other'"):
        read_scan(saved(tmp_path, OTHERS["late enhancement"] + tagged(IMAGES, PatientID="other")))


def test_a_cine_that_an_archive_marked_as_derived_still_wins(tmp_path):
    cine = as_series(IMAGES, 10, ImageType=["DERIVED", "SECONDARY"])
    assert_same_scan(read_scan(saved(tmp_path, cine + OTHERS["late enhancement"] + OTHERS["axial cine"])), CINE)


@pytest.mark.parametrize("chosen", ["cine", "spoilt", "added"])
def test_any_of_its_files_select_the_stack_with_its_added_and_retaken_slices(study, chosen):
    files = [path for path in study.rglob("*") if path.is_file()]
    assert_same_scan(read_dicom_files(files, prefer=sorted((study / chosen).iterdir())[:4]), CINE)


def test_the_users_choice_wins_over_the_cine(study):
    files = [str(path) for path in study.rglob("*") if path.is_file()]
    assert read_dicom_files(files, prefer=(study / "axial cine").iterdir()).voxels.shape == (4, 7, 21, 17)
    with pytest.raises(InputError, match="chosen files hold no"):
        read_dicom_files(files, prefer=(study / "raw").iterdir())


@pytest.mark.parametrize(
    "other",
    [
        tagged(IMAGES, ImageType=["ORIGINAL", "PRIMARY", "PHASE MAP", "P", "FFE"]),
        tagged(IMAGES, ImageType=["ORIGINAL", "PRIMARY", "R_FFE", "R", "FFE"]),
        as_series(IMAGES, 2, ImageType=["ORIGINAL", "PRIMARY", "I", "DIS2D"]),
        with_private(IMAGES, "GEMS_PARM_01", 0x0043, 0x2F, "SS", 1),
    ],
    ids=["Philips phase", "Philips real", "Siemens imaginary", "GE phase"],
)
def test_the_magnitude_is_taken_from_among_complex_images(tmp_path, other):
    scan = read_scan(saved(tmp_path, spoilt(other) + IMAGES))
    assert_same_scan(scan, CINE)
    assert "left out 24 other images" in scan.notes[0]
    assert read_scan(tmp_path, series=2).acquisition.contrast.endswith(" image")


def test_the_magnitude_is_taken_from_an_enhanced_file(tmp_path):
    file = pydicom.dcmread(enhanced_dicom(tmp_path / "both.dcm", CINE, range(6)))
    pixels, frames = file.pixel_array, tagged(list(file.PerFrameFunctionalGroupsSequence))
    file.PerFrameFunctionalGroupsSequence.extend(frames)
    for index, frame in enumerate(file.PerFrameFunctionalGroupsSequence):
        frame.MRImageFrameTypeSequence = tagged(
            [Dataset()], ComplexImageComponent="REAL" if index < 24 else "MAGNITUDE"
        )
    file.PixelData, file.NumberOfFrames = np.concatenate([pixels // 2, pixels]).tobytes(), 48
    file.save_as(tmp_path / "both.dcm")
    assert_same_scan(read_scan(tmp_path / "both.dcm"), CINE)


@pytest.mark.parametrize("second", [{"EchoNumbers": 2, "EchoTime": 3}, {"EchoTime": 3}])
def test_echoes_are_a_choice_that_names_them(tmp_path, second):
    saved(tmp_path, tagged(spoilt(IMAGES), **second) + tagged(IMAGES, EchoTime=1.5))
    with pytest.raises(SeveralStacks, match=r"1: .*echo.* 1.5 ms\n  2: .*echo.* 3 ms"):
        read_scan(tmp_path)
    assert_same_scan(read_scan(tmp_path, series=1), CINE)


def test_a_fetal_study_lists_its_stacks_in_their_order(tmp_path):
    stacks = [facing(normal, (6, 21, 17), seed) for seed, normal in enumerate((AXIAL, SHORT_AXIS, AXIAL))]
    for number, stack in enumerate(stacks, 2):
        saved(tmp_path, as_series(flat(slices_of(stack)), number, "t2_haste", ScanningSequence="SE"))
    saved(tmp_path, OTHERS["localizer"])
    with pytest.raises(SeveralStacks) as several:
        read_scan(tmp_path)
    assert len(several.value.choices) == 3
    for number, stack in enumerate(stacks, 1):
        assert_same_scan(read_scan(tmp_path, number), stack)
