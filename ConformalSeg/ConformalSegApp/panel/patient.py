"""What is known of the patient. It is kept with the scan, and takes effect at once."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from ConformalSegApp.panel.section import Section, show_number, silently
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.scans import facts_of
from ConformalSegLib.scan import SEXES

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


SEX_CHOICES = (None, *SEXES)


class Patient(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._boxes = {"height_cm": ui.heightBox, "weight_kg": ui.weightBox, "age_years": ui.ageBox}
        for name, box in self._boxes.items():
            self.on(box, "valueChanged(double)", functools.partial(self._typed, name))
        self.on(ui.sexBox, "currentIndexChanged(int)", lambda: self._describe(sex=SEX_CHOICES[ui.sexBox.currentIndex]))

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._show_facts(force=True)

    def show(self, reading: Reading | None) -> None:
        self._show_facts()

    def _show_facts(self, force: bool = False) -> None:
        facts = facts_of(volume) if (volume := self.panel.inputs.volume) else {}
        if "age_years" in facts:
            facts["age_years"] = int(facts["age_years"])  # completed years
        for name, box in self._boxes.items():
            show_number(box, facts.get(name, box.minimum), force)
        with silently(self.ui.sexBox):
            self.ui.sexBox.currentIndex = SEX_CHOICES.index(facts.get("sex"))

    def _typed(self, name: str) -> None:
        """A box's lowest value reads "not given"."""
        box = self._boxes[name]
        self._describe(**{name: None if box.value == box.minimum else box.value})

    def _describe(self, **facts: Any) -> None:
        self.panel.report()
        try:
            self.logic.describe(self.panel.inputs.volume, **facts)
        finally:
            self._show_facts(force=True)
