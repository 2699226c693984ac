"""A volume and its segmentation, slice by slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ConformalSegLib.basics.layout import Layout
from ConformalSegLib.scan import Scan

MARGIN_MM = 15.0
LARGE_SLICE = 0.25  # of the largest slice's volume


@dataclass(frozen=True, eq=False)
class Stack:
    """A volume whose estimate is not empty.

    Arrays are [slice, y, x]. Slices keep the scan's own order, and the plane is turned as a network sees it.

    Attributes:
        classes: The estimate: 0 for background, n for the n-th structure.
        discarded: What the predictor marked, and its clean-up then removed.
    """

    image: np.ndarray
    classes: np.ndarray
    discarded: np.ndarray
    spacing_mm: np.ndarray
    structures: Sequence[str]
    phase: str | None = None

    @classmethod
    def of(
        cls, scan: Scan, classes: np.ndarray, log_odds: np.ndarray, structures: Sequence[str], phase: str | None
    ) -> "Stack":
        layout = slices_first(scan)
        discarded = reduce(np.logical_or, (each > 0 for each in log_odds)) & (classes == 0)
        image, classes, discarded = map(layout.apply, (scan.voxels, classes, discarded))
        return cls(image, classes, discarded, scan.grid.spacing_mm[list(layout.axes)], structures, phase)

    def mask(self, name: str, within: int | tuple[slice, ...]) -> np.ndarray:
        return self.classes[within] == self.structures.index(name) + 1

    @cached_property
    def slices_ml(self) -> np.ndarray:
        """[slice, structure]"""
        counts = [np.bincount(plane[plane > 0], minlength=len(self.structures) + 1)[1:] for plane in self.classes]
        return np.array(counts) * self.spacing_mm.prod() / 1000

    def profile_ml(self, *names: str) -> np.ndarray:
        """Each slice's volume of these structures together, or of all. A name that the model lacks counts as empty."""
        return self.slices_ml[:, [name in names or not names for name in self.structures]].sum(1)

    @property
    def is_large(self) -> np.ndarray:
        """For each slice, whether it holds more than a tip of the structures."""
        return self.profile_ml() >= LARGE_SLICE * self.profile_ml().max()

    @cached_property
    def outline(self) -> np.ndarray:
        """The estimate as seen along the slices."""
        return self.classes.max(0) > 0

    @cached_property
    def box(self) -> tuple[slice, slice]:
        """The rows and the columns within MARGIN_MM of the outline."""
        rows, columns = np.nonzero(self.outline)
        above, beside = (MARGIN_MM // self.spacing_mm[1:]).astype(int)
        return (
            slice(max(rows.min() - above, 0), rows.max() + 1 + above),
            slice(max(columns.min() - beside, 0), columns.max() + 1 + beside),
        )

    @cached_property
    def relevant(self) -> np.ndarray:
        """The slices that bear on a volume: from one before the structures to one after."""
        holding = np.flatnonzero(self.profile_ml())
        return np.arange(max(holding[0] - 1, 0), min(holding[-1] + 2, len(self.classes)))


def slices_first(volume: Scan) -> Layout:
    """The scan's layout, but for the direction of its slices."""
    layout = volume.layout
    return Layout(layout.axes, tuple(axis for axis in layout.flips if axis != layout.axes[0]))
