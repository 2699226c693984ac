"""The uncertainty volume, and the walk through its slices."""

from typing import Any

import numpy as np
from slicer.i18n import tr as _

from ConformalSegApp.scene import style, views
from ConformalSegApp.scene.arrays import set_voxels
from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegApp.scene.scans import world_grid
from ConformalSegLib.scan import Grid


class HeatMap:
    def __init__(self, nodes: OwnedNodes, grid: Grid) -> None:
        self._nodes, self._grid = nodes, grid
        self._coloured: Any = None
        self._drawn: np.ndarray | None = None
        self._rank = -1

    @property
    def node(self) -> Any:
        return self._nodes.get("uncertainty")

    def draw(self, variance: np.ndarray | None) -> None:
        """Only the two phases of a cine are sampled, so other frames have no variance."""
        if self.node is None or self._drawn is not variance:
            node = self._nodes.ensure("uncertainty", "vtkMRMLScalarVolumeNode", _("uncertainty"))
            if node is not self._coloured:
                self._coloured = node
                style.colour_heat_map(self._nodes, node)
            set_voxels(node, np.zeros(self._grid.shape, np.float32) if variance is None else variance, self._grid)
            self._drawn, self._rank = variance, -1

    def next_slice(self) -> int:
        """Go to the slice with the next most summed variance, and return its number, from 1."""
        assert self._drawn is not None
        axis = world_grid(self.node).slice_axis
        totals = self._drawn.sum(tuple({0, 1, 2} - {axis}))
        ranked = np.argsort(-totals)[: np.count_nonzero(totals >= 0.05 * totals.max())]
        self._rank = (self._rank + 1) % len(ranked)
        index = int(ranked[self._rank])
        plane = self._drawn.take(index, axis)
        views.jump_to(world_grid(self.node), np.insert(np.unravel_index(plane.argmax(), plane.shape), axis, index))
        return index + 1
