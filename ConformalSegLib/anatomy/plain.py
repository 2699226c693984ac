"""Structures of which nothing is known but their names. Every other anatomy builds on this one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ConformalSegLib.anatomy.checks.general import Checks
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.anatomy.structures import plain_name
from ConformalSegLib.errors import InputError

if TYPE_CHECKING:
    from pydicom.sr.coding import Code


@dataclass(frozen=True)
class Chamber:
    """What a reader puts into a slice, or takes out of it, as a whole: a cavity, and then its wall if it has one."""

    name: str
    structures: tuple[int, ...]  # counted from 0

    @property
    def cavity(self) -> int:
        return self.structures[0]

    @property
    def class_numbers(self) -> tuple[int, ...]:
        return tuple(structure + 1 for structure in self.structures)


@dataclass(frozen=True)
class Anatomy:
    """All that is particular to an organ. `structures` are always the names of a model's structures, in order.

    Attributes:
        name: As `model.json` and `--anatomy` give it.
        phases: None, or the short names of the two states that are measured together, such as full and empty.
        phase_titles: The same, written out.
        needs_cine_sequence: Whether a calibration by phase turns away what DICOM shows to be no cine.
        checks: What makes a scan and its segmentation plausible.
        leading_kinds: The kinds of quantity that a reader looks at first.
        synonyms: Other tools' names for its structures, in lower case and with underscores.
        neighbours: Their names for what they segment besides, which is background here.
    """

    name: str
    phases: tuple[str, ...] = ()
    phase_titles: tuple[str, ...] = ()
    needs_cine_sequence: bool = False
    checks: ClassVar[Checks] = Checks()
    leading_kinds: ClassVar[tuple[str, ...]] = ()
    synonyms: ClassVar[Mapping[str, str]] = {}
    neighbours: ClassVar[frozenset[str]] = frozenset()

    @property
    def pair_title(self) -> str:
        return " and ".join(self.phases)

    def claims(self, structures: Sequence[str]) -> bool:
        """Whether these names alone show that a model is of this anatomy."""
        return False

    def main_structure(self, structures: Sequence[str]) -> str:
        """The one that is shown first, and by which a cine's frames are chosen."""
        return structures[0]

    def structure_number(self, structures: Sequence[str], segment_name: str) -> int | None:
        """The structure that a segment of this name draws, counted from 1."""
        numbers = {name.casefold(): number for number, name in enumerate(structures, 1)}
        name = plain_name(segment_name).casefold()
        return numbers.get(name) or numbers.get(self.synonyms.get(name, "").casefold())

    def chambers(self, structures: Sequence[str]) -> list[Chamber]:
        """Those whose first and last slice are a matter of judgement, which a reader can settle."""
        return []

    def output_of(self, quantity: Quantity) -> Quantity | None:
        """If the quantity is in mL for each beat, the same in litres a minute."""
        return None

    def volume_quantities(self, structures: Sequence[str]) -> list[Quantity]:
        """What is measured on one scan. The structures' own volumes come first."""
        return [Quantity(name, "volume", "mL", ((0, index),)) for index, name in enumerate(structures)]

    def walled_cavity(self, structures: Sequence[str]) -> tuple[int, int] | None:
        """The places of a cavity that is never absent and shrinks by the second phase, and of the wall around it."""
        return None

    def pair_quantities(self, structures: Sequence[str]) -> list[Quantity]:
        """What is measured on a scan of each phase."""
        return []

    def quantities(self, structures: Sequence[str], phases: Sequence[str | None]) -> list[Quantity]:
        """What is measured on scans of these phases: one scan, or a pair."""
        return self.pair_quantities(structures) if len(phases) > 1 else self.volume_quantities(structures)

    def require_pairs(self, structures: Sequence[str], situation: str) -> None:
        """Refuse a cine or a pair of scans, if nothing is measured on one."""
        if not self.pair_quantities(structures):
            raise InputError(f"{situation}, but this model measures single volumes. Give it one volume at a time.")

    def pair_objections(self, structures: Sequence[str], volumes_ml: np.ndarray) -> list[str]:
        """Why volumes [phase, structure] cannot be a true pair; empty if they can."""
        return []

    def shows_motion(self, structures: Sequence[str], volumes_ml: np.ndarray) -> bool:
        """Whether volumes [phase, structure] differ as only two frames of a cine do."""
        return False

    def cycle_cautions(self, volumes_ml: np.ndarray) -> list[str]:
        """What a reader should know of a cine with these volumes [frame, structure]."""
        return []

    def structure_codes(self) -> Mapping[str, tuple[Code, Code]]:
        """The category and the type of each known structure, by its name in lower case.

        Import pydicom inside this method and the next: predicting and training run without it.
        """
        return {}

    def measurement_codes(self) -> Mapping[str, Code]:
        """By a quantity's name, or by its kind."""
        return {}


PLAIN = Anatomy("plain")
