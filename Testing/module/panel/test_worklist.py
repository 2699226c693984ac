"""A batch's folder, worked through in the panel."""

import csv
import json
import shutil

import numpy as np
import pytest
import slicer
from hearts import LV, beating_heart, heart_cases
from makers import nifti, reoriented
from probes import answer_dialogs, mouse_click, redrawn, save_and_reopen
from runtime import spin

from ConformalSegLib import batch, read_cases
from ConformalSegLib.cohort.worklist import Worklist
from ConformalSegLib.io.images import read_image


@pytest.fixture(scope="module")
def batched(heart_model, tmp_path_factory):
    """Two pairs, and a cine whose file is left-handed."""
    folder = tmp_path_factory.mktemp("batch")
    listed, cine = heart_cases(folder, (9001, 9003)), beating_heart()[0]
    grid = reoriented(cine.voxels[0], cine.grid, (0, 1, 2), (True, False, False))[1]
    nifti(folder / "cine.nii", cine.voxels[:, ::-1], grid)
    listed.write_text(listed.read_text() + "\ncine,,cine.nii,")
    batch(heart_model, read_cases(listed).cases, folder / "results")
    return folder / "results"


@pytest.fixture
def results(widget, ui, batched):
    from ConformalSegApp.runtime.worker import worker

    shutil.copytree(batched, batched.with_name("copy"))
    worker().stop()
    ui.readerEdit.text = "A. Reader"
    yield batched.with_name("copy")
    assert worker().pid is None, "a network was run"
    mouse_click(ui.closeWorklistButton)
    shutil.rmtree(batched.with_name("copy"))


def open_worklist(ui, folder):
    _timer = answer_dialogs(folder)
    mouse_click(ui.openWorklistButton)
    assert not ui.errorLabel.text


def decisions(folder):
    with (folder / "studies.csv").open(encoding="utf-8-sig") as file:
        return {row["patient"]: row for row in csv.DictReader(file)}


def switch_off_the_base(widget):
    reading = widget.panel.reading
    base = int(np.flatnonzero((reading.result.final_classes[0] == LV).any((1, 2)))[0])
    mouse_click(widget.panel.slices.switches[0, base, "LV"])
    return reading.result.final_classes[0], reading.result.final_measurements["LV_EF"].value


def test_each_decision_is_stored_at_once_and_the_list_resumes(widget, ui, view, results):
    titles = [study.title for study in Worklist.open(results).studies]
    open_worklist(ui, results)
    assert widget.panel.worklist.study.title == titles[0]
    with redrawn(view):
        mouse_click(ui.approveButton)
    assert decisions(results)[titles[0]]["status"] == "approved"
    assert not slicer.util.getNodes(f"{titles[0]}*"), "a decided study stays in the scene"

    slicer.mrmlScene.Clear(0)
    open_worklist(ui, results)
    assert widget.panel.worklist.study.title == titles[1]
    assert ui.worklistTitle.text == "2 of 3 left"
    _classes, percent = switch_off_the_base(widget)
    mouse_click(ui.approveButton)
    mouse_click(ui.rejectButton)
    rows = decisions(results)
    assert [rows[title]["status"] for title in titles] == ["approved", "corrected", "rejected"]
    assert float(rows[titles[1]]["LV_EF"]) == pytest.approx(percent, abs=0.01)
    assert rows[titles[1]]["reader"] == "A. Reader"
    assert "No other study" in ui.statusLabel.text

    ui.studyBox.currentIndex = 1
    assert "Corrected and signed by A. Reader" in ui.whoseLabel.text
    assert widget.panel.reading.result.final_measurements["LV_EF"].value == pytest.approx(percent)


def test_a_correction_survives_next_and_lands_on_the_files_own_grid(widget, ui, results):
    open_worklist(ui, results)
    row = ui.studyBox.findText("cine: pending")
    ui.studyBox.currentIndex = row
    classes, _percent = switch_off_the_base(widget)
    mouse_click(ui.nextStudyButton)
    assert widget.panel.reading.result.review is None
    ui.studyBox.currentIndex = row
    folder = widget.panel.worklist.study.folder
    mouse_click(ui.signButton)
    spin()
    np.testing.assert_array_equal(read_image(folder / "ED/reviewed.nii.gz").voxels, classes)
    assert json.loads((folder / "result.json").read_text())["review"]["status"] == "corrected"


def test_a_study_whose_scan_is_gone_is_named_and_passed(widget, ui, results):
    open_worklist(ui, results)
    ui.studyBox.currentIndex = ui.studyBox.findText("9001: pending")
    (scan := results.parent / "cine.nii").rename(scan.with_suffix(".away"))
    try:
        ui.studyBox.currentIndex = ui.studyBox.findText("cine: pending")
    finally:
        scan.with_suffix(".away").rename(scan)
    assert "cine.nii" in ui.errorLabel.text
    assert ui.studyBox.currentText == "9001: pending"
    mouse_click(ui.nextStudyButton)
    assert not ui.errorLabel.text


def test_unsigned_work_is_named_and_found_again_after_the_list_and_the_scene_were_closed(widget, ui, results, tmp_path):
    open_worklist(ui, results)
    ui.studyBox.currentIndex = row = ui.studyBox.findText("cine: pending")
    _classes, percent = switch_off_the_base(widget)
    mouse_click(ui.nextStudyButton)
    assert "Your work on cine is in this scene only" in ui.statusLabel.text
    ui.studyBox.currentIndex = row
    mouse_click(ui.closeWorklistButton)
    assert "Your work on cine is in this scene only" in ui.statusLabel.text
    mouse_click(ui.signButton)
    assert "Signed in this scene only" in ui.statusLabel.text

    save_and_reopen(tmp_path / "scene.mrb")
    open_worklist(ui, results)
    ui.studyBox.currentIndex = row
    mouse_click(ui.approveButton)
    assert float(decisions(results)["cine"]["LV_EF"]) == pytest.approx(percent, abs=0.01)
    assert not ui.statusLabel.text
    assert not slicer.util.getNodes("cine*")


def test_a_typed_weight_survives_next_and_comes_back_with_the_decision(widget, ui, results):
    open_worklist(ui, results)
    ui.heightBox.value, ui.weightBox.value = 180, 80
    for button in (ui.nextStudyButton, ui.approveButton):
        mouse_click(button)
        assert ui.weightBox.value == 0
        ui.studyBox.currentIndex = 0
        assert (ui.heightBox.value, ui.weightBox.value) == (180, 80)


def test_a_result_of_other_scans_cannot_be_a_studys_decision(widget, ui, results, heart_name):
    from ConformalSegApp.runtime.worker import worker

    open_worklist(ui, results)
    ui.studyBox.currentIndex = ui.studyBox.findText("9001: pending")
    volume = widget.panel.reading.source
    others = widget.logic.load(next(results.parent.glob("*9003*ES.nii*")))
    widget.logic.run(volume, heart_name, es_volume=others)
    worker().stop()
    mouse_click(ui.approveButton)
    assert "not of the scans of 9001" in ui.errorLabel.text
    assert decisions(results)["9001"]["status"] == "pending"
