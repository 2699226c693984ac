"""A cine's two frames: showing and changing them, playing the cine, and confirming the frames and the slices."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from ConformalSegApp.panel.section import CAUTION, Section, say, show_number, silently
from ConformalSegApp.runtime.timers import single_shot
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.inference.cine import frame_option

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

REST_MS = 400  # a new frame takes new samples, so it waits for the box's arrows to rest
AUTOMATIC = 0


class Frames(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._boxes, self._buttons = (ui.firstFrameBox, ui.secondFrameBox), (ui.showFirstButton, ui.showSecondButton)
        self._typed: dict[int, int] = {}  # by the phase's place in the pair
        self._timer = single_shot(lambda: panel.guarded(self.measure_typed))
        ui.framesLabel.styleSheet = CAUTION
        for place, (box, button) in enumerate(zip(self._boxes, self._buttons, strict=True)):
            self.on(box, "valueChanged(int)", functools.partial(self._frame_typed, place))
            self.on_click(button, self.with_reading(operator.methodcaller("show_volume", place)))
        self.on_click(ui.playButton, self.with_reading(lambda reading: reading.play(not reading.is_playing)))
        self.on_click(ui.confirmButton, self.with_reading(self._confirm))

    def options(self, earlier: Reading | None) -> dict[str, int]:
        """For `Logic.run`: the frames that the user has chosen, now or for the earlier result."""
        typed, self._typed = self._typed, {}
        if not earlier or not (cycle := earlier.result.cycle) or not self.panel.inputs.has_anatomy_of(earlier):
            return {}
        options = {}
        for place, (phase, frame) in enumerate(cycle.frames.items()):
            chosen = typed.get(place, frame if cycle.chosen_by[phase] == "user" else AUTOMATIC)
            if chosen != AUTOMATIC:
                options[frame_option(phase)] = chosen
        return options

    def measure_typed(self) -> None:
        if not self._typed or not self.panel.reading:
            return
        place = next(reversed(self._typed))
        try:
            self.panel.inputs.choose_model_of(self.panel.reading)
            self.panel.apply()
        finally:
            self._typed = {}
            self._show_numbers(self.panel.reading, force=True)
        if reading := self.panel.reading:
            reading.show_volume(place)

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._typed = {}
        self._show_numbers(reading, force=True)

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        ui, result = self.ui, reading.result
        cycle, anatomy, is_pair = result.cycle, result.model.anatomy, len(result.masks) > 1
        ui.cinePane.visible = is_pair or bool(result.chambers)
        for widget in (*self._boxes, ui.playButton):
            widget.visible = cycle is not None
        for place, button in enumerate(self._buttons):
            button.visible = is_pair
            if is_pair:
                button.text, button.checked = anatomy.phases[place], reading.frame.place == place
                button.toolTip = _("Show {phase}").format(phase=_(anatomy.phase_titles[place]).lower())
        ui.playButton.checked = reading.is_playing
        self._show_numbers(reading)
        self._show_confirmation(reading)
        between = _("The frame on view has an estimate only: bounds exist at {phases}.")
        say(ui.framesLabel, "" if reading.frame.masks else between.format(phases=anatomy.pair_title))

    def _show_confirmation(self, reading: Reading) -> None:
        button, cycle, chambers = self.ui.confirmButton, reading.result.cycle, reading.result.chambers
        button.visible = bool(cycle or chambers)
        button.checked = (not cycle or cycle.confirmed) and (not chambers or reading.review.extent_confirmed)
        if cycle and chambers:
            text = _("Confirm frames and slices")
        else:
            text = _("Confirm the frames") if cycle else _("Confirm the slices")
        button.text = _("Confirmed") if button.checked else text
        button.toolTip = (
            _("Say that each chamber lies in just these slices. That narrows the intervals.") if chambers else ""
        )

    def _confirm(self, reading: Reading) -> None:
        confirmed = bool(reading.result.chambers) and not reading.review.extent_confirmed
        reading.confirm_frames()
        reading.amend(lambda review: review.confirming(confirmed))

    def close(self) -> None:
        self._timer.stop()

    def _show_numbers(self, reading: Reading | None, force: bool = False) -> None:
        if reading and (cycle := reading.result.cycle):
            for box, frame in zip(self._boxes, cycle.frames.values(), strict=True):
                if box.maximum != len(cycle.classes):
                    with silently(box):
                        box.maximum = len(cycle.classes)
                show_number(box, frame, force)

    def _frame_typed(self, place: int) -> None:
        self._typed[place] = self._boxes[place].value
        self._timer.start(REST_MS)
        if (reading := self.panel.reading) and self._typed[place] != AUTOMATIC:
            reading.show_frame(self._typed[place])
