"""Turning and moving the slice views."""

from typing import Any

import numpy as np
import slicer

from ConformalSegApp.scene.arrays import LPS_RAS
from ConformalSegLib.basics.boxes import extent_or_all
from ConformalSegLib.reports.pictures import nearest_standard_view
from ConformalSegLib.scan import Grid

VIEWS = ("Red", "Green", "Yellow")


def _point_ras(grid: Grid, index: Any) -> np.ndarray:
    return (LPS_RAS @ grid.affine @ [*index[::-1], 1])[:3]


def _plane_across(grid: Grid, axis: int) -> np.ndarray:
    """A view's right, up and normal as columns: along the grid, across this array axis, and nearest a standard view."""
    (axes, signs), towards = nearest_standard_view(grid, axis), (LPS_RAS[:3, :3] @ grid.direction).T[::-1]
    up, right = -signs[0] * towards[axes[0]], signs[1] * towards[axes[1]]
    return np.column_stack([right, up, np.cross(right, up)])


def _slice_nodes() -> list[Any]:
    return [slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in VIEWS]


def turn_to(grid: Grid) -> None:
    """Show the acquisition plane in the Red view, and the other two across it."""
    axes = [grid.slice_axis, *(axis for axis in range(3) if axis != grid.slice_axis)]
    for view, axis in zip(_slice_nodes(), axes, strict=True):
        if view:
            to_ras = np.eye(4)
            to_ras[:3, :3] = _plane_across(grid, axis)
            slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), to_ras)
            view.UpdateMatrices()


def _spans(classes: np.ndarray) -> list[np.ndarray]:
    """The first and the last index of the structures along each axis, or of the whole array if there are none."""
    return [np.array([span.start, span.stop - 1]) for span in extent_or_all(classes)]


def face(grid: Grid, classes: np.ndarray) -> None:
    """Turn the views to the scan, and close in on the structures."""
    turn_to(grid)
    spans = _spans(classes)
    middle = [int(span.mean()) for span in spans]
    side_mm = 1.7 * max((np.ptp(span) + 1) * mm for span, mm in zip(spans, grid.spacing_mm, strict=True))
    for view in filter(None, _slice_nodes()):
        width, height, depth = view.GetFieldOfView()
        zoom = side_mm / min(width, height)
        view.SetFieldOfView(width * zoom, height * zoom, depth)
        view.JumpSliceByCentering(*_point_ras(grid, middle))


def refresh() -> None:
    """A view that moved while a scene was being opened draws segments where it lay before, until it is told again."""
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.Modified()


def jump_to(grid: Grid, index: Any) -> None:
    """Bring a voxel's slice into every view."""
    slicer.vtkMRMLSliceNode.JumpAllSlices(
        slicer.mrmlScene, *_point_ras(grid, index), slicer.vtkMRMLSliceNode.OffsetJumpSlice
    )


def jump_to_slice(grid: Grid, index: int, classes: np.ndarray) -> None:
    """The views across it go through the middle of the structures."""
    middle = [int(span.mean()) for span in _spans(classes)]
    middle[grid.slice_axis] = index
    jump_to(grid, middle)
