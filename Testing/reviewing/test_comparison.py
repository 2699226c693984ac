import json

import pytest
from hearts import beating_heart, redrawn

from ConformalSegLib import InputError, Review, compare, reviewed, write_result


def test_the_command_gives_the_change_and_says_whether_it_exceeds_the_error(heart_model, tmp_path, cli):
    results, true_ml = {}, {}
    for name, seed in (("earlier", 9002), ("later", 9005)):
        cine, classes = beating_heart(seed, frames=3)
        results[name] = heart_model.bounds(heart_model.predict_pair(cine.frame(0), cine.frame(1)))
        true_ml[name] = (classes[0] == 3).sum() * cine.grid.voxel_ml
        write_result(results[name], tmp_path / name, cine.frame(0), cine.frame(1))
    assert cli("compare", tmp_path / "earlier", tmp_path / "later/result.json", "--out", tmp_path / "change")[0] == 0
    change = json.loads((tmp_path / "change/comparison.json").read_text())["changes"]["LV_EDV"]
    before, after = (heart_model.bounds(each.prediction, 0.95).measurements["LV_EDV"] for each in results.values())
    assert change["value"] == after.value - before.value
    assert (change["lower"], change["upper"]) == (after.lower - before.upper, after.upper - before.lower)
    assert change["lower"] <= true_ml["later"] - true_ml["earlier"] <= change["upper"]
    assert change["exceeds_error"] is True
    assert "beyond the measurement&#x27;s error" in (tmp_path / "change/comparison.html").read_text()


def test_a_study_does_not_differ_from_itself(result):
    assert {change.exceeds_error for change in compare(result, result).changes.values()} == {False}


def test_a_change_has_no_interval_where_one_cannot_hold(result):
    corrected = reviewed(result, Review().with_correction(0, redrawn(result.final_classes[0])))
    for found, cause in (
        (compare(result, corrected), "the later study has the reader's own numbers"),
        (compare(result, result, confidence=0.95), "needs 39"),
    ):
        assert {change.exceeds_error for change in found.changes.values()} == {None}
        assert cause in str(found)
    assert compare(result, corrected).changes["LV_EDV"].value > 0


def test_what_cannot_be_compared_is_refused(result, heart_model):
    full, emptied = (heart_model.bounds(volume) for volume in result.prediction.volumes)
    rejected = reviewed(result, Review().signed("A. Reader", rejected=True))
    for earlier, later, cause in (
        (result, full, "different things"),
        (full, emptied, "of one phase"),
        (rejected, result, "rejected"),
    ):
        with pytest.raises(InputError, match=cause):
            compare(earlier, later)
