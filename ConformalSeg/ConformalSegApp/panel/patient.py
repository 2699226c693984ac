"""What is known of the patient. It is kept with the scan, and takes effect at once."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from ConformalSegApp.panel.section import Section, show_number
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.scans import facts_of

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class Patient(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._boxes = {"height_cm": self.ui.heightBox, "weight_kg": self.ui.weightBox}
        for name, box in self._boxes.items():
            self.on(box, "valueChanged(double)", functools.partial(self._typed, name))

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._show_facts(force=True)

    def show(self, reading: Reading | None) -> None:
        self._show_facts()

    def _show_facts(self, force: bool = False) -> None:
        facts = facts_of(volume) if (volume := self.panel.inputs.volume) else {}
        for name, box in self._boxes.items():
            show_number(box, facts.get(name, 0), force)

    def _typed(self, name: str) -> None:
        self.panel.report()
        try:
            self.logic.describe(self.panel.inputs.volume, **{name: self._boxes[name].value or None})
        finally:
            self._show_facts(force=True)
