import json
import xml.etree.ElementTree as ElementTree
import zipfile

import numpy as np
import pytest
import slicer
import stand_ins
from makers import dicom, figures, nifti, reoriented, respaced, rotated, small_scan
from probes import answer_dialogs, column, composite, pixels_of, redrawn, rendered, rounded, segment, shown_figures
from runtime import load_with_slicer, qt, spin

from ConformalSegLib import Scan
from ConformalSegLib.io.images import read_image
from ConformalSegLib.io.packed_scores import rounded_uncertainty
from ConformalSegLib.model import BUNDLED
from ConformalSegLib.phantom import make_phantom
from ConformalSegLib.reports import palette


def test_apply_on_a_real_heart_equals_the_command_line(widget, ui, apply, heart_files, view, tmp_path, cli):
    assert cli("predict", heart_files[0], "--out", tmp_path)[0] == 0
    expected = json.loads((tmp_path / "result.json").read_text())["measurements"]
    scan = load_with_slicer(heart_files[0])
    reading = apply(scan, "cardiac-cine")

    assert column(reading.table, "measurement") == list(expected)
    for key in ("value", "lower", "upper"):
        assert column(reading.table, key) == pytest.approx([each[key] for each in expected.values()], rel=1e-5)
    assert shown_figures(widget.panel.view.table) == rounded(reading.result.measurements)
    nodes = {"segmentation": reading.masks.label_map(), "uncertainty": reading.uncertainty}
    nodes |= {name: reading.masks.label_map(name) for name in ("LV_lower", "RV_upper")}
    for name, node in nodes.items():
        assert slicer.modules.volumes.logic().CompareVolumeGeometry(scan, node) == ""
        shown = slicer.util.arrayFromVolume(node)
        shown = rounded_uncertainty(shown) if name == "uncertainty" else shown
        np.testing.assert_allclose(shown, read_image(tmp_path / f"{name}.nii.gz").voxels, atol=1e-6)
    np.testing.assert_array_equal(segment(reading, "MYO_upper"), read_image(tmp_path / "MYO_upper.nii.gz").voxels)
    assert "SCT^87878005" in reading.masks.segmentation.GetSegmentation().GetSegment("LV_lower").GetTerminology()

    ui.leniencySlider.value = 7
    ui.structureBox.setCurrentText("RV")
    picture = rendered(view)
    assert all(pixels_of(picture, colour) > 300 for colour in (palette.LOWER, palette.colour_of(0), palette.UPPER))
    display = reading.masks.segmentation.GetDisplayNode()
    assert display.GetSegmentVisibility("RV_upper") and not display.GetSegmentVisibility("LV_upper")

    unstated = figures(reading.result)
    ui.phaseBox.currentIndex = 1
    assert np.ptp(figures(reading.result), axis=1).sum() < np.ptp(unstated, axis=1).sum()
    assert ui.confidenceSlider.maximum == 98
    ui.confidenceSlider.value = 98
    assert reading.result.confidence == 0.98 and reading.masks.label_map("LV_lower") and ui.maskPromiseLabel.text


def test_the_first_screen_is_open_a_volume_a_model_and_apply(widget, ui):
    ui.boundsGroup.collapsed = True
    spin()
    controls = [
        each
        for each in slicer.util.findChildren(widget.parent)
        if each.inherits("QAbstractButton") or each.inherits("QSlider")
    ]
    assert {each.name for each in controls if each.visible} == {
        "openFileButton",
        "openFolderButton",
        "openWorklistButton",
        "applyButton",
    }
    assert ui.volumeSelector.visible and ui.modelBox.visible and not ui.applyButton.enabled
    assert [ui.modelBox.itemText(row) for row in range(3)] == ["cardiac-cine", "fluid-draft", "phantom (synthetic)"]


def test_sliders_redraw_masks_and_intervals_without_the_worker(widget, ui, reading, model):
    from ConformalSegApp.runtime.worker import worker

    worker().stop()
    table = widget.panel.view.table
    before = shown_figures(table), table.cells["fluid_volume"][1].grab().toImage()
    ui.confidenceSlider.value, ui.leniencySlider.value = 97, 4
    expected = model.bounds(reading.stored.prediction, 0.97, 0.01)
    assert shown_figures(table) == rounded(expected.measurements) != before[0]
    assert table.cells["fluid_volume"][1].grab().toImage() != before[1]
    assert column(reading.table, "upper") == [expected.measurements["fluid_volume"].upper]
    np.testing.assert_array_equal(segment(reading, "fluid_upper"), expected.masks[0].upper["fluid"])
    np.testing.assert_array_equal(
        slicer.util.arrayFromVolume(reading.masks.label_map("fluid_lower")), expected.masks[0].lower["fluid"]
    )
    assert "97%" in ui.intervalPromiseLabel.text and "1%" in ui.maskPromiseLabel.text and worker().pid is None


def test_the_heat_map_has_one_scale_and_leaves_the_anatomy_visible(ui, reading, apply, view):
    from ConformalSegApp.scene.scans import add_scan

    ui.nextSliceButton.click()
    with_heat = rendered(view)
    with redrawn(view):
        ui.heatMapBox.click()
    without = rendered(view)
    covered = (with_heat != without).any(-1)
    assert covered[:, 470:].sum() > 500, "it has no legend"
    covered[:, 430:] = False
    assert covered.sum() > 100
    assert np.corrcoef(with_heat[covered][:, 1], without[covered][:, 1])[0, 1] > 0.95
    displays = [each.uncertainty.GetDisplayNode() for each in (reading, apply(add_scan(make_phantom(1)[0], "other")))]
    assert displays[0].GetWindowLevelMax() == displays[1].GetWindowLevelMax()


def test_surfaces_in_3d_follow_the_sliders(ui, reading):
    def points():
        surface = (
            reading.masks.segmentation.GetSegmentation().GetSegment("fluid_lower").GetRepresentation("Closed surface")
        )
        return surface.GetNumberOfPoints() if surface else 0

    assert not reading.masks.segmentation.GetDisplayNode().GetVisibility3D()
    ui.surfacesBox.click()
    assert reading.masks.segmentation.GetDisplayNode().GetVisibility3D()
    before = points()
    ui.leniencySlider.value = 0
    assert points() not in (0, before)
    display = reading.masks.segmentation.GetDisplayNode()
    opacities = [display.GetSegmentOpacity3D(f"fluid_{kind}") for kind in ("upper", "estimate", "lower")]
    assert opacities == sorted(set(opacities)) and ui.resultPane.visible


def test_views_turn_to_the_acquisition_plane_and_walk_the_doubtful_slices(widget, ui, apply, phantom, view):
    from ConformalSegApp.scene.scans import add_scan

    grid = rotated(phantom.grid, (60, 25, 10))
    reading = apply(add_scan(Scan(*reoriented(phantom.voxels, grid, (1, 0, 2), (False,) * 3)), "oblique"))
    to_index = np.linalg.inv(np.diag([-1, -1, 1, 1]) @ reading.stored.grid.affine)
    doubt, visited = reading.stored.prediction.uncertainty.sum((0, 2)), []
    for _ in range(3):
        ui.nextSliceButton.click()
        plane = to_index @ slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())
        np.testing.assert_allclose(plane[1, :2], 0, atol=1e-5)
        visited.append(plane[1, 3])
    np.testing.assert_allclose(visited, np.argsort(-doubt)[:3], atol=1e-3)


def test_a_scan_that_is_not_applicable_cannot_be_mistaken(widget, ui, apply, phantom, view, tmp_path):
    from ConformalSegApp.scene.scans import add_scan

    reading = apply(add_scan(respaced(phantom, (15, 5, 5)), "doubled"))
    assert ui.verdictLabel.visible and "pixel size is 5 mm" in ui.verdictLabel.text and not ui.intervalPromiseLabel.text
    assert len(shown_figures(widget.panel.view.table)["fluid_volume"]) == 1 and column(reading.table, "status") == [
        "NOT APPLICABLE"
    ]
    assert np.isnan(column(reading.table, "lower")).all() and "NOT APPLICABLE" in reading.masks.label_map().GetName()
    assert list(reading.masks.segmentation.GetSegmentation().GetSegmentIDs()) == ["fluid_estimate"]
    assert pixels_of(rendered(view), palette.LOWER) == 0


def test_each_volume_keeps_its_own_result_and_shows_no_other(widget, ui, apply, reading, phantom):
    from ConformalSegApp.scene.scans import add_scan

    ui.phaseBox.currentIndex, ui.heightBox.value = 1, 170
    other = add_scan(respaced(phantom, (7, 2.5, 2.5)), "other")
    ui.volumeSelector.setCurrentNodeID(other.GetID())
    assert (
        not ui.resultPane.visible and not reading.is_shown and (ui.phaseBox.currentIndex, ui.heightBox.value) == (0, 0)
    )
    second = apply(other)
    ui.volumeSelector.setCurrentNodeID(reading.source.GetID())
    assert (
        reading.is_shown
        and not second.is_shown
        and shown_figures(widget.panel.view.table) == rounded(reading.result.measurements)
    )
    assert composite().GetBackgroundVolumeID() == reading.source.GetID()


def test_another_scan_put_on_view_elsewhere_takes_the_masks_off(widget, ui, reading, phantom):
    from ConformalSegApp.scene.scans import add_scan

    other = add_scan(respaced(phantom, (7, 2.5, 2.5)), "other")
    spin()
    assert composite().GetBackgroundVolumeID() == other.GetID() and not reading.is_shown
    assert ui.volumeSelector.currentNode() is other and not ui.resultPane.visible
    slicer.util.setSliceViewerLayers(background=reading.source)
    spin()
    assert reading.is_shown and ui.resultPane.visible


@pytest.mark.parametrize(("fault", "reason"), [("short", "cut short"), ("nan", "NaN")])
def test_a_file_that_slicer_loads_wrongly_without_complaint_is_refused(ui, apply, phantom, tmp_path, fault, reason):
    voxels = phantom.voxels.astype(np.float32)
    voxels[3, 3, 3] = np.nan if fault == "nan" else 0
    path = nifti(tmp_path / "a.nii", voxels, phantom.grid)
    if fault == "short":
        path.write_bytes(path.read_bytes()[:-100_000])
    assert apply(load_with_slicer(path)) is None and reason in ui.errorLabel.text


def test_a_label_map_or_a_result_is_refused(widget, ui, apply, reading):
    assert apply(reading.uncertainty) is None and "Choose the MR scan" in ui.errorLabel.text
    label = slicer.modules.volumes.logic().CreateAndAddLabelVolume(reading.source, "label")
    with pytest.raises(ValueError, match="not a greyscale volume"):
        widget.logic.run(label, "phantom")


def test_save_report_writes_the_result_on_view(ui, reading, tmp_path):
    ui.confidenceSlider.value = 80
    _timer = answer_dialogs(tmp_path / "Zoë 心.html")
    ui.reportButton.click()
    assert "80% interval" in (tmp_path / "Zoë 心.html").read_text("utf-8") and "Saved" in ui.statusLabel.text
    ui.confidenceSlider.value = 90
    assert not ui.statusLabel.visible


def test_opening_a_dicom_folder_asks_which_stack(ui, tmp_path):
    second = small_scan(seed=1)
    dicom(tmp_path, small_scan())
    dicom(tmp_path, second, first_series=8, PatientSize=1.8)
    _timer = answer_dialogs(tmp_path, 1)
    ui.openFolderButton.click()
    np.testing.assert_array_equal(slicer.util.arrayFromVolume(ui.volumeSelector.currentNode()), second.voxels)


def test_a_model_added_from_a_zip_in_a_long_odd_path_runs_and_a_broken_one_is_named(ui, apply, volume, tmp_path):
    folder = tmp_path.joinpath(*["Zoë's long folder 心臓モデル" * 2] * 6)
    folder.mkdir(parents=True)
    for name, kept in (("broken.zip", 1000), ("sound.zip", None)):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for path in (BUNDLED / "phantom").iterdir():
                archive.writestr(f"m/{path.name}", path.read_bytes()[: kept if path.suffix == ".safetensors" else None])
        _timer = answer_dialogs(folder / name)
        ui.addZipButton.click()
        assert ("weights.safetensors does not match the checksum" in ui.errorLabel.text) == bool(kept)
    assert ui.modelBox.currentText == "phantom (added) (synthetic)"
    assert apply(volume, "phantom (added)").result.applicable


def test_sample_data_offers_the_phantom_and_the_self_test_passes(widget, ui):
    import ConformalSeg

    (source,) = slicer.modules.sampleDataSources["ConformalSeg"]
    source.customDownloader(source)
    spin()
    assert (
        ui.volumeSelector.currentNode().GetName() == "SyntheticPhantom"
        and ui.modelBox.currentText == "phantom (synthetic)"
    )
    ConformalSeg.ConformalSegTest().runTest()
    assert stand_ins.calls == [("delayDisplay", "ConformalSeg self-test passed")]


def test_text_goes_through_the_translation_hooks(widget, ui, reading):
    class Shouting(qt.QTranslator):
        def translate(self, context, text, *_):
            return f"!{text}"

        def isEmpty(self):
            return False

    translator = Shouting()
    qt.QCoreApplication.installTranslator(translator)
    try:
        ui.confidenceSlider.value = 80
        assert all(
            text.startswith("!") for text in (ui.signButton.text, ui.intervalPromiseLabel.text, ui.aboutLabel.text)
        )
    finally:
        qt.QCoreApplication.removeTranslator(translator)


def test_the_form_sets_only_properties_that_the_real_widgets_have(widget):
    for element in ElementTree.parse(widget.resourcePath("UI/ConformalSeg.ui")).iter("widget"):
        if not element.get("class").startswith("Q"):
            names = {each.get("name") for each in element.findall("property")}
            assert names <= stand_ins.WIDGETS[element.get("class")].PROPERTIES | {"toolTip"}
