"""From a labelled set to a calibrated model."""

from dataclasses import replace

import pytest
from hearts import heart_cases
from makers import QUICK_TRAINING, coarse_cases, small_scan

from ConformalSegLib import InputError, Model, read_cases
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.errors import Cancelled
from ConformalSegLib.training.job import PREPARED, TRAINED, Job, TimeLeft
from ConformalSegLib.training.plan import Plan, calibration_outlook
from ConformalSegLib.training.site_model import make_model


@pytest.fixture(scope="module")
def draft():
    return Model.load("fluid-draft")


def filled(folder, about, origins):
    """A set with a patient for each origin, named by their number."""
    labelled = LabelledSet(folder)
    for number, origin in enumerate(origins):
        scan = small_scan(seed=number)
        labelled.add(str(number), origin, scan, None, (scan.voxels > 500).astype("uint8"), about.structures)
    return labelled


def test_the_plan_says_what_the_confidence_needs_and_holds_back_independent_labels(tmp_path, draft):
    labelled = filled(tmp_path, draft.description, ["independent"] * 9 + ["corrected"] * 3)
    plan = Plan.of(labelled, draft.description, 0.9)
    assert plan.held_back == set("012345678")
    assert "90% need 9 patients for calibration" in str(plan)
    assert "3 will train and 9 calibrate" in str(plan)
    assert len(Plan.of(labelled, draft.description, 0.6).held_back) == 4
    with pytest.raises(InputError, match=r"95% need 19 patients .* The set has 12"):
        Job.begin(labelled, draft, 0.95)


def test_corrected_labels_calibrate_only_for_want_of_independent_ones_and_the_plan_says_so(tmp_path, draft):
    plan = Plan.of(filled(tmp_path, draft.description, ["independent"] * 3 + ["corrected"] * 4), draft.description, 0.8)
    assert plan.held_back == set("3456")
    assert "only agreement with your reviewers" in str(plan)


def test_patients_that_the_starting_model_knows_never_calibrate(tmp_path, draft):
    labelled = filled(tmp_path, draft.description, ["independent"] * 7)
    known = frozenset(small_scan(seed=number).fingerprint for number in range(3))
    about = replace(draft.description, data=replace(draft.description.data, scans=known))
    assert Plan.of(labelled, about, 0.8).held_back == set("3456")


def test_a_heart_model_is_adapted_and_a_cancelled_training_loses_no_step(tmp_path, heart_model, heart_cine):
    labelled, structures = LabelledSet(tmp_path / "set"), heart_model.description.structures
    for case, scan, truth in read_labelled(read_cases(heart_cases(tmp_path, range(100, 108))).cases, structures, {}):
        if (case.patient, case.phase) != ("100", "ES"):
            labelled.add(case.patient, case.origin, scan, case.phase, truth, structures)
    job, told = Job.begin(labelled, heart_model, 0.8, steps=20), []
    assert "100" not in job.held_back

    def cancel_after_five_steps(done):
        if done > PREPARED + (TRAINED - PREPARED) * 4.5 / 20:
            raise Cancelled

    with pytest.raises(Cancelled):
        make_model(job, "cpu", cancel_after_five_steps)
    assert job.curve()[-1][0] == 5
    assert Job.unfinished(labelled) == job
    with pytest.raises(InputError, match="unfinished training"):
        Job.begin(labelled, heart_model, 0.8)

    model = make_model(job, "cpu", told.append)
    assert sum(PREPARED < done <= TRAINED for done in told) == 15
    assert told == sorted(told)
    assert model.description.training.started_from == heart_model.description.weights_sha256
    assert model.description.data.patients == 4
    assert not model.calibration.scans & model.description.data.scans
    assert model.bounds(model.predict(heart_cine), 0.8).calibration_patients == 4

    labelled.remove(next(case for case in labelled.cases() if case.patient == job.held_back[0]))
    labelled.remove(next(case for case in labelled.cases() if case.patient == job.held_back[0]))
    with pytest.raises(InputError, match="was held back to calibrate"):
        make_model(job, "cpu")
    job.discard()
    assert Job.unfinished(labelled) is None
    assert len(labelled.cases()) == 13


def test_the_time_left_follows_this_sittings_pace():
    time_left = TimeLeft()
    assert time_left.seconds(PREPARED, now=0) is None
    assert time_left.seconds(0.5, now=100) is None
    assert time_left.seconds(0.6, now=110) == pytest.approx(40)


def test_train_says_beforehand_how_many_patients_the_confidence_needs(tmp_path, capsys):
    from ConformalSegLib.cli import main

    cases = coarse_cases(tmp_path, range(6), split=lambda seed: "train" if seed < 2 else "calibration")
    options = [cases, "--out", tmp_path / "model", "--confidence", 0.95, *QUICK_TRAINING, "--steps", 0]
    assert main(["train", *map(str, options)]) != 0  # it never trains
    assert "95% need 19 patients for calibration. Held back with independent labels: 4" in capsys.readouterr().out
    listed = read_cases(cases)
    assert "enough for up to 80%" in calibration_outlook(listed, 0.8)
    assert "would need 29 patients in all" in calibration_outlook(listed.with_split(), 0.9)
    assert "must be others than these" in calibration_outlook(None, 0.9)


def test_a_split_that_the_user_adds_is_followed_and_new_patients_train(tmp_path, draft):
    labelled = filled(tmp_path, draft.description, ["independent"] * 7)
    header, *rows = (tmp_path / "cases.csv").read_text().splitlines()
    splits = ["test", *["calibration"] * 4, "train", "train"]
    (tmp_path / "cases.csv").write_text("\n".join(map(",".join, zip([header, *rows], ["split", *splits], strict=True))))
    assert not Plan.of(labelled, draft.description, 0.6).held_back
    scan = small_scan(seed=99)
    labelled.add("new", "independent", scan, None, (scan.voxels > 500).astype("uint8"), labelled.structures)
    plan = Plan.of(labelled, draft.description, 0.6)
    assert plan.held_back == set("1234")
    assert plan.training == {"5", "6", "new"}
    assert read_cases(tmp_path).labels == {"amniotic_fluid": 1}
