"""Spoilt and incomplete volumes. Where the network is not the point, the true labels stand in for an estimate."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hearts import LV, MYO, RV, beating_heart
from makers import ORIENTATIONS, STORED, reoriented, respaced
from spoiling import SPOILT_IMAGES, spoilt, stored_twice, taken_twice, with_slices

from ConformalSegLib import Model, Scan, read_scan
from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, numbered, texts
from ConformalSegLib.anatomy.heart import HEART
from ConformalSegLib.anatomy.plain import PLAIN
from ConformalSegLib.calibrating.coverage import monitorable_entries
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.io.images import read_image, write_image
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.reports import wording

NAMES = ("RV", "MYO", "LV")


@pytest.fixture(scope="module")
def synthetic():
    cine, classes = beating_heart(frames=3)
    return cine.frame(0), classes[0]


@pytest.fixture(scope="module")
def real(data):
    stem = data / "acdc/patient005/patient005_frame01"
    return read_scan(f"{stem}.nii.gz"), read_image(stem.with_name(f"{stem.name}_gt.nii.gz")).voxels.astype(np.uint8)


def flaws_of(scan, classes, anatomy=HEART, marked=None, phase=None):
    marked = classes if marked is None else marked
    return anatomy.checks.inspect(scan, classes, np.where(marked[None], 1.0, -1.0), NAMES, phase).flaws


def said(kind, *arguments, **options):
    return " ".join(texts(flaws_of(*arguments, **options), kind))


def test_slices_are_named_from_one_and_in_runs():
    assert numbered("slice", [4]) == "slice 5"
    assert numbered("frame", [8, 0, 1, 4, 5, 6]) == "frames 1, 2, 5 to 7 and 9"


@pytest.mark.parametrize("seed", range(6))
def test_whole_synthetic_hearts_pass(seed):
    cine, classes = beating_heart(seed, frames=3)
    for frame, phase in enumerate(HEART.phases):
        assert not said(OBJECTION, cine.frame(frame), classes[frame], phase=phase)
        assert not said(CAUTION, cine.frame(frame), classes[frame], phase=phase)


@pytest.mark.parametrize("kind", SPOILT_IMAGES)
def test_a_spoilt_slice_is_named_even_if_the_contours_are_right(real, kind):
    scan, classes = real
    flaws = flaws_of(spoilt(scan, kind, 4), classes)
    faults = [*texts(flaws, OBJECTION), *texts(flaws, CAUTION)]
    assert len(faults) == 1
    assert "slice 5" in faults[0]


@pytest.mark.parametrize("kind", ["dark", "blank", "only noise"])
def test_a_spoilt_slice_withholds_the_bounds(heart_model, synthetic, kind):
    result = heart_model.bounds(heart_model.predict(spoilt(synthetic[0], kind, 5), "ED"))
    assert result.measurements["LV_volume"].lower is None
    assert "slice 6" in wording.verdict(result)


def test_a_dark_slice_of_a_real_heart_withholds_the_bounds(cardiac, real):
    assert "darker in slice 5" in wording.verdict(cardiac.bounds(cardiac.predict(spoilt(real[0], "dark", 4))))


def test_any_anatomy_is_checked(model, phantom):
    assert "blank in slice 13" in wording.verdict(model.bounds(model.predict(spoilt(phantom, "blank", 12))))


def test_a_run_of_dark_slices_is_named(synthetic):
    scan, classes = synthetic
    for index in (4, 5, 6):
        scan = spoilt(scan, "dark", index)
    assert "darker in slices 5 to 7" in said(OBJECTION, scan, classes)


def test_a_blank_slice_just_past_the_estimate_counts_and_a_distant_one_does_not(synthetic):
    scan, classes = synthetic
    first = np.flatnonzero(classes.any((1, 2)))[0]
    assert "blank" in said(OBJECTION, spoilt(scan, "blank", first - 1), classes)
    assert not said(OBJECTION, spoilt(scan, "blank", first - 2), classes)


@pytest.mark.parametrize("repeat", [stored_twice, taken_twice])
def test_a_repeated_slice_is_refused(real, repeat):
    scan, classes = real
    assert "repeated in slices 4 and 5" in said(OBJECTION, repeat(scan, 3), np.insert(classes, 3, classes[3], 0))


def test_a_copy_far_from_its_original_is_refused(synthetic):
    scan, classes = synthetic
    order = [0, 1, 2, 3, 4, 5, 6, 3, 8, 9, 10, 11]
    assert "repeated in slices 4 and 8" in said(OBJECTION, with_slices(scan, order), classes)


@pytest.mark.parametrize(("order", "flips"), ORIENTATIONS[::7])
def test_the_slice_is_counted_in_the_scans_own_order(synthetic, order, flips):
    scan, classes = spoilt(synthetic[0], "dark", 4), synthetic[1]
    turned = Scan(*reoriented(scan.voxels, scan.grid, order, flips))
    objection = said(OBJECTION, turned, reoriented(classes, scan.grid, order, flips)[0])
    assert objection == f"The image is far darker in slice {8 if flips[0] else 5} than in the others."


@pytest.mark.parametrize("anatomy", [HEART, PLAIN])
def test_what_the_clean_up_cuts_off_is_never_dropped_in_silence(synthetic, anatomy):
    scan, marked = synthetic
    kept = marked.copy()
    kept[6:] = 0
    assert "mL in slices 7 to" in said(OBJECTION, scan, kept, anatomy, marked)


def test_a_speck_that_the_clean_up_drops_is_no_fault(synthetic):
    scan, kept = synthetic
    marked = kept.copy()
    marked[5, :3, :3] = LV
    assert flaws_of(scan, kept, marked=marked) == flaws_of(scan, kept)


def test_two_separate_objects_are_no_gap(synthetic):
    classes = np.zeros_like(synthetic[1])
    classes[2:4, 5:15, 5:15] = classes[7:9, 25:35, 25:35] = 1
    assert not said(OBJECTION, synthetic[0], classes, PLAIN)


@pytest.mark.parametrize(("number", "name"), [(LV, "LV"), (MYO, "MYO"), (RV, "RV")])
def test_one_structure_missing_from_middle_slices_is_refused(synthetic, number, name):
    scan, classes = synthetic[0], synthetic[1].copy()
    classes[4:6][classes[4:6] == number] = 0
    assert f"{name} is missing from slices 5 and 6" in said(OBJECTION, scan, classes)


def test_another_tools_mask_is_checked_too(heart_model, synthetic, tmp_path, cli):
    cases = (heart_model.folder.parent / "cases/cases.csv").read_text().splitlines()
    rows = [f"{cases[0]},prediction"]
    for row in cases[-20:]:
        patient, phase, image, label, split = row.split(",")
        image, label = (heart_model.folder.parent / "cases" / name for name in (image, label))
        truth = read_image(label)
        write_image(tmp_path / label.name, np.roll(truth.voxels, 1, 2) * (truth.voxels > 0), truth.grid)
        rows.append(",".join(map(str, (patient, phase, image, label, split, tmp_path / label.name))))
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    assert cli("calibrate", tmp_path / "cases.csv", "--out", tmp_path / "tool", "--labels", "RV=1,MYO=2,LV=3")[0] == 0
    model, (scan, whole) = Model.load(tmp_path / "tool"), synthetic

    def verdict(classes):
        write_image(tmp_path / "mask.nii", classes.astype(np.uint8), scan.grid)
        return wording.verdict(model.bounds(model.predict(scan, "ED", outside=tmp_path / "mask.nii")))

    assert not verdict(whole)
    assert "missing from slices 5 to 7" in verdict(whole * ~np.isin(np.arange(12), (4, 5, 6))[:, None, None])
    assert "swapped" in verdict(np.array([0, LV, MYO, RV])[whole])


def test_a_mask_that_stops_before_the_base_gets_a_caution(real):
    scan, classes = real[0], real[1].copy()
    classes[:3] = 0
    assert "stops abruptly at slice 4" in said(CAUTION, scan, classes)


@pytest.mark.parametrize(
    ("kept", "part"), [(slice(2, None), "slice 1: the stack may end before the base"), (slice(-3), "apex")]
)
def test_a_real_stack_that_stops_short_keeps_its_bounds_with_a_caution(cardiac, real, kept, part):
    result = cardiac.bounds(cardiac.predict(with_slices(real[0], kept), "ED"))
    assert result.applicable
    assert part in " ".join(result.cautions)


def test_the_base_is_found_at_either_end(real):
    scan, classes = real
    assert "slice 8: the stack may end before the base" in said(
        CAUTION, with_slices(scan, slice(None, 1, -1)), classes[:1:-1]
    )


def test_a_third_of_a_heart_is_refused(synthetic):
    scan, classes = synthetic
    assert "Only a part" in said(OBJECTION, with_slices(scan, slice(4, 7)), classes[4:7])


def test_a_result_always_says_what_the_end_slices_hold(heart_model, synthetic):
    whole, cut = (heart_model.bounds(heart_model.predict(with_slices(synthetic[0], slice(n, None)))) for n in (0, 3))
    assert "The first slice holds no heart. The last holds no heart." in str(whole)
    assert "The first slice holds RV, MYO and LV." in str(cut)


def test_a_heart_far_heavier_than_any_in_training_is_refused(synthetic):
    scan, classes = synthetic
    scale = (395 / (np.count_nonzero(classes == MYO) * scan.grid.voxel_ml)) ** (1 / 3)
    assert "MYO measures 395 mL" in said(OBJECTION, respaced(scan, scale * scan.grid.spacing_mm), classes)


def test_any_structure_of_an_unheard_of_size_gets_a_caution(model, prediction):
    speck = prediction.classes * (np.cumsum(prediction.classes).reshape(prediction.classes.shape) <= 100)
    assert "far outside the calibration's" in " ".join(model.bounds(replace(prediction, classes=speck)).cautions)


def test_a_blank_slice_past_the_apex_is_only_a_caution(real):
    scan, classes = with_slices(real[0], [*range(10), 9]), np.pad(real[1], ((0, 1), (0, 0), (0, 0)))
    classes[-2][classes[-2] != LV] = 0
    assert not said(OBJECTION, spoilt(scan, "blank", 10), classes)
    assert "blank in slice 11" in said(CAUTION, spoilt(scan, "blank", 10), classes)


def test_the_monitor_leaves_out_a_scan_that_got_no_bounds(heart_model, synthetic):
    def monitored(scan):
        prediction = heart_model.predict(scan, "ED")
        entry = Entry.of("new", "independent", scan, prediction, synthetic[1], heart_model.description)
        return monitorable_entries(heart_model, [Entry.from_json(entry.to_json())])[0]

    assert monitored(synthetic[0])
    assert not monitored(replace(synthetic[0], faults=("A slice is missing.",)))


def test_a_fault_of_the_files_withholds_the_bounds(heart_model, synthetic):
    scan = replace(synthetic[0], faults=("The headers promise 200 images, but 160 are there.",))
    assert "promise 200 images" in wording.verdict(heart_model.bounds(heart_model.predict(scan)))


def test_flaws_lower_the_quality_score_and_leave_the_agreement(heart_model, synthetic):
    prediction = heart_model.predict(with_slices(synthetic[0], slice(4, None)))
    assert prediction.quality < prediction.agreement
    assert (
        heart_model.predict(synthetic[0]).quality == heart_model.predictor.predict(synthetic[0], lambda _: 0).agreement
    )


def test_the_findings_travel_with_a_stored_prediction(heart_model, synthetic, tmp_path):
    prediction = heart_model.predict(spoilt(synthetic[0], "dark", 5), "ED")
    prediction.save(tmp_path / "prediction.npz")
    loaded = Prediction.load(tmp_path / "prediction.npz")
    assert loaded.objections == prediction.objections != ()
    assert json.dumps(loaded.summary()) == json.dumps(prediction.summary())


def test_a_prediction_from_before_the_checks_has_no_flaws():
    assert not Prediction.load(STORED / "0.2.0/prediction.npz").inspection.flaws
