"""A cine's frames, its play controls, and what is typed after Apply."""

import shutil

import numpy as np
import pytest
import slicer
from hearts import ED_FRAME, ES_FRAME
from probes import column, redrawn, type_into
from runtime import spin, wait_until

from ConformalSegLib import InputError


def test_a_cine_has_play_controls_in_the_toolbar_and_in_the_panel(ui, view, cine_reading, browser):
    assert slicer.modules.sequences.toolBar().activeBrowserNode() is browser
    ui.playButton.click()
    wait_until(lambda: cine_reading.controls.frame != ED_FRAME)
    ui.showSecondButton.click()
    spin(200)
    assert not ui.playButton.checked
    assert browser.GetSelectedItemNumber() + 1 == ES_FRAME


def test_playing_disturbs_nothing_that_is_being_typed(ui, cine_reading, browser):
    browser.SetOverwriteProxyName(browser.GetMasterSequenceNode(), True)  # as Slicer's importer sets it
    ui.heightBox.value, ui.patientEdit.text = 170, "p7"
    type_into(ui.weightBox, "8", finish=False)
    type_into(ui.secondFrameBox, "1", finish=False)
    for _ in range(3):
        browser.SelectNextItem()
        spin()
    assert ui.heightBox.value == 170
    assert ui.patientEdit.text == "p7"
    assert ui.weightBox.cleanText == "8"
    assert ui.secondFrameBox.cleanText == "1"
    type_into(ui.secondFrameBox, str(ES_FRAME))


def test_height_and_weight_take_effect_at_once_and_survive_apply(widget, ui, cine_reading):
    type_into(ui.heightBox, "180")
    type_into(ui.weightBox, "80")
    measurements = cine_reading.result.measurements
    assert measurements["LV_EDV_index"].value == pytest.approx(measurements["LV_EDV"].value / 2)
    assert "LV_EDV_index" in column(cine_reading.table, "measurement")
    type_into(ui.heightBox, "1.8")
    assert "Check its unit" in ui.errorLabel.text
    assert ui.heightBox.value == 180
    ui.applyButton.click()
    assert widget.panel.reading.result.body_surface_m2 == pytest.approx(2)


def test_a_typed_frame_is_measured_at_once_and_survives_apply(widget, ui, view, cine_reading):
    def chosen():
        cycle = widget.panel.reading.result.cycle
        return cycle.frames["ES"], cycle.chosen_by["ES"]

    with redrawn(view):
        type_into(ui.secondFrameBox, "4")
        wait_until(lambda: widget.panel.reading and chosen() == (4, "user"))
    assert widget.panel.reading.controls.frame == 4
    ui.confirmButton.click()
    ui.applyButton.click()
    assert chosen() == (4, "user")
    assert widget.panel.reading.result.cycle.confirmed
    type_into(ui.secondFrameBox, "0")
    wait_until(lambda: widget.panel.reading and chosen() == (ES_FRAME, "model"))


def test_the_curve_passes_through_the_tables_values(cine_reading):
    series = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotChartNode").GetNthPlotSeriesNode(2)
    curve = column(series.GetTableNode(), series.GetYColumnName())
    table = dict(zip(*(column(cine_reading.table, key) for key in ("measurement", "value")), strict=True))
    assert [curve[ED_FRAME - 1], curve[ES_FRAME - 1]] == [table["LV_EDV"], table["LV_ESV"]]
    assert series.GetName() == "LV", "the legend shows this name"


@pytest.mark.parametrize("frame", [ES_FRAME, ES_FRAME + 2])
def test_a_changed_cine_gives_out_no_numbers(ui, cine_reading, browser, tmp_path, frame):
    table, sequence = cine_reading.table, browser.GetMasterSequenceNode()
    changed = slicer.vtkMRMLScalarVolumeNode()
    changed.CopyContent(sequence.GetNthDataNode(frame - 1))
    slicer.util.arrayFromVolume(changed)[5] = 0
    sequence.SetDataNodeAtValue(changed, sequence.GetNthIndexValue(frame - 1))
    for save in (cine_reading.save, cine_reading.save_report):
        with pytest.raises(InputError, match="has changed"):
            save(tmp_path / "out")
    spin()
    assert not ui.resultPane.visible
    assert np.isnan(column(table, "value")).all()
    assert np.isnan(column(cine_reading.nodes.get("curve"), "LV_ml")).all()


def test_a_typed_frame_is_measured_by_the_results_own_model_or_not_at_all(widget, ui, cine_reading, heart_name):
    from ConformalSegApp.runtime import models

    ui.modelBox.currentIndex = ui.modelBox.findData("phantom")
    type_into(ui.secondFrameBox, "4")
    ui.showSecondButton.click()
    reading = widget.panel.reading
    assert (reading.result.model.name, reading.result.cycle.frames["ES"]) == (heart_name, 4)

    shutil.rmtree(models.available()[heart_name])
    widget.panel.inputs.list_models()
    type_into(ui.secondFrameBox, "3")
    ui.showSecondButton.click()
    assert "needs the model that made this result" in ui.errorLabel.text
    assert widget.panel.reading is reading
    assert ui.secondFrameBox.value == 4
