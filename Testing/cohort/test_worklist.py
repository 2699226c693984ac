import csv
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hearts import beating_heart, counted, redrawn
from makers import respaced, written

from ConformalSegLib import InputError, Model, Worklist, batch, read_cases, read_normal_ranges, reviewed
from ConformalSegLib.cohort.studies import read_studies
from ConformalSegLib.cohort.study_tables import write_tables
from ConformalSegLib.io.images import read_image, write_image


@pytest.fixture(scope="module")
def made(heart_model, tmp_path_factory):
    """Two visits of one patient as pairs, a cine, a scan that is not applicable, and one that is missing."""
    folder, rows = tmp_path_factory.mktemp("worklist"), ["patient,visit,phase,image,sex,height_cm,weight_kg"]
    for visit, seed in ((10, 9005), (2, 9002)):
        cine = beating_heart(seed, frames=3)[0]
        for frame, phase in enumerate(("ED", "ES")):
            rows.append(
                f"twice,{visit},{phase},{written(folder / f'{visit}{phase}.nii', cine.frame(frame)).name},F,170,60"
            )
    written(folder / "cine.nii", cine)
    written(folder / "odd.nii", respaced(cine.frame(0), (10, 9, 9)))
    (folder / "cases.csv").write_text("\n".join([*rows, "cine,,,cine.nii", "odd,,,odd.nii", "lost,,,lost.nii"]))
    (folder / "normal.csv").write_text("measurement,sex,age_from,age_to,low,high,source\nLV_EDV_index,F,,,900,,Made up")
    run_batch(heart_model, folder)
    return folder


def run_batch(model, folder, **options):
    normal = read_normal_ranges(folder / "normal.csv")
    return batch(model, read_cases(folder / "cases.csv").cases, folder / "out", normal_ranges=normal, **options)


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return {f"{row['patient']} {row.get('visit', '')}".strip(): row for row in csv.DictReader(file)}


def decide(worklist, title, edit=lambda opened: opened.review, **signing):
    study = next(study for study in worklist.studies if study.title == title)
    opened = worklist.load(study)
    result = reviewed(opened.result, edit(opened).signed("A. Reader", **signing))
    worklist.decide(study, result, opened.scans)
    return result


def correct(opened):
    return opened.review.with_correction(0, redrawn(opened.result.final_classes[0]))


def test_the_table_has_each_studys_final_numbers_and_who_signed_them(folder, monkeypatch):
    monkeypatch.setattr(Model, "predictor", property(lambda model: pytest.fail("a network was asked for")))
    worklist = Worklist.open(folder / "out")
    assert worklist.next().title == "odd"
    assert "Not applicable" in worklist.next().reason
    assert table(folder / "out/studies.csv")["twice 2"]["LV_EDV_index_category"] == "low"
    decide(worklist, "odd", rejected=True)
    results = {
        "cine": decide(worklist, "cine", correct, comment="=1+1"),
        "twice 2": decide(worklist, "twice 2", correct),
    }
    assert Worklist.open(folder / "out").next().title == "twice 10"
    results["twice 10"] = decide(worklist, "twice 10")
    assert worklist.next() is None

    rows = table(folder / "out/studies.csv")
    assert {title: (row["status"], row["numbers"], row["reader"]) for title, row in rows.items()} == {
        "twice 10": ("approved", "model", "A. Reader"),
        "twice 2": ("corrected", "reader", "A. Reader"),
        "cine": ("corrected", "reader", "A. Reader"),
        "odd": ("rejected", "", "A. Reader"),
        "lost": ("failed", "", ""),
    }
    for title, result in results.items():
        expected = counted(result.final_classes, result.summaries[0].grid)
        assert {name: float(rows[title][name]) for name in expected} == pytest.approx(expected)
        assert bool(rows[title]["LV_EF_lower"]) == (title == "twice 10")
        assert rows[title]["time"] == result.review.actions.time
    assert rows["cine"]["comment"] == "'=1+1"
    assert rows["twice 2"]["LV_EDV_index_category"] == "low"
    assert float(table(folder / "out/patients.csv")["twice 10"]["LV_EF_lower"]) == float(
        rows["twice 10"]["LV_EF_lower"]
    )


def test_visits_are_paired_and_compared_in_their_order(folder):
    studies, change = table(folder / "out/studies.csv"), table(folder / "out/changes.csv")["twice"]
    assert (change["earlier_visit"], change["later_visit"]) == ("2", "10")
    expected = float(studies["twice 10"]["LV_EDV"]) - float(studies["twice 2"]["LV_EDV"])
    assert float(change["LV_EDV_change"]) == pytest.approx(expected, abs=1e-5)
    assert float(change["LV_EDV_lower"]) < expected < float(change["LV_EDV_upper"])
    decide(Worklist.open(folder / "out"), "twice 2", correct)
    change = table(folder / "out/changes.csv")["twice"]
    assert (change["earlier_numbers"], change["LV_EDV_lower"]) == ("reader", "")


@pytest.mark.parametrize("title", ["cine", "twice 2"])
def test_no_later_batch_overwrites_a_review(folder, heart_model, title):
    decide(Worklist.open(folder / "out"), title, correct)
    study = next(study for study in Worklist.open(folder / "out").studies if study.title == title)

    def state():
        return (study.folder / "result.json").read_bytes(), table(folder / "out/studies.csv")[title]["LV_EDV"]

    before = state()
    run_batch(heart_model, folder)
    assert state() == before
    with pytest.raises(InputError, match="review"):
        run_batch(heart_model, folder, confidence=0.8)
    for scan in folder.glob("*.nii"):
        scan.unlink()
    run_batch(heart_model, folder)
    assert state() == before
    assert table(folder / "out/studies.csv")[title]["status"] == "corrected"


KILLED = """
import os, signal, sys
from ConformalSegLib import Worklist, reviewed
worklist, move = Worklist.open(sys.argv[1]), os.replace
study = next(study for study in worklist.studies if study.title == "cine")
opened = worklist.load(study)

def move_until_killed(source, target):
    if os.path.basename(os.path.dirname(target)) == "cine" and os.path.basename(target) == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)
    move(source, target)

os.replace = move_until_killed
review = opened.review.with_slice(opened.result, 0, "RV", 5, on=False).signed("Second")
worklist.decide(study, reviewed(opened.result, review), opened.scans)
"""


@pytest.mark.parametrize("before_moving, reader", [("study.npz", "A. Reader"), ("result.json", "Second")])
def test_a_kill_while_deciding_leaves_one_whole_decision(folder, before_moving, reader):
    decide(Worklist.open(folder / "out"), "cine", correct)
    assert subprocess.run([sys.executable, "-c", KILLED, folder / "out", before_moving]).returncode == -signal.SIGKILL
    worklist = Worklist.open(folder / "out")
    result = worklist.load(next(study for study in worklist.studies if study.title == "cine")).result
    row = table(folder / "out/studies.csv")["cine"]
    assert result.review.actions.reader == row["reader"] == reader
    assert float(row["RV_EDV"]) == pytest.approx(result.final_measurements["RV_EDV"].value)
    assert f"signed by {reader}" in (folder / "out/cine/report.html").read_text()


def test_a_pair_that_is_reviewed_on_the_command_line_is_decided_with_its_second_phase(folder, cli):
    worklist = Worklist.open(folder / "out")
    result = worklist.load(next(study for study in worklist.studies if study.title == "twice 2")).result
    own, grid = redrawn(result.final_classes[0]), result.summaries[0].grid
    write_image(folder / "mine.nii", own, grid)
    assert cli("review", folder / "out/twice_2_ED", "--segmentation", folder / "mine.nii", "--reader", "A")[0] == 0
    assert table(folder / "out/studies.csv")["twice 2"]["status"] == "pending"
    assert cli("review", folder / "out/twice_2_ES", "--reader", "B")[0] == 0
    row = table(folder / "out/studies.csv")["twice 2"]
    assert (row["status"], row["reader"]) == ("corrected", "A and B")
    assert float(row["LV_EF"]) == pytest.approx(counted([own, result.final_classes[1]], grid)["LV_EF"])


def test_a_decision_is_kept_though_the_table_was_edited_and_is_refused_for_another_study(folder):
    worklist = Worklist.open(folder / "out")
    (folder / "out/studies.csv").write_text("my notes")
    with pytest.raises(InputError, match="The decision is stored"):
        decide(worklist, "cine")
    assert (folder / "out/studies.csv").read_text() == "my notes"
    assert json.loads((folder / "out/cine/result.json").read_text())["review"]["status"] == "approved"
    cine = next(study for study in worklist.studies if study.title == "cine")
    opened = worklist.load(cine)
    with pytest.raises(InputError, match="not of twice"):
        worklist.decide(
            next(study for study in worklist.studies if "twice" in study.title), opened.result, opened.scans
        )


def test_a_moved_batch_finds_its_scans_and_a_changed_scan_is_refused(made, tmp_path, heart_model):
    first = shutil.copytree(made, tmp_path / "first")
    run_batch(heart_model, first)
    worklist = Worklist.open(first.rename(tmp_path / "moved") / "out")
    scan = worklist.load(worklist.next()).scans[0]
    for changed in (replace(scan, voxels=np.roll(scan.voxels, 3, 2)), respaced(scan, (10, 3, 3))):
        written(tmp_path / "moved/odd.nii", changed)
        with pytest.raises(InputError, match="has changed"):
            worklist.load(worklist.next())


def test_one_phases_outline_is_not_signed_as_the_others(folder, cli):
    ed, es = folder / "out/twice_2_ED", folder / "out/twice_2_ES"
    named = shutil.copy(es / "segmentation.nii.gz", folder / "mine_ES.nii.gz")
    assert "named as ES, but is given for ED" in cli("review", ed, "--segmentation", named, "--reader", "A")[1]
    assert cli("review", ed, "--reader", "A")[0] == 0
    assert "no smaller at ES" in cli("review", es, "--segmentation", ed / "segmentation.nii.gz", "--reader", "A")[1]
    assert table(folder / "out/studies.csv")["twice 2"]["status"] == "pending"
    assert cli("review", es, "--segmentation", named, "--reader", "A")[0] == 0
    assert cli("review", es, "--reader", "B")[0] == 0
    assert table(folder / "out/studies.csv")["twice 2"]["reader"] == "A and B"


def test_a_pair_with_one_phase_reviewed_keeps_the_models_numbers_unless_that_phase_is_rejected(folder, cli):
    ed, before = folder / "out/twice_2_ED", table(folder / "out/changes.csv")
    estimate = read_image(ed / "segmentation.nii.gz")
    write_image(folder / "mine.nii", redrawn(estimate.voxels), estimate.grid)
    assert cli("review", ed, "--segmentation", folder / "mine.nii", "--reader", "A")[0] == 0
    assert table(folder / "out/changes.csv") == before
    assert cli("review", ed, "--reject", "--reader", "A")[0] == 0
    row = table(folder / "out/studies.csv")["twice 2"]
    assert (row["status"], row["reader"], row["LV_EF"]) == ("rejected", "A", "")
    assert "LV_EF_change" not in table(folder / "out/changes.csv")["twice"]


def test_a_review_of_one_phase_does_not_replace_the_corrections_of_its_pair(folder, cli):
    decide(Worklist.open(folder / "out"), "twice 2", correct)
    before = table(folder / "out/studies.csv")
    for phase in ("ED", "ES"):
        assert "reviewed-pairs" in cli("review", folder / f"out/twice_2_{phase}", "--reader", "B")[1]
    assert table(folder / "out/studies.csv") == before


def test_visits_whose_order_is_in_doubt_get_no_change(folder):
    dates = {"2": "01/02/2024", "10": "02/01/2024"}
    studies = [each for each in read_studies(folder / "out") if each.row.get("visit")]
    write_tables(
        folder / "out", [replace(each, row=each.row | {"visit": dates[each.row["visit"]]}) for each in studies]
    )
    change = table(folder / "out/changes.csv")["twice"]
    assert list(change) == ["patient", "message"]
    assert "2024-03-31" in change["message"]
