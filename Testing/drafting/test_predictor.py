"""The draft on the road that every predictor takes."""

import json
from dataclasses import replace

import pytest
from clicking import calibrated_on, clicked_cases, clicked_phantom, coverage_over_splits, entries_of

from ConformalSegLib import Clicks, InputError, Model, Prediction, batch, read_cases
from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.io.click_files import write_clicks
from ConformalSegLib.reports.wording import CLICKS_NOTE

VOLUME = "amniotic_fluid_volume"
WIDE = NormalRange(28, 1, 9000, "Made up")


@pytest.fixture(scope="module")
def draft():
    return Model.load("fluid-draft")


@pytest.fixture(scope="module")
def pregnancies(draft):
    """Each one's scan, true fluid and prediction."""
    return [(scan, fluid, draft.predict(scan)) for scan, fluid in map(clicked_phantom, range(300, 340))]


def test_until_it_is_calibrated_the_result_is_a_draft_without_bounds_or_a_category(draft, pregnancies):
    result = draft.bounds(pregnancies[0][2], normal=WIDE)
    assert result.is_draft
    assert result.measurements[VOLUME].value > 0
    assert result.measurements[VOLUME].upper is None
    assert not result.masks[0].upper
    assert result.category == "indeterminate"
    assert "mL, draft" in str(result)
    assert "Draft: it began with a reader's clicks" in str(result)


def test_calibrated_intervals_and_masks_cover_over_repeated_splits(draft, pregnancies):
    figures = coverage_over_splits(draft, pregnancies, patients=9, confidence=0.9, splits=60, tested=8)
    assert figures["refused"] < 0.15
    assert figures["intervals"] > 0.85  # 0.9, less three standard errors
    assert figures["masks"] > 0.85


def test_nine_patients_give_bounds_that_say_they_include_the_clicks(tmp_path, cli):
    cases = clicked_cases(tmp_path, range(300, 309))
    assert cli("calibrate", cases, "--model", "fluid-draft", "--out", tmp_path / "ours")[0] == 0
    assert CLICKS_NOTE in (tmp_path / "ours/README.md").read_text()
    (tmp_path / "centiles.csv").write_text("weeks,low_ml,high_ml,source\n20,8000,9000,Made up\n40,8000,9000,")
    inputs = [tmp_path / "300.nii", "--clicks", tmp_path / "300.mrk.json", "--out", tmp_path / "result"]
    inputs += ["--centiles", tmp_path / "centiles.csv", "--gestational-age", "28"]
    for model, is_draft, category in (("fluid-draft", True, "indeterminate"), (tmp_path / "ours", False, "low")):
        assert cli("predict", *inputs, "--model", model)[0] == 0
        stored = json.loads((tmp_path / "result/result.json").read_text())
        assert stored["draft"] is is_draft
        assert (stored["measurements"][VOLUME]["upper"] is None) is is_draft
        assert (CLICKS_NOTE in stored["conventions"]) is not is_draft
        assert stored["normal_range"]["category"] == category
        assert stored["clicks"]["fluid"]


def test_fluid_that_the_scan_cuts_off_is_never_called_low_or_normal(draft, pregnancies):
    model, whole = calibrated_on(draft, entries_of(draft, pregnancies)), pregnancies[0][2]
    assert model.bounds(whole, normal=WIDE).category == "normal"
    classes = whole.classes.copy()
    classes[0, 30, 30] = 1
    cut = replace(whole, classes=classes)
    assert model.bounds(cut, normal=WIDE).category == "indeterminate"
    assert "reaches the edge of the scan" in str(model.bounds(cut, normal=WIDE))
    assert model.bounds(cut, normal=replace(WIDE, high_ml=2)).category == "high"


def test_a_batch_drafts_again_when_the_clicks_change(draft, tmp_path):
    cases = read_cases(clicked_cases(tmp_path, [300])).cases
    assert batch(draft, cases, tmp_path / "out")[0]["status"] == "draft"
    write_clicks(cases[0].clicks, Clicks([(-500, 0, 0)]))
    assert "outside the scan" in batch(draft, cases, tmp_path / "out")[0]["message"]


def test_a_saved_prediction_keeps_its_clicks(pregnancies, tmp_path):
    scan, _, prediction = pregnancies[0]
    prediction.save(tmp_path / "prediction.npz")
    assert Prediction.load(tmp_path / "prediction.npz").clicks == scan.clicks


def test_a_draft_needs_clicks_and_a_network_takes_none(draft, phantom, tmp_path, cli):
    with pytest.raises(InputError, match="at least one click"):
        draft.predict(phantom)
    clicked_cases(tmp_path, [300])
    options = ["--clicks", tmp_path / "300.mrk.json", "--model", "phantom", "--out", tmp_path / "result"]
    assert "phantom takes no clicks" in cli("predict", tmp_path / "300.nii", *options)[1]
