"""What each release saved must keep opening, and keep its meaning. `stored/make.py` made the examples."""

import json
import shutil

import numpy as np
import pytest
from makers import COARSE, STORED, coarse_cases, figures

from ConformalSegLib import Model, Prediction, Worklist, compare, read_scan
from ConformalSegLib.calibrating.coverage import coverage
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.io.images import read_image
from ConformalSegLib.io.result_json import result_json
from ConformalSegLib.io.results import stored_result
from ConformalSegLib.phantom import make_phantom
from ConformalSegLib.training.job import Job

pytestmark = pytest.mark.parametrize("saved", sorted(STORED.glob("[0-9]*")), ids=lambda path: path.name)


def assert_as_saved(result, folder, tolerance):
    stored = stored_result(folder)
    assert result_json(result)["model"] == stored["model"]
    expected = [stored["measurements"]["fluid_volume"][key] for key in ("value", "lower", "upper")]
    np.testing.assert_allclose(figures(result)[0], expected, tolerance)
    for side in ("lower", "upper"):
        expected = read_image(folder / f"fluid_{side}.nii.gz").voxels
        assert (getattr(result.masks[0], side)["fluid"] != expected).sum() <= 2 * tolerance * expected.sum()


def test_a_model_gives_the_result_that_it_gave(saved):
    model = Model.load(saved / "model", "cpu")
    prediction = model.predict(read_scan(saved / "scan.nii.gz"))
    assert_as_saved(model.bounds(prediction, 0.9, 0.01), saved / "result", 0.01)  # a CPU may use bfloat16
    assert_as_saved(model.bounds(Prediction.load(saved / "prediction.npz"), 0.9, 0.01), saved / "result", 1e-3)
    np.testing.assert_allclose(prediction.log_odds, Prediction.load(saved / "prediction.npz").log_odds, 0.03, 0.2)


def test_a_model_for_another_tool_gives_the_result_that_it_gave(saved):
    model = Model.load(saved / "outside-model")
    prediction = model.predict(read_scan(saved / "scan.nii.gz"), outside=saved / "bright.nii.gz")
    assert_as_saved(model.bounds(prediction, 0.9, 0.01), saved / "outside-result", 1e-6)


def test_a_result_is_replaced_in_place(saved, tmp_path, cli):
    out = shutil.copytree(saved / "result", tmp_path / "result")
    assert cli("predict", saved / "scan.nii.gz", "--model", saved / "model", "--out", out)[0] == 0
    assert json.loads((out / "result.json").read_text())["leniency"] == 0.05


def test_a_sites_cases_are_kept_monitored_and_calibrated_on_with_new_ones(saved, tmp_path, cli):
    model, (scan, truth) = Model.load(saved / "model", "cpu"), make_phantom(7400, *COARSE)
    site = SiteSet(shutil.copytree(saved / "site", tmp_path / "site"), model.description)
    site.add("new", "independent", scan, model.predict(scan), truth)
    assert [entry.patient for entry in site.entries()] == ["7200", "7201", "7202", "7203", "new"]
    assert coverage(model, site.entries(), 0.9)[0].patients >= 3
    assert (
        cli(
            "calibrate",
            coarse_cases(tmp_path, range(7410, 7420)),
            "--model",
            saved / "model",
            "--out",
            tmp_path / "again",
        )[0]
        == 0
    )
    for number, source in enumerate((model, Model.load(tmp_path / "again"))):
        result = site.calibrate(source, tmp_path / f"local{number}", "independent").bounds(model.predict(scan), 0.6)
        assert result.calibration_patients == 5 and result.masks[0].upper


def test_a_draft_gives_the_result_that_it_gave_and_a_labelled_set_keeps_its_cases_and_its_job(saved):
    """Sites' calibrations rest on the draft's constants. A change to them needs a new name in its settings."""
    for folder in saved.glob("draft"):  # from 0.3.0
        model, labelled = Model.load(folder / "model"), LabelledSet(folder / "labelled")
        (_, scan, _), *others = read_labelled(labelled.cases(), labelled.structures, {})
        (actual,) = figures(model.bounds(model.predict(scan), 0.9, 0.01))
        expected = stored_result(folder / "result")["measurements"]["amniotic_fluid_volume"]
        np.testing.assert_allclose(actual, [expected[key] for key in ("value", "lower", "upper")], 1e-3)
        assert len(others) == 3
        assert len(Job.unfinished(labelled).training) == 3


def test_a_worklist_opens_with_its_review_and_its_results_are_compared_as_they_were(saved, tmp_path):
    for folder in saved.glob("worklist"):  # from 0.3.0
        worklist = Worklist.open(shutil.copytree(saved, tmp_path / "saved") / folder.name)
        assert [study.status for study in worklist.listed] == ["pending", "corrected"]
        earlier, later = (worklist.load(study).result for study in worklist.listed)
        assert_as_saved(earlier, folder / "A_1", 1e-3)
        change = json.loads((saved / "comparison/comparison.json").read_text())["changes"]["fluid_volume"]
        assert compare(earlier, later).changes["fluid_volume"].value == pytest.approx(change["value"])


def test_a_model_with_an_allowance_gives_the_result_that_it_gave(saved):
    for folder in saved.glob("elsewhere-model"):  # from 0.3.0
        result = Model.load(folder).bounds(Prediction.load(saved / "prediction.npz"), 0.9, 0.01)
        assert result.basis == "checked at other hospitals"
        assert_as_saved(result, saved / "elsewhere-result", 1e-3)
