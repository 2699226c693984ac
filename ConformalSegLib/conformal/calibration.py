"""What was seen on the calibration patients. Every bound is a look-up in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import numpy as np

from ConformalSegLib.cases import INDEPENDENT, PHASES
from ConformalSegLib.conformal import masks, volumes
from ConformalSegLib.conformal.quantities import Quantity
from ConformalSegLib.conformal.ranks import high_quantile
from ConformalSegLib.conformal.records import Record, Sizes
from ConformalSegLib.errors import InputError
from ConformalSegLib.files import check_format, sha256_of

FORMAT = 1


Patient = tuple[Record, ...]


@dataclass(frozen=True, eq=False)
class Calibration:
    model_sha256: str  # of the weights and settings that it was made with
    patients: tuple[Patient, ...]
    typical_ml: np.ndarray
    typical_geometry: dict[str, float]
    scale: str = volumes.DEFAULT_SCALE
    leniencies_per_mille: tuple[int, ...] = masks.LENIENCIES_PER_MILLE
    origin: str = INDEPENDENT  # of its labels
    scans: frozenset[str] = frozenset()  # fingerprints

    def for_phase(self, phase: str | None) -> list[Patient]:
        """Each patient's scans that stand for a new scan. One of unknown phase could be either."""
        if phase and any(record.phase for patient in self.patients for record in patient):
            matching = (tuple(record for record in patient if record.phase == phase) for patient in self.patients)
            return [patient for patient in matching if patient]
        return [patient for patient in self.patients if {record.phase for record in patient} not in ({"ED"}, {"ES"})]

    def pairs(self) -> list[Patient]:
        """ED and ES, of the patients who have both."""
        by_phase = ({record.phase: record for record in patient} for patient in self.patients)
        return [tuple(records[phase] for phase in PHASES) for records in by_phase if records.keys() >= set(PHASES)]

    def count(self, phases: Sequence[str | None]) -> int:
        """How many patients stand for one scan of this phase, or for ED and ES together."""
        return len(self.for_phase(phases[0]) if len(phases) == 1 else self.pairs())

    def estimate(self, quantity: Quantity, scans: Sequence[Sizes]) -> tuple[float, float]:
        """The value and its scale, by one formula for calibration patients and new ones."""
        volume_ml, variance_ml = np.array([s.volume_ml for s in scans]), np.array([s.variance_ml for s in scans])
        scales = volumes.SCALES[self.scale](volume_ml, variance_ml, self.typical_ml)
        return quantity.value(volume_ml), quantity.scale(volume_ml, scales)

    def interval(self, quantity: Quantity, scans: Sequence[Sizes], confidence: Fraction) -> tuple[float, float]:
        """For one scan, or for ED and ES."""
        scores = self._scores(quantity, tuple(scan.phase for scan in scans))
        lower, upper = volumes.interval(*self.estimate(quantity, scans), scores, confidence)
        return max(lower, quantity.lowest), min(upper, quantity.highest)

    def covers(self, quantity: Quantity, record: Record, confidence: Fraction) -> bool:
        scores = self._scores(quantity, (record.phase,))
        return bool(self._score(quantity, [record]) <= high_quantile(scores, confidence))

    @cached_property
    def _scores(self) -> Callable[[Quantity, tuple[str | None, ...]], np.ndarray]:
        @cache
        def scores(quantity: Quantity, phases: tuple[str | None, ...]) -> np.ndarray:
            """A patient gives one score: their worst."""
            if len(phases) > 1:
                return np.array([self._score(quantity, pair) for pair in self.pairs()])
            return np.array([max(self._score(quantity, [r]) for r in patient) for patient in self.for_phase(phases[0])])

        return scores

    def _score(self, quantity: Quantity, records: Sequence[Record]) -> float:
        value, scale = self.estimate(quantity, records)
        return volumes.score(value, quantity.value(np.array([record.true_ml for record in records])), scale)

    def leniency_index(self, leniency: float) -> int:
        """The nearest stored leniency at or below this one. Its masks keep the looser promise too."""
        highest = self.leniencies_per_mille[-1] / 1000
        if not 0 <= leniency <= highest:
            raise InputError(f"The leniency is {leniency}; it must lie from 0 to {highest}, such as 0.05 for 5%.")
        return int(np.searchsorted(self.leniencies_per_mille, round(leniency * 1000, 6), "right")) - 1

    def mask_thresholds(
        self, phase: str | None, confidence: Fraction, leniency: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper mask's threshold for each structure."""
        column, patients = self.leniency_index(leniency), self.for_phase(phase)
        lower = [np.max([record.lower_scores[:, column] for record in patient], 0) for patient in patients]
        upper = [np.min([record.upper_scores[:, column] for record in patient], 0) for patient in patients]
        return masks.thresholds(np.array(lower), np.array(upper), confidence)

    def strangeness(self) -> np.ndarray:
        return np.array([max(record.strangeness for record in patient) for patient in self.patients])

    @cached_property
    def sha256(self) -> str:
        return sha256_of(self._content)

    def to_json(self) -> dict[str, Any]:
        return self._content | {"sha256": self.sha256}

    @cached_property
    def _content(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "model_sha256": self.model_sha256,
            "scale": self.scale,
            "leniencies_per_mille": list(self.leniencies_per_mille),
            "origin": self.origin,
            "scans": sorted(self.scans),
            "typical_ml": self.typical_ml.tolist(),
            "typical_geometry": self.typical_geometry,
            "patients": [[record.to_json() for record in patient] for patient in self.patients],
        }

    @classmethod
    def from_json(cls, content: dict[str, Any], source: object) -> "Calibration":
        check_format(content, FORMAT, source)
        if content["sha256"] != sha256_of({key: value for key, value in content.items() if key != "sha256"}):
            raise InputError(
                f"{source} does not match its own checksum: it was changed. Copy it again, or calibrate again."
            )
        if content["scale"] not in volumes.SCALES:
            raise InputError(f"{source} uses the scale {content['scale']!r}, unknown here. Update ConformalSeg.")
        return cls(
            content["model_sha256"],
            tuple(tuple(map(Record.from_json, patient)) for patient in content["patients"]),
            np.array(content["typical_ml"], float),
            content["typical_geometry"],
            content["scale"],
            tuple(content["leniencies_per_mille"]),
            content["origin"],
            frozenset(content["scans"]),
        )
