"""The results that are alive in the scene, for the panel and the console alike."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import slicer
import vtk

from ConformalSegApp.runtime.timers import single_shot
from ConformalSegApp.scene.reading import CONTROLS, Reading
from ConformalSegApp.scene.scans import OUTPUT
from ConformalSegLib.errors import InputError


class Readings:
    def __init__(self) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._alive: list[Reading] = []
        self._red: Any = None
        self._background: str | None = None
        self._view_timer = single_shot(self._background_changed)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.EndImportEvent, self._restore)
        scene.AddObserver(scene.StartCloseEvent, lambda *_arguments: self._forget(self._alive))
        scene.AddObserver(scene.NodeRemovedEvent, self._node_removed)
        self._restore()

    def of(self, volume: Any) -> Reading | None:
        return next((reading for reading in self._alive if volume and reading.source is volume), None)

    def add(self, reading: Reading) -> None:
        reading.on_change = self._changed
        self._alive.append(reading)

    def show_only(self, shown: Reading | None) -> None:
        """One scan's masks must never lie over another scan."""
        for reading in self._alive:
            if reading is not shown:
                reading.hide()
        if shown:
            shown.show()
        self._changed()

    def volume_on_view(self) -> Any:
        """The scan behind the Red view; for the second volume of a pair on view, its first."""
        volume = slicer.mrmlScene.GetNodeByID(self._red.GetBackgroundVolumeID() or "") if self._red else None
        if volume is None or volume.GetClassName() != "vtkMRMLScalarVolumeNode" or volume.GetAttribute(OUTPUT):
            return None
        return next((each.source for each in self._alive if each.is_shown and volume in each.sources), volume)

    def remove(self, volume: Any) -> None:
        if reading := self.of(volume):
            self._alive.remove(reading)
            reading.remove()
            self._changed()

    def _watch_view(self) -> None:
        """Segmentations are drawn over whatever scan a view shows, so a result comes and goes with its own."""
        red = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
        if red is not self._red:
            self._red = red
            if red:
                red.AddObserver(vtk.vtkCommand.ModifiedEvent, self._view_modified)

    def _view_modified(self, red: Any, _event: Any) -> None:
        if red.GetBackgroundVolumeID() != self._background:
            self._background = red.GetBackgroundVolumeID()
            self._view_timer.start(0)

    def _background_changed(self) -> None:
        if volume := self.volume_on_view():
            for reading in self._alive:
                if volume not in reading.sources:
                    reading.hide()
                elif reading.source is volume and not reading.is_shown and not reading.shows_edits:
                    reading.show()
            self._changed()

    def _changed(self) -> None:
        self._watch_view()
        for listener in self.listeners:
            listener()

    def _forget(self, gone: list[Reading]) -> None:
        for reading in gone:
            reading.close()
        self._alive = [reading for reading in self._alive if reading not in gone]
        self._changed()

    def _node_removed(self, *_arguments: Any) -> None:
        if gone := [reading for reading in self._alive if reading.nodes.record.GetScene() is None]:
            self._forget(gone)

    def _restore(self, *_arguments: Any) -> None:
        known = [reading.nodes.record for reading in self._alive]
        for record in slicer.util.getNodesByClass("vtkMRMLTextNode"):
            if record.GetAttribute(CONTROLS) and record not in known:
                try:
                    self.add(Reading.restore(record))
                except InputError as error:
                    logging.error("%s Its masks and tables are kept as they were saved.", error)
        self._changed()


@functools.cache
def readings() -> Readings:
    return Readings()
