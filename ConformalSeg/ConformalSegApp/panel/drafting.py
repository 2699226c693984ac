"""Clicking for a draft. It shows only while the chosen model takes clicks."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import slicer
import vtk

from ConformalSegApp.logic import Logic
from ConformalSegApp.panel.section import Section
from ConformalSegApp.runtime.timers import single_shot
from ConformalSegApp.scene import clicks
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegLib.io.click_files import FLUID, LEAVE_OUT
from ConformalSegLib.model import Model

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class Drafting(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._form = panel.add_form("Drafting.ui", before=ui.worklistPane)
        self._form.hide()
        self._volume: Any = None
        self._points: Any = None  # its clicks, which outlive it if it is deleted
        self._drafted: object = None  # the clicks of the last draft that was tried
        self._observers = slicer.util.VTKObservationMixin()
        self._redraft = single_shot(lambda: panel.guarded(self._follow_clicks))
        self._buttons = {FLUID: ui.fluidButton, LEAVE_OUT: ui.leaveOutButton}
        for kind, button in self._buttons.items():
            self.on_click(button, functools.partial(self._toggle, kind))
        self.on_click(ui.undoClickButton, self._undo)

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        if volume is not self._volume:
            self._put_away()
            self._volume = volume
        self._watch()

    def model_chosen(self, model: Model) -> None:
        self._form.visible = model.description.takes_clicks
        if self._form.isHidden():
            self._put_away()
        elif self._points:
            self._points.SetDisplayVisibility(True)

    def show(self, reading: Reading | None) -> None:
        if reading and reading.is_being_edited:
            clicks.stop_placing(self._points)  # or a click that was meant as a stroke would draft again
        for kind, button in self._buttons.items():
            button.checked = clicks.placing(self._points) == kind
        self.ui.undoClickButton.enabled = bool(clicks.placed(self._points))
        self._form.enabled = self._volume is not None

    def close(self) -> None:
        clicks.stop_placing(self._points)
        self._observers.removeObservers()
        self._redraft.stop()

    def _toggle(self, kind: str) -> None:
        if clicks.placing(self._points) == kind:
            clicks.stop_placing(self._points)
        else:
            self.panel.choose_readable()  # the clicks belong to the node that is measured
            self.scan_chosen(self.panel.inputs.volume, None)
            clicks.start_placing(self._volume, kind)
            self._watch()
        self.show(None)

    def _undo(self) -> None:
        self._points.RemoveNthControlPoint(clicks.placed(self._points)[-1])

    def _put_away(self) -> None:
        """One scan's clicks must not lie over another scan, or land on it."""
        clicks.stop_placing(self._points)
        if self._points:
            self._points.SetDisplayVisibility(False)

    def _watch(self) -> None:
        self._observers.removeObservers()
        self._points = points = clicks.points_of(self._volume)
        self._drafted = self._points_now()
        if points:
            for event in (points.PointPositionDefinedEvent, points.PointRemovedEvent, points.PointEndInteractionEvent):
                self._observers.addObserver(points, event, lambda *_arguments: self._redraft.start(0))
            self._observers.addObserver(
                self._volume, points.TransformModifiedEvent, lambda volume, _event: clicks.follow_transform(volume)
            )
            # Slicer ends the placing by itself, on a right click or Escape.
            application = slicer.app.applicationLogic()
            for node in (application.GetInteractionNode(), application.GetSelectionNode()):
                self._observers.addObserver(node, vtk.vtkCommand.ModifiedEvent, lambda *_arguments: self.show(None))

    def _points_now(self) -> list[tuple[float, ...]]:
        return [tuple(self._points.GetNthControlPointPosition(index)) for index in clicks.placed(self._points)]

    def _follow_clicks(self) -> None:
        """The point that follows the mouse comes and goes too, which is no reason to draft again."""
        if Logic.busy:
            self._redraft.start(200)
        elif not self._form.isHidden() and self._points_now() != self._drafted:
            self._drafted = self._points_now()
            if self._drafted:
                clicks.colour_by_kind(self._points)
                self.panel.apply()
            else:
                self.panel.report()
                readings().remove(self._volume)
                self.show(None)
