"""Correcting in the Segment Editor, with a small window that keeps the measurements in sight."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.panel.measurements import MeasurementTable
from ConformalSegApp.panel.section import CAUTION, REFUSED, Section, say
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class Correcting(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self.window = panel.load_form("Correcting.ui")
        self.window.setParent(slicer.util.mainWindow(), qt.Qt.Tool)
        self.table = MeasurementTable(ui.liveMeasurements.layout())
        self._in_editor: Any = None
        self._buttons = ui.editFirstButton, ui.editSecondButton
        ui.editProblemLabel.styleSheet, ui.editNoteLabel.styleSheet = REFUSED, CAUTION
        self.on_click(ui.editButton, self.with_reading(self._begin))
        self.on_click(ui.discardButton, self.with_reading(Reading.discard_corrections))
        self.on_click(ui.doneButton, self._finish)
        for place, button in enumerate(self._buttons):
            self.on_click(button, self.with_reading(functools.partial(self._edit_volume, place)))

    def enter(self) -> None:
        if (reading := self.panel.reading) and reading.is_being_edited:
            reading.settle()
            readings().show_only(reading)

    def show(self, reading: Reading | None) -> None:
        ui, place = self.ui, reading.corrections.open_place if reading else None
        ui.discardButton.visible = bool(reading and (reading.review.corrected or reading.corrections.problems))
        if reading is None or place is None:
            self.window.hide()
            self._in_editor = None
            return
        if (node := reading.corrections.node(place)) is not self._in_editor:
            self._in_editor = node
            editor = slicer.util.getModuleWidget("SegmentEditor").editor
            editor.setSegmentationNode(node)
            editor.setSourceVolumeNode(reading.shown_source)
            self.window.show()
        phases, problems = [masks.prediction.phase for masks in reading.result.masks], reading.corrections.problems
        for each, button in enumerate(self._buttons):
            button.visible, button.checked = len(phases) > 1, each == place
            button.text = _("Edit {phase}").format(phase=phases[min(each, len(phases) - 1)])
        elsewhere = _("Another frame is on view. The outlines that you see and edit are those of {phase}.")
        say(ui.editNoteLabel, "" if reading.frame.place == place else elsewhere.format(phase=phases[place]))
        say(ui.editProblemLabel, " ".join(problems.values()))
        ui.liveMeasurements.visible = not problems
        self.table.show(reading.result, ui.indexedBox.checked)

    def tell_what_was_set_aside(self, earlier: Reading, reading: Reading) -> None:
        if places := earlier.review.places_lost_in(reading.review):
            names = [earlier.result.masks[place].prediction.phase or _("this scan") for place in places]
            text = _("Your correction of {names} was of the earlier estimate, so these numbers leave it out.")
            back = _("It counts again if you go back to that frame, model or set of clicks.")
            sentences = [text.format(names=_(" and ").join(names)), *([back] if reading.set_aside else [])]
            self.panel.report(status=" ".join(sentences))

    def close(self) -> None:
        self.window.hide()
        self.window.deleteLater()

    def _begin(self, reading: Reading) -> None:
        slicer.util.selectModule("SegmentEditor")
        self._in_editor = None
        reading.correct()

    def _edit_volume(self, place: int, reading: Reading) -> None:
        reading.show_volume(place)
        reading.settle()

    def _finish(self) -> None:
        self.enter()
        slicer.util.selectModule("ConformalSeg")
