import shutil

import numpy as np
import pydicom
import pytest
import slicer
from hearts import ED_FRAME, ES_FRAME, beating_heart, heart_cases
from makers import dicom, nifti, written
from probes import answer_dialogs, column, composite, erase_a_slice, lines, mouse_click, save_and_reopen, segment
from runtime import spin
from scipy import ndimage

from ConformalSegLib import InputError, Model, read_cases
from ConformalSegLib.io.images import read_image, write_image
from ConformalSegLib.io.result_json import result_json
from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom


@pytest.fixture(autouse=True)
def own_data_folder(widget):
    from ConformalSegApp.runtime import models

    yield
    widget.ui.correctedBox.checked = False
    shutil.rmtree(models.data_folder(), ignore_errors=True)
    widget.panel.inputs.list_models("phantom")


def drawn(volume, voxels, name="Fluid"):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "drawn")
    node.CreateDefaultDisplayNodes()
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        voxels, node, node.GetSegmentation().AddEmptySegment("", name), volume
    )
    return node


def add_case(ui, node, patient, origin=1):
    ui.approvedSelector.setCurrentNodeID(node.GetID())
    ui.originBox.currentIndex, ui.patientEdit.text = origin, patient
    ui.addCaseButton.click()


def test_cases_accrue_a_shortfall_is_flagged_and_one_button_calibrates(widget, ui, apply, model):
    from ConformalSegApp.scene.scans import add_scan

    for number, (scan, fluid) in enumerate(map(make_phantom, range(6000, 6006))):
        volume = add_scan(scan, "scan")
        apply(volume)
        assert ui.patientEdit.text == ""
        add_case(ui, drawn(volume, ndimage.grey_dilation(fluid, (1, 7, 7))), f"<b>{min(number, 4)}")
    assert ui.siteList.count == 5 and ui.siteList.item(0).text() == "<b>0 (independent)"
    assert "independent labels:\n5 patients, for intervals up to 83% and masks up to 83%" in ui.siteCountLabel.text
    assert ui.shortfallLabel.visible and "covered 0 of" in ui.siteCoverageLabel.text
    ui.siteList.currentRow = 0
    ui.removeCaseButton.click()

    for name in ("phantom-site-1", "phantom-site-2"):
        ui.calibrateButton.click()
        assert ui.modelBox.currentText == f"{name} (synthetic)" and not ui.shortfallLabel.visible
    assert apply(volume, name).result.calibration_patients == 4 and ui.confidenceSlider.maximum == 80
    assert apply(volume).result.confidence == 0.9
    assert Model.load("phantom").calibration.sha256 == model.calibration.sha256


def test_a_corrected_estimate_cannot_pass_as_independent(widget, ui, apply, reading, volume, tmp_path):
    ui.editButton.click()
    erase_a_slice(reading.corrections.node(0), "fluid", volume)
    save_and_reopen(tmp_path / "scene.mrb")
    copy = slicer.util.getNode("scan corrections")
    add_case(ui, copy, "a", origin=0)
    assert "how it was drawn" in ui.errorLabel.text
    add_case(ui, copy, "a")
    assert "Add it as corrected" in ui.errorLabel.text and ui.siteList.count == 0
    add_case(ui, copy, "a", origin=2)
    assert ui.siteList.count == 1 and not ui.calibrateButton.enabled

    ui.discardButton.click()
    ui.correctedBox.click()
    ui.calibrateButton.click()
    reading = apply(slicer.util.getNode("scan"), "phantom-site-corrected-1")
    assert (
        "50% agreement with your reviewers" in widget.panel.view.table.corner.text
        and "reviewers" in ui.intervalPromiseLabel.text
    )
    assert column(reading.table, "bounds") == ["agreement with your reviewers"]
    assert ui.basisLabel.text == "Only agreement with your reviewers, and no guarantee of the true value."


def test_another_tools_segmentation_gets_bounds_without_the_worker(
    widget, ui, apply, volume, phantom_cases, tmp_path, cli
):
    from ConformalSegApp.runtime.worker import worker
    from ConformalSegLib import read_scan

    def tool(scan):
        return (ndimage.gaussian_filter(scan.voxels / np.percentile(scan.voxels, 99), 1) > 0.7).astype(np.uint8)

    rows = ["patient,image,label,prediction"]
    for case in read_cases(phantom_cases).cases:
        scan = read_scan(case.image)
        rows.append(f"{case},{case.image},{case.label},{nifti(tmp_path / f'{case}.nii', tool(scan), scan.grid)}")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    assert cli("calibrate", tmp_path / "cases.csv", "--out", tmp_path / "threshold", "--labels", "fluid=1")[0] == 0
    assert not ui.externalSelector.visible
    _timer = answer_dialogs(tmp_path / "threshold")
    ui.addFolderButton.click()
    worker().stop()
    assert (
        ui.externalSelector.visible
        and apply(volume, "threshold") is None
        and "Give its prediction" in ui.errorLabel.text
    )

    scan = make_phantom(SAMPLE_SEED)[0]
    ui.externalSelector.setCurrentNodeID(drawn(volume, tool(scan), "Segment_1").GetID())
    assert apply(volume, "threshold") is None and "0 segments named fluid" in ui.errorLabel.text
    theirs = drawn(volume, tool(scan))
    ui.externalSelector.setCurrentNodeID(theirs.GetID())
    ui.confidenceSlider.value = 80
    reading, outside = apply(volume, "threshold"), Model.load(tmp_path / "threshold")
    expected = outside.bounds(outside.predict(scan, outside=tool(scan)), 0.8)
    assert (
        result_json(reading.result) == result_json(expected)
        and worker().pid is None
        and "mm outside" in ui.aboutLabel.text
    )
    np.testing.assert_array_equal(segment(reading, "fluid_upper"), expected.masks[0].upper["fluid"])
    assert theirs.GetScene() and reading.uncertainty is None and not ui.nextSliceButton.enabled
    save_and_reopen(tmp_path / "scene.mrb")
    assert result_json(widget.panel.reading.result) == result_json(expected)


def test_export_refers_only_to_the_files_that_were_measured(widget, ui, apply, phantom, tmp_path):
    dicom(tmp_path / "own", phantom, PatientID="own")
    dicom(tmp_path / "other", make_phantom(1)[0], PatientID="other")
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    apply(widget.logic.load(tmp_path / "own"))
    _timer = answer_dialogs(tmp_path / "first")
    ui.exportButton.click()
    assert pydicom.dcmread(tmp_path / "first/measurements.dcm").PatientID == "own"

    apply(widget.logic.load(written(tmp_path / "converted.nrrd", phantom)))
    spin()
    _timer = answer_dialogs(tmp_path / "other", tmp_path / "second")
    ui.exportButton.click()
    assert "does not hold this scan" in ui.errorLabel.text
    _timer = answer_dialogs(tmp_path, tmp_path / "second")
    ui.exportButton.click()
    assert pydicom.dcmread(tmp_path / "second/segmentation.dcm").PatientID == "own"


def test_a_corrected_study_goes_to_the_sites_set_in_one_click(widget, ui, cine_reading, heart_name):
    assert not ui.addReviewedButton.visible
    base = int(np.flatnonzero((cine_reading.result.final_classes[0] == 3).any((1, 2)))[0])
    widget.panel.slices.switches[0, base, "LV"].click()
    mouse_click(ui.addReviewedButton)
    entries, final = widget.logic.site(heart_name).entries(), cine_reading.result.final_measurements
    assert [(each.record.phase, each.origin) for each in entries] == [("ED", "corrected"), ("ES", "corrected")]
    assert [each.record.true_ml[2] for each in entries] == pytest.approx([final["LV_EDV"].value, final["LV_ESV"].value])
    assert entries[0].patient == entries[1].patient


def test_cases_of_an_earlier_model_are_scored_again_with_one_button(widget, ui, apply, volume):
    apply(volume)
    add_case(ui, drawn(volume, make_phantom(SAMPLE_SEED)[1]), "a")
    assert ui.scoreEarlierButton.isHidden()
    widget.logic.site("phantom").path.rename(widget.logic.site("phantom").path.with_name("earlier-weights.json"))
    widget.enter()
    assert ui.siteList.count == 0
    assert not ui.scoreEarlierButton.isHidden()
    ui.scoreEarlierButton.click()
    assert ui.siteList.item(0).text() == "a (independent)"
    assert ui.scoreEarlierButton.isHidden()


@pytest.mark.parametrize("from_a_cine", [False, True])
def test_totalsegmentators_two_phases_give_an_ejection_fraction(widget, ui, hearts_tool, from_a_cine):
    from ConformalSegApp.scene.scans import add_scan

    cine, classes = beating_heart()
    frames = (ED_FRAME, ES_FRAME)
    volumes = [add_scan(cine, "cine")] * 2 if from_a_cine else [add_scan(cine.frame(n - 1), "frame") for n in frames]
    ui.volumeSelector.setCurrentNodeID(volumes[0].GetID())
    widget.panel.inputs.list_models(widget.logic.add_model(hearts_tool))
    widget.enter()
    if not from_a_cine:
        ui.secondVolumeSelector.setCurrentNodeID(volumes[1].GetID())
    names = {"heart_ventricle_right": 1, "heart_myocardium": 2, "heart_ventricle_left": 3, "heart_atrium_left": 9}
    for selector, box, frame in zip(
        (ui.externalSelector, ui.secondExternalSelector),
        (ui.externalFrameBox, ui.secondExternalFrameBox),
        frames,
        strict=True,
    ):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "theirs")
        node.CreateDefaultDisplayNodes()
        for name, number in names.items():
            key, voxels = node.GetSegmentation().AddEmptySegment("", name), classes[frame - 1] == number
            slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.astype(np.uint8), node, key, volumes[0])
        assert selector.visible
        assert box.visible == from_a_cine
        selector.setCurrentNodeID(node.GetID())
        box.value = frame
    mouse_click(ui.applyButton)
    assert not ui.errorLabel.text
    edv, esv = (np.count_nonzero(classes[frame - 1] == 3) for frame in frames)
    fraction = widget.panel.reading.result.measurements["LV_EF"]
    assert fraction.value == pytest.approx(100 - 100 * esv / edv)
    assert fraction.lower < fraction.upper
    assert "LV_EF" in lines(widget)[0]


@pytest.fixture(scope="module")
def hearts_tool(tmp_path_factory):
    """A model that puts bounds on a tool which leaves out a few voxels."""
    from ConformalSegLib.cli import main

    folder = tmp_path_factory.mktemp("tool")
    header, *rows = heart_cases(folder, range(10)).read_text().splitlines()
    for number, row in enumerate(rows):
        label = read_image(folder / row.split(",")[3])
        kept = np.random.default_rng(number).random(label.voxels.shape) > 0.03
        write_image(folder / f"tool{number}.nii", label.voxels * kept, label.grid)
    listed = [f"{header},prediction", *(f"{row},tool{number}.nii" for number, row in enumerate(rows))]
    (folder / "cases.csv").write_text("\n".join(listed))
    assert (
        main(["calibrate", str(folder / "cases.csv"), "--out", str(folder / "tool"), "--labels", "RV=1,MYO=2,LV=3"])
        == 0
    )
    return folder / "tool"


def test_vouching_for_one_calibrations_hospital_says_nothing_of_anothers(ui, apply, reading, volume):
    add_case(ui, drawn(volume, make_phantom(SAMPLE_SEED)[1]), "a")
    ui.sameSiteBox.click()
    assert apply(volume).controls.same_site
    ui.calibrateButton.click()
    assert not apply(volume, "phantom-site-1").controls.same_site
    assert not ui.sameSiteBox.checked

    ui.modelBox.currentIndex = ui.modelBox.findData("phantom")
    ui.sameSiteBox.click()
    assert apply(volume).controls.same_site


def test_a_cine_is_one_patient_whichever_frames_are_added(widget, ui, cine_reading, heart_name):
    cine_reading.sign("a reader")
    mouse_click(ui.addReviewedButton)
    ui.firstFrameBox.value = ui.firstFrameBox.value + 1
    ui.addReviewedButton.click()
    assert len({entry.patient for entry in widget.logic.site(heart_name).entries()}) == 1
    assert ui.siteList.count == 2
    assert not ui.errorLabel.text
    with pytest.raises(InputError, match="This study is already in the set, as study "):
        widget.logic.add_reviewed_to_site(widget.panel.reading, "Smith")


def test_a_rejected_study_is_no_label(widget, reading):
    reading.sign("a reader", rejected=True)
    with pytest.raises(InputError, match="rejected"):
        widget.logic.add_reviewed_to_site(reading)


def test_a_case_that_takes_anothers_place_says_so(ui, apply, reading, volume):
    from ConformalSegApp.scene.scans import add_scan

    add_case(ui, drawn(volume, make_phantom(SAMPLE_SEED)[1]), "a")
    assert "replaces" not in ui.statusLabel.text
    scan, fluid = make_phantom(6000)
    add_case(ui, drawn(apply(add_scan(scan, "next")).source, fluid), "A")
    assert "replaces a (independent)" in ui.statusLabel.text


def test_a_damaged_case_list_does_not_leave_the_last_patients_numbers_on_view(widget, ui, reading, volume):
    from ConformalSegApp.scene.scans import add_scan

    add_case(ui, drawn(volume, make_phantom(SAMPLE_SEED)[1]), "a")
    other = add_scan(make_phantom(1)[0], "next")
    spin()
    ui.volumeSelector.setCurrentNodeID(volume.GetID())
    (widget.logic.site("phantom").labelled.folder / "cases.csv").write_text("edited,by hand\n1,2\n")
    ui.volumeSelector.setCurrentNodeID(other.GetID())
    spin()
    assert "cases.csv" in ui.errorLabel.text
    assert not ui.resultPane.visible
    assert composite().GetBackgroundVolumeID() == other.GetID()


def test_a_refused_segmentation_of_a_cine_leaves_the_choices_and_the_next_scan_forgets_them(widget, ui, hearts_tool):
    from ConformalSegApp.scene.scans import add_scan

    cine, classes = beating_heart()
    volume = add_scan(cine, "cine")
    spin()
    widget.panel.inputs.list_models(widget.logic.add_model(hearts_tool))
    widget.enter()
    for selector in (ui.externalSelector, ui.secondExternalSelector):
        selector.setCurrentNodeID(drawn(volume, classes[0], "Segment_1").GetID())
    ui.externalFrameBox.value, ui.secondExternalFrameBox.value = ED_FRAME, ES_FRAME
    mouse_click(ui.applyButton)
    spin()
    assert "0 segments named" in ui.errorLabel.text
    assert ui.volumeSelector.currentNode() is volume
    assert ui.externalSelector.currentNode()
    assert not slicer.mrmlScene.GetFirstNodeByName("cine ED")

    add_scan(beating_heart(1)[0], "next")
    spin()
    assert ui.externalFrameBox.value == ui.secondExternalFrameBox.value
