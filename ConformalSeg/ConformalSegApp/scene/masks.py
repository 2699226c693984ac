"""The masks as label maps and as one segmentation, and the watch for a user's edits to them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from ConformalSegApp.scene import segments, style
from ConformalSegApp.scene.arrays import grid_of, set_voxels, voxels_of
from ConformalSegApp.scene.outlines import smooth_surface
from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegApp.scene.segments import ESTIMATE, LABELMAP, READERS, SURFACE
from ConformalSegLib.description import Description
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.result import Masks, Result
from ConformalSegLib.scan import Grid

SEGMENTATION = "segmentation"
EDITS = "ConformalSeg.Edits"  # the record's references to what the user has taken over


@dataclass(frozen=True, eq=False)
class Frame:
    """What is on view. A cine's frames other than its two phases have only `classes`, the estimate."""

    classes: np.ndarray
    place: int | None = None  # in the result
    masks: Masks | None = None
    readers: np.ndarray | None = None  # the reader's classes, if they are not the estimate


class MaskNodes:
    def __init__(
        self,
        nodes: OwnedNodes,
        model: Description,
        grid: Grid,
        on_edit: Callable[[], None],
        on_correction: Callable[[int, Any], None],
    ) -> None:
        """`on_correction` gets the place and the segmentation when the user has redrawn a phase's outline in it."""
        self._nodes, self._model, self._grid = nodes, model, grid
        self._on_edit, self._on_correction = on_edit, on_correction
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

    def draw(self, frame: Frame, result: Result) -> None:
        """Masks that are drawn anew, in place of edited ones, are not on view."""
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

    def edits(self) -> list[Any]:
        record = self._nodes.record
        references = (
            record.GetNthNodeReference(EDITS, index) for index in range(record.GetNumberOfNodeReferences(EDITS))
        )
        return [node for node in references if node]

    def remember(self, edits: Sequence[Any]) -> None:
        """Note nodes of the user's that must not be on view beside this result's guarantee."""
        for node in edits:
            if node not in self.edits():
                self._nodes.record.AddNodeReferenceID(EDITS, node.GetID())
            self._observers.addObserver(node, node.DisplayModifiedEvent, lambda *_arguments: self._on_edit())

    def release_edits(self) -> None:
        """Let go of each node whose voxels are no longer those that were drawn."""
        touched, self._touched = self._touched, set()
        for role in [role for role in touched if self._nodes.get(role) and self._differs(role)]:
            if role == SEGMENTATION and self._is_corrected():
                self._pass_on_correction()
            else:
                self._give_away(role)

    def _final_keys(self) -> list[str]:
        """Of the segments that the numbers count."""
        assert self._drawn is not None
        kind = ESTIMATE if self._drawn.readers is None else READERS
        return [f"{name}_{kind}" for name in self._model.structure_names]

    def _is_corrected(self) -> bool:
        """Painting one segment erases the others there. So where another has grown, it is that one that was edited."""
        segmentation, final = self.segmentation.GetSegmentation(), self._final_keys()
        assert self._drawn is not None
        if self._drawn.place is None or set(segmentation.GetSegmentIDs()) != self._arrays.keys():
            return False
        now = {key: segments.voxels_on(self._grid, segmentation.GetSegment(key)) for key in self._arrays}
        grown = [key for key, voxels in now.items() if voxels is None or (voxels > self._arrays[key]).any()]
        changed = [key for key in final if not np.array_equal(now[key], self._arrays[key])]  # type: ignore[arg-type]
        return bool(changed) and set(grown) <= set(final)

    def _pass_on_correction(self) -> None:
        assert self._drawn is not None and self._drawn.place is not None
        node = self._let_go(SEGMENTATION)
        for key in self._arrays.keys() - self._final_keys():
            node.GetSegmentation().RemoveSegment(key)
        self._on_correction(self._drawn.place, node)

    def _let_go(self, role: str) -> Any:
        node = self._nodes.give_away(role)
        if role == SEGMENTATION:
            node.GetDisplayNode().SetPreferredDisplayRepresentationName2D(LABELMAP)
            node.RemoveClosedSurfaceRepresentation()
        return node

    def _give_away(self, role: str) -> None:
        node = self._let_go(role)
        node.SetName(slicer.mrmlScene.GenerateUniqueName(style.edited_name(node.GetName())))
        if role == SEGMENTATION:
            for segment in map(node.GetSegmentation().GetSegment, node.GetSegmentation().GetSegmentIDs()):
                segment.SetName(style.edited_name(segment.GetName()))
        elif node.IsA("vtkMRMLLabelMapVolumeNode") and node.GetDisplayNode():
            node.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeLabels")
        self.remember([node])

    def _segments(self, frame: Frame, known: dict[str, np.ndarray] | None = None) -> dict[str, np.ndarray]:
        """Those that are counted come first, as the Segment Editor selects the first."""
        arrays: dict[str, np.ndarray] = {}
        numbered = list(enumerate(self._model.structure_names, 1))
        if frame.readers is not None:
            arrays |= {f"{name}_{READERS}": frame.readers == number for number, name in numbered}
        for number, name in numbered:
            key = f"{name}_{ESTIMATE}"
            arrays[key] = known[key] if known else frame.classes == number
        return arrays | _bounds(frame)

    def _label_maps(self, frame: Frame) -> dict[str, np.ndarray]:
        """Upper masks overlap, so each bound has a map of its own."""
        return {ESTIMATE: self._model.labels_of(frame.classes), **_bounds(frame)}

    def _draw_segments(self, before: dict[str, np.ndarray], result: Result) -> None:
        suffix = _("masks") if result.applicable else style.mask_name("", ESTIMATE, result)
        node = self._nodes.ensure(SEGMENTATION, "vtkMRMLSegmentationNode", suffix, self._set_up_segmentation)
        segmentation = node.GetSegmentation()
        unchanged = {key for key, voxels in self._arrays.items() if before.get(key) is voxels}
        kept = {key: surface for key, surface in self._surfaces.items() if key in unchanged}
        self._surfaces = {key: kept.get(key) or smooth_surface(mask, self._grid) for key, mask in self._arrays.items()}
        with slicer.util.NodeModify(node):
            segmentation.RemoveRepresentation(SURFACE)  # or Slicer would convert each new segment in its own way
            present = set(segmentation.GetSegmentIDs())
            for key in present - self._arrays.keys():
                segmentation.RemoveSegment(key)
            for key, voxels in self._arrays.items():
                name, _separator, kind = key.rpartition("_")
                if key not in present:
                    title = style.mask_name(name, kind, result)
                    segments.add(node, key, self._grid, title, style.terminology(self._model, name))
                if key not in present or key not in unchanged:
                    segments.set_voxels(node, key, voxels, self._grid)
            segmentation.ReorderSegments(list(self._arrays))
            for key, surface in self._surfaces.items():
                segmentation.GetSegment(key).AddRepresentation(SURFACE, surface)
        node.GetDisplayNode().Modified()  # the views do not notice that a representation was filled in place

    def _set_up_segmentation(self, node: Any) -> None:
        self._nodes.lay_on_scan(node)
        node.GetDisplayNode().SetPreferredDisplayRepresentationName2D(SURFACE)
        self._watch(SEGMENTATION, node, *segments.EDIT_EVENTS)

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
            not np.array_equal(segments.voxels_on(self._grid, segmentation.GetSegment(key)), voxels)  # type: ignore[arg-type]
            for key, voxels in self._arrays.items()
        )


def _bounds(frame: Frame) -> dict[str, np.ndarray]:
    sides = {"lower": frame.masks.lower, "upper": frame.masks.upper} if frame.masks else {}
    return {f"{name}_{side}": mask for side, masks in sides.items() for name, mask in masks.items()}
