"""A user's segmentation node as class numbers on a scan's grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ConformalSegLib.anatomy.structures import Structure, plain_name
from ConformalSegLib.errors import InputError

LABELMAP, SURFACE = "Binary labelmap", "Closed surface"
FROM_ESTIMATE = "ConformalSeg.FromEstimate"  # a tag of each segment that began as a model's estimate


def matching_segments(node: Any, structures: Sequence[Structure]) -> list[str]:
    """The ID of each structure's segment: the one whose name or ID is the structure's, or is that with "estimate"."""
    segmentation, found = node.GetSegmentation(), []
    names = {key: (key, segmentation.GetSegment(key).GetName()) for key in segmentation.GetSegmentIDs()}
    for structure in structures:
        wanted = {structure.name.casefold(), f"{structure.name}_estimate".casefold()}
        keys = [key for key, both in names.items() if wanted & {plain_name(name).casefold() for name in both}]
        if len(keys) != 1:
            text = _("{node} has {count} segments named {name}. Give it exactly one, which may be empty.")
            raise InputError(text.format(node=node.GetName(), count=len(keys), name=structure.name))
        found += keys
    return found


def classes_of(node: Any, volume: Any, structures: Sequence[Structure]) -> np.ndarray:
    """Slicer resamples the segments to the volume, through any transforms."""
    classes = np.zeros(volume.GetImageData().GetDimensions()[::-1], np.uint8)
    for number, key in enumerate(matching_segments(node, structures), 1):
        image = node.GetSegmentation().GetSegment(key).GetRepresentation(LABELMAP)
        if image is not None and image.IsEmpty():
            continue
        inside = slicer.util.arrayFromSegmentBinaryLabelmap(node, key, volume) > 0
        if classes[inside].any():
            text = _("In {node}, {name} overlaps another structure. Give each voxel to one.")
            raise InputError(text.format(node=node.GetName(), name=structures[number - 1].name))
        classes[inside] = number
    return classes


def began_as_estimate(node: Any, structures: Sequence[Structure]) -> bool:
    return any(
        node.GetSegmentation().GetSegment(key).HasTag(FROM_ESTIMATE) for key in matching_segments(node, structures)
    )
