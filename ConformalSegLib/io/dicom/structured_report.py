"""The measurements as a DICOM structured report (TID 1500), each with its bounds and their confidence."""

import math
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ConformalSegLib.anatomy.codes import OURS, measurement_code, structure_codes
from ConformalSegLib.io.dicom.seg import EQUIPMENT, FIRST_SERIES
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.wording import DISCLAIMER
from ConformalSegLib.result import Measurement, Result

DEVICE_UID = "2.25.215826441339128302671830127446180911417"
UNITS = {"mL": "ml", "mL/m2": "ml/m2"}  # as DICOM's own tables spell them in UCUM


def report(result: Result, segmentations: list[hd.seg.Segmentation], images: list[Dataset]) -> hd.sr.Comprehensive3DSR:
    """A group for each measurement. One that a single segment gives refers to that segment."""
    groups = [
        _group(result, name, each, segmentations)
        for name, each in result.measurements.items()
        if not math.isnan(each.value)
    ]
    device = hd.sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name="ConformalSeg")
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    content = hd.sr.MeasurementReport(context, Code("25056-3", "LN", "MRI unspecified body region"), groups)
    return hd.sr.Comprehensive3DSR(
        [*images, *segmentations],
        content[0],
        series_instance_uid=hd.UID(),
        series_number=FIRST_SERIES + len(segmentations),
        sop_instance_uid=hd.UID(),
        instance_number=1,
        is_complete=True,
        series_description=f"ConformalSeg {'measurements' if result.applicable else 'NOT APPLICABLE'}",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(OURS, name="ConformalSeg")],
        **EQUIPMENT,
    )


def _group(result: Result, name: str, measurement: Measurement, segmentations: list[hd.seg.Segmentation]) -> Any:
    quantity, model = measurement.quantity, result.model
    _category, site = structure_codes(model.anatomy, model.structure_names[quantity.structure])
    parts: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(
            hd.UID(), name if result.applicable else f"{name}, NOT APPLICABLE"
        ),
        "finding_sites": [hd.sr.FindingSite(site)],
        "measurements": [_measurement(result, measurement)],
    }
    group: hd.sr.ContentSequence
    if quantity.is_derived:
        group = hd.sr.MeasurementsAndQualitativeEvaluations(**parts)
    else:
        source = segmentations[quantity.scan]
        series = hd.sr.SourceSeriesForSegmentation(source.ReferencedSeriesSequence[0].SeriesInstanceUID)
        number = quantity.structure + 1
        segment = hd.sr.ReferencedSegment(source.SOPClassUID, source.SOPInstanceUID, number, source_series=series)
        group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_segment=segment, **parts)
    comment = " ".join([*result.warnings, *wording.conventions(result), f"Model {result.model.title}.", DISCLAIMER])
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    return group


def _measurement(result: Result, measurement: Measurement) -> hd.sr.Measurement:
    """The two uncertainties are offsets from the value. highdicom's own items for them carry no unit."""
    unit = Code(UNITS.get(measurement.unit, measurement.unit) or "1", "UCUM", measurement.unit or "no units")
    item = hd.sr.Measurement(
        measurement_code(result.model.anatomy, measurement.quantity), _short(measurement.value), unit
    )
    if measurement.lower is not None and measurement.upper is not None:
        properties = (
            (codes.SCT.RangeOfUpperMeasurementUncertainty, measurement.upper - measurement.value, unit),
            (codes.SCT.RangeOfLowerMeasurementUncertainty, measurement.value - measurement.lower, unit),
            (
                Code(result.calibration.origin, OURS, f"Confidence of the {wording.bounds_kind(result)}"),
                100 * result.confidence,
                Code("%", "UCUM", "%"),
            ),
        )
        item[0].ContentSequence = hd.sr.ContentSequence(
            [
                hd.sr.NumContentItem(code, _short(value), unit, relationship_type="HAS PROPERTIES")
                for code, value, unit in properties
            ]
        )
    return item


def _short(value: float) -> float:
    """A decimal string holds 16 characters."""
    return float(f"{value:.8g}")
