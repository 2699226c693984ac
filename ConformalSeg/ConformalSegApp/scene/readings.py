"""The results that are alive in the scene, for the panel and the console alike."""

import functools
import logging
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk

from ConformalSegApp.runtime.timers import single_shot
from ConformalSegApp.scene import editor, layers, views
from ConformalSegApp.scene.controls import CONTROLS, Controls
from ConformalSegApp.scene.reading import Correction, Reading
from ConformalSegApp.scene.scans import OUTPUT
from ConformalSegApp.scene.storage import Stored
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference import cine
from ConformalSegLib.prediction import CinePrediction
from ConformalSegLib.reviewing.review import Review

LAST = -10.0  # an observer's priority: Slicer's own finish opening a scene first
SCAN_CLASSES = ("vtkMRMLScalarVolumeNode", "vtkMRMLMultiVolumeNode")


class Readings:
    def __init__(self) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._alive: list[Reading] = []
        self._backgrounds: dict[Any, str | None] = {}  # of each view that is watched, by its composite node
        self._faced: Any = None  # the scan that the views were last turned to, while it is on view
        self._view_timer = single_shot(self._follow_background)
        self._editor_timer = single_shot(self._guard_editor)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.EndImportEvent, self._restore, LAST)
        scene.AddObserver(scene.StartCloseEvent, lambda *_arguments: self._forget(self._alive))
        scene.AddObserver(scene.NodeRemovedEvent, self._node_removed)
        scene.AddObserver(scene.NodeAddedEvent, self._node_added)
        for composite in layers.composites():
            self._watch_view(composite)
        for parameters in slicer.util.getNodesByClass(editor.PARAMETERS):
            self._watch_editor(parameters)
        self._restore()

    def __iter__(self) -> Iterator[Reading]:
        return iter(self._alive)

    def of(self, volume: Any) -> Reading | None:
        return next((reading for reading in self._alive if volume and reading.source is volume), None)

    def replace(self, sources: list[Any], stored: Stored, theirs: list[Any], **levels: Any) -> Reading:
        """Show a new result in place of the scan's earlier one, whose other `Controls` than `levels` it keeps.

        `theirs` are the user's masks, which must not be on view beside its guarantee.
        """
        about = stored.model.description
        controls = Controls(**levels, structure=about.anatomy.main_structure(about.structure_names))
        review = Review()
        set_aside: list[Correction] = []
        if earlier := self.of(sources[0]):
            earlier.settle()
            if earlier.result.model.structure_names == about.structure_names:
                controls = replace(earlier.controls, **levels)
                stored = _keeping_confirmation(earlier, stored)
                review, set_aside = _still_fitting(earlier, stored)
            self._alive.remove(earlier)
            theirs = [*earlier.remove(carried_over=earlier.review.places_kept_in(review)), *theirs]
        reading = self.add(sources, stored, controls, review, theirs)
        reading.set_aside = set_aside
        return reading

    def add(
        self, sources: list[Any], stored: Stored, controls: Controls, review: Review, theirs: Sequence[Any] = ()
    ) -> Reading:
        """Show a result of a scan that has none."""
        reading = Reading.create(sources, stored, replace(controls, frame=stored.frames[0]), review)
        reading.masks.remember(theirs)
        self._keep_alive(reading)
        self.show_only(reading)
        return reading

    def show_only(self, shown: Reading | None) -> None:
        """One scan's masks must never lie over another scan."""
        for reading in self._alive:
            if reading is not shown:
                reading.hide()
        if shown:
            self._show(shown)
        self._changed()

    def put_on_view(self, volume: Any) -> None:
        """With its result, if it has one."""
        if volume is not self.volume_on_view():
            slicer.util.setSliceViewerLayers(background=volume)
        self._follow_background()

    def is_on_view(self, reading: Reading) -> bool:
        """Whether the Red view shows its scan, or one of its own volumes."""
        background = self._background_node()
        return self._red is None or (background is not None and background in reading.display.own_nodes)

    def volume_on_view(self) -> Any:
        """The scan behind the Red view, if the panel can offer it; for the second volume of a pair, its first."""
        volume = self._background_node()
        if volume is None or volume.GetClassName() not in SCAN_CLASSES or volume.GetAttribute(OUTPUT):
            return None
        return next((each.source for each in self._alive if each.is_shown and volume in each.sources), volume)

    def remove(self, volume: Any, carried_over: Container[int] = ()) -> None:
        if reading := self.of(volume):
            self._alive.remove(reading)
            reading.remove(carried_over)
            self._changed()

    def remove_unreviewed(self, volume: Any) -> None:
        """After a run that failed, which must not cost a reader their corrections or their signature."""
        if reading := self.of(volume):
            reading.settle()
            if reading.review.is_empty and not reading.corrections.problems:
                self.remove(volume)

    def _keep_alive(self, reading: Reading) -> None:
        reading.on_change = self._changed
        self._alive.append(reading)

    def _show(self, reading: Reading) -> None:
        reading.show()
        if self._faced is not reading.source:
            self._faced = reading.source
            reading.face()

    @property
    def _red(self) -> Any:
        return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")

    def _background_node(self) -> Any:
        return slicer.mrmlScene.GetNodeByID(self._red.GetBackgroundVolumeID() or "") if self._red else None

    def _watch_view(self, composite: Any) -> None:
        """Segmentations are drawn over whatever scan a view shows, so a result comes and goes with its own."""
        self._backgrounds[composite] = None
        composite.AddObserver(vtk.vtkCommand.ModifiedEvent, self._view_modified)

    def _watch_editor(self, parameters: Any) -> None:
        parameters.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_arguments: self._editor_timer.start(0))

    def _guard_editor(self) -> None:
        places = ((each.corrections, each.corrections.open_place) for each in self._alive)
        editor.let_go_of_hidden([corrections.node(place) for corrections, place in places if place is not None])

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_added(self, _scene: Any, _event: Any, node: Any) -> None:
        if node.IsA(editor.PARAMETERS):
            self._watch_editor(node)
        if node.IsA("vtkMRMLSliceCompositeNode"):
            self._watch_view(node)
        if node.IsA("vtkMRMLSliceCompositeNode") or node.IsA("vtkMRMLAbstractViewNode"):
            self._view_timer.start(0)

    def _view_modified(self, composite: Any, _event: Any) -> None:
        if composite.GetBackgroundVolumeID() != self._backgrounds[composite]:
            self._backgrounds[composite] = composite.GetBackgroundVolumeID()
            self._view_timer.start(0)
            if (faced := self.of(self._faced)) and not self.is_on_view(faced):
                self._faced = None

    def _follow_background(self) -> None:
        views.refresh()
        for reading in self._alive:
            if not self.is_on_view(reading):
                reading.hide()
        current = self.of(self.volume_on_view())
        if current and not current.shows_edits and not (current.is_shown and self._faced is current.source):
            self._show(current)
        self._changed()

    def _changed(self) -> None:
        for reading in self._alive:
            if reading.is_shown:
                reading.display.keep_off_other_scans()
        for listener in self.listeners:
            listener()
        self._guard_editor()

    def _forget(self, gone: list[Reading]) -> None:
        for reading in gone:
            reading.close()
        self._alive = [reading for reading in self._alive if reading not in gone]
        self._changed()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_removed(self, _scene: Any, _event: Any, node: Any) -> None:
        if node.IsA("vtkMRMLSegmentationNode") and node.GetAttribute(OUTPUT):
            self._view_timer.start(0)
        if gone := [reading for reading in self._alive if reading.nodes.record.GetScene() is None]:
            self._forget(gone)

    def _restore(self, *_arguments: Any) -> None:
        known = [reading.nodes.record for reading in self._alive]
        for record in slicer.util.getNodesByClass("vtkMRMLTextNode"):
            if record.GetAttribute(CONTROLS) and record not in known:
                try:
                    self._keep_alive(Reading.restore(record))
                except InputError as error:
                    logging.error("%s Its masks and tables are kept as they were saved.", error)
        self._faced = next((each.source for each in self._alive if each.is_shown), None)  # a scene has its own views
        self._view_timer.start(0)
        self._changed()


def _keeping_confirmation(earlier: Reading, stored: Stored) -> Stored:
    """Frames that the user has confirmed stay so, if they are the same frames of the same cine."""
    cycle, prediction = earlier.stored.cycle, stored.prediction
    if cycle and cycle.confirmed and earlier.is_current() and earlier.stored.frames == stored.frames:
        assert isinstance(prediction, CinePrediction)
        return replace(stored, prediction=cine.confirmed(prediction))
    return stored


def _still_fitting(earlier: Reading, stored: Stored) -> tuple[Review, list[Correction]]:
    """The earlier review, unsigned, with the corrections that are of the new estimates; and the other corrections."""
    before, now = ([volume.classes for volume in each.prediction.volumes] for each in (earlier.stored, stored))
    review = earlier.review.unsigned()
    if not earlier.is_current():
        return replace(review.confirming(False), corrected={}), []
    if len(before) != len(now) or not all(map(np.array_equal, before, now)):
        review = review.confirming(False)
    corrected, set_aside = {}, []
    current = [Correction(place, before[place], classes) for place, classes in review.corrected.items()]
    for each in (*earlier.set_aside, *current):
        if each.place < len(now) and np.array_equal(each.estimate, now[each.place]):
            corrected[each.place] = each.classes
        else:
            set_aside.append(each)
    return replace(review, corrected=corrected), set_aside


@functools.cache
def readings() -> Readings:
    return Readings()
