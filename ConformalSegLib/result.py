"""Masks and intervals for one confidence and one leniency."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ConformalSegLib.conformal.quantities import MYOCARDIUM_G_PER_ML
from ConformalSegLib.description import Description
from ConformalSegLib.prediction import Cycle, Prediction

FORMAT = 1

INTERVAL_PROMISE = "For at least {confidence} of patients like the calibration's, an interval holds the expert's value."
MASK_PROMISE = (
    "For at least {confidence} of such patients, the expert's outline lies between the lower and the upper mask, "
    "but for {leniency} of its volume on either side."
)
REMEDY = (
    "Check that it is the right scan with the right spacing. "
    "To get bounds for scans of this kind, calibrate the model on your own site's cases."
)
SYNTHETIC = "This model is synthetic: it knows generated phantoms only, and says nothing about patients."
DISCLAIMER = "Research software, not a medical device."


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


@dataclass(frozen=True)
class Measurement:
    """`lower` and `upper` are None when the scan is not applicable; `value` is NaN when it is undefined."""

    value: float
    lower: float | None
    upper: float | None
    unit: str

    def rounded(self) -> tuple[str, str, str]:
        """Value, lower and upper for display. The ends are rounded outwards, so that the interval never shrinks."""
        if math.isnan(self.value):
            return "undefined", "", ""
        decimals = 0 if abs(self.value) >= 30 else 1 if abs(self.value) >= 5 else 2
        value = f"{self.value:.{decimals}f}"
        if self.lower is None or self.upper is None:
            return value, "", ""
        lower, upper = math.floor(self.lower * 10**decimals), math.ceil(self.upper * 10**decimals)
        return value, f"{lower / 10**decimals:.{decimals}f}", f"{upper / 10**decimals:.{decimals}f}"

    def per(self, amount: float, unit: str) -> "Measurement":
        lower, upper = (None if end is None else end / amount for end in (self.lower, self.upper))
        return Measurement(self.value / amount, lower, upper, f"{self.unit}/{unit}")


@dataclass(frozen=True, eq=False)
class Masks:
    """Of one volume, on its own grid. `lower` and `upper` are by structure, and empty if there is no guarantee."""

    prediction: Prediction
    segmentation: np.ndarray
    lower: Mapping[str, np.ndarray]
    upper: Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Result:
    model: Description
    calibration_sha256: str
    calibration_patients: int
    confidence: float
    leniency: float
    measurements: Mapping[str, Measurement]
    masks: tuple[Masks, ...]  # of the volume, or of ED and ES
    objections: tuple[str, ...]
    cautions: tuple[str, ...]
    cycle: Cycle | None = None
    body_surface_m2: float | None = None

    @property
    def applicable(self) -> bool:
        return not self.objections

    @property
    def verdict(self) -> str:
        """Why the scan is not applicable; empty if it is."""
        if self.applicable:
            return ""
        return f"Not applicable: this estimate has no guarantee. {' '.join(self.objections)} {REMEDY}"

    @property
    def warnings(self) -> list[str]:
        return [text for text in (self.verdict, *self.cautions) if text]

    @property
    def quality(self) -> float:
        """Dice between the network's samples, from 0 to 1. Read the lowest cases first."""
        return min(masks.prediction.agreement for masks in self.masks)

    @property
    def conventions(self) -> list[str]:
        """What a reader must know to compare these numbers with others."""
        texts = [SYNTHETIC if self.model.synthetic else "", self.model.stored["data"]["convention"]]
        if self.cycle:
            frames = (
                f"{p} is frame {n} (chosen by the {self.cycle.chosen_by[p]})" for p, n in self.cycle.frames.items()
            )
            texts.append(f"{' and '.join(frames)}. The bounds are about these two frames, not about their choice.")
        if "LV_mass" in self.measurements:
            texts.append(f"LV mass is the myocardium at ED times {MYOCARDIUM_G_PER_ML} g/mL.")
        if self.body_surface_m2:
            texts.append(f"Indexed to a body surface area of {self.body_surface_m2:.2f} m2, by Mosteller's formula.")
        return [text for text in texts if text]

    def __str__(self) -> str:
        lines = []
        for name, measurement in self.measurements.items():
            value, lower, upper = measurement.rounded()
            interval = f"{percent(self.confidence)} interval {lower} to {upper}" if lower else "not applicable"
            lines.append(f"{measurement_title(name)} {value} {measurement.unit}, {interval}")
        return "\n".join([*lines, *self.warnings, *self.conventions])

    def to_json(self) -> dict[str, Any]:
        content = {
            "format": FORMAT,
            "confidence": self.confidence,
            "leniency": self.leniency,
            "applicable": self.applicable,
            "warnings": self.warnings,
            "quality": self.quality,
            "model": {
                "name": self.model.name,
                "sha256": self.model.sha256,
                "synthetic": self.model.synthetic,
                "calibration_patients": self.calibration_patients,
                "calibration_sha256": self.calibration_sha256,
            },
            "structures": self.model.stored["structures"],
            "phases": [masks.prediction.phase for masks in self.masks],
            "measurements": {
                name: asdict(each) | ({"value": None} if math.isnan(each.value) else {})
                for name, each in self.measurements.items()
            },
            "body_surface_m2": self.body_surface_m2,
            "conventions": self.conventions,
        }
        if cycle := self.cycle:
            content["cine"] = {
                "frames": cycle.frames,
                "chosen_by": cycle.chosen_by,
                "times_ms": cycle.times_ms,
                "volumes_ml": dict(zip(self.model.structure_names, cycle.volumes_ml.T.tolist(), strict=True)),
            }
        return content


def measurement_title(name: str) -> str:
    return name.replace("_", " ")
