"""The tables of a folder that several runs write to."""

import csv
import os
import shutil

import pytest
from hearts import heart_cases
from makers import COARSE, STORED, written

from ConformalSegLib import InputError, Model, batch, read_cases, read_scan
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.errors import Cancelled
from ConformalSegLib.io.centile_table import read_centiles
from ConformalSegLib.io.results import stored_result
from ConformalSegLib.phantom import make_phantom


@pytest.fixture(scope="module")
def coarse():
    return Model.load(STORED / "0.2.0/model", "cpu")


@pytest.fixture
def scan(tmp_path):
    """Writes another phantom each time."""
    seeds = iter(range(100))

    def write(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return written(tmp_path / name, make_phantom(next(seeds), *COARSE)[0])

    return write


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def folders(out):
    return {os.path.basename(row["image"]): row["folder"] for row in table(out / "results.csv")}


def test_a_case_list_named_patients_survives_a_batch_into_its_own_folder(tmp_path, coarse, scan):
    scan("a.nii")
    (tmp_path / "patients.csv").write_text("patient,image\na,a.nii")
    for _ in range(2):
        batch(coarse, read_cases(tmp_path / "patients.csv").cases, tmp_path)
    assert (tmp_path / "patients.csv").read_text() == "patient,image\na,a.nii"


def test_such_a_list_is_refused_where_pairs_would_be_written_over_it(tmp_path, heart_model):
    cases = heart_cases(tmp_path, [100]).rename(tmp_path / "patients.csv")
    with pytest.raises(InputError, match=r"patients\.csv exists"):
        batch(heart_model, read_cases(cases).cases, tmp_path)
    assert not (tmp_path / "100_ED").exists()


def test_a_row_names_its_file_and_keeps_the_lists_other_columns(tmp_path, coarse, scan):
    image = scan("a.nii")
    (tmp_path / "list.csv").write_text(
        "patient,image,Scanner,status,z,note,split,frame\n"
        "a,a.nii,Aera,enrolled,-1.5,=1+1,test,3\nb,gone.nii,Vida,left,,,test"
    )
    batch(coarse, read_cases(tmp_path / "list.csv").cases, tmp_path / "out")
    done, failed = table(tmp_path / "out/results.csv")
    listed = {"scanner": "Aera", "listed_status": "enrolled", "z": "-1.5", "note": "'=1+1", "split": "test"}
    assert done.items() >= (listed | {"image": str(image), "status": "done", "listed_frame": "3"}).items()
    assert failed.items() >= {"image": str(tmp_path / "gone.nii"), "scanner": "Vida", "status": "failed"}.items()


def test_a_second_list_adds_its_rows_even_under_the_same_name(tmp_path, coarse, scan):
    batch(coarse, [Case("a", scan("a.nii")), Case("=b", scan("b.nii"))], tmp_path / "out")
    first = table(tmp_path / "out/results.csv")
    (tmp_path / "a.nii").unlink()
    batch(coarse, [Case("a", scan("later.nii")), Case("c", scan("c.nii"))], tmp_path / "out")
    rows = table(tmp_path / "out/results.csv")
    assert rows[:2] == first
    assert [row["folder"] for row in rows[2:]] == ["a_later", "c"]


def test_a_list_that_ends_while_another_is_running_keeps_its_rows(tmp_path, coarse, scan):
    def read_after_the_other(case):
        batch(coarse, [Case("b", scan("b.nii"))], tmp_path / "out")
        return read_scan(case.image)

    batch(coarse, [Case("a", scan("a.nii"))], tmp_path / "out", read=read_after_the_other)
    assert folders(tmp_path / "out") == {"a.nii": "a", "b.nii": "b"}


def test_an_interrupted_run_keeps_the_rows_that_it_did_not_reach(tmp_path, heart_model):
    def stop_early(done):
        if done >= 0.25:
            raise Cancelled

    cases = read_cases(heart_cases(tmp_path, [100, 101], site=lambda seed: f"site {seed}")).cases
    batch(heart_model, cases, tmp_path / "out")
    before = [table(tmp_path / "out" / name) for name in ("results.csv", "patients.csv")]
    assert [(pair["site"], pair["ES_image"]) for pair in before[1]] == [
        (f"site {seed}", str(tmp_path / f"{seed}_ES.nii")) for seed in (100, 101)
    ]
    with pytest.raises(Cancelled):
        batch(heart_model, cases, tmp_path / "out", progress=stop_early)
    assert [table(tmp_path / "out" / name) for name in ("results.csv", "patients.csv")] == before

    batch(heart_model, cases[:1], tmp_path / "out", confidence=0.8)
    assert table(tmp_path / "out/patients.csv") == before[1][1:], "a pair of which one half has changed is no more"


def test_a_patients_scans_are_named_by_their_files_and_a_new_one_shifts_nothing(tmp_path, coarse, scan):
    for name in ("pat1/week20", "pat1/week32", "pat2/week30"):
        scan(f"scans/{name}.nii.gz")
    batch(coarse, read_cases(tmp_path / "scans").cases, tmp_path / "out")
    first = {"week20.nii.gz": "pat1_week20", "week32.nii.gz": "pat1_week32", "week30.nii.gz": "pat2"}
    assert folders(tmp_path / "out") == first
    scan("scans/pat2/week12.nii.gz")
    batch(coarse, read_cases(tmp_path / "scans").cases, tmp_path / "out")
    assert folders(tmp_path / "out") == first | {"week12.nii.gz": "pat2_week12"}
    assert "pat2" not in (tmp_path / "out/pat2/report.html").read_text().partition("</h1>")[0]


def test_a_scan_that_moved_and_a_path_that_was_mended_keep_their_rows(tmp_path, coarse, scan):
    batch(coarse, [Case("a", scan("a.nii")), Case("b", tmp_path / "typo.nii")], tmp_path / "out")
    moved = (tmp_path / "a.nii").rename(tmp_path / "moved.nii")
    batch(coarse, [Case("a", moved), Case("b", scan("b.nii"))], tmp_path / "out")
    assert folders(tmp_path / "out") == {"moved.nii": "a", "b.nii": "b"}


def test_no_result_is_put_among_a_patients_scans(tmp_path, coarse, scan):
    image = scan("pat1/scan.nii")
    for _ in range(2):
        batch(coarse, read_cases(tmp_path).cases, tmp_path)
    assert list(image.parent.iterdir()) == [image]
    assert folders(tmp_path) == {"scan.nii": "pat1_scan"}


def test_a_review_outlasts_a_run_that_keeps_it_and_stops_one_that_would_not(tmp_path, cli, coarse, scan):
    cases, out = [Case("a", scan("a.nii")), Case("b", scan("b.nii"))], tmp_path / "out"
    batch(coarse, cases, out)
    assert cli("review", out / "b", "--reader", "R")[0] == 0
    assert [row["status"] for row in batch(coarse, cases, out)] == ["done", "done"]
    with pytest.raises(InputError, match="review"):
        batch(coarse, cases, out, confidence=0.8)
    assert stored_result(out / "a")["confidence"] == 0.9
    (tmp_path / "b.nii").unlink()
    assert batch(coarse, cases, out)[1]["status"] == "failed"
    assert stored_result(out / "b")["review"]["reader"] == "R"


@pytest.mark.parametrize("edit", [None, "column", "figure"])
def test_a_table_of_an_earlier_release_is_carried_on_unless_it_was_edited(tmp_path, coarse, scan, edit):
    shutil.copytree(STORED / "0.2.0/result", tmp_path / "out/old")
    stored = stored_result(tmp_path / "out/old")
    volume = stored["measurements"]["fluid_volume"]
    row = {"patient": "old", "phase": "", "folder": "old", "status": "done", "message": " ".join(stored["warnings"])}
    row |= {"quality": round(stored["quality"], 6), "model": "model (synthetic)", "confidence": stored["confidence"]}
    row |= {"bounds": "interval", "fluid_volume": round(volume["value"], 6)}
    row |= {f"fluid_volume_{end}": round(volume[end], 6) for end in ("lower", "upper")} | {"fluid_volume_unit": "mL"}
    row |= {None: {}, "column": {"read by": ""}, "figure": {"fluid_volume": 1500}}[edit]
    with (tmp_path / "out/results.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row.keys(), row.values()])
    if edit:
        with pytest.raises(InputError, match=r"results\.csv exists"):
            batch(coarse, [Case("new", scan("a.nii"))], tmp_path / "out")
    else:
        batch(coarse, [Case("new", scan("a.nii"))], tmp_path / "out")
        assert [each["patient"] for each in table(tmp_path / "out/results.csv")] == ["old", "new"]


def test_a_name_that_is_not_utf8_does_not_stop_the_others(tmp_path, coarse, scan):
    scan("scans/good.nii")
    scan("scans/bad.nii").rename(tmp_path / "scans" / os.fsdecode(b"M\xfcller.nii"))
    for _ in range(2):
        batch(coarse, read_cases(tmp_path / "scans").cases, tmp_path / "out")
    rows = table(tmp_path / "out/results.csv")
    assert len(rows) == 2
    assert (rows[1]["patient"], rows[1]["status"]) == ("good", "done")


def test_an_age_of_na_is_as_an_empty_one(tmp_path, coarse, scan):
    (tmp_path / "centiles.csv").write_text("weeks,low_ml,high_ml,source\n20,100,900,Made up\n40,200,1800,")
    image = scan("a.nii")
    cases = [Case(age or "none", image, columns={"gestational_age": age}) for age in ("28+3", "", "NA")]
    rows = batch(coarse, cases, centiles=read_centiles(tmp_path / "centiles.csv"))
    assert [(row["status"], "category" in row) for row in rows] == [("done", True), ("done", False), ("done", False)]
