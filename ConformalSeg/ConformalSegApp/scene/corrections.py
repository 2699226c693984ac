"""The segmentations in which a reader corrects a result.

Each phase has one of its own, so that Undo in the Segment Editor cannot put one phase's outlines into the other.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.scene import segments, style
from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegApp.scene.storage import Stored
from ConformalSegLib.errors import InputError
from ConformalSegLib.reports.wording import with_phase


class CorrectionNodes:
    """Volumes go by their place in the result.

    Attributes:
        problems: By place, why an edit cannot be counted.
    """

    def __init__(self, nodes: OwnedNodes, stored: Stored, on_edit: Callable[[], None]) -> None:
        self._nodes, self._model, self._grid, self._on_edit = nodes, stored.model.description, stored.grid, on_edit
        self._phases = [volume.phase for volume in stored.prediction.volumes]
        self._place: int | None = None
        self._known: dict[int, np.ndarray] = {}  # what each node held when it was last drawn or read
        self._touched: set[int] = set()
        self._drawing = False
        self._observers = slicer.util.VTKObservationMixin()
        self.problems: dict[int, str] = {}
        for place in self.places:  # of a scene that was opened
            self._watch(place)
            self._touched.add(place)
        self.show(None)

    def node(self, place: int) -> Any:
        return self._nodes.get(_role(place))

    @property
    def places(self) -> list[int]:
        return [place for place in range(len(self._phases)) if self.node(place)]

    @property
    def open_place(self) -> int | None:
        """That of the volume which is being edited."""
        return self._place if self._place is not None and self.node(self._place) else None

    def open(self, place: int, classes: np.ndarray) -> None:
        if self.node(place) is None:
            node = self._nodes.ensure(
                _role(place), "vtkMRMLSegmentationNode", self._title(place), self._nodes.lay_on_scan
            )
            for name in self._model.structure_names:
                segments.add(node, name, self._grid, name, style.terminology(self._model, name))
            self._write(place, classes)
            self._set_up(place)
        self.show(place)

    def take(self, place: int, node: Any) -> None:
        """Go on in a segmentation that the user has begun to edit. It has one segment for each structure."""
        self._nodes.remove(_role(place))
        self._nodes.adopt(_role(place), node, self._title(place))
        self._set_up(place)
        self._touched.add(place)
        self.show(place)

    def show(self, place: int | None) -> None:
        self._place = place
        for each in self.places:
            self.node(each).SetDisplayVisibility(each == place)

    def draw(self, final_classes: Sequence[np.ndarray]) -> None:
        """Follow what the reader has done elsewhere, such as switching a slice off."""
        for place in self.places:
            is_settled = place not in self._touched and place not in self.problems
            if is_settled and not np.array_equal(self._known[place], final_classes[place]):
                self._write(place, final_classes[place])

    def read_edits(self, volume: Any) -> dict[int, np.ndarray]:
        """The classes of each segmentation that was edited since the last call. `volume` lies on the result's grid."""
        touched, self._touched, edits = self._touched, set(), {}
        self.problems = {place: text for place, text in self.problems.items() if place in set(self.places) - touched}
        for place in touched.intersection(self.places):
            try:
                edits[place] = self._known[place] = segments.classes_on(
                    self._grid, self.node(place), volume, self._model
                )
            except InputError as error:
                self.problems[place] = str(error)
        return edits

    def give_away(self, place: int) -> Any:
        """It becomes the user's, hidden, and counts no more."""
        node = self._nodes.give_away(_role(place))
        node.SetDisplayVisibility(False)
        node.SetName(slicer.mrmlScene.GenerateUniqueName(style.edited_name(node.GetName())))
        self.problems.pop(place, None)
        return node

    def close(self) -> None:
        self._observers.removeObservers()

    def _title(self, place: int) -> str:
        return with_phase(_("corrections"), self._phases[place])

    def _set_up(self, place: int) -> None:
        node = self.node(place)
        keys = segments.matching_segments(node, self._model)
        style.style_for_editing(node, dict(zip(keys, self._model.structure_names, strict=True)))
        self._watch(place)

    def _write(self, place: int, classes: np.ndarray) -> None:
        node, self._known[place], self._drawing = self.node(place), classes, True
        try:
            with slicer.util.NodeModify(node):
                for number, key in enumerate(segments.matching_segments(node, self._model), 1):
                    segments.set_voxels(node, key, classes == number, self._grid)
            node.GetDisplayNode().Modified()
        finally:
            self._drawing = False

    def _watch(self, place: int) -> None:
        def touched(caller: Any, _event: Any) -> None:
            if not self._drawing and caller is self.node(place):
                self._touched.add(place)
                self._on_edit()

        for event in (*segments.EDIT_EVENTS, slicer.vtkSegmentation.SegmentModified):  # Undo sends only the last
            self._observers.addObserver(self.node(place), event, touched)


def _role(place: int) -> str:
    return f"corrections.{place}"
