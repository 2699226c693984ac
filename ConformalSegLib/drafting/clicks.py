"""Where the reader clicked: in the fluid, and on what to leave out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ConformalSegLib.errors import InputError

if TYPE_CHECKING:
    from ConformalSegLib.scan import Grid

MAX_CLICKS = 200
Point = tuple[float, ...]


@dataclass(frozen=True)
class Clicks:
    """Points in LPS millimetres, so that they mean the same however a file stores the scan.

    Attributes:
        fluid: At least one point in the amniotic fluid.
        leave_out: Points on anything bright that is not amniotic fluid, such as the fluid around the fetal brain.
    """

    fluid: tuple[Point, ...]
    leave_out: tuple[Point, ...] = ()

    def __post_init__(self) -> None:
        for name in ("fluid", "leave_out"):
            points = tuple(tuple(map(float, point)) for point in getattr(self, name))
            if any(len(point) != 3 or not np.isfinite(point).all() for point in points):
                raise InputError("Each click must be three finite numbers: its position in LPS millimetres.")
            object.__setattr__(self, name, points)
        if not self.fluid:
            raise InputError("A draft needs at least one click in the fluid.")
        if len(self) > MAX_CLICKS:
            raise InputError(f"There are {len(self)} clicks, above the limit of {MAX_CLICKS}. A few are enough.")

    def __len__(self) -> int:
        return len(self.fluid) + len(self.leave_out)

    @classmethod
    def at_voxels(cls, grid: Grid, fluid: Iterable[Sequence[int]], leave_out: Iterable[Sequence[int]] = ()) -> Clicks:
        """Clicks on the centres of voxels, each given as (k, j, i)."""

        def points(voxels: Iterable[Sequence[int]]) -> tuple[Point, ...]:
            return tuple(tuple(grid.affine[:3] @ (i, j, k, 1)) for k, j, i in voxels)

        return cls(points(fluid), points(leave_out))

    def marks(self, grid: Grid) -> np.ndarray:
        """A volume with 1 where the reader clicked in the fluid, -1 where they clicked to leave out, and 0 elsewhere.

        Raises:
            InputError: A click lies outside the grid.
        """
        marks = np.zeros(grid.shape, np.int8)
        for mark, kind, points in ((-1, "to leave out", self.leave_out), (1, "in the fluid", self.fluid)):
            for number, point in enumerate(points, 1):
                voxel = np.rint(np.linalg.solve(grid.affine, (*point, 1))[2::-1])
                if (voxel < 0).any() or (voxel >= grid.shape).any():
                    raise InputError(f"Click {number} {kind} lies outside the scan. Move it or remove it.")
                marks[tuple(voxel.astype(int))] = mark
        return marks
