"""Masks and intervals for one confidence and one leniency."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ConformalSegLib.anatomy.centiles import NormalRange, weeks_text
from ConformalSegLib.calibrating.cases import CORRECTED
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.quantities import MYOCARDIUM_G_PER_ML
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.description import Description
from ConformalSegLib.prediction import Cycle, Prediction

FORMAT = 1

REVIEWED = "agreement with your reviewers"
INTERVAL_PROMISE = "For at least {confidence} of patients like the calibration's, the interval holds {reference} value."
MASK_PROMISE = (
    "For at least {confidence} of such patients, {reference} outline lies between the lower and the upper mask, "
    "but for {leniency} of its volume on either side."
)
JOINT = "The intervals hold all at once, and so do the masks of all structures in one volume."
CORRECTED_LABELS_NOTE = (
    f"These bounds show {REVIEWED}, who corrected this model's estimate. They do not bound its true error."
)
EXTERNAL_NOTE = (
    "Another tool made this estimate. The bounds hold only for the tool, version and kind of scan that were "
    "calibrated, and the image's appearance was not checked."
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
    sizes: Sizes
    segmentation: np.ndarray
    lower: Mapping[str, np.ndarray]
    upper: Mapping[str, np.ndarray]
    margins_mm: Mapping[str, tuple[float, float]]  # inwards and outwards, where the estimate is a hard mask

    def to_json(self) -> dict[str, Any]:
        grid = self.prediction.grid
        geometry = {"shape": list(grid.shape), "spacing_mm": grid.spacing_mm.tolist()}
        return self.sizes.to_json() | geometry | {"margins_mm": dict(self.margins_mm)}


@dataclass(frozen=True, eq=False)
class Result:
    model: Description
    calibration: Calibration
    calibration_patients: int
    confidence: float
    leniency: float
    measurements: Mapping[str, Measurement]
    masks: tuple[Masks, ...]  # of the volume, or of ED and ES
    objections: tuple[str, ...]
    cautions: tuple[str, ...]
    cycle: Cycle | None = None
    body_surface_m2: float | None = None
    normal: NormalRange | None = None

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
    def category(self) -> str | None:
        """Beside the normal range: low, normal, high or indeterminate. Bounds on mere agreement decide nothing."""
        if self.normal is None:
            return None
        volume = next(iter(self.measurements.values()))
        return self.normal.category(None if self.bounds_kind == REVIEWED else volume.lower, volume.upper)

    @property
    def assessment(self) -> str:
        """The category, with its reason and source; empty without a normal range."""
        if not (normal := self.normal):
            return ""
        place = {
            "low": "lies below",
            "normal": "lies within",
            "high": "lies above",
            "indeterminate": "crosses a limit of",
        }
        reason = f"the {self.bounds_name} {place[str(self.category)]}"
        if not self.applicable or self.bounds_kind == REVIEWED:
            reason = "there is no interval to compare with"
        return (
            f"{str(self.category).capitalize()} for {weeks_text(normal.weeks)} weeks: {reason} the range of "
            f"{normal.low_ml:.5g} to {normal.high_ml:.5g} mL. Source: {normal.source}"
        )

    @property
    def quality(self) -> float | None:
        """Dice between the network's samples, from 0 to 1. Read the lowest cases first. A hard mask has none."""
        agreements = (masks.prediction.agreement for masks in self.masks)
        return min((each for each in agreements if each is not None), default=None)

    @property
    def bounds_kind(self) -> str:
        return REVIEWED if self.calibration.origin == CORRECTED else "interval"

    @property
    def bounds_name(self) -> str:
        return f"{percent(self.confidence)} {self.bounds_kind}"

    @property
    def terms(self) -> dict[str, str]:
        """What fills the gaps in INTERVAL_PROMISE and MASK_PROMISE."""
        independent = "the phantom's true" if self.model.synthetic else "an expert's"
        reference = "your reviewers' corrected" if self.calibration.origin == CORRECTED else independent
        return {"confidence": percent(self.confidence), "leniency": percent(self.leniency), "reference": reference}

    @property
    def conventions(self) -> list[str]:
        """What a reader must know to compare these numbers with others."""
        texts = [SYNTHETIC if self.model.synthetic else "", self.model.stored["data"]["convention"]]
        texts += [
            CORRECTED_LABELS_NOTE if self.calibration.origin == CORRECTED else "",
            EXTERNAL_NOTE if self.model.external_kind else "",
        ]
        texts.append(JOINT if self.calibration.methods.joint and self.applicable else "")
        for masks in self.masks:
            for name, (inwards, outwards) in masks.margins_mm.items():
                title = f"{masks.prediction.phase or ''} {name}".strip()
                texts.append(f"The masks of {title} lie {inwards:.3g} mm inside and {outwards:.3g} mm outside it.")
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
            interval = f"{self.bounds_name} {lower} to {upper}" if lower else "not applicable"
            lines.append(f"{measurement_title(name)} {value} {measurement.unit}, {interval}")
        return "\n".join([*lines, *filter(None, [self.assessment]), *self.warnings, *self.conventions])

    def to_json(self) -> dict[str, Any]:
        content = {
            "format": FORMAT,
            "confidence": self.confidence,
            "leniency": self.leniency,
            "bounds": self.bounds_kind,
            "applicable": self.applicable,
            "warnings": self.warnings,
            "quality": self.quality,
            "model": {
                "name": self.model.name,
                "sha256": self.model.sha256,
                "synthetic": self.model.synthetic,
                "calibration_patients": self.calibration_patients,
                "calibration_sha256": self.calibration.sha256,
            },
            "structures": self.model.stored["structures"],
            "volumes": [masks.to_json() for masks in self.masks],
            "measurements": {
                name: asdict(each) | ({"value": None} if math.isnan(each.value) else {})
                for name, each in self.measurements.items()
            },
            "body_surface_m2": self.body_surface_m2,
            "normal_range": self.normal and asdict(self.normal) | {"category": self.category},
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


def titled(name: str, phase: str | None) -> str:
    return f"{name} {phase}" if phase else name
