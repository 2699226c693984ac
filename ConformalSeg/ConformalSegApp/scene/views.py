"""Turning and moving the slice views."""

from typing import Any

import numpy as np
import slicer

from ConformalSegApp.scene.arrays import LPS_RAS
from ConformalSegLib.scan import Grid

PRESETS = ("Sagittal", "Coronal", "Axial")  # by the axis of their normal
VIEWS = ("Red", "Green", "Yellow")


def _point_ras(grid: Grid, index: Any) -> np.ndarray:
    return (LPS_RAS @ grid.affine @ [*index[::-1], 1])[:3]


def face(volume: Any, grid: Grid, classes: np.ndarray) -> None:
    """Show the acquisition plane in the Red view and the other two across it, close around the structures."""
    nearest = int(np.abs(grid.direction[:, 2 - grid.slice_axis]).argmax())
    presets = [PRESETS[nearest], *(preset for preset in reversed(PRESETS) if preset != PRESETS[nearest])]
    profiles = [np.count_nonzero(classes, tuple({0, 1, 2} - {axis})) for axis in range(3)]
    spans = [
        np.flatnonzero(profile)[[0, -1]] if profile.any() else np.array([0, len(profile) - 1]) for profile in profiles
    ]
    middle = [int(span.mean()) for span in spans]
    side_mm = 1.7 * max((np.ptp(span) + 1) * mm for span, mm in zip(spans, grid.spacing_mm, strict=True))
    for name, preset in zip(VIEWS, presets, strict=True):
        if view := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode"):
            view.SetOrientation(preset)
            view.RotateToVolumePlane(volume)
            width, height, depth = view.GetFieldOfView()
            zoom = side_mm / min(width, height)
            view.SetFieldOfView(width * zoom, height * zoom, depth)
            view.JumpSliceByCentering(*_point_ras(grid, middle))


def jump_to(grid: Grid, index: Any) -> None:
    """Bring a voxel's slice into every view."""
    slicer.vtkMRMLSliceNode.JumpAllSlices(
        slicer.mrmlScene, *_point_ras(grid, index), slicer.vtkMRMLSliceNode.OffsetJumpSlice
    )


def shown_in(layer: str, node: Any) -> list[Any]:
    """The views' composite nodes that have this node as their "Foreground" or "Label"."""
    composites = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    return [each for each in composites if node and getattr(each, f"Get{layer}VolumeID")() == node.GetID()]


def take_off(layer: str, node: Any) -> None:
    for composite in shown_in(layer, node):
        getattr(composite, f"Set{layer}VolumeID")(None)
    _update_legend(node)


def show_layers(background: Any, heat_map: Any, heat_map_on: bool) -> None:
    take_off("Foreground", None if heat_map_on else heat_map)
    overlay = {"foreground": heat_map, "foregroundOpacity": 0.75} if heat_map_on else {}
    slicer.util.setSliceViewerLayers(background=background or "keep-current", **overlay)
    _update_legend(heat_map)


def _update_legend(volume: Any) -> None:
    """A legend follows the layers by itself only when the user changes them."""
    if volume and (legend := slicer.modules.colors.logic().GetColorLegendDisplayNode(volume)):
        legend.Modified()
