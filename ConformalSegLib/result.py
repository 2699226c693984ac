"""Measurements and masks for one confidence and one leniency."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal.applicability import Traits
from ConformalSegLib.conformal.calibration import Basis, Calibration
from ConformalSegLib.conformal.geometry import geometry_of
from ConformalSegLib.conformal.records import CORRECTED, Sizes
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.description import Description
from ConformalSegLib.prediction import Cycle, Prediction
from ConformalSegLib.reports import wording
from ConformalSegLib.scan import Acquisition, Grid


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

    def indexed(self, body_surface_m2: float) -> "Measurement":
        lower, upper = (None if end is None else end / body_surface_m2 for end in (self.lower, self.upper))
        return Measurement(self.value / body_surface_m2, lower, upper, self.quantity.indexed())


@dataclass(frozen=True, eq=False)
class Summary:
    """All that measurements need of one volume. It holds no voxels, so a batch can pair two stored results by it."""

    grid: Grid
    sizes: Sizes
    quality: float | None
    outlier_score: float
    acquisition: Acquisition
    objections: tuple[str, ...]  # why it gets no bounds, whatever the calibration
    cautions: tuple[str, ...]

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
        """Dice between the network's samples, from 0 to 1. Read the lowest cases first.

        It is 0 for a scan that gets no bounds. A label map has none.
        """
        lowest = min((each.quality for each in self.summaries if each.quality is not None), default=None)
        return lowest if lowest is None or self.applicable else 0.0

    @property
    def scores(self) -> ScoreTable:
        """The table that its bounds come from, with the allowance if that applies."""
        return self.calibration.scores_for(self.basis)

    @property
    def shows_agreement_only(self) -> bool:
        """Whether the calibration's labels were corrected from the model's estimate, and so lean toward it."""
        return self.calibration.origin == CORRECTED


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Findings):
    """What `Model.bounds` gives: the `Findings`, with masks. Printing it gives a summary in words.

    Attributes:
        masks: Of the volume, or of each phase's.
        cycle: A cine's frames and curve.
        normal: The range that the volume was compared with.
    """

    leniency: float
    masks: tuple[Masks, ...]
    cycle: Cycle | None = None
    normal: NormalRange | None = None

    @property
    def category(self) -> str | None:
        """Beside the normal range: low, normal, high or indeterminate. Bounds on mere agreement decide nothing."""
        if self.normal is None:
            return None
        volume = next(iter(self.measurements.values()))
        category = self.normal.category(None if self.shows_agreement_only else volume.lower, volume.upper)
        return "indeterminate" if self.reaches_edge and category != "high" else category

    @property
    def reaches_edge(self) -> bool:
        """Whether the estimate touches the edge of the scan, so that the whole volume may be larger."""
        return any(masks.segmentation.take((0, -1), axis).any() for masks in self.masks for axis in range(3))

    def __str__(self) -> str:
        return wording.summary(self)
