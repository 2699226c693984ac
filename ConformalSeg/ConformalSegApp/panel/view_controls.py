"""What is drawn over the scan."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from ConformalSegApp.panel.section import Section, offer, say, silently
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegLib.reports import palette

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


MOST_IN_LEGEND = 4


class ViewControls(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self.on(ui.structureBox, "currentIndexChanged(int)", self.with_reading(self._change))
        for box in (ui.heatMapBox, ui.surfacesBox):
            self.on(box, "toggled(bool)", self.with_reading(self._change))
        self.on_click(ui.nextSliceButton, self.with_reading(self._next_slice))
        self.on_click(ui.restoreButton, lambda: readings().show_only(panel.reading))
        ui.legendLabel.styleSheet = "background: #222; padding: 2px; font-size: 11px"

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        ui, controls, names = self.ui, reading.controls, reading.result.model.structure_names
        say(ui.legendLabel, _legend(reading))
        ui.heatMapBox.enabled = ui.nextSliceButton.enabled = reading.result.quality is not None
        with silently(ui.structureBox, ui.heatMapBox, ui.surfacesBox):
            offer(ui.structureBox, names)
            ui.structureBox.setCurrentText(controls.structure)
            ui.heatMapBox.checked, ui.surfacesBox.checked = controls.heat_map, controls.surfaces

    def _change(self, reading: Reading) -> None:
        ui = self.ui
        reading.update(
            structure=ui.structureBox.currentText, heat_map=ui.heatMapBox.checked, surfaces=ui.surfacesBox.checked
        )

    def _next_slice(self, reading: Reading) -> None:
        self.panel.report(status=_("Showing slice {number}.").format(number=reading.next_uncertain_slice()))


def _legend(reading: Reading) -> str:
    """The structures' colours, and those of what is added for the chosen one."""
    result, frame = reading.result, reading.frame
    names = result.model.structure_names
    keys = [(palette.colour_of(index), name) for index, name in enumerate(names)]
    if len(keys) > MOST_IN_LEGEND:
        keys = [keys[names.index(reading.controls.structure)]]
    if frame.readers is not None:
        keys.append((palette.ESTIMATE, _("model")))
    elif not (result.applicable or result.is_draft):
        return ""
    elif result.masks[0].lower:
        keys += [(palette.LOWER, _("lower")), (palette.UPPER, _("upper"))]
    return " ".join(f'<b style="color: {palette.css(colour)}">{escape(name)}</b>&nbsp;' for colour, name in keys)
