"""Whether a segmentation is in one piece through the stack."""

import itertools
from collections.abc import Iterator

import numpy as np

from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, Flaw, Limits, numbered
from ConformalSegLib.anatomy.checks.stack import Stack

ENDS = "ends"  # the check that judges the first and the last slice
ALL_BUT_EMPTY = 0.2  # of the slices on either side
GAP_OVERLAP = 0.5  # of the smaller outline
DISCARDED_IN_LINE = Limits(0.04, 0.15)  # of what was kept
DISCARDED_ANYWHERE = 0.3
WIDEST = 0.95


def shortfall_ml(profile_ml: np.ndarray) -> np.ndarray:
    """How much each slice holds less than the fullest slice on its emptier side."""
    before, after = np.maximum.accumulate(profile_ml), np.maximum.accumulate(profile_ml[::-1])[::-1]
    return np.minimum(before, after) - profile_ml


def gaps(stack: Stack) -> Iterator[Flaw]:
    """Slices that are all but empty between two large, matching outlines. Separate objects taper off, and pass."""
    profile_ml = stack.profile_ml()
    large = np.flatnonzero(stack.is_large)
    empty: list[int] = []
    for before, after in itertools.pairwise(large):
        is_abrupt = (profile_ml[before + 1 : after] < ALL_BUT_EMPTY * profile_ml[[before, after]].min()).all()
        outlines = stack.classes[[before, after]] > 0
        if is_abrupt and outlines.all(0).sum() >= GAP_OVERLAP * outlines.sum((1, 2)).min():
            empty += range(before + 1, after)
    if empty:
        yield Flaw(
            OBJECTION, "gap", f"The segmentation is missing from {numbered('slice', empty)}, but goes on beyond."
        )


def discarded_parts(stack: Stack) -> Iterator[Flaw]:
    """A part in line with the rest is most likely the same organ, cut off. One elsewhere is most likely another."""
    kept, in_line = np.count_nonzero(stack.classes), stack.discarded[:, stack.outline].sum(1)
    for kind, counts, limit in (
        (OBJECTION, in_line, DISCARDED_IN_LINE.objection),
        (CAUTION, in_line, DISCARDED_IN_LINE.caution),
        (CAUTION, np.count_nonzero(stack.discarded, (1, 2)), DISCARDED_ANYWHERE),
    ):
        if counts.sum() > limit * kept:
            where = numbered("slice", np.flatnonzero(counts > 0.1 * counts.max()))
            volume_ml = np.count_nonzero(stack.discarded) * stack.spacing_mm.prod() / 1000
            text = f"The model also marked {volume_ml:.3g} mL in {where}, apart from the rest, which is left out."
            yield Flaw(kind, "discarded", text)
            return


def widest_at_an_end(stack: Stack) -> Iterator[Flaw]:
    profile_ml = stack.profile_ml()
    if ends := [end for end in (0, len(profile_ml) - 1) if profile_ml[end] >= WIDEST * profile_ml.max()]:
        where = numbered("end slice", ends)
        yield Flaw(CAUTION, ENDS, f"The segmentation is at its widest in {where}, so a volume may be cut short.")
