"""The content of result.json."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.anatomy.checks.inspection import Inspection
from ConformalSegLib.anatomy.normal_ranges import NormalRanges
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.reports import wording
from ConformalSegLib.result import Findings, Measurement, Result, Summary
from ConformalSegLib.reviewing.questions import answer
from ConformalSegLib.scan import Acquisition, Grid

FORMAT = 2


def result_json(result: Result) -> dict[str, Any]:
    content = {
        "format": FORMAT,
        **findings_json(result),
        "leniency": result.leniency,
        "volumes": [
            _summary_json(summary) | {"margins_mm": dict(masks.margins_mm)}
            for summary, masks in zip(result.summaries, result.masks, strict=True)
        ],
        "clicks": (clicks := result.masks[0].prediction.clicks) and asdict(clicks),
        "heart_rate_bpm": result.heart_rate_bpm,
        "outputs": _measurements_json(result.outputs(result.measurements)),
        **_normal_json(replace(result, review=None)),
        "conventions": wording.conventions(result),
    }
    if cycle := result.cycle:
        content["cine"] = {
            "frames": cycle.frames,
            "chosen_by": cycle.chosen_by,
            "times_ms": cycle.times_ms,
            "volumes_ml": dict(zip(result.model.structure_names, cycle.volumes_ml.T.tolist(), strict=True)),
        }
    if review := result.review:
        content["review"] = review.actions.to_json() | {
            "status": review.status,
            "has_own_numbers": review.has_own_numbers,
            "whose": wording.whose(result),
            "measurements": _measurements_json(review.measurements),
            "outputs": _measurements_json(result.outputs(review.measurements)),
            "answer": (reply := answer(result)) and asdict(reply),
            **_normal_json(result),
        }
    return content


def _normal_json(result: Result) -> dict[str, Any]:
    """The categories of the final measurements, by gestational age or by sex and age."""
    normal = result.normal
    return {
        "normal_range": asdict(normal) | {"category": result.category} if isinstance(normal, NormalRange) else None,
        "normal_ranges": normal_ranges_json(normal, result) if isinstance(normal, NormalRanges) else None,
    }


def normal_ranges_json(normal: NormalRanges, findings: Findings) -> dict[str, Any]:
    ranges = {}
    for name, measurement in findings.all_final.items():
        if limits := normal.limits_of(measurement.quantity):
            low, high = map(defined, limits)
            ranges[name] = {"low": low, "high": high, "category": findings.category_within(limits, measurement)}
    return {"sex": normal.sex, "age_years": normal.age_years, "source": normal.source, "measurements": ranges}


def findings_json(findings: Findings) -> dict[str, Any]:
    """The part that needs no masks."""
    model = findings.model
    return {
        "confidence": findings.confidence,
        "bounds": wording.bounds_kind(findings),
        "basis": findings.basis.value,
        "applicable": findings.applicable,
        "draft": findings.is_draft,
        "warnings": findings.warnings,
        "quality": findings.quality,
        "model": {
            "name": model.name,
            "sha256": model.sha256,
            "synthetic": model.data.synthetic,
            "calibration_patients": findings.calibration_patients,
            "calibration_sha256": findings.calibration.sha256,
        },
        "structures": model.labels,
        "measurements": _measurements_json(findings.measurements),
        "body_surface_m2": findings.body_surface_m2,
    }


def _measurements_json(measurements: Mapping[str, Measurement]) -> dict[str, Any]:
    return {name: measurement_json(each) for name, each in measurements.items()}


def measurement_json(measurement: Measurement) -> dict[str, Any]:
    value = defined(measurement.value)
    return {"value": value, "lower": measurement.lower, "upper": measurement.upper, "unit": measurement.unit}


def defined(value: float) -> float | None:
    """JSON has neither NaN nor infinity."""
    return value if math.isfinite(value) else None


def _summary_json(summary: Summary) -> dict[str, Any]:
    return summary.sizes.to_json() | {
        "shape": list(summary.grid.shape),
        "spacing_mm": summary.grid.spacing_mm.tolist(),
        "affine": summary.grid.affine.tolist(),
        "quality": summary.quality,
        "outlier_score": summary.outlier_score,
        "acquisition": asdict(summary.acquisition),
        "inspection": summary.inspection.to_json(),
        "cautions": list(summary.cautions),
    }


def summary_from_json(volume: dict[str, Any]) -> Summary:
    """From an item of "volumes"."""
    return Summary(
        Grid(tuple(volume["shape"]), np.array(volume["affine"])),
        Sizes.from_json(volume),
        quality=volume["quality"],
        outlier_score=volume["outlier_score"],
        acquisition=Acquisition(**volume["acquisition"]),
        inspection=Inspection.from_json(volume["inspection"]),
        cautions=tuple(volume["cautions"]),
    )
