"""The measurements as a DICOM structured report (TID 1500), each with its bounds and their confidence."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DT

from ConformalSegLib.anatomy.codes import OURS, measurement_code, structure_codes
from ConformalSegLib.io.dicom.seg import EQUIPMENT, FIRST_SERIES, mark_of, person_name
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.wording import DISCLAIMER
from ConformalSegLib.result import Measurement, Result

DEVICE_UID = "2.25.215826441339128302671830127446180911417"
UNITS = {"mL": "ml", "mL/m2": "ml/m2"}  # as DICOM's own tables spell them in UCUM


def report(result: Result, segmentations: list[hd.seg.Segmentation], images: list[Dataset]) -> hd.sr.Comprehensive3DSR:
    """A group for each final measurement. If those are the reader's, the model's follow, and are named so."""
    review, name_ending = result.review, f", {mark_of(result)}".rstrip(", ")
    groups = _groups(result, result.final_measurements, name_ending, 0, segmentations)
    if review and review.has_own_numbers:
        alone = replace(result, review=None)
        skipped_segments = len(result.model.structures) if review.changed else 0
        name_ending = f", model alone, {mark_of(result) or mark_of(alone)}".rstrip(", ")
        groups += _groups(alone, result.measurements, name_ending, skipped_segments, segmentations)
    device = hd.sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name="ConformalSeg")
    observers = {"observer_device_context": hd.sr.ObserverContext(codes.DCM.Device, device)}
    signature: dict[str, Any] = {}
    if reader := person_name(result):
        person = hd.sr.PersonObserverIdentifyingAttributes(reader)
        observers["observer_person_context"] = hd.sr.ObserverContext(codes.DCM.Person, person)
        if review and not review.actions.rejected:
            place = str(images[0].get("InstitutionName") or "Not stated")
            signature = {"is_verified": True, "verifying_observer_name": reader, "verifying_organization": place}
    procedure = Code("25056-3", "LN", "MRI unspecified body region")
    content = hd.sr.MeasurementReport(hd.sr.ObservationContext(**observers), procedure, groups)  # type: ignore[arg-type]
    document = hd.sr.Comprehensive3DSR(
        [*images, *segmentations],
        content[0],
        series_instance_uid=hd.UID(),
        series_number=FIRST_SERIES + len(segmentations),
        sop_instance_uid=hd.UID(),
        instance_number=1,
        is_complete=True,
        is_final=bool(signature),
        series_description=f"ConformalSeg {mark_of(result) or 'measurements'}",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(OURS, name="ConformalSeg")],
        **EQUIPMENT,
        **signature,
    )
    if review and signature:
        document.VerifyingObserverSequence[0].VerificationDateTime = DT(
            datetime.fromisoformat(str(review.actions.time))
        )
    return document


def _groups(
    result: Result,
    measurements: Mapping[str, Measurement],
    name_ending: str,
    skipped_segments: int,
    segmentations: list[hd.seg.Segmentation],
) -> list[Any]:
    """One that a single segment gives refers to that segment."""
    model, review, groups = result.model, result.review, []
    texts = (
        [wording.whose(result), f"Comment: {review.actions.comment}" if review.actions.comment else ""]
        if review
        else []
    )
    texts += [*result.warnings, *wording.conventions(result), f"Model {model.title}.", DISCLAIMER]
    for name, measurement in measurements.items():
        if math.isnan(measurement.value):
            continue
        quantity = measurement.quantity
        _category, site = structure_codes(model.anatomy, model.structure_names[quantity.structure])
        parts: dict[str, Any] = {
            "tracking_identifier": hd.sr.TrackingIdentifier(hd.UID(), name + name_ending),
            "finding_sites": [hd.sr.FindingSite(site)],
            "measurements": [_measurement(result, measurement)],
        }
        group: hd.sr.ContentSequence
        if quantity.is_derived:
            group = hd.sr.MeasurementsAndQualitativeEvaluations(**parts)
        else:
            segment = _segment(segmentations[quantity.scan], skipped_segments + quantity.structure + 1)
            group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(referenced_segment=segment, **parts)
        comment = " ".join(filter(None, texts))
        group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
        groups.append(group)
    return groups


def _segment(source: hd.seg.Segmentation, number: int) -> hd.sr.ReferencedSegment:
    series = hd.sr.SourceSeriesForSegmentation(source.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return hd.sr.ReferencedSegment(source.SOPClassUID, source.SOPInstanceUID, number, source_series=series)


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
