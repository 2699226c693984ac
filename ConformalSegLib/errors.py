"""The one exception that users are meant to read."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Input that is refused. The message names the cause and, where there is one, the remedy."""


def choose(table: Mapping[str, T], name: str, kind: str) -> T:
    if name not in table:
        raise InputError(f"There is no {kind} named {name!r}. Choose one of: {', '.join(table)}.")
    return table[name]


class SeveralStacks(InputError):
    """A DICOM folder from which the user has to choose."""

    def __init__(self, message: str, choices: list[str]) -> None:
        super().__init__(message)
        self.choices = choices


class Cancelled(Exception):
    """Raised through a Progress to stop the work. It is no fault, and needs no message."""
