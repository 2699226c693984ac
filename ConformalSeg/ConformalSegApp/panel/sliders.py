"""The confidence and leniency sliders, which offer only what a calibration supports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ConformalSegApp.panel.section import Section, silently
from ConformalSegApp.runtime import models
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.masks import LENIENCIES_PER_MILLE
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY
from ConformalSegLib.reports.wording import percent

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

LOWEST_PERCENT = 50


class Sliders(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._leniencies: Sequence[int] = LENIENCIES_PER_MILLE
        ui.confidenceSlider.setRange(LOWEST_PERCENT, 99)
        ui.leniencySlider.setRange(0, len(self._leniencies) - 1)
        ui.confidenceSlider.value = round(100 * DEFAULT_CONFIDENCE)
        ui.leniencySlider.value = self._leniencies.index(round(1000 * DEFAULT_LENIENCY))
        self._wanted = ui.confidenceSlider.value  # it comes back after a small calibration has held the slider down
        self._vouched_for: set[str] = set()  # the calibrations whose hospital the scan was said to be from
        self.on(ui.confidenceSlider, "valueChanged(int)", self._confidence_moved)
        self.on(ui.leniencySlider, "valueChanged(int)", lambda: self._update(leniency=self.leniency))
        self.on(ui.sameSiteBox, "toggled(bool)", self._vouch)

    @property
    def confidence(self) -> float:
        return self.ui.confidenceSlider.value / 100

    @property
    def leniency(self) -> float:
        return self._leniencies[self.ui.leniencySlider.value] / 1000

    def options(self) -> dict[str, Any]:
        """For `Logic.run`."""
        same_site = self.ui.sameSiteBox.checked and self._chosen_calibration in self._vouched_for
        return {"confidence": self.confidence, "leniency": self.leniency, "same_site": same_site}

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        with silently(self.ui.sameSiteBox):
            self.ui.sameSiteBox.checked = False
        self._vouched_for = set()

    def offer(self, calibration: Calibration, phases: Sequence[str | None]) -> None:
        ui = self.ui
        self._leniencies = calibration.scores.leniencies_per_mille
        ui.boundsGroup.visible = bool(calibration.patients)  # a draft has no bounds to set
        highest = calibration.scores.highest_percent(phases) if calibration.patients else 99
        with silently(ui.confidenceSlider, ui.leniencySlider):
            ui.confidenceSlider.setRange(LOWEST_PERCENT, max(highest, LOWEST_PERCENT))
            ui.confidenceSlider.value = self._wanted
            ui.leniencySlider.setRange(0, len(self._leniencies) - 1)
        self._label()

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        ui, calibration = self.ui, reading.stored.model.require_calibration()
        if reading.result.confidence != ui.confidenceSlider.maximum / 100:
            self._wanted = round(100 * reading.result.confidence)
        if reading.controls.same_site:
            self._vouched_for.add(calibration.sha256)
        self.offer(calibration, [volume.phase for volume in reading.stored.prediction.volumes])
        with silently(ui.confidenceSlider, ui.leniencySlider, ui.sameSiteBox):
            ui.sameSiteBox.checked = reading.controls.same_site
            ui.confidenceSlider.value = round(100 * reading.result.confidence)
            ui.leniencySlider.value = calibration.scores.leniency_index(reading.result.leniency)
        self._label(reading.result.confidence, reading.result.leniency)

    @property
    def _chosen_calibration(self) -> str:
        return models.load(self.panel.inputs.model).require_calibration().sha256

    def _vouch(self) -> None:
        same_site = self.ui.sameSiteBox.checked
        self._vouched_for = {self._chosen_calibration} if same_site else set()
        self._update(same_site=same_site)

    def _confidence_moved(self) -> None:
        self._wanted = self.ui.confidenceSlider.value
        self._update(confidence=self.confidence)

    def _update(self, **changes: float) -> None:
        self._label()
        if reading := self.panel.reading:
            reading.update(**changes)

    def _label(self, confidence: float | None = None, leniency: float | None = None) -> None:
        """The console can set values that lie between the sliders' steps."""
        self.ui.confidenceLabel.text = percent(self.confidence if confidence is None else confidence)
        self.ui.leniencyLabel.text = percent(self.leniency if leniency is None else leniency)
