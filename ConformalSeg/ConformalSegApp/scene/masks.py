"""The masks as label maps and as one segmentation, and the watch for a user's edits to them."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from ConformalSegApp.scene import style
from ConformalSegApp.scene.arrays import fill, grid_of, grid_of_image, set_voxels, to_ras, voxels_of
from ConformalSegApp.scene.outlines import smooth_surface
from ConformalSegApp.scene.owned import SOURCE, OwnedNodes
from ConformalSegApp.scene.segments import FROM_ESTIMATE, LABELMAP, SURFACE
from ConformalSegLib.description import Description
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.result import Masks, Result
from ConformalSegLib.scan import Grid

SEGMENTATION, ESTIMATE = "segmentation", "estimate"
EDITS = "ConformalSeg.Edits"  # the record's references to what the user has taken over


@dataclass(frozen=True, eq=False)
class Frame:
    """What is on view. A cine's frames other than its two phases have no `masks`."""

    classes: np.ndarray
    masks: Masks | None


class MaskNodes:
    def __init__(self, nodes: OwnedNodes, model: Description, grid: Grid, on_edit: Callable[[], None]) -> None:
        self._nodes, self._model, self._grid, self._on_edit = nodes, model, grid, on_edit
        self._drawn: Frame | None = None
        self._arrays: dict[str, np.ndarray] = {}  # by segment ID
        self._surfaces: dict[str, Any] = {}
        self._touched: set[str] = set()  # roles that something else has written to
        self._observers = slicer.util.VTKObservationMixin()
        self._drawing = False

    @property
    def segmentation(self) -> Any:
        return self._nodes.get(SEGMENTATION)

    @property
    def is_shown(self) -> bool:
        return bool(self.segmentation and self.segmentation.GetDisplayVisibility())

    def label_map(self, name: str = ESTIMATE) -> Any:
        """The estimate's, or a bound's by a name such as `fluid_lower`."""
        return self._nodes.get(name)

    def close(self) -> None:
        self._observers.removeObservers()

    def adopt(self, frame: Frame) -> None:
        """Take up nodes from a saved scene, which showed this frame. Those that were edited go to the user."""
        self._drawn, self._arrays = frame, self._segments(frame)
        self._touched = {SEGMENTATION, *self._label_maps(frame)}
        self.remember(self.edits())
        self.release_edits()
        for role in (SEGMENTATION, *self._label_maps(frame)):
            self._nodes.remove(role)

    def draw(self, frame: Frame, result: Result) -> bool:
        """Says whether the masks are on view. Those drawn anew, in place of edited ones, are not."""
        self.release_edits()
        visible = self.is_shown
        before, same_estimate = self._arrays, self._drawn is not None and self._drawn.classes is frame.classes
        self._arrays = self._segments(frame, before if same_estimate else {})
        with self._ours():
            self._draw_segments(before, result)
            label_maps = self._label_maps(frame)
            for role in self._label_maps(self._drawn).keys() - label_maps.keys() if self._drawn else ():
                self._nodes.remove(role)
            for role, voxels in label_maps.items():
                if not (role == ESTIMATE and same_estimate and self._nodes.get(role)):
                    suffix = style.mask_name(*role.rpartition("_")[::2], result)
                    set_up = functools.partial(self._set_up_label_map, role)
                    set_voxels(
                        self._nodes.ensure(role, "vtkMRMLLabelMapVolumeNode", suffix, set_up), voxels, self._grid
                    )
        self._drawn = frame
        self.segmentation.SetDisplayVisibility(visible)
        return visible

    def copy_for_editing(self) -> Any:
        """A segmentation of the estimate that is the user's from the start."""
        node = self._nodes.ensure("copy", "vtkMRMLSegmentationNode", "", self._set_up_geometry)
        for index, name in enumerate(self._model.structure_names):
            segment = self._add_segment(node, name, name, name)
            fill(segment.GetRepresentation(LABELMAP), self._arrays[f"{name}_{ESTIMATE}"])
            segment.SetColor(style.structure_colour(index))
        node.SetName(self._nodes.name(_("copy")))
        return self._give_away("copy")

    def edits(self) -> list[Any]:
        record = self._nodes.record
        references = (
            record.GetNthNodeReference(EDITS, index) for index in range(record.GetNumberOfNodeReferences(EDITS))
        )
        return [node for node in references if node]

    def remember(self, edits: list[Any]) -> None:
        """Note nodes of the user's that must not be on view beside this result's guarantee."""
        for node in edits:
            if node not in self.edits():
                self._nodes.record.AddNodeReferenceID(EDITS, node.GetID())
            self._observers.addObserver(node, node.DisplayModifiedEvent, lambda *_arguments: self._on_edit())

    def release_edits(self) -> None:
        """Hand the user each node whose voxels are no longer the model's."""
        touched, self._touched = self._touched, set()
        for role in [role for role in touched if self._nodes.get(role) and self._differs(role)]:
            self._give_away(role)

    def _give_away(self, role: str) -> Any:
        node = self._nodes.give_away(role)
        node.SetName(slicer.mrmlScene.GenerateUniqueName(style.edited_name(node.GetName())))
        if role == SEGMENTATION:
            node.GetDisplayNode().SetPreferredDisplayRepresentationName2D(LABELMAP)
            node.RemoveClosedSurfaceRepresentation()
            for segment in map(node.GetSegmentation().GetSegment, node.GetSegmentation().GetSegmentIDs()):
                segment.SetName(style.edited_name(segment.GetName()))
        elif node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetDisplayNode():
            node.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeLabels")
        self.remember([node])
        return node

    def _segments(self, frame: Frame, known: dict[str, np.ndarray] | None = None) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for number, name in enumerate(self._model.structure_names, 1):
            if frame.masks and frame.masks.lower:
                arrays |= {f"{name}_upper": frame.masks.upper[name], f"{name}_lower": frame.masks.lower[name]}
            key = f"{name}_{ESTIMATE}"
            arrays[key] = known[key] if known else frame.classes == number
        return arrays

    def _label_maps(self, frame: Frame) -> dict[str, np.ndarray]:
        """Upper masks overlap, so each bound has a map of its own."""
        sides = {"lower": frame.masks.lower, "upper": frame.masks.upper} if frame.masks else {}
        bounds = {f"{name}_{side}": mask for side, masks in sides.items() for name, mask in masks.items()}
        return {ESTIMATE: self._model.labels_of(frame.classes), **bounds}

    def _draw_segments(self, before: dict[str, np.ndarray], result: Result) -> None:
        suffix = _("masks") if result.applicable else _("estimate, NOT APPLICABLE")
        node = self._nodes.ensure(SEGMENTATION, "vtkMRMLSegmentationNode", suffix, self._set_up_segmentation)
        segmentation = node.GetSegmentation()
        self._surfaces = {
            key: self._surfaces[key]
            if before.get(key) is voxels and key in self._surfaces
            else smooth_surface(voxels, self._grid)
            for key, voxels in self._arrays.items()
        }
        with slicer.util.NodeModify(node):
            segmentation.RemoveRepresentation(SURFACE)  # or Slicer would convert each new segment in its own way
            present = set(segmentation.GetSegmentIDs())
            for key in present - self._arrays.keys():
                segmentation.RemoveSegment(key)
            for key, voxels in self._arrays.items():
                name, _separator, kind = key.rpartition("_")
                if key not in present:
                    self._add_segment(node, key, style.mask_name(name, kind, result), name)
                elif before.get(key) is voxels:
                    continue
                segmentation.SeparateSegmentLabelmap(key)  # saving a scene merges segments into shared layers
                segment = segmentation.GetSegment(key)
                segment.SetLabelValue(1)
                image = segment.GetRepresentation(LABELMAP)
                image.SetImageToWorldMatrix(to_ras(self._grid))
                fill(image, voxels)
            for key, surface in self._surfaces.items():
                segmentation.GetSegment(key).AddRepresentation(SURFACE, surface)
        node.GetDisplayNode().Modified()  # the views do not notice that a representation was filled in place

    def _add_segment(self, node: Any, key: str, title: str, structure: str) -> Any:
        image = slicer.vtkOrientedImageData()
        image.SetImageToWorldMatrix(to_ras(self._grid))
        segment = slicer.vtkSegment()
        segment.SetName(title)
        segment.SetTerminology(style.terminology(self._model, structure))
        segment.SetTag(FROM_ESTIMATE, "1")
        segment.AddRepresentation(LABELMAP, image)
        node.GetSegmentation().AddSegment(segment, key)
        return segment

    def _set_up_geometry(self, node: Any) -> None:
        node.CreateDefaultDisplayNodes()
        if source := self._nodes.record.GetNodeReference(SOURCE):
            node.SetReferenceImageGeometryParameterFromVolumeNode(source)
            node.SetAndObserveTransformNodeID(source.GetTransformNodeID())

    def _set_up_segmentation(self, node: Any) -> None:
        self._set_up_geometry(node)
        node.GetDisplayNode().SetPreferredDisplayRepresentationName2D(SURFACE)
        events = slicer.vtkSegmentation
        self._watch(SEGMENTATION, node, events.SourceRepresentationModified, events.SegmentAdded, events.SegmentRemoved)

    def _set_up_label_map(self, role: str, node: Any) -> None:
        style.colour_label_map(self._nodes, node, self._model, role.rpartition("_")[2])
        self._watch(role, node, node.ImageDataModifiedEvent, vtk.vtkCommand.ModifiedEvent)

    def _watch(self, role: str, node: Any, *events: int) -> None:
        def touched(caller: Any, _event: Any) -> None:
            if not self._drawing and caller is self._nodes.get(role):
                self._touched.add(role)
                self._on_edit()

        for event in events:
            self._observers.addObserver(node, event, touched)

    @contextmanager
    def _ours(self) -> Iterator[None]:
        self._drawing = True
        try:
            yield
        finally:
            self._drawing = False

    def _differs(self, role: str) -> bool:
        assert self._drawn is not None
        node = self._nodes.get(role)
        if role != SEGMENTATION:
            image = node.GetImageData()
            actual = image and placed(voxels_of(image), grid_of(node), self._grid)
            return actual is None or not np.array_equal(actual, self._label_maps(self._drawn)[role])
        segmentation = node.GetSegmentation()
        return set(segmentation.GetSegmentIDs()) != self._arrays.keys() or any(
            not np.array_equal(segment_voxels(segmentation.GetSegment(key), self._grid), voxels)  # type: ignore[arg-type]
            for key, voxels in self._arrays.items()
        )


def segment_voxels(segment: Any, grid: Grid) -> np.ndarray | None:
    """None if the segment does not lie on the grid."""
    image = segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty():
        return np.zeros(grid.shape, bool)
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return placed(voxels_of(image) == segment.GetLabelValue(), grid_of_image(image, matrix), grid, cropped=True)
