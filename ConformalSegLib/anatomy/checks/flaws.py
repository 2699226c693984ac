"""What a check finds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

OBJECTION = "objection"  # the bounds are withheld
CAUTION = "caution"  # the bounds are kept, with a warning
REMARK = "remark"  # nothing is wrong
REMEDY = "Look at the images and their contours. If the scan is at fault, export or acquire it again."
QUALITY_KEPT = {OBJECTION: 0.5, CAUTION: 0.95, REMARK: 1.0}


@dataclass(frozen=True)
class Flaw:
    """One finding about a scan.

    Attributes:
        kind: OBJECTION, CAUTION or REMARK.
        check: The name of the check that found it, such as "gap".
        text: A sentence for the reader. Slices and frames count from 1, in the scan's own order.
    """

    kind: str
    check: str
    text: str

    def within(self, place: str | None) -> "Flaw":
        """The same, saying which of several volumes it is about."""
        return replace(self, text=f"{place}: {self.text}") if place else self


@dataclass(frozen=True)
class Limits:
    """Past the first, a caution; past the second, an objection."""

    caution: float
    objection: float


def texts(flaws: Iterable[Flaw], kind: str) -> tuple[str, ...]:
    return tuple(flaw.text for flaw in flaws if flaw.kind == kind)


def quality_kept(flaws: Iterable[Flaw]) -> float:
    """The factor by which these flaws lower the quality score."""
    return math.prod(QUALITY_KEPT[flaw.kind] for flaw in flaws)


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def numbered(noun: str, indices: Iterable[int]) -> str:
    """Such as "slices 2 and 5 to 7", from array indices."""
    numbers, runs = sorted({int(index) + 1 for index in indices}), list[list[int]]()
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    words = [word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    return f"{noun}{'s' if len(numbers) > 1 else ''} {listed(words)}"
