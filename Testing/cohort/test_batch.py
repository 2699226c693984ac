import csv
import json
from pathlib import Path

import cohort
import pytest
from makers import respaced, written

from ConformalSegLib import batch, read_scan
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.cohort.folders import folder_names
from ConformalSegLib.errors import Cancelled
from ConformalSegLib.io.result_json import result_json


def rows_of(folder):
    return list(csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()))


def test_a_bad_case_is_recorded_and_the_others_equal_a_single_run(tmp_path, cli, model, phantom, prediction):
    (scans := tmp_path / "scans").mkdir()
    (scans / "a.nii").write_bytes(b"broken" * 100)
    written(scans / "b.nii", respaced(phantom, (1, 1, 1)))
    written(scans / "c.nii", phantom)
    status, message = cli("batch", scans, "--out", tmp_path / "out", "--model", "phantom", "--device", "cpu")
    rows = rows_of(tmp_path / "out")
    assert status == 1 and "a failed" in message
    assert [row["status"] for row in rows] == ["failed", "not applicable", "done"]
    assert (
        rows[1]["fluid_volume"]
        and rows[1]["fluid_volume_lower"] == ""
        and float(rows[1]["quality"]) < float(rows[2]["quality"])
    )
    stored = json.loads((tmp_path / "out/c/result.json").read_text())
    assert stored["measurements"] == result_json(model.bounds(prediction))["measurements"]

    (scans / "c.nii").write_bytes(b"")
    cli("batch", scans, "--out", tmp_path / "out", "--model", "phantom")
    assert not (tmp_path / "out/c/result.json").exists(), "an old result must not pass for the failed case's"


def test_names_stay_text_in_paths_tables_and_pages(tmp_path, model, phantom):
    names, scan = ["../x", "=1+1", "<b>", "Zoë 心"], written(tmp_path / "scan.nii", phantom)
    batch(model, [Case(name, scan, "ED") for name in names], tmp_path / "out")
    rows = rows_of(tmp_path / "out")
    assert [row["patient"] for row in rows] == ["../x", "'=1+1", "<b>", "Zoë 心"]
    assert {path.name for path in tmp_path.iterdir()} == {"scan.nii", "out"} and rows[3]["folder"] == "Zoë 心_ED"
    page = (tmp_path / "out" / rows[2]["folder"] / "report.html").read_text("utf-8")
    assert "&lt;b&gt; ED" in page and "<b> ED" not in page


def test_folders_differ_even_where_letter_case_does_not_count():
    names = folder_names(
        [Case(name, Path("scan.nii")) for name in ("a", "A", "a", "a/", "a?", "..", "NUL", "results.csv", "é" * 300)]
    )
    assert len({name.casefold() for name in names}) == len(names)
    assert not {"..", "NUL", "results.csv", ""} & set(names) and max(len(name.encode()) for name in names) < 255


def test_a_cancelled_batch_keeps_the_rows_that_it_finished(tmp_path, model, phantom):
    def progress(done):
        if done > 0.5:
            raise Cancelled

    scan = written(tmp_path / "scan.nii", phantom)
    with pytest.raises(Cancelled):
        batch(model, [Case("a", scan), Case("b", scan)], tmp_path / "out", progress=progress)
    assert [row["patient"] for row in rows_of(tmp_path / "out")] == ["a"]


def test_running_again_redoes_only_what_is_missing_or_changed(tmp_path, model, phantom):
    cases = [Case(name, written(tmp_path / f"{name}.nii", phantom)) for name in "abc"]

    def redone(**options):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/result.json")}
        rows = batch(model, cases, tmp_path / "out", **options)
        assert [row["status"] for row in rows] == ["done"] * 3
        return "".join(
            sorted(p.parent.name for p in tmp_path.glob("out/*/result.json") if p.stat().st_mtime_ns != before.get(p))
        )

    assert redone() == "abc"
    table = (tmp_path / "out/results.csv").read_text()
    assert redone() == "" and (tmp_path / "out/results.csv").read_text() == table
    (tmp_path / "out/a/fluid_upper.nii.gz").unlink()
    written(tmp_path / "c.nii", respaced(phantom, (7.4, 2.5, 2.5)))
    assert redone() == "ac" and redone(leniency=0) == "abc"


def test_ed_and_es_give_a_row_a_patient(tmp_path, cardiac, heart_files):
    cases = [
        Case("p", path, phase, height_cm=184, weight_kg=95)
        for phase, path in zip(("ED", "ES"), heart_files, strict=True)
    ]
    broken = [Case("q", heart_files[0], "ED"), Case("q", tmp_path / "gone.nii", "ES")]
    batch(cardiac, [cases[1], *broken, cases[0]], tmp_path)
    good, bad = csv.DictReader((tmp_path / "patients.csv").read_text().splitlines())
    expected = cardiac.bounds(cardiac.predict_pair(*(read_scan(path).with_body(184, 95) for path in heart_files)))
    for name, each in expected.measurements.items():
        assert [float(good[name + end]) for end in ("", "_lower", "_upper")] == pytest.approx(
            [each.value, each.lower, each.upper]
        )
    assert bad["status"] == "failed" and "gone.nii" in bad["message"] and len(rows_of(tmp_path)) == 4


def test_a_batch_that_is_killed_twice_ends_whole(tmp_path):
    assert cohort.killed_twice(cohort.make_cases(tmp_path, 30), tmp_path / "out")["good cases"] == 27


def test_dask_with_a_worker_killed_equals_a_local_run(tmp_path):
    assert cohort.on_dask(cohort.make_cases(tmp_path, 30), tmp_path)["equal rows"] == 30
