"""Which patients train a network and which calibrate it, and how many a confidence needs. It needs no torch."""

import itertools
from dataclasses import dataclass

from ConformalSegLib.calibrating.cases import CALIBRATION_SHARE, CaseList, shuffled
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.conformal.ranks import exact, highest_percent, patients_needed
from ConformalSegLib.conformal.records import CORRECTED, INDEPENDENT
from ConformalSegLib.description import Description
from ConformalSegLib.reports.wording import AGREEMENT, percent

FEWEST_TRAINING_PATIENTS = 3


@dataclass(frozen=True)
class Plan:
    """A labelled set's patients, divided for one confidence. Printing it says what the set gives or lacks.

    Attributes:
        patients: How many the set has.
        training, held_back: Who trains the network, and who calibrates it. Both are empty if the set is too small.
        origin: Of the labels that calibrate.
    """

    confidence: float
    patients: int
    training: frozenset[str] = frozenset()
    held_back: frozenset[str] = frozenset()
    origin: str = INDEPENDENT

    @classmethod
    def of(cls, labelled: LabelledSet, base: Description, confidence: float) -> "Plan":
        """Hold back 30% of the patients, and at least as many as the confidence needs; or follow the list's own split.

        A patient can calibrate if they have a label of every phase in the set, and the `base` model was not trained
        on them. Corrected labels calibrate only if independent ones are too few. Which of the eligible patients are
        taken depends on nothing but a hash of their names.
        """
        cases = labelled.cases()
        patients, phases = {case.patient for case in cases}, {case.phase for case in cases} - {None}
        seen = {case.patient for case in cases if labelled.fingerprint_of(case) in base.data.scans}
        may_train = {case.patient for case in cases if case.split in (None, "train")}
        may_calibrate = {case.patient for case in cases if case.split in (None, "calibration")} - seen
        needed = patients_needed(exact(confidence))
        wanted = min(max(needed, round(CALIBRATION_SHARE * len(patients))), len(patients) - FEWEST_TRAINING_PATIENTS)
        if any(case.split for case in cases):
            wanted = len(may_calibrate)
        for origin in (INDEPENDENT, CORRECTED):
            labels = {(case.patient, case.phase) for case in cases if case.origin == origin}
            complete = {patient for patient, _ in labels if all((patient, phase) in labels for phase in phases)}
            held_back = frozenset(shuffled(complete & may_calibrate)[: max(wanted, 0)])
            training = frozenset(may_train - held_back)
            if len(held_back) >= needed and len(training) >= FEWEST_TRAINING_PATIENTS:
                return cls(confidence, len(patients), training, held_back, origin)
        return cls(confidence, len(patients))

    def __str__(self) -> str:
        needed = patients_needed(exact(self.confidence))
        need = f"{_need(self.confidence)}, and at least {FEWEST_TRAINING_PATIENTS} others to train on."
        if not self.held_back:
            if self.patients < needed + FEWEST_TRAINING_PATIENTS:
                return f"{need} The set has {self.patients}."
            return (
                f"{need} Too few of the set's {self.patients} can calibrate: they must be new to this model, and "
                "have labels of one origin for every phase. Any split in its case list is followed."
            )
        text = f"{need} Here, {len(self.training)} will train and {len(self.held_back)} calibrate."
        if self.origin == CORRECTED:
            text += f" Fewer than {needed} have independent labels, so the bounds will show only {AGREEMENT}."
        return text


def calibration_outlook(cases: CaseList | None, confidence: float) -> str:
    """What `train` says before it starts. Without a split, or from a cache, it cannot know who will calibrate."""
    if cases is None or all(case.split is None for case in cases.cases):
        return f"{_need(confidence)}. They must be others than these."
    needed = patients_needed(exact(confidence))
    held_back = len({c.patient for c in cases.cases if c.split == "calibration" and c.origin == INDEPENDENT})
    text = f"{_need(confidence)}. Held back with independent labels: {held_back}"
    if held_back >= needed:
        return f"{text}, enough for up to {highest_percent(held_back)}%."
    if not cases.split_is_ours:
        return f"{text}, which is too few."
    in_all = next(count for count in itertools.count(needed) if round(count * CALIBRATION_SHARE) >= needed)
    return f"{text}, which is too few. This folder would need {in_all} patients in all."


def _need(confidence: float) -> str:
    return f"Bounds at {percent(confidence)} need {patients_needed(exact(confidence))} patients for calibration"
