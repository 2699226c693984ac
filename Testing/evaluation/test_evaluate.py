import csv
import json
import re
import shutil

import numpy as np
import pytest
from makers import STORED, coarse_cases
from medpy import metric

from ConformalSegLib import Model, read_scan
from ConformalSegLib.cli import main
from ConformalSegLib.conformal.methods import INTERVAL_METHODS
from ConformalSegLib.io.images import read_image

MODEL = STORED / "0.1.0/model"
HOSTILE = "<script>$x^$</script>"


def outputs(out):
    rows = list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))
    return json.loads((out / "metrics.json").read_text()), rows, (out / "evaluation.html").read_text()


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    columns = {
        "scanner": lambda seed: (HOSTILE, "=A1")[seed % 2],
        "age": lambda seed: seed - 7380,
        "empty": lambda seed: "NA",
        "note": "n{}".format,
    }
    return coarse_cases(tmp_path_factory.mktemp("evaluation"), range(7400, 7430), **columns)


@pytest.fixture(scope="module")
def evaluated(cases):
    assert main(["evaluate", str(cases), "--model", str(MODEL), "--out", str(cases.parent / "out")]) == 0
    return outputs(cases.parent / "out")


def test_a_row_holds_the_cases_own_figures(evaluated, cases):
    metrics, rows, _ = evaluated
    model, scan = Model.load(MODEL), read_scan(cases.with_name("7400.nii"))
    result, truth = model.bounds(model.predict(scan)), read_image(cases.with_name("7400_label.nii")).voxels
    estimate, volume = result.masks[0].segmentation, result.measurements["fluid_volume"]
    expected = {
        "dice": metric.dc(estimate, truth),
        "hausdorff_mm": metric.hd(estimate, truth, (18, 9, 9)),
        "hd95_mm": metric.hd95(estimate, truth, (18, 9, 9)),
        "error_ml": volume.value - truth.sum() * 18 * 9 * 9 / 1000,
        "lower_ml": volume.lower,
    }
    assert {key: float(rows[0][f"fluid_{key}"]) for key in expected} == pytest.approx(expected, abs=1e-4)
    assert metrics["mean_dice"] == pytest.approx(np.mean([float(row["fluid_dice"]) for row in rows]), abs=1e-5)


def test_the_models_own_coverage_is_that_of_the_rows(evaluated):
    metrics, rows, _ = evaluated
    bounded = [
        [float(row[f"fluid_{key}_ml"]) for key in ("lower", "true", "upper")] for row in rows if row["fluid_lower_ml"]
    ]
    volume, masks = metrics["own_calibration"]
    assert (volume["covered"], volume["patients"]) == (sum(each == sorted(each) for each in bounded), len(bounded))
    assert volume["low"] < volume["coverage"] <= volume["high"] and masks["statement"] == "fluid masks"


def test_every_method_covers_over_the_splits(evaluated):
    rows = evaluated[0]["splits"]["rows"]
    assert {row["method"] for row in rows if row["bound"] == "volume"} == set(INTERVAL_METHODS)
    assert {row["leniency"] for row in rows} == {None, 0, 0.01, 0.05, 0.1}
    assert all(row["coverage"] >= row["confidence"] - 4 * row["error"] for row in rows)


def test_coverage_is_told_by_size_and_by_the_columns_that_form_groups(evaluated):
    groups = [(row["column"], row["patients"]) for row in evaluated[0]["splits"]["by_group"]]
    assert groups == [("true volume", 10)] * 3 + [("age", 10)] * 3 + [("scanner", 15)] * 2


def test_the_page_stands_alone_and_users_text_stays_text(evaluated):
    _, rows, page = evaluated
    assert set(re.findall(r'(?:src|href)="(.{14})', page)) == {"data:image/png"} and page.count("<img") == 8
    assert "<script" not in page and {row["scanner"] for row in rows} == {HOSTILE, "'=A1"}


def test_calibration_patients_do_not_test_their_own_calibration(cases, tmp_path, cli):
    few = coarse_cases(tmp_path, range(7012, 7015))
    assert cli("evaluate", few, "--model", MODEL, "--out", tmp_path)[0] == 0
    metrics, _, page = outputs(tmp_path)
    assert not metrics["own_calibration"] and "3 of the patients calibrated this model" in page


def test_one_case_and_no_calibration_are_enough_and_only_an_evaluation_is_replaced(tmp_path, cli):
    model = shutil.copytree(MODEL, tmp_path / "model", ignore=shutil.ignore_patterns("calibration.json"))
    command = "evaluate", coarse_cases(tmp_path, [7400]), "--model", model, "--out", tmp_path / "out"
    assert cli(*command)[0] == cli(*command)[0] == 0 and "not calibrated" in outputs(tmp_path / "out")[2]
    (tmp_path / "out/metrics.json").write_text('{"mine": 1}')
    assert "not part of an earlier evaluation" in cli(*command)[1]


def test_a_trained_on_scan_is_refused(tmp_path, cli):
    status, message = cli("evaluate", coarse_cases(tmp_path, [7000]), "--model", MODEL, "--out", tmp_path / "out")
    assert status == 2 and "was trained on" in message and not (tmp_path / "out").exists()


def test_another_tools_label_maps_are_evaluated_without_uncertainty(tmp_path, cli):
    cases = coarse_cases(tmp_path, range(7400, 7406), prediction="{}_bright.nii".format)
    assert cli("evaluate", cases, "--model", STORED / "0.1.0/outside-model", "--out", tmp_path / "out")[0] == 0
    metrics, _, page = outputs(tmp_path / "out")
    assert metrics["uncertainty"] is None and metrics["own_calibration"] and "Uncertainty against" not in page
