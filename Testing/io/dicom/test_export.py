"""Read back by dcmqi and DCMTK, and checked by dciodvfy."""

import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from dicom_checks import errors, masks_by_dcmqi, numbers_by_dcmtk
from makers import dicom, enhanced_dicom, respaced, rotated, written
from studies import flat, moved, saved, slices_of, tagged

from ConformalSegLib import InputError, read_scan, write_result


def assert_read_back(result, out):
    for masks in result.masks:
        name = f"segmentation_{masks.prediction.phase}.dcm" if len(result.masks) > 1 else "segmentation.dcm"
        read = masks_by_dcmqi(out / name, masks.prediction.grid)
        assert len(read) == 3 * len(masks.lower) > 0
        for number, structure in enumerate(masks.lower, 1):
            for kind, expected in (
                ("estimate", masks.segmentation == number),
                ("lower", masks.lower[structure]),
                ("upper", masks.upper[structure]),
            ):
                np.testing.assert_array_equal(read[f"{structure} {kind}"], expected)
    numbers = numbers_by_dcmtk(out / "measurements.dcm")
    assert list(numbers) == list(result.measurements)
    for name, each in result.measurements.items():
        (value, unit), (above, upper_unit), (below, lower_unit), confidence = numbers[name][1]
        assert [value, value - below, value + above] == pytest.approx([each.value, each.lower, each.upper])
        assert unit == upper_unit == lower_unit == each.unit.replace("mL", "ml") and confidence == (90, "%")
    return numbers


def admitting(model):
    """The same bounds, as if the site had calibrated on scans that look like anything."""
    patients = tuple(
        tuple(replace(record, outlier_score=1e9) for record in each) for each in model.calibration.patients
    )
    return replace(
        model, calibration=replace(model.calibration, scores=replace(model.calibration.scores, patients=patients))
    )


def test_a_real_cine_reads_back_the_same_and_has_no_error_of_ours(cardiac, sunnybrook, tmp_path):
    scan = read_scan(sunnybrook).with_body(175, 70)
    result = admitting(cardiac).bounds(cardiac.predict(scan))
    write_result(result, tmp_path, scan, dicom=True)
    assert assert_read_back(result, tmp_path)["LV_EF"][0] == "8811-2"
    # The anonymiser left UIDs with leading zeros, which we must refer to as they are.
    sources = [pydicom.dcmread(path, stop_before_pixels=True) for frame in scan.dicom_files for path in frame]
    theirs = [f"<{each.value}>" for source in sources for each in source if each.VR == "UI"]
    for path in tmp_path.glob("*.dcm"):
        ours = {line for line in errors(path) if not any(uid in line for uid in theirs)}
        assert ours <= {"Error - Dicom dataset contains invalid data values for Value Representations"}
    for phase, frame in result.cycle.frames.items():
        referred = (
            pydicom.dcmread(tmp_path / f"segmentation_{phase}.dcm")
            .ReferencedSeriesSequence[0]
            .ReferencedInstanceSequence
        )
        assert {each.ReferencedSOPInstanceUID for each in referred} == {
            pydicom.dcmread(p).SOPInstanceUID for p in scan.dicom_files[frame - 1]
        }


@pytest.mark.parametrize("layout", ["one series", "a series a slice", "enhanced"])
def test_each_layout_of_the_source_is_exported(model, phantom, tmp_path, layout):
    scan = replace(
        respaced(phantom, (7.5, 2.4, 2.6)), grid=rotated(respaced(phantom, (7.5, 2.4, 2.6)).grid, (20, 40, 60))
    )
    if layout == "enhanced":
        enhanced_dicom(
            tmp_path / "in/file", type("Frames", (), {"voxels": scan.voxels[None], "grid": scan.grid}), range(24)
        )
    else:
        dicom(
            tmp_path / "in",
            scan,
            1 if layout == "a series a slice" else None,
            SpecificCharacterSet="ISO_IR 100",
            PatientName="Zoë^Synthetic",
        )
    scan = read_scan(tmp_path / "in")
    result = model.bounds(model.predict(scan))
    write_result(result, tmp_path / "out", scan, dicom=True)
    assert_read_back(result, tmp_path / "out")
    for path in tmp_path.glob("out/*.dcm"):
        assert not errors(path)
        assert pydicom.dcmread(path).PatientName == ("" if layout == "enhanced" else "Zoë^Synthetic")


def test_a_zip_with_a_slice_of_another_matrix_is_exported(model, phantom, tmp_path):
    images = flat(slices_of(phantom))
    pixels = images[0].pixel_array[:, 2:-2]
    narrower = tagged(moved(images[:1], columns=2), PixelData=pixels.tobytes(), Columns=pixels.shape[1])
    scan = read_scan(shutil.make_archive(tmp_path / "study", "zip", saved(tmp_path / "in", narrower + images[1:])))
    result = model.bounds(model.predict(scan))
    write_result(result, tmp_path / "out", scan, dicom=True)
    assert_read_back(result, tmp_path / "out")


def test_files_with_a_study_uid_each_are_not_exported(model, phantom, tmp_path):
    scan = read_scan(saved(tmp_path, tagged(flat(slices_of(phantom)), StudyInstanceUID=lambda index: f"1.2.{index}")))
    with pytest.raises(InputError, match="another StudyInstanceUID in each file"):
        write_result(model.bounds(model.predict(scan)), tmp_path / "out", scan, dicom=True)


def test_a_scan_that_is_not_applicable_is_exported_marked_and_without_bounds(phantom, tmp_path, cli):
    dicom(tmp_path / "in", respaced(phantom, (15, 5, 5)))
    assert cli("predict", tmp_path / "in", "--model", "phantom", "--out", tmp_path / "out", "--dicom")[0] == 0
    ((name, (_, numbers)),) = numbers_by_dcmtk(tmp_path / "out/measurements.dcm").items()
    (segment,) = pydicom.dcmread(tmp_path / "out/segmentation.dcm").SegmentSequence
    assert "NOT APPLICABLE" in name and "NOT APPLICABLE" in segment.SegmentLabel and len(numbers) == 1


def test_the_patient_is_named_only_on_request(phantom, tmp_path, cli):
    dicom(tmp_path / "in", phantom, PatientName="Synthetic^Person")
    assert cli("predict", tmp_path / "in", "--model", "phantom", "--out", tmp_path / "out")[0] == 0
    assert not any(b"Person" in path.read_bytes() for path in (tmp_path / "out").iterdir())
    status, message = cli(
        "predict", written(tmp_path / "a.nii", phantom), "--model", "phantom", "--out", tmp_path / "b", "--dicom"
    )
    assert status == 2 and "is not DICOM" in message
