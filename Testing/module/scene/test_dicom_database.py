"""A study that Slicer's DICOM module loaded, in each of the forms that it gives a cine."""

import dicom_module
import numpy as np
import pydicom
import pytest
import slicer
from makers import assert_same_scan, dicom, figures, rotated, small_scan
from probes import answer_dialogs, column, composite
from runtime import spin
from studies import as_series, flat, saved, slices_of, spoilt

from ConformalSegLib import Scan, read_scan

BODY = {"PatientSize": 1.8, "PatientWeight": 81.25, "PatientSex": "F"}
OUTCOMES = {
    "single slices": (dicom_module.as_single_slices, False),
    "a MultiVolume": (dicom_module.as_multi_volume, False),
    "a MultiVolume for each slice": (dicom_module.as_multi_volume, True),
    "a resampled sequence": (dicom_module.as_volume_sequence, False),
}


@pytest.fixture(autouse=True)
def empty_database(widget):
    yield
    slicer.dicomDatabase.initializeDatabase()


def loaded(folder, plugin):
    """The last node that the plugin makes of the folder's series, which is the one on view."""
    node = [plugin(images) for images in dicom_module.import_folder(folder)][-1]
    spin()
    return node


def exported(ui, folder):
    folder.mkdir()
    _timer = answer_dialogs(folder)
    ui.exportButton.click()
    assert not ui.errorLabel.text
    return pydicom.dcmread(folder / "measurements.dcm")


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_outcome_gives_the_numbers_of_the_command_line_and_an_export(
    widget, ui, heart_name, heart_model, heart_cine, tmp_path, outcome
):
    plugin, series_a_slice = OUTCOMES[outcome]
    oblique = Scan(heart_cine.voxels, rotated(heart_cine.grid, (45, 35, 10)))
    dicom(tmp_path / "study", oblique, slices_a_series=1 if series_a_slice else None, **BODY)
    expected = heart_model.bounds(heart_model.predict(read_scan(tmp_path / "study")))

    node = loaded(tmp_path / "study", plugin)
    assert ui.volumeSelector.currentNode() is node
    ui.modelBox.currentIndex = ui.modelBox.findData(heart_name)
    ui.applyButton.click()
    assert not ui.errorLabel.text
    reading = widget.panel.reading
    np.testing.assert_allclose(figures(reading.result), figures(expected), rtol=1e-4)
    assert reading.result.cycle.times_ms == pytest.approx(expected.cycle.times_ms, abs=0.05)
    assert reading.stored.scans[0].sex == "F"
    assert ui.heightBox.value == 180
    assert composite().GetBackgroundVolumeID() == reading.source.GetID()
    assert widget.logic.reading(node) is reading
    assert exported(ui, tmp_path / "out").PatientID == "synthetic"


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_outcome_of_a_real_study_gives_the_scan_that_the_command_line_reads(widget, sunnybrook, tmp_path, outcome):
    from ConformalSegApp.scene.scans import scan_of

    (plugin, series_a_slice), folder = OUTCOMES[outcome], sunnybrook
    if series_a_slice:
        folder = tmp_path / "study"
        folder.mkdir()
        images = [pydicom.dcmread(path) for path in sunnybrook.rglob("*.dcm")]
        heights = sorted({round(image.SliceLocation) for image in images})
        for image in images:
            image.SeriesNumber = 100 + heights.index(round(image.SliceLocation))
            image.SeriesInstanceUID = f"1.2.3.{image.SeriesNumber}"
            image.save_as(folder / image.SOPInstanceUID)
    assert_same_scan(scan_of(widget.logic.readable(loaded(folder, plugin))), read_scan(sunnybrook))


def test_a_sound_volume_is_measured_as_it_is_and_exports_without_a_question(widget, ui, apply, phantom, tmp_path):
    dicom(tmp_path / "study", phantom, **BODY)
    node = loaded(tmp_path / "study", dicom_module.as_scalar_volume)
    assert apply(node).source is node
    assert exported(ui, tmp_path / "out").PatientID == "synthetic"


def test_a_volume_under_an_acquisition_transform_is_read_again_once(widget, ui, apply, phantom, prediction, tmp_path):
    dicom(tmp_path, phantom)
    node = loaded(tmp_path, lambda images: dicom_module.as_scalar_volume(images, acquisition_transform=True))
    first = apply(node)
    assert first.result.measurements["fluid_volume"].value == pytest.approx(prediction.volume_ml[0], rel=1e-4)
    stack = first.source
    assert apply(node).source is stack


def test_a_weight_typed_before_apply_wins_over_the_files(widget, ui, apply, heart_name, heart_cine, tmp_path):
    dicom(tmp_path, heart_cine, **BODY)
    node = loaded(tmp_path, dicom_module.as_volume_sequence)
    ui.weightBox.value = 45
    slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode").SelectNextItem()  # which renames the node
    assert apply(node, heart_name).result.body_surface_m2 == pytest.approx(1.5)


def test_a_multi_volume_whose_files_are_gone_says_what_to_do(ui, apply, tmp_path):
    dicom(tmp_path, small_scan((3, 5, 8, 9)))
    node = loaded(tmp_path, dicom_module.as_multi_volume)
    slicer.dicomDatabase.initializeDatabase()
    assert apply(node, "cardiac-cine") is None
    assert "not in the DICOM database" in ui.errorLabel.text


def test_the_last_patients_result_goes_when_a_multi_volume_comes_on_view(ui, reading, tmp_path):
    dicom(tmp_path, small_scan((3, 5, 8, 9)))
    loaded(tmp_path, dicom_module.as_multi_volume)
    assert not reading.is_shown
    assert not ui.resultPane.visible


def test_a_stack_that_was_chosen_over_the_likeliest_is_exported(widget, phantom, tmp_path):
    images = flat(slices_of(phantom))
    saved(tmp_path / "study", as_series(images, 2, "localizer") + as_series(spoilt(images), 3))
    reading = widget.logic.run(widget.logic.load(tmp_path / "study", series=2), "phantom")
    widget.logic.export_dicom(reading, tmp_path / "out")
    assert (tmp_path / "out/segmentation.dcm").is_file()


def test_a_cines_slices_are_one_case_of_a_batch(widget, heart_name, heart_cine, tmp_path):
    dicom(tmp_path, heart_cine, slices_a_series=1)
    nodes = [dicom_module.as_multi_volume(images) for images in dicom_module.import_folder(tmp_path)]
    assert column(widget.logic.batch(nodes[:2], model=heart_name), "status") == ["done"]
