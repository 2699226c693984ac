"""What the slice view shows, by its pixels."""

import headless
import numpy as np
import pytest
import slicer
from makers import LPS_RAS, reoriented, respaced, rotated
from probes import pixels_of, redrawn, rendered, save_and_reopen
from runtime import spin
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ConformalSegLib import Grid, Scan
from ConformalSegLib.reports import palette


def test_every_control_redraws_the_view(ui, view, cine_reading):
    for change in (
        lambda: ui.confidenceSlider.setValue(50),
        lambda: ui.leniencySlider.setValue(0),
        lambda: ui.structureBox.setCurrentText("RV"),
        ui.heatMapBox.click,
        ui.heatMapBox.click,
        ui.showSecondButton.click,
        ui.showFirstButton.click,
        ui.nextSliceButton.click,
        ui.nextSliceButton.click,
    ):
        with redrawn(view):
            change()


def test_every_frame_is_drawn_with_its_own_outlines(view, cine_reading, browser):
    pictures = []
    for _ in range(browser.GetNumberOfItems()):
        with redrawn(view):
            browser.SelectNextItem()
        pictures.append(rendered(view))
    outline_lengths = [pixels_of(picture, palette.colour_of(2)) for picture in pictures]
    volumes_ml = np.roll(cine_reading.result.cycle.volumes_ml[:, 2], -1)
    between = [1, 2, 4, 5, 6, 7]  # at the two phases, the lower and the upper mask cover a part of the outline
    assert np.corrcoef(np.take(outline_lengths, between), volumes_ml[between])[0, 1] > 0.8


def test_every_change_of_scan_redraws_the_view(ui, view, apply, cine_reading, phantom):
    from ConformalSegApp.scene.scans import add_scan

    first = rendered(view)
    with redrawn(view):
        other = add_scan(phantom, "other")
    with redrawn(view):
        apply(other)
    with redrawn(view):
        ui.volumeSelector.setCurrentNodeID(cine_reading.source.GetID())
    np.testing.assert_array_equal(rendered(view), first)
    with redrawn(view):
        slicer.util.setSliceViewerLayers(background=other)


@pytest.mark.parametrize("frame", [0, 2, 4])
def test_a_reopened_scene_shows_the_same_pixels_and_stays_live(
    widget, ui, view, cine_reading, browser, tmp_path, frame
):
    browser.SetSelectedItemNumber(frame)
    before = rendered(view)
    save_and_reopen(tmp_path / "scene.mrb")
    assert (rendered(view) != before).any(-1).mean() < 0.002  # a scene file rounds the view's position
    with redrawn(view):
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode").SelectNextItem()
    with redrawn(view):
        ui.showFirstButton.click()
    with redrawn(view):
        ui.leniencySlider.value = 0


@pytest.mark.parametrize("kind", ["vtkMRMLVectorVolumeNode", "vtkMRMLLabelMapVolumeNode"])
def test_no_mask_or_number_stays_over_a_background_that_the_panel_does_not_offer(ui, view, reading, phantom, kind):
    from ConformalSegApp.scene.arrays import set_voxels

    other = set_voxels(slicer.mrmlScene.AddNewNodeByClass(kind), phantom.voxels // 300, phantom.grid)
    slicer.util.setSliceViewerLayers(background=other)
    assert pixels_of(rendered(view), palette.UPPER) == 0
    assert not ui.resultPane.visible
    with redrawn(view):
        ui.restoreButton.click()
    assert pixels_of(rendered(view), palette.UPPER) > 0
    assert ui.resultPane.visible


@pytest.fixture
def yellow(widget):
    second = headless.SliceView(name="Yellow")
    yield second
    nodes = second.node, second.logic.GetSliceCompositeNode()
    slicer.app.applicationLogic().GetSliceLogics().RemoveItem(second.logic)
    second.logic.SetMRMLScene(None)
    for node in nodes:
        slicer.mrmlScene.RemoveNode(node)


def test_another_scan_in_another_view_stays_there_and_gets_nothing_of_the_result(ui, view, reading, phantom, yellow):
    from ConformalSegApp.scene.scans import add_scan

    def is_grey(each):
        return not np.ptp(rendered(each), axis=-1)[100:-100, 100:-100].any()  # a legend may stand at the side

    prior, beside = add_scan(phantom, "prior"), yellow.logic.GetSliceCompositeNode()
    spin()
    ui.volumeSelector.setCurrentNodeID(reading.source.GetID())
    reading.update(heat_map=True)
    yellow.node.GetSliceToRAS().DeepCopy(view.node.GetSliceToRAS())
    yellow.node.UpdateMatrices()
    assert not is_grey(yellow)
    with redrawn(yellow):
        beside.SetBackgroundVolumeID(prior.GetID())
    for step in (spin, lambda: ui.confidenceSlider.setValue(50), lambda: reading.update(heat_map=True)):
        step()
        assert is_grey(yellow)
        assert not is_grey(view)
        assert beside.GetBackgroundVolumeID() == prior.GetID()
    reading.correct()
    beside.SetBackgroundVolumeID(prior.GetID())
    assert is_grey(yellow)
    assert not is_grey(view)
    with redrawn(yellow):
        beside.SetBackgroundVolumeID(reading.source.GetID())
    assert not is_grey(yellow)


def test_the_red_view_lies_in_the_acquisition_plane_whatever_its_orientation(widget, view):
    from ConformalSegApp.scene import views

    random = np.random.default_rng(0)
    for number, turn in enumerate(Rotation.random(200, random_state=random).as_euler("xyz", degrees=True)):
        flips = random.integers(0, 2, 3).astype(bool)
        upright = rotated(Grid.of((4, 9, 7), (10, 1.5, 1.5)), (45, 35.26, 0) if number == 0 else turn)
        classes, grid = reoriented(np.ones(upright.shape), upright, random.permutation(3), flips)
        views.face(grid, classes)
        right, up, normal = slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, :3].T
        assert abs(normal @ LPS_RAS[:3, :3] @ upright.direction[:, 2]) > np.cos(np.radians(1))
        assert max(up[1], up[2]) > 0, "neither anterior nor superior is up"
        assert min(right[0], right[1]) < 0, "neither the patient's left nor their back is on the right"


def test_a_result_turns_the_view_to_its_own_scan_when_it_comes_back(ui, view, apply, reading, phantom):
    from ConformalSegApp.scene.scans import add_scan

    apply(add_scan(Scan(phantom.voxels, rotated(respaced(phantom, (7, 2.5, 2.5)).grid, (50, 20, 0))), "oblique"))
    ui.volumeSelector.setCurrentNodeID(reading.source.GetID())
    spin()
    assert abs(view.node.GetSliceToRAS().GetElement(2, 2)) == pytest.approx(1)


def test_a_smooth_outline_encloses_exactly_the_voxels_that_are_counted(widget):
    import vtk
    from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

    from ConformalSegApp.scene.outlines import smooth_surface

    grid = rotated(Grid.of((4, 15, 13), (10, 1.5, 1.25)), (20, 35, 50))
    mask = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(grid.shape), (0, 0.7, 0.7)) > 0.1
    indices = np.indices(grid.shape).reshape(3, -1)
    centres, points = vtk.vtkPolyData(), vtk.vtkPoints()
    points.SetData(numpy_to_vtk((LPS_RAS @ grid.affine @ [*indices[::-1], np.ones(mask.size)])[:3].T.copy(), deep=True))
    centres.SetPoints(points)
    enclosed = vtk.vtkSelectEnclosedPoints()
    enclosed.SetTolerance(1e-7)
    enclosed.SetInputData(centres)
    enclosed.SetSurfaceData(smooth_surface(mask, grid))
    enclosed.Update()
    np.testing.assert_array_equal(vtk_to_numpy(enclosed.GetOutput().GetPointData().GetArray(0)), mask.ravel())
