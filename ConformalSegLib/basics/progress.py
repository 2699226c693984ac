"""Telling a caller how much of a long piece of work is done."""

from collections.abc import Callable

Progress = Callable[[float], None]  # told the share that is done; it may raise to stop the work


def unwatched(done: float) -> None:
    """The Progress of a caller who does not ask for any."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The Progress of a step that spans this part of the whole."""
    return lambda done: progress(start + (end - start) * done)
