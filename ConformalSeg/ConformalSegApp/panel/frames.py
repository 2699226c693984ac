"""A cine's two frames: showing, changing and confirming them, and playing the cine."""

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
        self.on_click(ui.confirmButton, self.with_reading(Reading.confirm_frames))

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
            self.panel.apply()
        finally:
            self._show_numbers(self.panel.reading, force=True)
        if reading := self.panel.reading:
            reading.show_volume(place)

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._typed = {}
        self._show_numbers(reading, force=True)

    def show(self, reading: Reading | None) -> None:
        ui = self.ui
        ui.cinePane.visible = reading is not None and len(reading.result.masks) > 1
        if reading is None:
            return
        cycle, anatomy, texts = reading.result.cycle, reading.result.model.anatomy, []
        for widget in (*self._boxes, ui.confirmButton, ui.playButton):
            widget.visible = cycle is not None
        for button, phase in zip(self._buttons, anatomy.phases, strict=False):
            button.text = _("Show {phase}").format(phase=phase)
        with silently(ui.playButton):
            ui.playButton.checked = reading.is_playing
        self._show_numbers(reading)
        if cycle and not cycle.confirmed:
            texts.append(_("The model chose {phases}. Look at both, change a frame if it is wrong, and confirm."))
        if reading.frame.masks is None:
            texts.append(_("The frame on view has an estimate only: bounds exist at {phases}."))
        say(ui.framesLabel, " ".join(texts).format(phases=anatomy.pair_title))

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
