"""Segments to and from arrays."""

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from ConformalSegApp.scene.arrays import fill, grid_of, grid_of_image, to_ras, voxels_of
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.scan import Grid

LABELMAP, SURFACE = "Binary labelmap", "Closed surface"
FROM_ESTIMATE = "ConformalSeg.FromEstimate"  # a tag of each segment that began as a model's estimate
ESTIMATE, READERS = "estimate", "reader"  # a segment's ID is its structure's name and one of these, or a bound's side
EDIT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
)


def add(node: Any, key: str, grid: Grid, title: str, terminology: str) -> None:
    """An empty segment."""
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(to_ras(grid))
    segment = slicer.vtkSegment()
    segment.SetName(title)
    segment.SetTerminology(terminology)
    segment.SetTag(FROM_ESTIMATE, "1")
    segment.AddRepresentation(LABELMAP, image)
    node.GetSegmentation().AddSegment(segment, key)


def set_voxels(node: Any, key: str, voxels: np.ndarray, grid: Grid) -> None:
    """The views notice this only once the display node is modified."""
    node.GetSegmentation().SeparateSegmentLabelmap(key)  # saving a scene merges segments into shared layers
    segment = node.GetSegmentation().GetSegment(key)
    segment.SetLabelValue(1)
    image = segment.GetRepresentation(LABELMAP)
    image.SetImageToWorldMatrix(to_ras(grid))
    fill(image, voxels)


def voxels_on(grid: Grid, segment: Any) -> np.ndarray | None:
    """None if the segment does not lie on the grid."""
    image = segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty():
        return np.zeros(grid.shape, bool)
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return placed(voxels_of(image) == segment.GetLabelValue(), grid_of_image(image, matrix), grid, cropped=True)


def matching_segments(node: Any, model: Description) -> list[str]:
    """The ID of each structure's segment: the one whose name or ID is the structure's, or another tool's for it."""
    segmentation, names = node.GetSegmentation(), model.structure_names
    found: dict[int | None, list[str]] = {}
    for key in segmentation.GetSegmentIDs():
        titles = (
            segmentation.GetSegment(key).GetName(),
            key,
            key.removesuffix(f"_{ESTIMATE}"),
            key.removesuffix(f"_{READERS}"),
        )
        numbers = (model.anatomy.structure_number(names, title) for title in titles)
        found.setdefault(next(filter(None, numbers), None), []).append(key)
    for number, name in enumerate(names, 1):
        if len(keys := found.get(number, [])) != 1:
            text = _("{node} has {count} segments named {name}. Give it exactly one, which may be empty.")
            raise InputError(text.format(node=node.GetName(), count=len(keys), name=name))
    return [found[number][0] for number in range(1, len(names) + 1)]


def classes_of(node: Any, volume: Any, model: Description) -> np.ndarray:
    """Slicer resamples the segments to the volume, through any transforms."""
    classes = np.zeros(volume.GetImageData().GetDimensions()[::-1], np.uint8)
    for number, key in enumerate(matching_segments(node, model), 1):
        image = node.GetSegmentation().GetSegment(key).GetRepresentation(LABELMAP)
        if image is not None and image.IsEmpty():
            continue
        inside = slicer.util.arrayFromSegmentBinaryLabelmap(node, key, volume) > 0
        if classes[inside].any():
            text = _("In {node}, {name} overlaps another structure. Give each voxel to one.")
            raise InputError(text.format(node=node.GetName(), name=model.structure_names[number - 1]))
        classes[inside] = number
    return classes


def classes_on(grid: Grid, node: Any, volume: Any, model: Description) -> np.ndarray:
    """The same, in the axis order of a grid that the volume lies on."""
    classes = placed(classes_of(node, volume, model), grid_of(volume), grid)
    assert classes is not None
    return classes


def began_as_estimate(node: Any, model: Description) -> bool:
    return any(node.GetSegmentation().GetSegment(key).HasTag(FROM_ESTIMATE) for key in matching_segments(node, model))
