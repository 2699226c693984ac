"""Slices that were added, taken again, copied, or stored in any of the ways that exports have."""

import numpy as np
import pytest
from makers import assert_same_scan, small_scan
from pydicom.uid import generate_uid
from studies import as_series, flat, moved, saved, series_each, slices_of, slower, spoilt, tagged

from ConformalSegLib import InputError, read_scan
from ConformalSegLib.errors import SeveralStacks

CINE, VOLUME = small_scan((5, 6, 21, 17)), small_scan()
SLICES = slices_of(CINE)
EACH = series_each(SLICES)
SECOND = small_scan((5, 6, 21, 17), seed=1)


def read(tmp_path, images, series=None):
    return read_scan(saved(tmp_path, images), series)


def choices(folder):
    with pytest.raises(SeveralStacks) as several:
        read_scan(folder)
    return several.value.choices


@pytest.mark.parametrize("images", [flat(SLICES), flat(EACH)], ids=["one series", "a series a slice"])
def test_a_plain_stack_has_no_notes(tmp_path, images):
    (tmp_path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    scan = read(tmp_path, images)
    assert (scan.notes, scan.faults) == ((), ())


@pytest.mark.parametrize("scan", [CINE, VOLUME])
def test_end_slices_added_under_another_name_are_joined(tmp_path, scan):
    slices = slices_of(scan, EchoTime=1.5, FlipAngle=60)
    added = as_series(flat(slices[:2]), 11, "one more for the base", EchoTime=1.6, FlipAngle=52)
    joined = read(tmp_path, as_series(flat(slices[2:]), 10, "SA") + added)
    assert_same_scan(joined, scan)
    assert joined.notes == ("Joined slices 1, 2 from series 11 'one more for the base'; 3 to 6 from series 10 'SA'.",)


def test_two_interleaved_series_are_one_stack(tmp_path):
    assert_same_scan(read(tmp_path, as_series(flat(SLICES[::2]), 3) + as_series(flat(SLICES[1::2]), 4)), CINE)


@pytest.mark.parametrize(
    ("added", "cause"),
    [
        (tagged(SLICES[5], PixelSpacing=[1.4, 1.7]), "its pixels are 1.4 x 1.7 mm"),
        (tagged(SLICES[5], SliceThickness=6), "6 mm thick"),
        (moved(SLICES[5], up_mm=2), "off the even spacing"),
        (tagged(SLICES[5], ImageType=["DERIVED", "SECONDARY"]), "processing"),
        (tagged(SLICES[5], StudyInstanceUID="1.9"), "another study"),
    ],
)
def test_an_added_slice_that_cannot_be_joined_is_refused_not_dropped(tmp_path, added, cause):
    with pytest.raises(InputError, match=rf"\(series 40\) belongs to the stack, but .*{cause}"):
        read(tmp_path, flat(SLICES[:5]) + as_series(added, 40, "extra"))


@pytest.mark.parametrize("missing", [[1], [2], [4], [1, 3]])
def test_missing_slices_never_leave_a_stack_of_every_second_one(tmp_path, missing):
    each = series_each(slices_of(small_scan((3, 9, 21, 17))))
    with pytest.raises(InputError, match="missing or misplaced"):
        read(tmp_path, flat(frames for index, frames in enumerate(each) if index not in missing))


@pytest.mark.parametrize("up_mm", [3, 5, 20])
def test_a_slice_from_planning_does_not_disturb_the_stack(tmp_path, up_mm):
    scan = read(tmp_path, flat(EACH) + as_series(spoilt(moved(SLICES[1], up_mm=up_mm)), 4, "SA mid"))
    assert_same_scan(scan, CINE)
    assert "series 4 'SA mid'" in scan.notes[0]


@pytest.mark.parametrize(
    "again",
    [
        as_series(SLICES[2], 40, "cine_b3"),
        as_series(slower(SLICES[2]), 40, "repeat, better breath-hold"),
        as_series(SLICES[2], 2, AcquisitionTime="101500"),
        tagged(SLICES[2], AcquisitionNumber=2),
        tagged(slower(SLICES[2]), InstanceNumber=lambda index: 100 + index),
    ],
    ids=["same name", "other name", "later by the clock", "same series", "appended to the series"],
)
def test_of_a_slice_taken_again_the_later_is_used_and_the_earlier_can_be_chosen(tmp_path, again):
    first = flat([*SLICES[:2], spoilt(SLICES[2]), *SLICES[3:]])
    if "AcquisitionTime" in again[0]:
        first = as_series(first, 9, AcquisitionTime="100000")
    scan = read(tmp_path, first + again)
    assert_same_scan(scan, CINE)
    assert len(scan.notes) == 1
    assert scan.notes[0].startswith("Slice 3 was taken again. The later take")
    assert "--series 2" in scan.notes[0]
    earlier = read_scan(tmp_path, series=2)
    assert (earlier.voxels != CINE.voxels).any(axis=(0, 2, 3)).tolist() == [0, 0, 1, 0, 0, 0]
    assert "The earlier take" in earlier.notes[0]


def test_a_retake_that_was_broken_off_is_not_used(tmp_path):
    scan = read(tmp_path, flat(EACH) + as_series(spoilt(SLICES[2][:3]), 40))
    assert_same_scan(scan, CINE)
    assert "which is incomplete" in scan.notes[0]


@pytest.mark.parametrize(
    "again",
    [as_series(spoilt(slower(SLICES[2], 0.5)), 40, "dobutamine"), as_series(spoilt(SLICES[2]), 12)],
    ids=["at twice the heart rate", "no telling which is later"],
)
def test_a_doubtful_retake_is_left_to_the_user(tmp_path, again):
    assert len(choices(saved(tmp_path, flat(EACH) + again))) == 2


def test_a_retake_on_another_grid_is_not_passed_over_unasked(tmp_path):
    saved(tmp_path, flat(EACH) + as_series(SLICES[2], 40, PixelSpacing=[1.4, 1.7]))
    with pytest.raises(SeveralStacks, match=r"later take of slice 3 .* its pixels"):
        read_scan(tmp_path)
    assert_same_scan(read_scan(tmp_path, series=1), CINE)


def in_turn(first, second):
    return flat(as_series(frames, number) for number, frames in enumerate(flat(zip(first, second, strict=True))))


@pytest.mark.parametrize(
    "images",
    [
        flat(EACH) + slower(flat(series_each(slices_of(SECOND), 40))),
        flat(EACH) + as_series(spoilt(SLICES[1]), 1) + flat(series_each(slices_of(SECOND), 40)),
        flat(SLICES) + tagged(slower(flat(slices_of(SECOND))), InstanceNumber=lambda index: 100 + index),
        in_turn(SLICES, slices_of(SECOND)),
    ],
    ids=["a series a slice", "with a retake in the first", "in one series", "slice by slice"],
)
def test_a_stack_taken_twice_is_a_choice_of_two(tmp_path, images):
    assert len(set(choices(saved(tmp_path, images)))) == 2
    assert_same_scan(read_scan(tmp_path, series=1), CINE)
    assert_same_scan(read_scan(tmp_path, series=2), SECOND)


@pytest.mark.parametrize("up_mm", [2, 5])
@pytest.mark.parametrize("slices_a_series", [None, 1])
def test_a_stack_planned_anew_is_not_interleaved_with_the_first(tmp_path, up_mm, slices_a_series):
    first = slices_of(CINE, slices_a_series=slices_a_series)
    second = moved(flat(slices_of(SECOND, slices_a_series=slices_a_series, first_series=40)), up_mm=up_mm)
    assert len(choices(saved(tmp_path, flat(first) + second))) == 2
    assert_same_scan(read_scan(tmp_path, series=1), CINE)


def test_fetal_stacks_on_one_grid_are_a_choice_and_never_mixed(tmp_path):
    tall, short = slices_of(small_scan((12, 21, 17))), slices_of(small_scan((4, 21, 17), seed=1))
    saved(tmp_path, as_series(flat(tall), 3, ScanningSequence="SE") + as_series(flat(short), 4, ScanningSequence="SE"))
    assert len(choices(tmp_path)) == 2
    assert_same_scan(read_scan(tmp_path, series=2), small_scan((4, 21, 17), seed=1))


@pytest.mark.parametrize(
    "clock",
    [
        {"TriggerTime": lambda index: 40 * (index % 5)},
        {"NominalPercentageOfCardiacPhase": lambda index: 20.0 * (index % 5)},
        {"TemporalPositionIdentifier": lambda index: index % 5 + 1, "TriggerTime": 0},
        {"TemporalPositionIndex": lambda index: index % 5 + 1, "TriggerTime": lambda index: min(index % 5, 3)},
        {"ContentTime": lambda index: f"083929.{index % 5}"},
        {"AcquisitionTime": lambda index: f"083929.{index % 5}"},
        {"InstanceNumber": lambda index: index},
        {"AcquisitionNumber": lambda index: index % 5},
    ],
    ids=lambda clock: next(iter(clock)),
)
def test_frames_are_told_apart_by_any_one_attribute(tmp_path, clock):
    untimed = tagged(flat(SLICES), TriggerTime=None, CardiacNumberOfImages=None, InstanceNumber=None)
    assert_same_scan(read(tmp_path, tagged(untimed, **clock)[::-1]), CINE)


@pytest.mark.parametrize(
    "removed", [(), ("CardiacNumberOfImages",), ("TriggerTime",), ("TriggerTime", "CardiacNumberOfImages")]
)
def test_a_series_for_each_frame_is_a_cine(tmp_path, removed):
    cine = small_scan((8, 4, 21, 17))
    phases = zip(*slices_of(cine), strict=True)
    tags = dict.fromkeys((*removed, "InstanceNumber"))
    scan = read(tmp_path, flat(as_series(images, 20 + time, **tags) for time, images in enumerate(phases))[::-1])
    assert_same_scan(scan, cine)
    assert scan.notes == ()


@pytest.mark.parametrize("scan", [CINE, VOLUME])
@pytest.mark.parametrize("copy", [list, lambda images: images[:1], lambda images: as_series(images, 90, "sent again")])
def test_copies_of_images_are_counted_and_left_out(tmp_path, scan, copy):
    images = flat(slices_of(scan))
    twice = read(tmp_path, images + copy(images))
    assert_same_scan(twice, scan)
    assert f"Left out {len(copy(images))} repeated" in twice.notes[0]


@pytest.mark.parametrize("images", [flat(SLICES), flat(EACH), flat(slices_of(VOLUME))])
@pytest.mark.parametrize("numbered", [True, False])
def test_uids_that_an_anonymiser_made_new_for_each_file_do_no_harm(tmp_path, images, numbered):
    keywords = "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"
    images = tagged(images, **dict.fromkeys(keywords, lambda _: generate_uid()))
    scan = read(tmp_path, images if numbered else tagged(images, SeriesNumber=None, SeriesDescription=None))
    assert_same_scan(scan, CINE if scan.is_cine else VOLUME)
    assert scan.notes == ()


def with_pixels(images, change, **tags):
    rows, columns = change(images[0].pixel_array).shape
    return tagged(
        images, PixelData=lambda i: change(images[i].pixel_array).tobytes(), Rows=rows, Columns=columns, **tags
    )


@pytest.mark.parametrize("index", [0, 3])
@pytest.mark.parametrize("matrix", ["narrower", "wider", "transposed"])
def test_a_slice_with_another_matrix_on_the_same_lattice_is_fitted(tmp_path, index, matrix):
    own, expected = EACH[index], CINE.voxels.copy()
    if matrix == "narrower":
        other = with_pixels(moved(own, columns=2), lambda pixels: pixels[:, 2:-2])
        expected[:, index, :, :2] = expected[:, index, :, -2:] = 0
    elif matrix == "wider":
        other = with_pixels(moved(own, rows=-3), lambda pixels: np.pad(pixels, ((3, 1), (0, 0))))
    else:
        axes = list(own[0].ImageOrientationPatient)
        other = with_pixels(own, np.transpose, ImageOrientationPatient=axes[3:] + axes[:3], PixelSpacing=[1.5, 1.25])
    scan = read(tmp_path, flat([*EACH[:index], other, *EACH[index + 1 :]]))
    np.testing.assert_array_equal(scan.voxels, expected)
    np.testing.assert_allclose(scan.grid.affine, CINE.grid.affine, atol=1e-3)
    assert scan.notes[0].startswith(f"Slice {index + 1} had another matrix")


@pytest.mark.parametrize(
    ("middle", "cause"),
    [
        (tagged(EACH[3], PixelSpacing=[1.4, 1.7]), r"\(series 13\) belongs to the stack, but its pixels"),
        (moved(EACH[3], columns=12), r"slice 4 \(series 13.* less than half of the others' field of view"),
        (tagged(EACH[3][:4], CardiacNumberOfImages=4), r"slice 4 \(series 13.* has 4 where the others have 5.*gating"),
    ],
)
def test_a_slice_that_does_not_fit_is_named_with_the_cause(tmp_path, middle, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, flat([*EACH[:3], middle, *EACH[4:]]))
