"""Coverage and width over repeated splits of the patients into those who calibrate and those who are tested."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.calibrating.entries import score_table
from ConformalSegLib.conformal.intervals import ScaledInterval
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.ranks import exact, patients_needed
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import Example, Phases, ScoreTable
from ConformalSegLib.description import Description
from ConformalSegLib.evaluation.measuring import Measured
from ConformalSegLib.evaluation.reach import bin_of
from ConformalSegLib.reports.wording import with_phase

SPLITS = 400
CALIBRATING_SHARE, CALIBRATING_AT_LEAST = 0.7, 19


@dataclass(frozen=True, eq=False)
class Outcome:
    coverage: float
    error: float  # its standard error over the splits
    width: float
    by_patient: np.ndarray  # how often each one was covered


@dataclass(frozen=True, eq=False)
class Statement:
    """One kind of bound, for every patient."""

    title: str
    unit: str
    structure: int | None  # None if it is derived from several volumes
    patients: list[Example]  # each one's first
    scores: np.ndarray  # [patient, side]
    sides: int
    limits: Callable[[np.ndarray, Fraction], np.ndarray]  # from scores [patient, split, side] to [split, side]
    widths: Callable[[np.ndarray], np.ndarray]  # from those to [split, patient]

    def study(self, confidence: float | Fraction, calibrating: int | None = None) -> Outcome | None:
        """None if there are too few patients for this confidence."""
        count, level = len(self.patients), exact(confidence)
        calibrating = calibrating or calibrating_of(count)
        if not patients_needed(level, self.sides) <= calibrating < count:
            return None
        seen, new = np.split(orders(count), [calibrating], axis=1)
        limits = self.limits(self.scores[seen.T], level)
        covered = (self.scores[new] <= limits[:, None]).all(-1)
        tested = np.maximum(np.bincount(new.ravel(), minlength=count), 1)
        return Outcome(
            float(covered.mean()),
            float(covered.mean(1).std() / np.sqrt(SPLITS)),
            float(np.take_along_axis(self.widths(limits), new, 1).mean()),
            np.bincount(new.ravel(), covered.ravel(), count) / tested,
        )


def orders(patients: int) -> np.ndarray:
    """[split, patient]. Every method gets the same."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(patients), (SPLITS, 1)), axis=1)


def calibrating_of(patients: int) -> int:
    return min(max(round(CALIBRATING_SHARE * patients), CALIBRATING_AT_LEAST), patients - 1)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Its statements take their scores and limits from a ScoreTable, as a new scan's bounds do."""

    scores: ScoreTable
    measured: Mapping[Record, Measured]

    @classmethod
    def of(cls, cases: Sequence[Measured], model: Description) -> "Cohort":
        scores = score_table([case.entry for case in cases], model, Methods())
        return cls(scores, {case.entry.record: case for case in cases})

    def volumes(self, methods: Methods) -> Iterator[Statement]:
        """The intervals that these methods give themselves. A pair adds only what is derived from both scans."""
        scores, method = replace(self.scores, methods=methods), methods.interval_method
        pairs = [phases for phases in scores.situations if len(phases) > 1 and scores.count(phases)]
        for phases in [*((phase,) for phase in self._phases), *pairs]:
            for quantity in scores.quantities(phases):
                if (len(phases) == 1 or quantity.is_derived) and method.serving(quantity) is method:
                    yield self._interval(scores, quantity, phases)

    def masks(self, methods: Methods, leniency: float) -> Iterator[Statement]:
        """Their width is the volume between the lower and the upper mask."""
        scores, method = replace(self.scores, methods=methods), methods.mask_method
        for phase in self._phases:
            patients, worst = [each[0] for each in scores.examples([phase])], scores.mask_scores(phase, leniency)
            for structure, name in enumerate(scores.structures):
                yield Statement(
                    title=with_phase(name, phase),
                    unit="mL",
                    structure=structure,
                    patients=patients,
                    scores=worst[:, structure],
                    sides=method.sides,
                    limits=method.limits,
                    widths=self._counted_widths(patients, methods.masks, structure),
                )

    @property
    def _phases(self) -> list[str | None]:
        return sorted({record.phase for patient in self.scores.patients for record in patient}, key=str)

    def _interval(self, scores: ScoreTable, quantity: Quantity, phases: Phases) -> Statement:
        method, patients = scores.methods.interval_method, [each[0] for each in scores.examples(phases)]
        if isinstance(method, ScaledInterval):
            values, scales = np.array([method.estimate(quantity, each, scores.typical_ml) for each in patients]).T
            widths: Callable[[np.ndarray], np.ndarray] = partial(_scaled_widths, quantity, values, scales)
        else:
            widths = self._counted_widths(patients, scores.methods.intervals, quantity.structure)
        name = quantity.title if quantity.is_derived else quantity.subject
        return Statement(
            title=with_phase(name, phases[0]) if len(phases) == 1 else name,
            unit=quantity.unit,
            structure=None if quantity.is_derived else quantity.structure,
            patients=patients,
            scores=scores.interval_scores(quantity, phases),
            sides=method.sides,
            limits=partial(method.limits, signed=scores.has_signed_scores(phases)),
            widths=widths,
        )

    def _counted_widths(
        self, patients: list[Example], method: str, structure: int
    ) -> Callable[[np.ndarray], np.ndarray]:
        reach_ml = np.array([self.measured[record].reach_ml[method][structure] for (record,) in patients])

        def widths(limits: np.ndarray) -> np.ndarray:
            inner, outer = bin_of(limits).T
            return (reach_ml[:, 0, inner] + reach_ml[:, 1, outer]).T

        return widths


def _scaled_widths(quantity: Quantity, values: np.ndarray, scales: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.ptp(ScaledInterval.ends(quantity, values, scales, limits[:, None]), axis=0)
