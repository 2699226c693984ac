"""The scores of a group of patients. Every bound is a look-up in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from ConformalSegLib.anatomy.plain import Anatomy
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal import masks
from ConformalSegLib.conformal.allowance import Allowance, with_finite_floor
from ConformalSegLib.conformal.intervals import ScaledInterval
from ConformalSegLib.conformal.methods import BASIC_METHODS, Methods
from ConformalSegLib.conformal.ranks import highest_percent, patients_needed
from ConformalSegLib.conformal.records import Record, Sizes
from ConformalSegLib.prediction import Prediction

Patient = tuple[Record, ...]  # all of their scans
Example = tuple[Record, ...]  # one scan, or one pair in the order of its phases
Phases = Sequence[str | None]  # of one scan, which need not state its phase; or of a pair


def is_drawn(example: Example, inputs: Iterable[tuple[int, int]]) -> bool:
    """Whether its labels draw each of these (scan, structure)."""
    return all(example[scan].draws(structure) for scan, structure in inputs)


@dataclass(frozen=True, eq=False)
class ScoreTable:
    patients: tuple[Patient, ...]
    anatomy: Anatomy
    structures: Sequence[str]
    typical_ml: np.ndarray
    methods: Methods
    leniencies_per_mille: tuple[int, ...] = masks.LENIENCIES_PER_MILLE
    allowance: Allowance | None = None  # it widens every bound
    _known_examples: dict[Phases, list[list[Example]]] = field(default_factory=dict, init=False, repr=False)
    _known_scores: dict[tuple[str | None, ...], np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def phased(self) -> bool:
        """Whether its patients' scans state their phases."""
        return any(record.phase in self.anatomy.phases for patient in self.patients for record in patient)

    @cached_property
    def scaled(self) -> "ScoreTable":
        """Itself, or else the same with a scaled interval, for bounds that cannot go back to a scan's voxels."""
        if isinstance(self.methods.interval_method, ScaledInterval):
            return self
        return replace(self, methods=replace(self.methods, intervals=BASIC_METHODS.intervals))

    @cached_property
    def held(self) -> "ScoreTable | None":
        """The same with each estimate held to its label's slices; None unless every scan was scored so."""
        patients = []
        for patient in self.patients:
            records = tuple(replace(record, **vars(record.held)) for record in patient if record.held)
            if len(records) < len(patient):
                return None
            patients.append(records)
        return replace(self.scaled, patients=tuple(patients))

    @property
    def situations(self) -> list[tuple[str | None, ...]]:
        """The phases of all that a user can ask about: a scan of each phase, one of no stated phase, and a pair."""
        if not self.phased:
            return [(None,)]
        pairs = [self.anatomy.phases] if self.anatomy.pair_quantities(self.structures) else []
        return [*((phase,) for phase in self.anatomy.phases), (None,), *pairs]

    def quantities(self, phases: Phases) -> list[Quantity]:
        return self.anatomy.quantities(self.structures, phases)

    def examples_of(self, patient: Iterable[Record], phases: Phases) -> list[Example]:
        """Those of a patient's scans, or their pair, that stand for a new patient's of these phases."""
        by_phase = {record.phase: record for record in patient}
        if len(phases) > 1:
            return [tuple(by_phase[phase] for phase in phases)] if by_phase.keys() >= set(phases) else []
        if not self.phased:
            return [(record,) for record in patient]
        if phases[0]:
            return [(record,) for record in patient if record.phase == phases[0]]
        could_be_either = None in by_phase or by_phase.keys() >= set(self.anatomy.phases)
        return [(record,) for record in patient] if could_be_either else []

    def examples(self, phases: Phases) -> list[list[Example]]:
        """For each patient who has any."""
        if (key := tuple(phases)) not in self._known_examples:
            self._known_examples[key] = [each for patient in self.patients if (each := self.examples_of(patient, key))]
        return self._known_examples[key]

    def count(self, phases: Phases) -> int:
        return len(self.examples(phases))

    def gives_intervals(self, phases: Phases, confidence: Fraction) -> bool:
        return self.count(phases) >= patients_needed(confidence, self.methods.interval_method.sides)

    def gives_masks(self, phases: Phases, confidence: Fraction) -> bool:
        return self.count(phases) >= patients_needed(confidence, self.methods.mask_method.sides)

    def highest_percent(self, phases: Phases) -> int:
        """The highest whole confidence at which it gives intervals."""
        return highest_percent(self.count(phases), self.methods.interval_method.sides)

    def sizes(self, prediction: Prediction, confidence: Fraction) -> Sizes:
        phases = [prediction.phase]
        volumes = self.quantities(phases)
        return self.methods.interval_method.sizes(
            prediction, lambda structure: self.interval_limits(volumes[structure], phases, confidence)
        )

    def interval(self, quantity: Quantity, scans: Sequence[Sizes], confidence: Fraction) -> tuple[float, float]:
        """For one scan, or for a pair."""
        return self.ends(quantity, scans, self.interval_limits(quantity, [scan.phase for scan in scans], confidence))

    def ends(self, quantity: Quantity, scans: Sequence[Sizes], limits: np.ndarray) -> tuple[float, float]:
        """Where these limits of the score put the lower and the upper bound."""
        phases, method = [scan.phase for scan in scans], self.methods.interval_method.serving(quantity)
        ends = method.interval(quantity, scans, self.typical_ml, limits)
        if self.allowance is None:
            return ends
        stated = phases if self.phased else [None]
        return self.allowance.widened(quantity, stated, np.array([scan.volume_ml for scan in scans]), ends)

    def covers(self, quantity: Quantity, example: Example, confidence: Fraction) -> bool:
        """Whether that interval holds the truth. Ends that count voxels are unknown here, and so is their allowance."""
        method, phases = self.methods.interval_method.serving(quantity), [record.phase for record in example]
        if self.allowance and isinstance(method, ScaledInterval):
            lower, upper = self.interval(quantity, example, confidence)
            return lower <= quantity.value(np.array([record.true_ml for record in example])) <= upper
        score = method.score(quantity, example, self.typical_ml)
        return bool((score <= self.interval_limits(quantity, phases, confidence)).all())

    def interval_limits(self, quantity: Quantity, phases: Phases, confidence: Fraction) -> np.ndarray:
        method = self.methods.interval_method.serving(quantity)
        return method.limits(self.interval_scores(quantity, phases), confidence, self.has_signed_scores(phases))

    def has_signed_scores(self, phases: Phases) -> bool:
        """The worst of several errors has no sign to centre on."""
        return not self.methods.joint and all(len(examples) == 1 for examples in self.examples(phases))

    def interval_scores(self, quantity: Quantity, phases: Phases) -> np.ndarray:
        """[patient, side]: each one's worst."""
        together = self.quantities(phases) if self.methods.joint else [quantity]
        return np.max([self._own_scores(each, phases) for each in together], 0)

    def _own_scores(self, quantity: Quantity, phases: Phases) -> np.ndarray:
        """They are kept, because a slider asks for them at every move."""
        key, method = (quantity.name, *phases), self.methods.interval_method.serving(quantity)
        if key not in self._known_scores:
            worst = [
                np.max([method.score(quantity, example, self.typical_ml) for example in examples], 0)
                for examples in self.examples(phases)
            ]
            self._known_scores[key] = np.array(worst)
        return self._known_scores[key]

    def leniency_index(self, leniency: float) -> int:
        return masks.leniency_index(leniency, self.leniencies_per_mille)

    def mask_score(self, record: Record, leniency: float) -> np.ndarray:
        """[structure, side]"""
        return record.scores[self.methods.masks][:, self.leniency_index(leniency)]

    def mask_scores(self, phase: str | None, leniency: float) -> np.ndarray:
        """[patient, structure, side]: each patient's worst."""
        column, name = self.leniency_index(leniency), self.methods.masks
        worst = [np.max([record.scores[name][:, column] for (record,) in each], 0) for each in self.examples([phase])]
        scores = np.array(worst)
        return np.broadcast_to(scores.max(1, keepdims=True), scores.shape) if self.methods.joint else scores

    def mask_limits(self, phase: str | None, confidence: Fraction, leniency: float) -> np.ndarray:
        """[structure, side]"""
        limits = self.methods.mask_method.limits(self.mask_scores(phase, leniency), confidence)
        if self.allowance is None:
            return limits
        added = np.array([self.allowance.added_to_masks(name, leniency) for name in self.structures], np.float32)
        return with_finite_floor(limits) + added[:, None]

    def reach(self, prediction: Prediction, margin: float) -> np.ndarray:
        """For each structure, one slice thick: where a score comes within `margin` of any threshold of any bound."""
        if not isinstance(self.methods.interval_method, ScaledInterval):  # it counts voxels, wherever they lie
            return np.ones(prediction.highest_log_odds.shape, bool)
        scores = [record.scores[self.methods.masks] for patient in self.patients for record in patient]
        added = self.allowance.most_added_to_masks if self.allowance else 0
        deepest = np.max(scores, initial=0) + added + margin
        return np.array([highest >= -deepest for highest in self.methods.mask_method.highest_scores(prediction)])

    def outlier_scores(self) -> np.ndarray:
        """Each patient's highest."""
        return np.array([max(record.outlier_score for record in patient) for patient in self.patients])
