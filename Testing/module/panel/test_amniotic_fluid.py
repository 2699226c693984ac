"""From the first scan to a calibrated model, by clicks in the panel and in the slice view."""

import shutil
import time

import dicom_module
import numpy as np
import pytest
import qt
import slicer
from clicking import clicked_phantom
from makers import dicom
from probes import answer_dialogs, column, lines, paint, redrawn, save_and_reopen, segment
from runtime import spin

from ConformalSegLib import read_cases
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.io.click_files import read_clicks, write_clicks
from ConformalSegLib.reports.wording import CLICKS_NOTE

ESTIMATE = "amniotic_fluid_estimate"
TO_RAS = np.array([-1, -1, 1])


@pytest.fixture(autouse=True)
def drafting(widget, ui):
    from ConformalSegApp.runtime import models

    choose_model(ui, "fluid-draft")
    yield
    slicer.dicomDatabase.initializeDatabase()
    shutil.rmtree(models.data_folder() / "site", ignore_errors=True)
    shutil.rmtree(models.added_folder(), ignore_errors=True)


def choose_model(ui, name):
    assert ui.modelBox.findData(name) >= 0
    ui.modelBox.currentIndex = ui.modelBox.findData(name)


def open_phantom(ui, seed):
    """Its volume, its true fluid, and a point in that."""
    from ConformalSegApp.scene.scans import add_scan

    scan, fluid = clicked_phantom(seed)
    volume = add_scan(scan, f"scan {seed}")
    ui.volumeSelector.setCurrentNodeID(volume.GetID())
    slicer.app.applicationLogic().FitSliceToAll()
    return volume, fluid, TO_RAS * scan.clicks.fluid[0]


def click(view, ras):
    view.click(ras)
    spin()


def add_case(ui, volume, fluid, patient):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "drawn")
    key = node.GetSegmentation().AddEmptySegment("", "Amniotic fluid")
    slicer.util.updateSegmentBinaryLabelmapFromArray(fluid, node, key, volume)
    ui.approvedSelector.setCurrentNodeID(node.GetID())
    ui.originBox.currentIndex, ui.patientEdit.text = 1, patient
    ui.addCaseButton.click()
    assert not ui.errorLabel.text


def test_each_click_drafts_again_and_the_result_is_marked_as_a_draft(widget, ui, view):
    _, fluid, point = open_phantom(ui, 300)
    ui.applyButton.click()
    assert "Click in the fluid" in ui.errorLabel.text
    ui.fluidButton.click()
    with redrawn(view):
        click(view, point)
    first = segment(widget.panel.reading, ESTIMATE)
    assert dice(first.astype(np.uint8), fluid, 1)[0] > 0.85
    assert ui.verdictLabel.text.startswith("Draft")
    assert widget.panel.reading.uncertainty is not None
    assert not ui.confidenceSlider.visible

    ui.leaveOutButton.click()
    assert (ui.fluidButton.checked, ui.leaveOutButton.checked) == (False, True)
    k, j, i = np.argwhere(first & fluid)[len(np.argwhere(first & fluid)) // 5]
    click(view, TO_RAS * (widget.panel.reading.stored.grid.affine @ (i, j, k, 1))[:3])
    assert not segment(widget.panel.reading, ESTIMATE)[k, j, i]
    ui.undoClickButton.click()
    spin()
    np.testing.assert_array_equal(segment(widget.panel.reading, ESTIMATE), first)
    ui.undoClickButton.click()
    spin()
    assert widget.panel.reading is None

    view.click(point, "Right")
    assert not ui.leaveOutButton.checked


def test_correcting_ends_the_clicking_and_undo_brings_a_correction_back(widget, ui, view):
    _, fluid, point = open_phantom(ui, 300)
    ui.fluidButton.click()
    click(view, point)
    ui.editButton.click()
    paint("amniotic_fluid", np.indices(fluid.shape)[1] > np.argwhere(fluid)[:, 1].mean(), erase=True)
    corrected, reading = lines(widget), widget.panel.reading
    assert ui.verdictLabel.text.startswith("Draft")
    assert "clicks alone" not in ui.verdictLabel.text
    click(view, point + 10)
    assert widget.panel.reading is reading
    ui.doneButton.click()

    ui.leaveOutButton.click()
    k, j, i = np.argwhere(reading.result.final_classes[0])[0]
    click(view, TO_RAS * (reading.stored.grid.affine @ (i, j, k, 1))[:3])
    assert "these numbers leave it out" in ui.statusLabel.text
    assert lines(widget) != corrected
    ui.undoClickButton.click()
    spin()
    assert lines(widget) == corrected


def test_clicks_stay_with_their_scan_and_in_a_saved_scene(widget, ui, view, tmp_path):
    from ConformalSegApp.scene.clicks import points_of

    first, _, point = open_phantom(ui, 300)
    ui.fluidButton.click()
    click(view, point)
    clicks = widget.panel.reading.stored.prediction.clicks
    open_phantom(ui, 301)
    click(view, point)
    assert not points_of(first).GetDisplayVisibility()
    assert points_of(first).GetNumberOfControlPoints() == 1
    assert widget.panel.reading is None

    ui.volumeSelector.setCurrentNodeID(first.GetID())
    assert points_of(first).GetDisplayVisibility()
    save_and_reopen(tmp_path / "scene.mrb")
    assert widget.panel.reading.result.is_draft
    assert widget.panel.reading.stored.prediction.clicks == clicks
    ui.applyButton.click()
    np.testing.assert_allclose(widget.panel.reading.stored.prediction.clicks.fluid, clicks.fluid, atol=1e-4)

    storage = points_of(widget.panel.reading.source).GetStorageNode()
    storage.SetFileName(str(tmp_path / "by Slicer.mrk.json"))
    assert storage.WriteData(points_of(widget.panel.reading.source))
    np.testing.assert_allclose(read_clicks(tmp_path / "by Slicer.mrk.json").fluid, clicks.fluid, atol=1e-4)
    write_clicks(tmp_path / "ours.mrk.json", clicks)
    opened = slicer.mrmlScene.GetNodeByID(slicer.modules.markups.logic().LoadMarkups(str(tmp_path / "ours.mrk.json")))
    np.testing.assert_allclose(opened.GetNthControlPointPosition(0), TO_RAS * clicks.fluid[0])


def test_clicks_move_with_their_scan_and_leave_the_view_with_it(widget, ui, view):
    from ConformalSegApp.scene.clicks import placing, points_of

    volume, _, point = open_phantom(ui, 300)
    ui.fluidButton.click()
    click(view, point)
    points, before = points_of(volume), widget.panel.reading.stored.prediction.classes
    transform, shift = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), np.eye(4)
    shift[0, 3] = 500
    slicer.util.updateTransformMatrixFromArray(transform, shift)
    volume.SetAndObserveTransformNodeID(transform.GetID())
    ui.applyButton.click()
    np.testing.assert_array_equal(widget.panel.reading.stored.prediction.classes, before)

    slicer.mrmlScene.RemoveNode(volume)
    spin()
    assert not points.GetDisplayVisibility()
    assert placing(points) is None


def test_label_calibrate_train_cancel_resume_and_get_intervals(widget, ui, view, tmp_path, monkeypatch):
    monkeypatch.setattr("ConformalSegLib.training.job.NEW_NETWORK", "tiny-unet")
    folder, ui.wantedConfidenceBox.value = tmp_path / "our pregnancies", 80
    folder.mkdir()
    for seed in range(300, 307):
        if seed == 302:
            assert "The set has 2" in ui.planLabel.text
            assert not ui.trainButton.enabled
            _timer = answer_dialogs(folder)
            ui.setFolderButton.click()
        volume, fluid, point = open_phantom(ui, seed)
        ui.fluidButton.click()
        click(view, point)
        add_case(ui, volume, fluid, f"P{seed}")
        slicer.mrmlScene.Clear(0)
    assert len([case for case in read_cases(folder).cases if case.clicks.exists()]) == 7
    assert "3 will train and 4 calibrate" in ui.planLabel.text

    ui.calibrateButton.click()
    volume, fluid, point = open_phantom(ui, 308)
    ui.fluidButton.click()
    click(view, point)
    assert widget.panel.reading.result.calibration_patients == 7
    assert widget.panel.reading.result.masks[0].upper
    assert CLICKS_NOTE in ui.aboutLabel.text

    ticks, said = [], set()

    def watch():
        ticks.append(time.thread_time())
        said.add(ui.trainingStatusLabel.text)
        if cancelling and not ui.curveLabel.isHidden():
            ui.stopTrainingButton.click()

    timer, cancelling, ui.stepsBox.value = qt.QTimer(), True, 60
    timer.connect("timeout()", watch)
    timer.start(20)
    ui.trainButton.click()
    assert ui.trainButton.text == "Resume training", ui.trainingErrorLabel.text
    assert 0 < ui.trainingBar.value < 90
    cancelling = False
    ui.trainButton.click()
    timer.stop()
    assert "Made and calibrated fluid-own" in ui.trainingStatusLabel.text, ui.trainingErrorLabel.text
    assert any("min left" in text for text in said)
    assert np.diff(ticks).max() < 0.5  # of this thread's own work between two turns of the event loop
    assert sorted(path.name for path in folder.iterdir()) == [
        "cases.csv",
        "clicks",
        "images",
        "labelled-set.json",
        "labels",
    ]

    choose_model(ui, "fluid-own")
    assert ui.draftingForm.isHidden()
    ui.applyButton.click()
    result = widget.panel.reading.result
    assert (result.confidence, result.calibration_patients) == (0.8, 4)
    assert result.measurements["amniotic_fluid_volume"].upper is not None, result.warnings
    assert " to " in lines(widget)[0]


def test_a_click_lands_where_it_was_made_under_a_new_transform_and_stays_there_when_that_is_hardened(widget, ui, view):
    volume, _, point = open_phantom(ui, 300)
    ui.fluidButton.click()
    transform, shift = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), np.eye(4)
    shift[0, 3] = 30
    slicer.util.updateTransformMatrixFromArray(transform, shift)
    volume.SetAndObserveTransformNodeID(transform.GetID())
    click(view, point + shift[:3, 3])
    first = widget.panel.reading.stored.prediction
    np.testing.assert_allclose(TO_RAS * first.clicks.fluid[0], point + shift[:3, 3], atol=2)

    volume.HardenTransform()
    ui.applyButton.click()
    np.testing.assert_allclose(widget.panel.reading.stored.prediction.clicks.fluid, first.clicks.fluid, atol=1e-3)


@pytest.mark.parametrize("apply_first", [False, True])
def test_a_scan_that_is_read_again_from_the_dicom_database_is_drafted(widget, ui, view, tmp_path, apply_first):
    scan, _ = clicked_phantom(300)
    dicom(tmp_path, scan)
    (images,) = dicom_module.import_folder(tmp_path)
    dicom_module.as_scalar_volume(images, acquisition_transform=True)
    spin()
    if apply_first:
        ui.applyButton.click()
    ui.fluidButton.click()
    slicer.app.applicationLogic().FitSliceToAll()
    click(view, TO_RAS * scan.clicks.fluid[0])
    assert not ui.errorLabel.text
    assert widget.panel.reading.result.is_draft


def test_a_batch_of_nodes_takes_each_ones_latest_clicks(widget, ui, view, tmp_path):
    volume, _, point = open_phantom(ui, 300)
    ui.fluidButton.click()
    click(view, point)
    (name, drafted), *_ = widget.panel.reading.result.measurements.items()
    assert column(widget.logic.batch([volume], tmp_path, "fluid-draft"), name) == [pytest.approx(drafted.value)]

    ui.leaveOutButton.click()
    k, j, i = np.argwhere(widget.panel.reading.result.final_classes[0])[0]
    click(view, TO_RAS * (widget.panel.reading.stored.grid.affine @ (i, j, k, 1))[:3])
    smaller = widget.panel.reading.result.measurements[name].value
    assert smaller != pytest.approx(drafted.value)
    table = widget.logic.batch([volume, open_phantom(ui, 301)[0]], tmp_path, "fluid-draft")
    assert column(table, name)[0] == pytest.approx(smaller)
    assert column(table, "status")[1] == "failed"
