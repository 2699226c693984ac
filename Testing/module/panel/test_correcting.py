"""Switching slices, correcting outlines and signing, through the panel and the Segment Editor's own logic."""

import json

import numpy as np
import pydicom
import pytest
import slicer
from hearts import LV, MYO, counted
from makers import dicom
from probes import (
    answer_dialogs,
    cells,
    column,
    mouse_click,
    paint,
    pixels_of,
    redrawn,
    rendered,
    rounded,
    save_and_reopen,
    shown_figures,
    type_into,
)
from runtime import spin

from ConformalSegLib import InputError
from ConformalSegLib.io.images import read_image
from ConformalSegLib.phantom import make_phantom
from ConformalSegLib.reports import palette


def editor():
    return slicer.util.getModuleWidget("SegmentEditor").editor


def end_slice(reading, place, structure=LV):
    return int(np.flatnonzero((reading.result.final_classes[place] == structure).any((1, 2)))[0])


def wall_of_middle_slice(reading, place):
    """A stroke that moves a part of the wall into the cavity."""
    classes = reading.result.final_classes[place]
    stroke, middle = np.zeros(classes.shape, bool), end_slice(reading, place) + 2
    stroke[middle].flat[np.flatnonzero(classes[middle] == MYO)[:25]] = True
    return stroke


def numbers_in(dataset):
    for item in dataset.get("ContentSequence", ()):
        yield from (float(each.NumericValue) for each in item.get("MeasuredValueSequence", ()))
        yield from numbers_in(item)


@pytest.fixture(params=["synthetic", "real"])
def study(request, tmp_path):
    """A DICOM folder, and the name of a model for it."""
    if request.param == "real":
        return request.getfixturevalue("sunnybrook"), "cardiac-cine"
    dicom(tmp_path / "study", request.getfixturevalue("heart_cine"))
    return tmp_path / "study", request.getfixturevalue("heart_name")


def test_every_number_is_a_count_of_the_final_masks_from_opening_to_reopening(widget, ui, view, study, tmp_path):
    (out := tmp_path / "out").mkdir()
    _timer = answer_dialogs(study[0], out)
    mouse_click(ui.openFolderButton)
    ui.modelBox.currentIndex = ui.modelBox.findData(study[1])
    mouse_click(ui.applyButton)
    reading = widget.panel.reading
    expected, models_own = [classes.copy() for classes in reading.result.final_classes], reading.result.measurements

    base = end_slice(reading, 0, structure=1)
    with redrawn(view):
        mouse_click(widget.panel.slices.switches[0, base, "RV"])
    expected[0][base][expected[0][base] == 1] = 0
    mouse_click(ui.editButton)
    for place, button in enumerate((ui.editFirstButton, ui.editSecondButton)):
        mouse_click(button)
        stroke = wall_of_middle_slice(reading, place)
        paint("LV", stroke)
        expected[place][stroke] = LV
    values = counted(expected, reading.stored.grid)
    assert cells(widget.panel.correcting.table) == cells(widget.panel.view.table)
    mouse_click(ui.doneButton)
    type_into(ui.readerEdit, "A. Reader")
    type_into(ui.commentEdit, "Base <redrawn>")
    mouse_click(ui.signButton)
    mouse_click(ui.exportButton)
    assert not ui.errorLabel.text

    stored, report = json.loads((out / "result.json").read_text()), (out / "report.html").read_text("utf-8")
    in_sr = list(numbers_in(pydicom.dcmread(out / "measurements.dcm")))
    for phase, classes in zip(("ED", "ES"), expected, strict=True):
        np.testing.assert_array_equal(read_image(out / phase / "reviewed.nii.gz").voxels, classes)
    assert stored["review"]["reader"] == "A. Reader"
    assert "Base &lt;redrawn&gt;" in report
    for name, value in values.items():
        assert stored["review"]["measurements"][name]["value"] == pytest.approx(value)
        assert stored["measurements"][name]["value"] == pytest.approx(models_own[name].value)
        assert pytest.approx(value, rel=1e-4) in in_sr
        assert f'<b title="{name.replace("_", " ")}">{reading.result.final_measurements[name].rounded()[0]}<' in report

    before = rendered(view), cells(widget.panel.view.table)
    save_and_reopen(tmp_path / "scene.mrb")
    reading, in_panel = widget.panel.reading, shown_figures(widget.panel.view.table)
    for name, value in values.items():
        assert reading.result.final_measurements[name].value == pytest.approx(value)
        assert in_panel[name] == rounded(reading.result.final_measurements)[name] + rounded(models_own)[name]
    assert cells(widget.panel.view.table) == before[1]
    assert (rendered(view) != before[0]).any(-1).mean() < 0.005
    assert "Corrected and signed by A. Reader" in ui.whoseLabel.text
    assert ui.commentEdit.text == "Base <redrawn>"


def test_an_unedited_study_is_signed_and_exported_in_four_clicks(widget, ui, heart_name, heart_cine, tmp_path):
    dicom(tmp_path / "study", heart_cine)
    (tmp_path / "out").mkdir()
    widget.logic.load(tmp_path / "study")
    ui.modelBox.currentIndex, ui.readerEdit.text = ui.modelBox.findData(heart_name), "A. Reader"
    _timer = answer_dialogs(tmp_path / "out")
    for button in (ui.applyButton, ui.confirmButton, ui.signButton, ui.exportButton):
        mouse_click(button)
    review = json.loads((tmp_path / "out/result.json").read_text())["review"]
    assert review["status"] == "approved"
    assert review["measurements"]["LV_EF"]["lower"] is not None


def test_a_switch_takes_the_interval_away_and_confirming_earns_one(widget, ui, view, cine_reading):
    switches, result, base = widget.panel.slices.switches, cine_reading.result, end_slice(cine_reading, 0)
    assert [index for index in range(base + 3) if switches[0, index, "LV"].enabled] == [base - 1, base]
    with redrawn(view):
        mouse_click(switches[0, base, "LV"])
    final = cine_reading.result.final_measurements["LV_EDV"]
    assert final.value < result.measurements["LV_EDV"].value
    assert final.lower is None
    assert switches[0, base, "LV"].text == "+"
    assert pixels_of(rendered(view), palette.colour_of(LV - 1)) == 0
    curve = column(cine_reading.nodes.get("curve"), "LV_ml")
    assert curve[0] == final.value == column(cine_reading.table, "final")[0]

    mouse_click(ui.confirmButton)
    assert len(shown_figures(widget.panel.view.table)["LV_EDV"]) == 6
    mouse_click(switches[0, base, "LV"])
    assert not ui.confirmButton.checked
    assert cine_reading.result.review is None


def test_a_click_in_the_grid_goes_to_that_slice_and_phase(widget, view, cine_reading):
    with redrawn(view):
        mouse_click(widget.panel.slices.pictures[1, 7])
    assert cine_reading.frame.place == 1
    assert view.node.GetSliceToRAS().GetElement(2, 3) == pytest.approx(70)


def test_playing_and_undo_leave_each_phase_its_own_outlines(widget, ui, view, cine_reading, browser):
    before = cine_reading.result.final_classes
    with redrawn(view):
        mouse_click(ui.editButton)
    node = editor().segmentationNode()
    assert node.GetSegmentation().GetSegment("LV").GetColor() == pytest.approx(np.divide(palette.colour_of(2), 255))
    paint("LV", wall_of_middle_slice(cine_reading, 0))
    browser.SetPlaybackActive(True)
    for _ in range(browser.GetNumberOfItems()):
        browser.SetSelectedItemNumber((browser.GetSelectedItemNumber() + 1) % browser.GetNumberOfItems())
        spin()
        assert editor().segmentationNode() is node
        assert node.GetDisplayVisibility()
    mouse_click(ui.editFirstButton)
    assert cine_reading.result.review.redrawn
    editor().logic.Undo()
    spin()
    assert cine_reading.result.review is None

    paint("LV", wall_of_middle_slice(cine_reading, 0))
    mouse_click(ui.editSecondButton)
    editor().logic.Undo()
    spin()
    np.testing.assert_array_equal(cine_reading.result.final_classes[1], before[1])
    assert not np.array_equal(cine_reading.result.final_classes[0], before[0])


def test_painting_the_estimate_itself_counts_too(widget, ui, cine_reading):
    node, stroke = cine_reading.masks.segmentation, wall_of_middle_slice(cine_reading, 0)
    expected = np.where(stroke, LV, cine_reading.result.final_classes[0])
    editor().setSegmentationNode(node)
    editor().setSourceVolumeNode(cine_reading.source)
    paint("LV_estimate", stroke)
    np.testing.assert_array_equal(cine_reading.result.final_classes[0], expected)
    assert cine_reading.corrections.node(0) is node
    assert widget.panel.correcting.window.visible
    paint("LV_estimate", stroke, erase=True)
    np.testing.assert_array_equal(cine_reading.result.final_classes[0], np.where(stroke, 0, expected))


def test_painting_a_bound_does_not_count(ui, cine_reading):
    editor().setSegmentationNode(cine_reading.masks.segmentation)
    editor().setSourceVolumeNode(cine_reading.source)
    paint("LV_lower", wall_of_middle_slice(cine_reading, 0))
    assert cine_reading.result.review is None
    assert not ui.resultPane.visible


def test_outlines_that_overlap_give_no_numbers(widget, ui, cine_reading, tmp_path):
    cine_reading.save(tmp_path / "earlier")
    _timer = answer_dialogs(tmp_path / "earlier")
    ui.compareFolderButton.click()
    mouse_click(ui.editButton)
    parameters = editor().logic.GetSegmentEditorNode()
    parameters.SetOverwriteMode(parameters.OverwriteNone)
    stroke = wall_of_middle_slice(cine_reading, 0)
    paint("LV", stroke)
    parameters.SetOverwriteMode(parameters.OverwriteAllSegments)
    assert "overlaps" in ui.editProblemLabel.text
    assert not cells(widget.panel.view.table)
    assert not ui.comparisonLabel.text
    with pytest.raises(InputError, match="overlaps"):
        cine_reading.save(tmp_path)
    paint("MYO", stroke, erase=True)
    assert cine_reading.result.review.redrawn
    assert cells(widget.panel.view.table)
    assert "LV EF" in ui.comparisonLabel.text


def test_any_change_takes_the_signature_away(widget, ui, cine_reading):
    mouse_click(ui.signButton)
    assert "reader's name" in ui.errorLabel.text
    ui.readerEdit.text = "A. Reader"
    for change, stays_signed in (
        (ui.heatMapBox.click, True),
        (ui.showSecondButton.click, True),
        (lambda: ui.confidenceSlider.setValue(80), False),
        (lambda: ui.weightBox.setValue(80), False),
        (lambda: type_into(ui.commentEdit, "Later"), False),
        (widget.panel.slices.switches[0, end_slice(cine_reading, 0), "LV"].click, False),
    ):
        mouse_click(ui.signButton)
        change()
        assert ("by A. Reader" in ui.whoseLabel.text) == stays_signed


def test_apply_keeps_corrections_and_nothing_that_was_drawn_is_ever_lost(widget, ui, cine_reading):
    mouse_click(ui.editButton)
    for place, button in enumerate((ui.editFirstButton, ui.editSecondButton)):
        mouse_click(button)
        paint("LV", wall_of_middle_slice(cine_reading, place))
    mouse_click(ui.doneButton)
    corrected = cine_reading.result.final_classes
    ui.secondFrameBox.value, ui.readerEdit.text = 4, "A. Reader"
    ui.signButton.click()
    reading = widget.panel.reading
    assert not reading.review.is_signed, "the reader has not seen that a correction is left out"
    assert list(reading.review.corrected) == [0]
    np.testing.assert_array_equal(reading.result.final_classes[0], corrected[0])
    kept = slicer.util.getNode("cine corrections ES (edited*")
    np.testing.assert_array_equal(
        slicer.util.arrayFromSegmentBinaryLabelmap(kept, "LV", reading.source), corrected[1] == LV
    )
    assert "Your correction of ES was of the earlier estimate" in ui.statusLabel.text

    ui.secondFrameBox.value = 0
    ui.showSecondButton.click()
    reading = widget.panel.reading
    np.testing.assert_array_equal(reading.result.final_classes, corrected)
    assert not ui.statusLabel.text

    mouse_click(ui.discardButton)
    assert reading.result.review is None
    assert ui.resultPane.visible
    assert len(slicer.util.getNodes("cine corrections ED (edited*")) == 1


def test_the_report_names_the_patient_only_when_asked(widget, ui, apply, phantom, tmp_path):
    dicom(tmp_path / "Doe-Smith", phantom, PatientName="Doe-Smith^Jane")
    apply(widget.logic.load(tmp_path / "Doe-Smith"))
    for asked in (False, True):
        (out := tmp_path / str(asked)).mkdir()
        ui.identityBox.checked = asked
        _timer = answer_dialogs(tmp_path / f"{asked}.html", out)
        mouse_click(ui.reportButton)
        mouse_click(ui.saveButton)
        for page in (tmp_path / f"{asked}.html", out / "report.html"):
            assert ("Doe-Smith" in page.read_text("utf-8")) == asked


def test_a_slice_that_is_erased_after_confirming_has_to_be_confirmed_again(widget, ui, cine_reading):
    mouse_click(ui.confirmButton)
    mouse_click(ui.editButton)
    stroke = np.zeros(cine_reading.stored.grid.shape, bool)
    stroke[end_slice(cine_reading, 0, structure=1)] = True
    paint("RV", stroke, erase=True)
    mouse_click(ui.doneButton)
    assert "They have no interval" in ui.whoseLabel.text
    mouse_click(ui.confirmButton)
    assert "slices that the reader confirmed" in ui.whoseLabel.text


def test_no_promise_stands_under_the_readers_own_values_or_a_rejected_studys(widget, ui, cine_reading):
    promise = ui.basisLabel.text
    mouse_click(widget.panel.slices.switches[0, end_slice(cine_reading, 0), "LV"])
    assert ui.basisLabel.text == "Your values have no guarantee."
    mouse_click(ui.confirmButton)
    assert ui.basisLabel.text == promise
    cine_reading.sign("A. Reader", rejected=True)
    assert ui.verdictLabel.visible
    assert "Do not use these numbers" in ui.verdictLabel.text


def test_the_comment_on_view_is_the_one_that_is_signed(widget, ui, apply, volume, reading):
    from ConformalSegApp.scene.readings import readings

    reading.sign("A. Reader", "From the console")
    assert ui.commentEdit.text == "From the console"
    type_into(ui.commentEdit, "Typed in the panel")
    assert reading.review.comment == "Typed in the panel"
    readings().remove(volume)
    assert apply(volume).review.comment == ui.commentEdit.text


def test_a_run_that_fails_leaves_the_readers_work_as_it_was(widget, ui, apply, cine_reading):
    mouse_click(widget.panel.slices.switches[0, end_slice(cine_reading, 0), "LV"])
    cine_reading.sign("A. Reader")
    before = cells(widget.panel.view.table)
    apply(cine_reading.source, "phantom")
    assert "measures single volumes" in ui.errorLabel.text
    assert ui.errorLabel.text.endswith("This is the earlier result.")
    assert cells(widget.panel.view.table) == before
    assert "signed by A. Reader" in ui.whoseLabel.text


def test_the_segment_editor_never_holds_outlines_that_are_not_on_view(ui, reading):
    from ConformalSegApp.scene.scans import add_scan

    ui.editButton.click()
    spin()
    assert editor().segmentationNode() is reading.corrections.node(0)
    ui.doneButton.click()
    spin()
    assert editor().segmentationNode() is None

    slicer.util.selectModule("SegmentEditor")
    spin()
    assert editor().segmentationNode() is reading.masks.segmentation
    add_scan(make_phantom(1)[0], "next patient")
    spin()
    assert editor().segmentationNode() is None
    slicer.util.selectModule("SegmentEditor")
    spin()
    assert editor().segmentationNode() is None
