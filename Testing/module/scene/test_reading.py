import numpy as np
import pytest
import slicer
import vtk
from hearts import ED_FRAME, ES_FRAME
from makers import figures, nifti, reoriented, written
from probes import answer_dialogs, column, composite, erase_a_slice, rounded, save_and_reopen, segment, shown_figures
from runtime import spin

from ConformalSegLib import Scan
from ConformalSegLib.io.result_json import result_json


def transform(volume, matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    volume.SetAndObserveTransformNodeID(node.GetID())
    return node


def test_outputs_share_a_folder_and_running_again_replaces_them(apply, reading, volume):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    outputs = reading.table, reading.uncertainty, reading.masks.segmentation, reading.masks.label_map("fluid_upper")
    (folder,) = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) for node in outputs}
    assert hierarchy.GetItemName(folder) == "scan ConformalSeg"
    before = slicer.mrmlScene.GetNumberOfNodes(), hierarchy.GetNumberOfItems()
    assert apply(volume) is not reading
    assert (slicer.mrmlScene.GetNumberOfNodes(), hierarchy.GetNumberOfItems()) == before


@pytest.mark.parametrize("then", ["wait", "slide", "apply", "save"])
def test_an_edit_of_a_bound_is_kept_and_loses_the_guarantee(widget, ui, apply, reading, volume, tmp_path, then):
    node = reading.masks.segmentation
    edited = erase_a_slice(node, "fluid_lower", volume)
    if then == "wait":
        spin()
        assert not ui.resultPane.visible and "not counted" in ui.withheldLabel.text
    elif then == "slide":
        ui.leniencySlider.value = 0
        assert not ui.resultPane.visible
    elif then == "apply":
        apply(volume)
    else:
        save_and_reopen(tmp_path / "scene.mrb")
        volume, node = slicer.util.getNode("scan"), slicer.util.getNode("scan masks (edited*")
    assert "(edited, no guarantee)" in node.GetName()
    assert "no guarantee" in node.GetSegmentation().GetSegment("fluid_lower").GetName()
    np.testing.assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "fluid_lower", volume), edited)
    ui.restoreButton.click()
    reading = widget.panel.reading
    np.testing.assert_array_equal(segment(reading, "fluid_lower"), reading.result.masks[0].lower["fluid"])
    assert ui.resultPane.visible and not node.GetDisplayVisibility()


def test_an_edited_label_map_is_kept_too(apply, reading, volume):
    node = reading.masks.label_map()
    slicer.util.arrayFromVolume(node)[12] = 0
    slicer.util.arrayFromVolumeModified(node)
    assert reading.stored.prediction.classes[12].any()
    apply(volume)
    assert node.GetScene() and "edited" in node.GetName() and not slicer.util.arrayFromVolume(node)[12].any()


def test_deleted_outputs_come_back_with_the_next_change(ui, reading):
    for node in (reading.table, reading.uncertainty, reading.masks.label_map(), reading.masks.segmentation):
        slicer.mrmlScene.RemoveNode(node)
    ui.confidenceSlider.value = 80
    assert column(reading.table, "confidence") == [0.8] and slicer.util.arrayFromVolume(reading.uncertainty).any()
    assert segment(reading, "fluid_estimate").sum() == slicer.util.arrayFromVolume(reading.masks.label_map()).sum() > 0


def test_outputs_follow_a_linear_transform_and_volumes_its_scale(widget, ui, apply, volume, prediction):
    matrix = np.array([[0, -1.05, 0, 30], [1.05, 0, 0, -10], [0, 0, 1.05, 5], [0, 0, 0, 1]])
    parent = transform(volume, matrix)
    reading = apply(volume)
    assert reading.result.measurements["fluid_volume"].value == pytest.approx(
        prediction.volume_ml[0] * 1.05**3, rel=0.02
    )
    outputs = reading.uncertainty, reading.masks.segmentation, reading.masks.label_map("fluid_lower")
    assert all(node.GetParentTransformNode() is parent for node in outputs)
    np.testing.assert_array_equal(segment(reading, "fluid_estimate"), reading.stored.prediction.classes)

    matrix[0, 3] = 99
    moved = transform(volume, matrix)
    spin()
    assert all(node.GetParentTransformNode() is moved for node in outputs) and ui.resultPane.visible
    volume.SetAndObserveTransformNodeID(None)
    spin()
    assert not ui.resultPane.visible and "has changed" in ui.withheldLabel.text


def test_a_change_to_the_scan_withdraws_its_numbers(ui, reading, volume):
    volume.SetSpacing(2, 2, 7.5)
    spin()
    assert not ui.resultPane.visible and "has changed" in ui.withheldLabel.text


def test_a_non_linear_transform_is_refused_and_the_old_result_goes(ui, apply, reading, volume):
    warp = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    volume.SetAndObserveTransformNodeID(warp.GetID())
    assert apply(volume) is None and "Harden it" in ui.errorLabel.text and not ui.resultPane.visible
    assert not slicer.util.getNodesByClass("vtkMRMLTableNode") and composite().GetForegroundVolumeID() is None


@pytest.mark.parametrize("left_handed", [False, True])
def test_a_saved_scene_reopens_live_without_the_model(widget, ui, phantom, tmp_path, left_handed):
    import shutil

    from ConformalSegApp.scene.arrays import set_voxels
    from ConformalSegLib.model import BUNDLED

    scan = Scan(*reoriented(phantom.voxels, phantom.grid, (0, 1, 2), (left_handed, False, False)))
    volume = set_voxels(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "scan"), scan.voxels, scan.grid)
    before = widget.logic.run(
        volume, shutil.copytree(BUNDLED / "phantom", tmp_path / "model"), confidence=0.8, leniency=0.01
    )
    expected, count = (
        before.stored.model.bounds(before.stored.prediction, 0.95, 0.01),
        len(slicer.util.getNodesByClass("vtkMRMLVolumeNode")),
    )
    shutil.rmtree(tmp_path / "model")
    for name in ("first.mrb", "second.mrb"):
        save_and_reopen(tmp_path / name)
        assert ui.confidenceSlider.value == 80 and shown_figures(widget.panel.view.table) == rounded(
            before.result.measurements
        )
    reading = widget.panel.reading
    ui.confidenceSlider.value = 95
    assert reading.is_shown and result_json(reading.result) == result_json(expected) and not reading.masks.edits()
    assert segment(reading, "fluid_upper").sum() == expected.masks[0].upper["fluid"].sum()
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 1
    assert len(slicer.util.getNodesByClass("vtkMRMLVolumeNode")) == count
    reading.save(tmp_path / "out")
    assert (tmp_path / "out/fluid_lower.nii.gz").exists()


def test_a_cine_from_opening_to_confirming_and_reopening(widget, ui, apply, heart_name, heart_cine, tmp_path):
    cine = Scan(np.roll(heart_cine.voxels, 1, 0), heart_cine.grid)
    _timer = answer_dialogs(nifti(tmp_path / "cine.nii", cine.voxels, cine.grid))
    ui.openFileButton.click()
    volume = ui.volumeSelector.currentNode()
    reading = apply(volume, heart_name)
    browser = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode")
    assert reading.result.applicable
    assert not ui.confirmButton.checked
    assert browser.GetSelectedItemNumber() + 1 == ui.firstFrameBox.value == 2
    chart = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotChartNode")
    assert (
        column(chart.GetNthPlotSeriesNode(2).GetTableNode(), "LV_ml") == reading.result.cycle.volumes_ml[:, 2].tolist()
    )

    browser.SetSelectedItemNumber(0)
    np.testing.assert_array_equal(segment(reading, "LV_estimate"), reading.result.cycle.classes[0] == 3)
    assert (
        reading.masks.segmentation.GetSegmentation().GetNumberOfSegments() == 3
        and "estimate only" in ui.framesLabel.text
    )
    assert composite().GetForegroundVolumeID() is None
    ui.showSecondButton.click()
    np.testing.assert_array_equal(segment(reading, "LV_upper"), reading.result.masks[1].upper["LV"])

    ui.confirmButton.click()
    assert (
        set(reading.result.cycle.chosen_by.values()) == {"model, confirmed by the user"} and not ui.framesLabel.visible
    )
    other = ui.secondFrameBox.value - 1
    ui.secondFrameBox.value = other
    ui.confirmButton.click()
    result = widget.panel.reading.result
    assert (result.cycle.frames["ES"], result.cycle.chosen_by["ES"]) == (other, "user")

    save_and_reopen(tmp_path / "scene.mrb")
    reading = widget.panel.reading
    assert result_json(reading.result) == result_json(result) and ui.resultPane.visible
    slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode").SetSelectedItemNumber(0)
    np.testing.assert_array_equal(segment(reading, "LV_estimate"), result.cycle.classes[0] == 3)


def test_two_volumes_give_an_ejection_fraction(widget, ui, heart_name, heart_model, heart_cine, tmp_path):
    frames = [heart_cine.frame(number - 1) for number in (ED_FRAME, ES_FRAME)]
    ed, es = (widget.logic.load(written(tmp_path / f"{number}.nrrd", scan)) for number, scan in enumerate(frames))
    spin()
    ui.volumeSelector.setCurrentNodeID(ed.GetID())
    ui.modelBox.currentIndex, ui.heightBox.value, ui.weightBox.value = ui.modelBox.findData(heart_name), 180, 80
    ui.secondVolumeSelector.setCurrentNodeID(es.GetID())
    ui.applyButton.click()
    expected = heart_model.bounds(heart_model.predict_pair(frames[0].with_body(180, 80), frames[1]))
    np.testing.assert_allclose(figures(widget.panel.reading.result), figures(expected), rtol=0.005)
    ui.showSecondButton.click()
    spin()
    assert (
        composite().GetBackgroundVolumeID() == es.GetID()
        and "Mosteller" in ui.aboutLabel.text
        and ui.resultPane.visible
    )


def test_the_console_runs_and_batches_and_the_panel_follows(widget, ui, volume, phantom, tmp_path, capsys):
    from ConformalSeg import ConformalSegLogic

    logic = ConformalSegLogic()
    value = logic.run(volume, "phantom").result.measurements["fluid_volume"].value
    assert ui.resultPane.visible and logic.reading(volume) is widget.panel.reading

    written(tmp_path / "=1+1.nii", phantom)
    (tmp_path / "broken.nii").touch()
    (tmp_path / "list.csv").write_text("patient,image\np1,=1+1.nii\n")
    table = logic.batch(tmp_path, out=tmp_path / "out", model="phantom")
    assert column(table, "patient") == ["'=1+1", "broken"] and column(table, "status") == ["done", "failed"]
    assert "2 of 2 cases" in capsys.readouterr().out and (tmp_path / "out/results.csv").exists()
    for cases in (tmp_path / "list.csv", [volume]):
        assert column(logic.batch(cases, model="phantom"), "fluid_volume") == [pytest.approx(value)]


def test_no_numbers_stay_on_view_without_their_outlines(ui, reading):
    spin()
    slicer.mrmlScene.RemoveNode(reading.masks.segmentation)
    spin()
    assert not ui.resultPane.visible
    assert "outlines were deleted" in ui.withheldLabel.text
    ui.restoreButton.click()
    assert ui.resultPane.visible
    assert reading.masks.is_shown

    ui.editButton.click()
    spin()
    slicer.mrmlScene.RemoveNode(reading.corrections.node(0))
    spin()
    assert reading.masks.is_shown
