"""The content of result.json."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.reports import wording
from ConformalSegLib.result import Findings, Measurement, Result, Summary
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
        "normal_range": asdict(result.normal) | {"category": result.category} if result.normal else None,
        "conventions": wording.conventions(result),
    }
    if cycle := result.cycle:
        content["cine"] = {
            "frames": cycle.frames,
            "chosen_by": cycle.chosen_by,
            "times_ms": cycle.times_ms,
            "volumes_ml": dict(zip(result.model.structure_names, cycle.volumes_ml.T.tolist(), strict=True)),
        }
    return content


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
        "measurements": {name: measurement_json(each) for name, each in findings.measurements.items()},
        "body_surface_m2": findings.body_surface_m2,
    }


def measurement_json(measurement: Measurement) -> dict[str, Any]:
    value = None if math.isnan(measurement.value) else measurement.value
    return {"value": value, "lower": measurement.lower, "upper": measurement.upper, "unit": measurement.unit}


def _summary_json(summary: Summary) -> dict[str, Any]:
    return summary.sizes.to_json() | {
        "shape": list(summary.grid.shape),
        "spacing_mm": summary.grid.spacing_mm.tolist(),
        "affine": summary.grid.affine.tolist(),
        "quality": summary.quality,
        "outlier_score": summary.outlier_score,
        "acquisition": asdict(summary.acquisition),
        "objections": list(summary.objections),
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
        objections=tuple(volume["objections"]),
        cautions=tuple(volume["cautions"]),
    )
