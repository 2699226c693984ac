"""The things that a model segments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ConformalSegLib.errors import InputError

MAX_STRUCTURES = 32


@dataclass(frozen=True)
class Structure:
    name: str  # also a part of file names
    label: int  # its value in label maps

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]{0,59}", self.name):
            raise InputError(f"The structure name {self.name!r} must be 1 to 60 letters, digits, '_' or '-'.")
        if not (isinstance(self.label, int) and 0 < self.label < 2**15):
            raise InputError(f"The label of {self.name} is {self.label}; it must be a whole number from 1 to 32767.")


def structures_from(labels: Mapping[str, int]) -> tuple[Structure, ...]:
    """Structures in the order of their labels."""
    structures = [Structure(plain_name(name), label) for name, label in labels.items()]
    if not 0 < len(structures) <= MAX_STRUCTURES:
        raise InputError(f"A model segments 1 to {MAX_STRUCTURES} structures, and the labels hold {len(structures)}.")
    if min(len({s.name.casefold() for s in structures}), len({s.label for s in structures})) < len(structures):
        raise InputError(f"Each structure needs a name and a label of its own, unlike {dict(labels)}.")
    return tuple(sorted(structures, key=lambda structure: structure.label))


def plain_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_-")
