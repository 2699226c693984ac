"""Cines that are no sound beat, and pairs that are not of one cine."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hearts import ED_FRAME, ES_FRAME, LV, beating_heart
from makers import ORIENTATIONS, dicom, figures, reoriented, written
from spoiling import SPOILT_IMAGES, half_stack_doubled_frames, motionless, out_of_step, spoilt, with_voxels

from ConformalSegLib import InputError, Scan, read_scan
from ConformalSegLib.anatomy.checks.beat import Beat, beat_flaws
from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, Flaw, texts
from ConformalSegLib.anatomy.checks.inspection import Inspection
from ConformalSegLib.anatomy.checks.thumbnail import Thumbnail
from ConformalSegLib.anatomy.checks.ventricles import BASE
from ConformalSegLib.anatomy.heart import HEART
from ConformalSegLib.reports import wording

NAMES = ("RV", "MYO", "LV")


@pytest.fixture(scope="module")
def classes():
    return beating_heart()[1]


@pytest.fixture(scope="module")
def phases(heart_cine):
    return [heart_cine.frame(number - 1) for number in (ED_FRAME, ES_FRAME)]


def result_of(model, cine, **frames):
    return model.bounds(model.predict(cine, **frames))


def objection_to(cine, classes):
    return " ".join(texts(beat_flaws(Beat.of(cine, classes, LV), False), OBJECTION))


def test_one_dark_image_moves_neither_phase(heart_model, heart_cine):
    whole, result = (result_of(heart_model, cine) for cine in (heart_cine, spoilt(heart_cine, "dark", 8, 4)))
    assert result.cycle.frames == whole.cycle.frames
    np.testing.assert_array_equal(figures(result), figures(whole))
    assert "slice 5 of frame 9" in result.cautions[0]


@pytest.mark.parametrize("kind", ["dark", "bright", "blank", "only noise"])
def test_a_frame_with_a_spoilt_image_is_never_chosen(heart_cine, classes, kind):
    beat = Beat.of(spoilt(heart_cine, kind, ES_FRAME - 1, 5), classes, LV)
    assert beat.fullest_and_emptiest() in [(ED_FRAME, ES_FRAME - 1), (ED_FRAME, ES_FRAME + 1)]
    assert f"slice 6 of frame {ES_FRAME}" in texts(beat_flaws(beat, False), CAUTION)[0]


def test_a_contour_that_fails_on_a_sound_image_moves_neither_phase(heart_cine, classes):
    failed = classes.copy()
    failed[8, 4:] = 0
    assert Beat.of(heart_cine, failed, LV).fullest_and_emptiest() == (ED_FRAME, ES_FRAME)


def test_surroundings_that_move_with_a_short_systole_are_sound(heart_cine, classes):
    shifts = [0, 0, 0, 1, 2, 1, 0, 0, 0, 0, 0, 0]
    voxels = np.array([np.roll(frame, shift, 2) for frame, shift in zip(heart_cine.voxels, shifts, strict=True)])
    assert not Beat.of(with_voxels(heart_cine, voxels), classes, LV).spoilt.any()


def test_a_brighter_first_frame_is_sound(heart_cine, classes):
    voxels = heart_cine.voxels * np.where(np.arange(12), 1, 1.3)[:, None, None, None]
    assert not list(beat_flaws(Beat.of(with_voxels(heart_cine, voxels), classes, LV), False))


def test_many_spoilt_frames_are_refused(heart_cine, classes):
    for frame in (3, 4, 5, 6):
        heart_cine = spoilt(heart_cine, "dark", frame, 5)
    assert "slice 6 of frames 4 to 7" in objection_to(heart_cine, classes)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda cine: with_voxels(cine, cine.voxels[:3]), "only part of a beat"),
        (lambda cine: out_of_step(cine, slice(1, None, 2), 6), "out of step"),
        (motionless, "no beat"),
        (half_stack_doubled_frames, "Frames 1 to 24"),
    ],
)
def test_a_cine_that_is_no_beat_gets_no_bounds(heart_model, heart_cine, spoil, reason):
    result = result_of(heart_model, spoil(heart_cine))
    assert reason in wording.verdict(result)
    assert np.isnan(figures(result)[:, 1:]).all()


def test_every_fifth_of_a_cycle_is_refused():
    cine, classes = beating_heart(frames=20)
    for first in range(20):
        frames = np.arange(first, first + 4) % 20
        assert objection_to(with_voxels(cine, cine.voxels[frames]), classes[frames])


def test_a_cine_may_start_at_any_frame_and_lack_its_last_tenth():
    cine, classes = beating_heart(frames=20)
    for frames in (np.roll(np.arange(20), 7), np.roll(np.arange(20), 16), np.arange(18)):
        assert not objection_to(with_voxels(cine, cine.voxels[frames]), classes[frames])


def test_times_that_span_part_of_a_beat_are_refused(heart_cine, classes):
    assert not objection_to(replace(heart_cine, heart_rate_bpm=66), classes)
    assert "span 900 ms of 2000" in objection_to(replace(heart_cine, heart_rate_bpm=30), classes)


def test_the_slice_that_is_out_of_step_is_named(heart_cine, classes):
    late = classes.copy()
    late[:, 5] = np.roll(late[:, 5], 6, 0)
    assert "in slice 6 is out of step" in objection_to(out_of_step(heart_cine, [5], 6), late)


def test_a_frozen_slice_is_named(heart_cine, classes):
    voxels, frozen = heart_cine.voxels.copy(), classes.copy()
    voxels[:, 5], frozen[:, 5] = voxels[0, 5], frozen[0, 5]
    assert objection_to(with_voxels(heart_cine, voxels), frozen) == "Nothing moves in slice 6."


def test_a_reader_may_choose_both_frames_in_part_of_a_beat(heart_model, heart_cine):
    systole = with_voxels(heart_cine, heart_cine.voxels[:ES_FRAME])
    assert result_of(heart_model, systole, ed_frame=ED_FRAME, es_frame=ES_FRAME).applicable


def test_a_real_cine_keeps_its_result_despite_one_dark_image(cardiac, sunnybrook):
    cine = spoilt(read_scan(sunnybrook), "dark", 2, 5)
    result = result_of(cardiac, cine)
    assert result.cycle.frames["ES"] in (6, 7, 8)
    assert result.measurements["LV_EF"].lower < 24 < result.measurements["LV_EF"].upper < 40
    for kind in SPOILT_IMAGES:
        beat = Beat.of(spoilt(cine, kind, 6, 3), result.cycle.classes, LV)
        assert np.argwhere(beat.spoilt).tolist() == [[2, 5], [6, 3]], kind


def flaws_of_pair(scans, classes, volumes_ml):
    inspections = [
        HEART.checks.inspect(scan, each, np.zeros((1, *each.shape)), NAMES, phase)
        for scan, each, phase in zip(scans, classes, HEART.phases, strict=True)
    ]
    return HEART.checks.flaws_together(NAMES, np.array(volumes_ml, float), inspections)


def test_stroke_volumes_far_apart_are_only_a_caution(phases, classes):
    flaws = flaws_of_pair(phases, classes[[0, 4]], [[120, 100, 150], [100, 100, 60]])
    assert "90 mL in the LV and 20 mL in the RV" in texts(flaws, CAUTION)[0]
    assert not texts(flaws, OBJECTION)


def test_two_frames_of_one_phase_are_refused(phases, classes):
    flaws = flaws_of_pair(phases, classes[[0, 4]], [[120, 100, 150], [119, 100, 148]])
    assert "same phase" in texts(flaws, OBJECTION)[0]


def test_doubt_and_unequal_strokes_lower_a_pairs_quality():
    equal, unequal = np.array([[[150, 100, 150], [60, 100, 60]], [[150, 100, 150], [120, 100, 60]]], float)
    doubts_ml = np.full((2, 3), 0.3)
    best = HEART.checks.pair_quality(NAMES, equal, doubts_ml)
    assert HEART.checks.pair_quality(NAMES, equal, 3 * doubts_ml) < best < 1
    assert HEART.checks.pair_quality(NAMES, unequal, doubts_ml) < best


def test_es_decides_whether_a_pair_lacks_its_base(phases, classes):
    whole = Inspection(thumbnail=Thumbnail.of(phases[0], classes[0]))
    cut = whole.with_flaws([Flaw(CAUTION, BASE, "The heart fills end slice 1.")])
    volumes_ml = np.array([[150.0, 100, 150], [60, 100, 60]])
    assert not HEART.checks.flaws_together(NAMES, volumes_ml, [cut, whole])
    assert len(HEART.checks.flaws_together(NAMES, volumes_ml, [cut, cut])) == 2


def test_two_frames_match_however_they_are_stored(phases, classes):
    first = Thumbnail.of(phases[0], classes[0])
    for order, flips in ORIENTATIONS:
        scan = Scan(*reoriented(phases[1].voxels, phases[1].grid, order, flips))
        assert first.matches(Thumbnail.of(scan, reoriented(classes[4], phases[1].grid, order, flips)[0]))


def test_two_patients_are_no_pair_alone_or_in_a_batch(heart_model, phases, tmp_path, cli):
    stranger = beating_heart(1, frames=3)[0].frame(1)
    verdict = wording.verdict(heart_model.bounds(heart_model.predict_pair(phases[0], stranger)))
    assert "not two frames of one patient's cine" in verdict

    dicom(tmp_path / "ed", phases[0])
    dicom(tmp_path / "es", phases[1], PatientID="another")
    with pytest.raises(InputError, match="different patients or studies") as refusal:
        heart_model.predict_pair(read_scan(tmp_path / "ed"), read_scan(tmp_path / "es"))

    for name, scan in (
        ("ed.nii", phases[0]),
        ("es.nii", phases[1]),
        ("stranger.nii", stranger),
        ("ed2.nii", phases[0]),
    ):
        written(tmp_path / name, scan)
    rows = "a,ED,ed.nii", "a,ES,es.nii", "b,ED,ed2.nii", "b,ES,stranger.nii", "c,ED,ed", "c,ES,es"
    (tmp_path / "cases.csv").write_text("\n".join(["patient,phase,image", *rows]))
    cli("batch", tmp_path / "cases.csv", "--model", heart_model.folder, "--out", tmp_path / "out")
    with (tmp_path / "out/patients.csv").open(encoding="utf-8-sig") as file:
        assert [row["message"] for row in csv.DictReader(file)] == ["", verdict, str(refusal.value)]
