"""Telling a caller how much of a long piece of work is done."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[float], None]  # told the share that is done; it may raise to stop the work


def unwatched(done: float) -> None:
    """The Progress of a caller who does not ask for any."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The Progress of a step that spans this part of the whole."""
    return lambda done: progress(start + (end - start) * done)


def reporting(items: Iterable[T], count: int, progress: Progress) -> Iterator[T]:
    """The items, with the progress told once the caller is done with each."""
    for number, item in enumerate(items, 1):
        yield item
        progress(number / count)
