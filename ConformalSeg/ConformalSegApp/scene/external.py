"""Another tool's segmentations, for a model that has no network."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.scene import scans, segments
from ConformalSegApp.scene.arrays import grid_of
from ConformalSegApp.scene.owned import remove_node
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.cine import frame_option


def classes_of(model: Description, sources: Sequence[Any], segmentations: Sequence[Any]) -> list[np.ndarray]:
    """For each volume. All are in the axis order of the first."""
    if len(segmentations) != len(sources):
        raise InputError(_("Choose one segmentation for each volume."))
    if len(sources) > 1 and segmentations[0] is segmentations[1]:
        raise InputError(_("Both phases have the same segmentation. Choose each one's own."))
    for node in segmentations:
        if segments.began_as_estimate(node, model):
            text = _("{name} began as a ConformalSeg result. Choose the other tool's own.")
            raise InputError(text.format(name=node.GetName()))
    return [segments.classes_of(node, sources[0], model) for node in segmentations]


@contextmanager
def segmented_frames(model: Description, cine: Any, frames: Mapping[str, int | None]) -> Iterator[list[Any]]:
    """The two frames of a cine that the tool has segmented, as new volumes. They go again if the run fails."""
    scan, phases = scans.scan_of(cine), model.anatomy.phases
    model.anatomy.require_pairs(model.structure_names, f"{scan.source} is a cine")
    numbers = [frames.get(frame_option(phase)) or 0 for phase in phases]
    if len(set(numbers)) < len(phases) or not all(1 <= number <= len(scan.voxels) for number in numbers):
        text = _("Say which frame each segmentation is of: two different numbers from 1 to {count}.")
        raise InputError(text.format(count=len(scan.voxels)))
    volumes = []
    for phase, number in zip(phases, numbers, strict=True):
        volume = scans.add_scan(replace(scan.frame(number - 1), grid=grid_of(cine)), f"{scan.source} {phase}")
        volume.SetAndObserveTransformNodeID(cine.GetTransformNodeID())
        for name in (scans.DICOM_FOLDER, scans.DICOM_INSTANCES):
            volume.SetAttribute(name, scans.holder_of(cine).GetAttribute(name))
        volumes.append(volume)
    try:
        yield volumes
    except Exception:
        if cine.GetScene():
            slicer.util.setSliceViewerLayers(background=cine)
        for volume in volumes:
            remove_node(volume)
        raise
