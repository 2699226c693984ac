"""Every limit here is made up."""

import csv
import json
from dataclasses import replace

import pytest
from makers import STORED, coarse_cases, written

from ConformalSegLib import InputError, read_centiles
from ConformalSegLib.anatomy.centiles import NormalRange, weeks_of
from ConformalSegLib.reports import wording

HEADER = "weeks,low_ml,high_ml,source\n"
TABLE = HEADER + "20,100,300,Made up <b>for a test</b>\n30,200,1300,\n"


@pytest.fixture
def table(tmp_path):
    def write(text=TABLE):
        (tmp_path / "centiles.csv").write_text(text)
        return tmp_path / "centiles.csv"

    return write


@pytest.mark.parametrize(
    ("lower", "upper", "category"),
    [
        (10, 99, "low"),
        (90, 100, "indeterminate"),
        (100, 300, "normal"),
        (300, 400, "indeterminate"),
        (301, 400, "high"),
        (50, 400, "indeterminate"),
        (None, None, "indeterminate"),
    ],
)
def test_only_an_interval_on_one_side_of_each_limit_decides(lower, upper, category):
    assert NormalRange(20, 100, 300, "").category(lower, upper) == category


@pytest.mark.parametrize("text", ["28+3", " 28 + 3 ", "28w3d", "28W 3D", "28 weeks 3 days", "28+3/7", "28.43", "28,43"])
def test_an_age_is_read_as_people_write_it(text):
    assert weeks_of(text) == pytest.approx(28 + 3 / 7, abs=0.002)


@pytest.mark.parametrize("text", ["28.3", "28+7", "199", "", "late"])
def test_an_ambiguous_age_is_refused(text):
    with pytest.raises(InputError, match="gestational age"):
        weeks_of(text)


def test_limits_lie_between_the_rows_and_never_beyond_them(table):
    centiles = read_centiles(table("My table\n\nWeeks;Low (mL);High (mL);Source\n30;200,0;1 300 mL\n20;100;300;A\n"))
    assert centiles.at("25") == centiles.at(25) == NormalRange(25, 150, 800, "A")
    for age in ("30+1", 19.9, float("nan")):
        with pytest.raises(InputError, match="runs from 20 to 30"):
            centiles.at(age)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("20,100,300,", "cites no source"),
        ('20,100,"1,300",A', "line 2: high_ml is '1,300', which could be thousands"),
        ("20,300,100,A", "not below"),
        ("20,,100,A", "'low_ml' is empty"),
        ("20,1,2,A\n20+0,1,3,A", "two rows for 20 weeks"),
        ("", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused(table, rows, reason):
    with pytest.raises(InputError, match=reason):
        read_centiles(table(HEADER + rows))


def test_the_report_gives_the_category_and_its_source(table, phantom, tmp_path, cli):
    command = "predict", written(tmp_path / "scan.nii", phantom), "--out", tmp_path / "out", "--centiles", table()
    assert cli(*command, "--model", "phantom", "--gestational-age", "20+1")[0] == 0
    assert json.loads((tmp_path / "out/result.json").read_text())["normal_range"]["category"] == "high"
    page = (tmp_path / "out/report.html").read_text()
    assert "High for 20+1 weeks" in page and "Made up &lt;b&gt;" in page
    assert "together" in cli(*command, "--model", "phantom")[1]
    assert "3 structures" in cli(*command, "--gestational-age", 25)[1]


def test_no_category_is_given_without_a_true_interval(model, prediction):
    result = model.bounds(prediction, normal=NormalRange(20, 1, 1e5, "A"))
    refused = model.bounds(replace(prediction, classes=0 * prediction.classes), normal=result.normal)
    corrected = replace(result, calibration=replace(model.calibration, origin="corrected"))
    assert [each.category for each in (result, refused, corrected)] == ["normal", "indeterminate", "indeterminate"]
    assert "no interval" in wording.assessment(refused)


def test_a_batch_takes_each_age_from_the_list_and_redoes_what_a_new_table_changes(table, tmp_path, cli):
    ages = {7400: "25", 7401: "", 7402: "41"}
    command = "batch", coarse_cases(tmp_path, ages, gestational_age=ages.get), "--model", STORED / "0.1.0/model"
    for limits, category in (("1,2", "high"), ("90000,99000", "low")):
        assert (
            cli(*command, "--out", tmp_path / "out", "--centiles", table(f"{HEADER}20,{limits},A\n30,{limits},A"))[0]
            == 1
        )
        rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
        assert [row["category"] for row in rows] == [category, "", ""] and "41 weeks" in rows[2]["message"]
