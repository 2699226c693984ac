"""Measurements and masks for one confidence and one leniency."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.anatomy.checks.inspection import Inspection
from ConformalSegLib.anatomy.normal_ranges import Limits, NormalRanges, category
from ConformalSegLib.anatomy.plain import Chamber
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.basics.digits import decimals_for, rounded
from ConformalSegLib.conformal.applicability import Traits
from ConformalSegLib.conformal.calibration import Basis, Calibration
from ConformalSegLib.conformal.geometry import geometry_of
from ConformalSegLib.conformal.records import CORRECTED, Sizes
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.description import Description
from ConformalSegLib.prediction import CinePrediction, Cycle, Prediction, volumes_ml
from ConformalSegLib.reports import wording
from ConformalSegLib.reviewing.review import Reviewed
from ConformalSegLib.scan import Acquisition, Grid

Normal = NormalRange | NormalRanges  # by gestational age, or by sex and age


@dataclass(frozen=True)
class Measurement:
    """An estimate with its interval.

    Attributes:
        value: The estimate. It is NaN where it is undefined, as a ratio to an empty structure is.
        lower, upper: The interval's ends, or None if there is no interval.
        quantity: What was measured. It gives the name and the `unit`.
    """

    value: float
    lower: float | None
    upper: float | None
    quantity: Quantity

    @property
    def unit(self) -> str:
        return self.quantity.unit

    @property
    def width(self) -> float:
        """NaN if there is no interval."""
        return math.nan if self.lower is None or self.upper is None else self.upper - self.lower

    @property
    def unit_text(self) -> str:
        """The unit as readers see it."""
        return self.unit.replace("m2", "m²")

    def rounded(self) -> tuple[str, str, str]:
        """Value, lower and upper for display. The ends are rounded outwards, so that the interval never shrinks."""
        return rounded(self.value, self.lower, self.upper, decimals_for(self.value))

    def indexed(self, body_surface_m2: float) -> "Measurement":
        return self.scaled(1 / body_surface_m2, self.quantity.indexed())

    def scaled(self, factor: float, quantity: Quantity) -> "Measurement":
        lower, upper = (None if end is None else end * factor for end in (self.lower, self.upper))
        return Measurement(self.value * factor, lower, upper, quantity)


@dataclass(frozen=True, eq=False)
class Summary:
    """All that measurements need of one volume. It holds no voxels, so a batch can pair two stored results by it."""

    grid: Grid
    sizes: Sizes
    quality: float | None
    outlier_score: float
    acquisition: Acquisition
    inspection: Inspection
    cautions: tuple[str, ...]  # besides the inspection's

    @property
    def traits(self) -> Traits:
        return Traits(geometry_of(self.grid), self.sizes, self.outlier_score, self.acquisition)


@dataclass(frozen=True, eq=False)
class Masks:
    """Of one volume, as arrays [k, j, i] on its own grid.

    Attributes:
        segmentation: The estimate, in the structures' label values.
        lower, upper: A boolean array for each structure, by name. Both are empty where there is no guarantee.
        margins_mm: How far the two lie inside and outside the estimate, where that is another tool's label map.
    """

    prediction: Prediction
    segmentation: np.ndarray
    lower: Mapping[str, np.ndarray]
    upper: Mapping[str, np.ndarray]
    margins_mm: Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """The figures of a result.

    Attributes:
        calibration_patients: How many of them the bounds rest on.
        basis: Where they hold: at other hospitals, at the user's own, or at the calibration's.
        home_width_share: How wide the intervals would be without the allowance, as a share; None if there is none.
        measurements: By name, such as "fluid_volume".
        summaries: Of the volume, or of each phase's.
        objections: Why there are no bounds; empty if there are.
        cautions: What else a reader should know of this scan.
    """

    model: Description
    calibration: Calibration
    calibration_patients: int
    confidence: float
    basis: Basis
    home_width_share: float | None
    measurements: Mapping[str, Measurement]
    summaries: tuple[Summary, ...]
    objections: tuple[str, ...]
    cautions: tuple[str, ...]
    body_surface_m2: float | None

    @property
    def applicable(self) -> bool:
        """Whether the scan is one that the guarantee reaches. If not, it has an estimate and no bounds."""
        return not self.objections

    @property
    def is_draft(self) -> bool:
        """Whether it comes from a reader's clicks alone, with no calibration to put bounds on it."""
        return not self.calibration.patients

    @property
    def warnings(self) -> list[str]:
        """Why the scan is not applicable, if so; then the cautions."""
        return [text for text in (wording.verdict(self), *self.cautions) if text]

    @property
    def quality(self) -> float | None:
        """From 0 to 1: the agreement of the network's samples, lowered by the checks. Read the lowest cases first.

        It is 0 for a scan that gets no bounds. A label map has none.
        """
        lowest = min((each.quality for each in self.summaries if each.quality is not None), default=None)
        if lowest is None:
            return None
        if not self.applicable:
            return 0.0
        sizes = [each.sizes for each in self.summaries]
        doubts_ml = [each.doubt_ml for each in sizes if each.doubt_ml is not None]
        if len(doubts_ml) < 2:
            return lowest
        checks, volumes_ml = self.model.anatomy.checks, np.array([each.volume_ml for each in sizes])
        return lowest * checks.pair_quality(self.model.structure_names, volumes_ml, np.array(doubts_ml))

    @property
    def scores(self) -> ScoreTable:
        """The table that its bounds come from, with the allowance if that applies."""
        return self.calibration.scores_for(self.basis)

    @property
    def shows_agreement_only(self) -> bool:
        """Whether the calibration's labels were corrected from the model's estimate, and so lean toward it."""
        return self.calibration.origin == CORRECTED

    @property
    def final_measurements(self) -> Mapping[str, Measurement]:
        return self.measurements

    @property
    def all_final(self) -> Mapping[str, Measurement]:
        """The final measurements, and any outputs that follow from them."""
        return self.final_measurements

    def category_within(self, limits: Limits, measurement: Measurement) -> str:
        """Low, normal, high or indeterminate. The interval decides, and bounds on mere agreement decide nothing."""
        return category(limits, None if self.shows_agreement_only else measurement.lower, measurement.upper)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Findings):
    """What `Model.bounds` gives: the `Findings`, with masks. Printing it gives a summary in words.

    Attributes:
        masks: Of the volume, or of each phase's.
        prediction: That it was made from.
        normal: The ranges that the measurements are compared with.
        review: A reader's work, if any. All other fields stay the model's own.
    """

    leniency: float
    masks: tuple[Masks, ...]
    prediction: Prediction | CinePrediction
    normal: Normal | None = None
    review: Reviewed | None = None

    @property
    def cycle(self) -> Cycle | None:
        """A cine's frames and curve."""
        return self.prediction.cycle if isinstance(self.prediction, CinePrediction) else None

    @property
    def heart_rate_bpm(self) -> float | None:
        return self.prediction.heart_rate_bpm if isinstance(self.prediction, CinePrediction) else None

    @property
    def chambers(self) -> list[Chamber]:
        return self.model.anatomy.chambers(self.model.structure_names)

    @property
    def final_classes(self) -> tuple[np.ndarray, ...]:
        """Of each volume: the reader's if there are any, and else the model's."""
        return self.review.classes if self.review else tuple(masks.prediction.classes for masks in self.masks)

    @property
    def final_measurements(self) -> Mapping[str, Measurement]:
        """The reader's if they have numbers of their own, and else the model's."""
        return self.review.measurements if self.review and self.review.has_own_numbers else self.measurements

    @property
    def final_curve_ml(self) -> np.ndarray | None:
        """A cine's volumes [frame, structure], with those of the final masks in the phases' frames."""
        if self.cycle is None:
            return None
        curve = self.cycle.volumes_ml.copy()
        for frame, classes, summary in zip(self.cycle.frames.values(), self.final_classes, self.summaries, strict=True):
            curve[frame - 1] = volumes_ml(classes, curve.shape[1], summary.grid)
        return curve

    def outputs(self, measurements: Mapping[str, Measurement]) -> dict[str, Measurement]:
        """What follows from these measurements and the heart rate, which is taken as exact."""
        outputs = {}
        for each in measurements.values():
            if self.heart_rate_bpm and (quantity := self.model.anatomy.output_of(each.quantity)):
                outputs[quantity.name] = each.scaled(self.heart_rate_bpm / 1000, quantity)
        return outputs

    @property
    def all_final(self) -> Mapping[str, Measurement]:
        return {**self.final_measurements, **self.outputs(self.final_measurements)}

    def normal_limits(self, name: str) -> Limits | None:
        """The normal range of the measurement or the output of this name, if there is one."""
        return self.normal.limits_of(self.all_final[name].quantity) if self.normal else None

    def category_of(self, name: str) -> str | None:
        """Low, normal, high or indeterminate; None without a normal range."""
        limits = self.normal_limits(name)
        return self.category_within(limits, self.all_final[name]) if limits else None

    def category_within(self, limits: Limits, measurement: Measurement) -> str:
        """A value from the reader's own masks has no interval, and is compared as it is."""
        if self.review and self.review.changed and measurement.lower is None:
            found = category(limits, measurement.value, measurement.value)
        else:
            found = super().category_within(limits, measurement)
        return "indeterminate" if self.may_be_larger and found != "high" else found

    @property
    def category(self) -> str | None:
        """That of the first measurement, which for a centile table is the only one."""
        return self.category_of(next(iter(self.measurements)))

    @property
    def may_be_larger(self) -> bool:
        """Whether the final mask touches the edge of the scan. Chambers are not judged so: stacks are cut to them."""
        edges = (classes.take((0, -1), axis) for classes in self.final_classes for axis in range(3))
        return not self.chambers and any(edge.any() for edge in edges)

    def __str__(self) -> str:
        return wording.summary(self)
