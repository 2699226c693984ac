"""The nodes that a result was measured on, and the watch on them."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from ConformalSegApp.scene.owned import SOURCE, OwnedNodes
from ConformalSegApp.scene.scans import browser_of, change_stamp, holder_of
from ConformalSegApp.scene.storage import Stored


class Sources:
    def __init__(
        self, nodes: OwnedNodes, stored: Stored, on_change: Callable[[], None], on_frame: Callable[[int], None]
    ) -> None:
        self._owned, self._stored, self._on_change, self._on_frame = nodes, stored, on_change, on_frame
        self._stamp: object = None  # of the nodes, when they were last compared with what was measured
        self._matches = True
        self._observers = slicer.util.VTKObservationMixin()
        for source in filter(None, self.nodes):
            for event in (source.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent, source.ImageDataModifiedEvent):
                self._observers.addObserver(source, event, self._changed)
        if browser := self.browser:
            self._observers.addObserver(browser, vtk.vtkCommand.ModifiedEvent, self._played)
            self._observers.addObserver(holder_of(self.nodes[0]), vtk.vtkCommand.ModifiedEvent, self._changed)

    @property
    def nodes(self) -> list[Any]:
        """The volume, or both of a pair. One that was deleted is None."""
        count = 1 if self._stored.cycle else len(self._stored.scans)
        return [self._owned.record.GetNthNodeReference(SOURCE, index) for index in range(count)]

    @property
    def browser(self) -> Any:
        return browser_of(self.nodes[0]) if self._stored.cycle and self.nodes[0] else None

    def showing(self, frame: int) -> Any:
        """The node that shows this frame, counted from 1."""
        return self.nodes[min(frame, len(self.nodes)) - 1]

    def are_current(self, compare_anew: bool = False) -> bool:
        """Whether they still have the voxels and the scale that were measured."""
        if None in self.nodes:
            return False
        stamp = [change_stamp(source) for source in self.nodes]
        if compare_anew or stamp != self._stamp:
            self._stamp, self._matches = stamp, self._stored.matches(self.nodes)
        return self._matches

    def pass_on_transform(self) -> None:
        """Put the result's own volumes and segmentations under the scan's transform."""
        if source := self.nodes[0]:
            for node in map(self._owned.get, self._owned.roles()):
                spatial = node.IsA("vtkMRMLVolumeNode") or node.IsA("vtkMRMLSegmentationNode")
                if spatial and node.GetTransformNodeID() != source.GetTransformNodeID():
                    node.SetAndObserveTransformNodeID(source.GetTransformNodeID())

    def close(self) -> None:
        self._observers.removeObservers()

    def _changed(self, *_arguments: Any) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self.pass_on_transform()
            self._on_change()

    def _played(self, browser: Any, _event: Any) -> None:
        assert self._stored.cycle is not None
        index = browser.GetSelectedItemNumber()
        if not slicer.mrmlScene.IsBatchProcessing() and 0 <= index < len(self._stored.cycle.classes):
            self._on_frame(index + 1)
            self._on_change()  # it may also have started or stopped
