"""A list of patients' scans and labels, wherever it came from."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ConformalSegLib.conformal.records import INDEPENDENT
from ConformalSegLib.errors import InputError

SPLITS = ("train", "calibration", "test")
GESTATIONAL_AGE, SITE, VISIT = "gestational_age", "site", "visit"  # columns
SEX, AGE = "sex", "age_years"
CALIBRATION_SHARE = 0.3


@dataclass(frozen=True)
class Case:
    patient: str
    image: Path
    phase: str | None = None
    label: Path | None = None
    split: str | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    prediction: Path | None = None  # another tool's
    origin: str = INDEPENDENT  # of the label
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)  # what else the list says
    drawn: tuple[str, ...] = ()  # the structures that its label draws, where the list says so
    clicks: Path | None = None  # the reader's, for a draft
    frame: int | None = None  # from 1, where the image and the label hold a whole cine
    named_by_path: bool = False  # then `patient` may be a person's name that nobody chose to show

    def draws(self, structures: Sequence[str]) -> list[bool]:
        """For each structure, whether its label draws it. Unless the list says otherwise, a label draws all."""
        named = {name.casefold() for name in self.drawn}
        if unknown := named - {name.casefold() for name in structures}:
            raise InputError(
                f"Case {self}: the column 'labelled' names {min(unknown)!r}, but the structures are "
                f"{', '.join(structures)}."
            )
        return [not named or name.casefold() in named for name in structures]

    def __str__(self) -> str:
        return " ".join(filter(None, (self.patient, self.visit, self.phase)))

    @property
    def visit(self) -> str:
        return self.columns.get(VISIT, "")


def require_whole_labels(cases: Iterable[Case], structures: Sequence[str]) -> None:
    """What is not drawn would be learnt, or scored, as background."""
    if partial := next((case for case in cases if not all(case.draws(structures))), None):
        raise InputError(
            f"The label of {partial} draws only {' and '.join(partial.drawn)}, and training and calibrating need every "
            "structure. Such labels serve for `monitor`, `evaluate` and `calibrate --elsewhere`."
        )


def sites_of(cases: Iterable[Case]) -> set[str]:
    """Those that the column `site` names, in any letter case."""
    return {site.casefold() for case in cases if (site := case.columns.get(SITE))}


@contextmanager
def naming(case: Case) -> Iterator[None]:
    """A refusal in the block names the case."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Case {case}: {error}") from error


@dataclass(frozen=True)
class CaseList:
    source: Path
    cases: tuple[Case, ...]
    labels: Mapping[str, int] = field(default_factory=dict)  # what the set itself says its label values mean
    split_is_ours: bool = False
    possibly_one_patient: tuple[str, str] | None = None  # two names of a folder that cannot tell
    is_pooled: bool = False  # known to be of several hospitals, though it does not say whose a case is

    def __post_init__(self) -> None:
        if not self.cases:
            raise InputError(f"{self.source} holds no cases.")
        spellings: dict[str, Case] = {}
        phases: set[tuple[str, str, str]] = set()
        for case in self.cases:
            first = spellings.setdefault(case.patient.casefold(), case)
            if first.patient != case.patient:
                raise InputError(f"{self.source} has both {first.patient} and {case.patient}. Spell a patient one way.")
            if first.split != case.split:
                raise InputError(
                    f"{self.source} puts {case.patient} in two splits, {first.split} and {case.split}. "
                    "Keep all of a patient's scans in one."
                )
            if case.phase:
                if (case.patient, case.visit, case.phase) in phases:
                    raise InputError(
                        f"{self.source} lists {case} twice. Keep one, or tell them apart in a column 'visit'."
                    )
                phases.add((case.patient, case.visit, case.phase))

    def labelled(self, *splits: str) -> list[Case]:
        """The cases of these splits, or all if none is named. Each must have a label."""
        if self.possibly_one_patient:
            raise InputError(
                f"{self.source} does not tell whether {' and '.join(self.possibly_one_patient)} are one patient, who "
                "must count once and stay on one side of the split. Give a case list with the column 'patient'."
            )
        cases = [case for case in self.cases if not splits or case.split in (None, *splits)]
        if not cases:
            raise InputError(f"{self.source} has no case whose split is {' or '.join(splits)}.")
        visits: dict[str, str] = {}
        for case in cases:
            if case.phase and visits.setdefault(case.patient, case.visit) != case.visit:
                raise InputError(f"{self.source} has several visits of {case.patient}, who must count once. Keep one.")
        if bare := next((case for case in cases if case.label is None), None):
            remedy = "Give it a label file of the same name" if self.split_is_ours else "Add it in the column 'label'"
            raise InputError(f"{self.source} gives no label for {bare}. {remedy}.")
        return cases

    def with_split(self) -> "CaseList":
        """Hold back a share of the patients for calibration, always the same ones."""
        patients = shuffled({case.patient for case in self.cases})
        held_back = set(patients[: round(len(patients) * CALIBRATION_SHARE)])
        cases = (replace(case, split="calibration" if case.patient in held_back else "train") for case in self.cases)
        return replace(self, cases=tuple(cases), split_is_ours=True)


def shuffled(patients: set[str]) -> list[str]:
    """An order that is unrelated to the names' own, and the same on every machine."""
    return sorted(patients, key=lambda patient: hashlib.sha256(os.fsencode(patient)).digest())
