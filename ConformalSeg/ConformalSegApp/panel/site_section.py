"""The site's calibration as a section of the panel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.panel.section import REFUSED, Section
from ConformalSegApp.panel.site_panel import SitePanel
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.model import Model

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class SiteSection(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._site = SitePanel(ui, self.logic, lambda: panel.inputs.model, lambda: panel.sliders.confidence)
        ui.shortfallLabel.styleSheet = REFUSED
        ui.approvedSelector.setMRMLScene(slicer.mrmlScene)
        self.on(ui.correctedBox, "toggled(bool)", self._site.refresh)
        self.on_click(ui.addCaseButton, self._add_case)
        self.on_click(ui.removeCaseButton, self._remove_case)
        self.on_click(ui.calibrateButton, self._calibrate)

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._site.forget_case()

    def model_chosen(self, model: Model) -> None:
        self._site.refresh()

    def close(self) -> None:
        self.ui.approvedSelector.setMRMLScene(None)

    def _add_case(self) -> None:
        self._site.add(self.panel.reading)
        self.panel.training.refresh()
        self.panel.report(status=_("Added the case."))

    def _remove_case(self) -> None:
        self._site.remove()
        self.panel.training.refresh()

    def _calibrate(self) -> None:
        name = self._site.calibrate()
        self.panel.inputs.list_models(name)
        self.panel.model_chosen()
        self.panel.report(status=_("Made the model {name}. Click Apply to use it.").format(name=name))
