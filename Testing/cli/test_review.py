"""`conformalseg review`, on a folder whose scan and model are gone."""

import json
import re
import shutil

import numpy as np
import pydicom
import pytest
from dicom_checks import errors, masks_by_dcmqi, numbers_by_dcmtk
from hearts import LV, MYO, RV, beating_heart, counted, redrawn
from makers import STORED, dicom, nrrd

from ConformalSegLib import Review, read_scan, reopen, reviewed, write_result
from ConformalSegLib.io.images import read_image, write_image


@pytest.fixture(scope="module")
def stored(heart_model, tmp_path_factory):
    """Without and with a DICOM export."""
    folder = tmp_path_factory.mktemp("review")
    dicom(folder / "study", beating_heart(frames=3)[0], PatientName="Mustermann^Erika")
    scan = read_scan(folder / "study")
    result = heart_model.bounds(heart_model.predict(scan))
    write_result(result, folder / "plain", scan)
    write_result(result, folder / "exported", scan, dicom=True)
    shutil.rmtree(folder / "study")
    return folder, result


@pytest.fixture
def out(stored, tmp_path):
    return shutil.copytree(stored[0] / "plain", tmp_path / "result")


def content(folder):
    return json.loads((folder / "result.json").read_text())


def readers(folder):
    return {name: each["value"] for name, each in content(folder)["review"]["measurements"].items()}


def test_each_number_in_every_file_is_a_count_of_the_readers_masks(stored, tmp_path, cli):
    out, result = shutil.copytree(stored[0] / "exported", tmp_path / "result"), stored[1]
    grid, before = result.summaries[0].grid, content(out)
    own = [redrawn(classes) for classes in result.final_classes]
    for name, classes in zip(("first", "second"), own, strict=True):
        write_image(tmp_path / f"{name}.nii.gz", classes, grid)
    files = ["--segmentation", tmp_path / "first.nii.gz", "--segmentation", tmp_path / "second.nii.gz"]
    assert cli("review", out, *files, "--reader", "Dr Ångström", "--comment", "<b>Thin</b> wall") == (0, "")

    expected, after, report = counted(own, grid), content(out), (out / "report.html").read_text()
    assert after["measurements"] == before["measurements"]
    assert readers(out) == pytest.approx(expected)
    assert {each["lower"] for each in after["review"]["measurements"].values()} == {None}
    assert (after["review"]["reader"], after["review"]["status"]) == ("Dr Ångström", "corrected")
    printed = dict(re.findall(r'<b title="([^"]*)">([^<]*)</b>', report))
    for name, value in expected.items():
        assert printed[name.replace("_", " ")] == f"{value:.0f}"
    for text in ("Corrected and signed by Dr Ångström", "&lt;b&gt;Thin", "Mustermann, Erika"):
        assert text in report

    numbers = numbers_by_dcmtk(out / "measurements.dcm")
    for name, value in expected.items():
        assert [each for each, _unit in numbers[name][1]] == pytest.approx([value])
        assert numbers[f"{name}, model alone"][1][0][0] == pytest.approx(result.measurements[name].value)
    verified = pydicom.dcmread(out / "measurements.dcm").VerifyingObserverSequence[0]
    assert verified.VerifyingObserverName.family_name == "Dr Ångström"
    for phase, classes, estimate in zip(("ED", "ES"), own, result.final_classes, strict=True):
        np.testing.assert_array_equal(read_image(out / phase / "reviewed.nii.gz").voxels, classes)
        segments = masks_by_dcmqi(out / f"segmentation_{phase}.dcm", grid)
        np.testing.assert_array_equal(segments["LV by the reader"], classes == LV)
        np.testing.assert_array_equal(segments["LV estimate"], estimate == LV)
    for name in ("measurements.dcm", "segmentation_ED.dcm"):
        assert errors(out / name) <= errors(stored[0] / "exported" / name)


@pytest.mark.parametrize("name", ["ES/segmentation.nii.gz", "segmentation.nii.gz", "../mine_es.nii.gz"])
def test_a_mask_that_was_edited_in_place_or_names_its_phase_corrects_that_phase(stored, out, cli, name):
    result = stored[1]
    grid, own, frames = result.summaries[0].grid, redrawn(result.final_classes[1]), result.cycle.classes.copy()
    frames[result.cycle.frames["ES"] - 1] = own
    write_image(out / name, frames if name == "segmentation.nii.gz" else own, grid)
    edited = (out / name).read_bytes()
    assert cli("review", out, "--segmentation", out / name, "--reader", "A")[0] == 0
    assert readers(out) == pytest.approx(counted([result.final_classes[0], own], grid))
    assert (out / name).read_bytes() == edited


@pytest.mark.parametrize(
    "names",
    [
        ("heart_ventricle_right", "heart_myocardium", "heart_ventricle_left", "heart_atrium_left"),
        ("right ventricle of heart", "Myocardium", "Left ventricle of heart", "aorta"),
    ],
)
def test_totalsegmentators_segment_names_are_understood(stored, out, cli, names):
    result = stored[1]
    grid, own = result.summaries[0].grid, redrawn(result.final_classes[0])
    fields = {
        f"Segment{number}_{key}": value
        for number, name in enumerate(names)
        for key, value in (("ID", f"Segment_{number}"), ("Name", name), ("Layer", 0), ("LabelValue", number + 1))
    }
    with_neighbour = own.copy()
    with_neighbour[0, :4, :4] = 4
    nrrd(out.parent / "ED.seg.nrrd", with_neighbour, grid, **fields)
    assert cli("review", out, "--segmentation", out.parent / "ED.seg.nrrd", "--reader", "A")[0] == 0
    np.testing.assert_array_equal(reopen(out).result.final_classes[0], own)


def test_totalsegmentators_folder_of_masks_is_understood(stored, out, cli):
    grid, own = stored[1].summaries[0].grid, redrawn(stored[1].final_classes[0])
    (folder := out.parent / "ED").mkdir()
    command = ["review", out, "--segmentation", folder, "--reader", "A"]
    for name, number in (("aorta", 0), ("heart_ventricle_right", RV), ("heart_myocardium", MYO)):
        write_image(folder / f"{name}.nii.gz", (own == number).astype(np.uint8), grid)
    assert "0 files named after LV" in cli(*command)[1]
    write_image(folder / "heart_ventricle_left.nii.gz", (own == LV).astype(np.uint8), grid)
    assert cli(*command)[0] == 0
    np.testing.assert_array_equal(reopen(out).result.final_classes[0], own)


def test_a_file_that_would_give_wrong_numbers_is_refused_and_nothing_is_signed(stored, out, cli):
    grid, classes, before = stored[1].summaries[0].grid, stored[1].final_classes[0], content(out)
    swapped = np.array([0, LV, MYO, RV], np.uint8)[classes]
    for name, voxels, cause in (
        ("mine.nii.gz", classes, "one whose name says its phase"),
        ("swapped_ED.nii.gz", swapped, "--labels"),
        ("partial_ED.nii.gz", classes * (classes != RV), "draws no RV"),
    ):
        write_image(out.parent / name, voxels, grid)
        status, message = cli("review", out, "--segmentation", out.parent / name, "--reader", "A")
        assert status == 2
        assert cause in message
        assert content(out) == before
    options = ["--segmentation", out.parent / "swapped_ED.nii.gz", "--labels", "LV=1,MYO=2,RV=3"]
    assert cli("review", out, *options, "--reader", "A")[0] == 0
    assert content(out)["review"]["status"] == "approved"


def test_a_second_reader_goes_on_from_the_first_whose_signature_stays_on_record(stored, out, cli):
    opened = reopen(out)
    assert opened.result.measurements == stored[1].measurements
    beyond = np.flatnonzero((stored[1].final_classes[1] == RV).any((1, 2)))[0] - 1
    first = reviewed(stored[1], Review().with_slice(stored[1], 1, "RV", beyond, on=True).confirming().signed("First"))
    opened.save(first, out)
    assert cli("review", out, "--reader", "Second", "--below", "LV_EF=5")[0] == 0
    assert reopen(out).result.review.measurements == first.review.measurements
    assert content(out)["review"]["answer"]["verdict"] == "no"
    assert [each["reader"] for each in content(out)["earlier_reviews"]] == ["First"]
    assert cli("review", out, "--reader", "Third", "--reject")[0] == 0
    assert "Do not use these numbers" in (out / "report.html").read_text()


def test_a_result_names_no_patient_unless_asked_to(out):
    assert "Mustermann" not in (out / "report.html").read_text()
    with np.load(out / "study.npz") as study:
        assert not [name for name in study if b"Mustermann" in bytes(study[name])]


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.6, 0.999])
def test_a_damaged_study_file_is_named(out, cli, share):
    whole = (out / "study.npz").read_bytes()
    place = int(share * len(whole))
    (out / "study.npz").write_bytes(whole[:place] + b"\xff" * 300 + whole[place + 300 :])
    status, message = cli("review", out, "--reader", "A")
    assert status == 2
    assert "study.npz is damaged" in message


def test_a_result_of_an_earlier_release_says_what_to_do(cli):
    status, message = cli("review", STORED / "0.2.0/result", "--reader", "A")
    assert status == 2
    assert "Predict it again" in message
