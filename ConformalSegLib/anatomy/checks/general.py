"""The checks that suit any anatomy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ConformalSegLib.anatomy.checks import continuity
from ConformalSegLib.anatomy.checks.flaws import OBJECTION, Flaw
from ConformalSegLib.anatomy.checks.images import spoilt_slices
from ConformalSegLib.anatomy.checks.inspection import Inspection
from ConformalSegLib.anatomy.checks.stack import Stack
from ConformalSegLib.anatomy.checks.thumbnail import Thumbnail
from ConformalSegLib.scan import Scan


@dataclass(frozen=True)
class Checks:
    """An anatomy's checks. `structures` are the names of a model's structures, in order."""

    measures_pairs: ClassVar[bool] = False

    def inspect(
        self, scan: Scan, classes: np.ndarray, log_odds: np.ndarray, structures: Sequence[str], phase: str | None
    ) -> Inspection:
        """Check one volume and its estimate. An empty estimate is refused as such, so nothing is said of it here."""
        flaws = [Flaw(OBJECTION, "file", text) for text in scan.faults]
        if classes.any():
            stack = Stack.of(scan, classes, log_odds, structures, phase)
            found = [*spoilt_slices(stack), *continuity.discarded_parts(stack), *self.shape_flaws(stack)]
            flaws += [flaw.within(phase) for flaw in found]
        return Inspection(tuple(flaws), Thumbnail.of(scan, classes) if phase and self.measures_pairs else None)

    def shape_flaws(self, stack: Stack) -> Iterator[Flaw]:
        yield from continuity.gaps(stack)
        yield from continuity.widest_at_an_end(stack)

    def flaws_together(
        self, structures: Sequence[str], volumes_ml: np.ndarray, inspections: Sequence[Inspection]
    ) -> list[Flaw]:
        """All flaws of one volume, or of a pair, with these volumes [scan, structure]."""
        return [flaw for inspection in inspections for flaw in inspection.flaws]

    def pair_quality(self, structures: Sequence[str], volumes_ml: np.ndarray, doubts_ml: np.ndarray) -> float:
        """A factor on a pair's quality score, from arrays [scan, structure]."""
        return 1.0
