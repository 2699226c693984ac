"""What is drawn over the scan."""

from __future__ import annotations

from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.panel.section import Section, offer, silently
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegLib.reports import palette

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class ViewControls(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self.on(ui.structureBox, "currentIndexChanged(int)", self.with_reading(self._change))
        for box in (ui.heatMapBox, ui.surfacesBox):
            self.on(box, "toggled(bool)", self.with_reading(self._change))
        self.on_click(ui.nextSliceButton, self.with_reading(self._next_slice))
        self.on_click(ui.restoreButton, lambda: readings().show_only(panel.reading))
        self.on_click(ui.editButton, self.with_reading(self._edit))
        kinds = (palette.LOWER, _("lower mask")), (palette.ESTIMATE, _("estimate")), (palette.UPPER, _("upper mask"))
        ui.legendLabel.text = " &nbsp; ".join(
            f'<b style="color: {palette.css(colour)}">&#9632; {name}</b>' for colour, name in kinds
        )
        ui.legendLabel.styleSheet = "background: #222; padding: 3px"

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        ui, controls, names = self.ui, reading.controls, reading.result.model.structure_names
        ui.legendLabel.visible = bool(reading.result.masks[0].lower)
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

    def _edit(self, reading: Reading) -> None:
        copy = reading.copy_for_editing()
        self.panel.refresh()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(copy)
        editor.setSourceVolumeNode(reading.shown_source)
