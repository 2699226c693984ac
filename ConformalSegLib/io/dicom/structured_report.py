"""The measurements as a DICOM structured report (TID 1500), each with its bounds and their confidence."""

import math
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from ConformalSegLib.anatomy.codes import OURS, measurement_code, structure_codes
from ConformalSegLib.io.dicom.seg import EQUIPMENT, FIRST_SERIES, concept
from ConformalSegLib.result import DISCLAIMER, Measurement, Result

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
    content = hd.sr.MeasurementReport(context, concept(("LN", "25056-3", "MRI unspecified body region")), groups)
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
    structure, _, kind = name.removesuffix("_index").rpartition("_")
    structure = "MYO" if kind == "mass" else structure
    parts: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(
            hd.UID(), name if result.applicable else f"{name}, NOT APPLICABLE"
        ),
        "finding_sites": [hd.sr.FindingSite(concept(structure_codes(structure)[1]))],
        "measurements": [_measurement(result, name, measurement)],
    }
    group: hd.sr.ContentSequence
    if kind in ("SV", "EF"):
        group = hd.sr.MeasurementsAndQualitativeEvaluations(**parts)
    else:
        source = segmentations[1 if kind == "ESV" else 0]
        series = hd.sr.SourceSeriesForSegmentation(source.ReferencedSeriesSequence[0].SeriesInstanceUID)
        number = result.model.structure_names.index(structure) + 1
        segment = hd.sr.ReferencedSegment(source.SOPClassUID, source.SOPInstanceUID, number, source_series=series)
        group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_segment=segment, **parts)
    comment = " ".join([*result.warnings, *result.conventions, f"Model {result.model.title}.", DISCLAIMER])
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    return group


def _measurement(result: Result, name: str, measurement: Measurement) -> hd.sr.Measurement:
    """The two uncertainties are offsets from the value. highdicom's own items for them carry no unit."""
    unit = concept(("UCUM", UNITS.get(measurement.unit, measurement.unit), measurement.unit))
    item = hd.sr.Measurement(concept(measurement_code(name)), _short(measurement.value), unit)
    if measurement.lower is not None and measurement.upper is not None:
        properties = (
            (codes.SCT.RangeOfUpperMeasurementUncertainty, measurement.upper - measurement.value, unit),
            (codes.SCT.RangeOfLowerMeasurementUncertainty, measurement.value - measurement.lower, unit),
            (
                concept((OURS, result.calibration.origin, f"Confidence of the {result.bounds_kind}")),
                100 * result.confidence,
                concept(("UCUM", "%", "%")),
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
