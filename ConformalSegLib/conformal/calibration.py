"""What was seen on the calibration patients. Every bound is a look-up in it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import numpy as np

from ConformalSegLib.basics.files import check_format, sha256_of
from ConformalSegLib.calibrating.cases import INDEPENDENT, ORIGINS, PHASES
from ConformalSegLib.conformal import masks, thresholded, volumes
from ConformalSegLib.conformal.geometry import GEOMETRY
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.quantities import Quantity, quantities_of
from ConformalSegLib.conformal.ranks import highest_percent, patients_needed
from ConformalSegLib.conformal.records import Record, Sizes
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import Prediction, voxel_counts

FORMAT = 2


Patient = tuple[Record, ...]


def pairs_of(patients: Iterable[Iterable[Record]]) -> list[Patient]:
    """ED and ES, of the patients who have both."""
    by_phase = ({record.phase: record for record in patient} for patient in patients)
    return [tuple(records[phase] for phase in PHASES) for records in by_phase if records.keys() >= set(PHASES)]


@dataclass(frozen=True, eq=False)
class Calibration:
    model_sha256: str  # of the weights and settings that it was made with
    patients: tuple[Patient, ...]
    typical_ml: np.ndarray
    typical_geometry: dict[str, float]
    methods: Methods
    leniencies_per_mille: tuple[int, ...] = masks.LENIENCIES_PER_MILLE
    origin: str = INDEPENDENT  # of its labels
    scans: frozenset[str] = frozenset()  # fingerprints

    @cached_property
    def phased(self) -> bool:
        return any(record.phase for patient in self.patients for record in patient)

    def for_phase(self, phase: str | None) -> list[Patient]:
        """Each patient's scans that stand for a new scan. One of unknown phase could be either."""
        if phase and self.phased:
            matching = (tuple(record for record in patient if record.phase == phase) for patient in self.patients)
            return [patient for patient in matching if patient]
        return [patient for patient in self.patients if {record.phase for record in patient} not in ({"ED"}, {"ES"})]

    def pairs(self) -> list[Patient]:
        return pairs_of(self.patients)

    def count(self, phases: Sequence[str | None]) -> int:
        """How many patients stand for one scan of this phase, or for ED and ES together."""
        return len(self.for_phase(phases[0]) if len(phases) == 1 else self.pairs())

    def gives_intervals(self, phases: Sequence[str | None], confidence: Fraction) -> bool:
        return self.count(phases) >= patients_needed(confidence, self.methods.interval_sides)

    def highest_percent(self, phases: Sequence[str | None]) -> int:
        return highest_percent(self.count(phases), self.methods.interval_sides)

    def sizes(self, prediction: Prediction, confidence: Fraction) -> Sizes:
        sizes = Sizes.predicted(prediction)
        if not self.methods.thresholded:
            return sizes
        limits = self._count_limits(prediction.phase, confidence)
        estimated = voxel_counts(prediction.classes, len(limits))
        counts = list(map(thresholded.counts, prediction.log_odds, estimated, *limits.T))
        return replace(sizes, counted_ml=np.array(counts) * prediction.grid.voxel_ml)

    def estimate(self, quantity: Quantity, scans: Sequence[Sizes]) -> tuple[float, float]:
        """The value and its scale, by one formula for calibration patients and new ones."""
        scale = volumes.SCALES["variance" if self.methods.thresholded else self.methods.scale]
        volume_ml = np.array([scan.volume_ml for scan in scans])
        scales = np.array([scale(scan, self.typical_ml) for scan in scans])
        return quantity.value(volume_ml), quantity.scale(volume_ml, scales)

    def interval(self, quantity: Quantity, scans: Sequence[Sizes], confidence: Fraction) -> tuple[float, float]:
        """For one scan, or for ED and ES. What is derived from two volumes has no threshold, and is always scaled."""
        if self.methods.thresholded and len(quantity.inputs) == 1:
            ends = np.array([scan.counted_ml for scan in scans])
            return quantity.value(ends[..., 0]), quantity.value(ends[..., 1])
        lower, upper = volumes.interval(
            quantity, *self.estimate(quantity, scans), self._limits(quantity, scans, confidence)
        )
        return float(lower), float(upper)

    def covers(self, quantity: Quantity, records: Sequence[Record], confidence: Fraction) -> bool:
        """Whether that interval holds the truth."""
        if self.methods.thresholded and len(quantity.inputs) == 1:
            ((scan, structure),) = quantity.inputs
            limits = self._count_limits(records[scan].phase, confidence)
            return bool((records[scan].scores[thresholded.THRESHOLDED] <= limits)[structure].all())
        return bool((self._score(quantity, records) <= self._limits(quantity, records, confidence)).all())

    def _count_limits(self, phase: str | None, confidence: Fraction) -> np.ndarray:
        scores = self.threshold_scores(thresholded.THRESHOLDED, phase)
        return masks.thresholds(scores, confidence, self.methods.interval_sides)

    def _limits(self, quantity: Quantity, scans: Sequence[Sizes], confidence: Fraction) -> np.ndarray:
        phases = [scan.phase for scan in scans]
        return volumes.limits(self.interval_scores(quantity, phases), confidence, self.is_centred(phases))

    def is_centred(self, phases: Sequence[str | None]) -> bool:
        """The worst of several errors has no sign to centre on."""
        one_each = len(phases) > 1 or all(len(patient) == 1 for patient in self.for_phase(phases[0]))
        return self.methods.scale in volumes.CENTRED and one_each and not self.methods.joint

    def interval_scores(self, quantity: Quantity, phases: Sequence[str | None]) -> np.ndarray:
        """[patient, side]: each one's worst."""
        family = quantities_of(self.methods.joint, len(phases)) if self.methods.joint else [quantity]
        return np.max([self._scores(each, tuple(phases)) for each in family], 0)

    @cached_property
    def _scores(self) -> Callable[[Quantity, tuple[str | None, ...]], np.ndarray]:
        @cache
        def scores(quantity: Quantity, phases: tuple[str | None, ...]) -> np.ndarray:
            if len(phases) > 1:
                return np.array([self._score(quantity, pair) for pair in self.pairs()])
            return np.array(
                [np.max([self._score(quantity, [r]) for r in each], 0) for each in self.for_phase(phases[0])]
            )

        return scores

    def _score(self, quantity: Quantity, records: Sequence[Record]) -> np.ndarray:
        value, scale = self.estimate(quantity, records)
        return volumes.scores(value, quantity.value(np.array([record.true_ml for record in records])), scale)

    def threshold_scores(self, method: str, phase: str | None) -> np.ndarray:
        """[patient, structure, ..., side]: each patient's worst."""
        scores = np.array([np.max([r.scores[method] for r in patient], 0) for patient in self.for_phase(phase)])
        return np.broadcast_to(scores.max(1, keepdims=True), scores.shape) if self.methods.joint else scores

    def leniency_index(self, leniency: float) -> int:
        return masks.leniency_index(leniency, self.leniencies_per_mille)

    def mask_thresholds(self, phase: str | None, confidence: Fraction, leniency: float) -> np.ndarray:
        """[structure, side]"""
        scores = self.threshold_scores(self.methods.masks, phase)[:, :, self.leniency_index(leniency)]
        return masks.thresholds(scores, confidence, self.methods.mask_sides)

    def outlier_score(self) -> np.ndarray:
        return np.array([max(record.outlier_score for record in patient) for patient in self.patients])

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
            "methods": asdict(self.methods),
            "leniencies_per_mille": list(self.leniencies_per_mille),
            "origin": self.origin,
            "scans": sorted(self.scans),
            "typical_ml": self.typical_ml.tolist(),
            "typical_geometry": self.typical_geometry,
            "patients": [[record.to_json() for record in patient] for patient in self.patients],
        }

    def _check_shapes(self) -> None:
        (structures,), columns = self.typical_ml.shape, len(self.leniencies_per_mille)
        for record in (record for patient in self.patients for record in patient):
            sizes = {np.shape(each) for each in vars(record).values() if isinstance(each, np.ndarray)}
            usable = self.methods.can_use(record) and record.phase in (None, *PHASES)
            if (
                not usable
                or sizes != {(structures,)}
                or record.scores[self.methods.masks].shape != (structures, columns, 2)
            ):
                raise ValueError("its patients' scores do not fit its structures and methods")
        if not (self.patients and all(self.patients)) or self.origin not in ORIGINS:
            raise ValueError("it lacks patients, or their labels' origin")

    @classmethod
    def from_json(cls, content: dict[str, Any], source: object) -> "Calibration":
        check_format(content, FORMAT, source)
        content, sha256 = {key: value for key, value in content.items() if key != "sha256"}, content["sha256"]
        if sha256 != sha256_of(content):
            raise InputError(
                f"{source} does not match its own checksum: it was changed. Copy it again, or calibrate again."
            )
        methods = content["methods"] if content["format"] > 1 else {"scale": content["scale"], "masks": masks.LOG_ODDS}
        calibration = cls(
            content["model_sha256"],
            tuple(tuple(map(Record.from_json, patient)) for patient in content["patients"]),
            np.array(content["typical_ml"], float),
            {name: float(content["typical_geometry"][name]) for name in GEOMETRY},
            Methods(methods["scale"], methods["masks"], tuple(methods.get("joint", ()))),
            tuple(map(operator.index, content["leniencies_per_mille"])),
            content["origin"],
            frozenset(content["scans"]),
        )
        calibration._check_shapes()
        vars(calibration)["_content"] = content  # an older format keeps its checksum, by which results name it
        return calibration
