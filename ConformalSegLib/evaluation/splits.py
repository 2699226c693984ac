"""Coverage and width over repeated splits of the patients into those who calibrate and those who are tested."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from ConformalSegLib.calibrating.cases import PHASES
from ConformalSegLib.calibrating.scoring import by_patient
from ConformalSegLib.conformal import masks, volumes
from ConformalSegLib.conformal.calibration import Calibration, Patient
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.quantities import Quantity, cine_quantities, volume_quantities
from ConformalSegLib.conformal.ranks import exact, patients_needed
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.description import Description
from ConformalSegLib.evaluation.measuring import Measured
from ConformalSegLib.evaluation.reach import bin_of
from ConformalSegLib.result import measurement_title, titled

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
    structure: int | None  # None if it is derived from two scans
    patients: list[Patient]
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
    """Its statements take their scores from a Calibration, as a new scan's bounds do."""

    names: Sequence[str]
    typical_ml: np.ndarray
    patients: tuple[Patient, ...]
    measured: Mapping[Record, Measured]

    @classmethod
    def of(cls, cases: Sequence[Measured], model: Description) -> "Cohort":
        patients = tuple(tuple(entry.record for entry in each) for each in by_patient([case.entry for case in cases]))
        return cls(
            model.structure_names, model.domain.typical_ml, patients, {each.entry.record: each for each in cases}
        )

    def volumes(self, methods: Methods) -> Iterator[Statement]:
        calibration = Calibration("", self.patients, self.typical_ml, {}, methods)
        if methods.thresholded:
            yield from self._thresholded(calibration, methods.scale, 2, None)
            return
        for phase in self._phases:
            for quantity in volume_quantities(self.names):
                yield _scaled(calibration, quantity, [phase], self.names[quantity.inputs[0][1]])
        for quantity in cine_quantities(self.names) if calibration.pairs() else ():
            if len(quantity.inputs) > 1:
                yield _scaled(calibration, quantity, PHASES, measurement_title(quantity.name))

    def masks(self, methods: Methods, leniency: float) -> Iterator[Statement]:
        """Their width is the volume between the lower and the upper mask."""
        calibration = Calibration("", self.patients, self.typical_ml, {}, methods)
        return self._thresholded(calibration, methods.masks, methods.mask_sides, calibration.leniency_index(leniency))

    @property
    def _phases(self) -> list[str | None]:
        return sorted({record.phase for patient in self.patients for record in patient}, key=str)

    def _thresholded(
        self, calibration: Calibration, method: str, sides: int, leniency: int | None
    ) -> Iterator[Statement]:
        for phase in self._phases:
            patients, scores = calibration.for_phase(phase), calibration.threshold_scores(method, phase)
            for number, name in enumerate(self.names):
                reach = np.array([self.measured[patient[0]].reach_ml[method][number] for patient in patients])
                own = scores[:, number] if leniency is None else scores[:, number, leniency]
                yield Statement(
                    titled(name, phase),
                    "mL",
                    number,
                    patients,
                    own,
                    sides,
                    partial(masks.thresholds, sides=sides),
                    partial(_reached, reach),
                )


def _reached(reach_ml: np.ndarray, limits: np.ndarray) -> np.ndarray:
    inner, outer = bin_of(limits).T
    return (reach_ml[:, 0, inner] + reach_ml[:, 1, outer]).T


def _scaled(calibration: Calibration, quantity: Quantity, phases: Sequence[str | None], name: str) -> Statement:
    single = len(phases) == 1
    patients = calibration.for_phase(phases[0]) if single else calibration.pairs()
    values, scales = np.array([calibration.estimate(quantity, patient[: len(phases)]) for patient in patients]).T
    return Statement(
        titled(name, phases[0] if single else None),
        quantity.unit,
        quantity.inputs[0][1] if single else None,
        patients,
        calibration.interval_scores(quantity, phases),
        1,
        partial(volumes.limits, centred=calibration.is_centred(phases)),
        lambda limits: np.ptp(volumes.interval(quantity, values, scales, limits[:, None]), axis=0),
    )
