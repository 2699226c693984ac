"""The confidence and leniency sliders, which offer only what a calibration supports."""

from collections.abc import Sequence
from typing import Any

from ConformalSegApp.panel.result_view import silently
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.masks import LENIENCIES_PER_MILLE
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY
from ConformalSegLib.reports.wording import percent

LOWEST_PERCENT = 50


class Sliders:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._leniencies: Sequence[int] = LENIENCIES_PER_MILLE
        ui.confidenceSlider.setRange(LOWEST_PERCENT, 99)
        ui.leniencySlider.setRange(0, len(self._leniencies) - 1)
        ui.confidenceSlider.value = round(100 * DEFAULT_CONFIDENCE)
        ui.leniencySlider.value = self._leniencies.index(round(1000 * DEFAULT_LENIENCY))
        self._wanted = ui.confidenceSlider.value  # it comes back after a small calibration has held the slider down
        ui.confidenceSlider.connect("valueChanged(int)", lambda value: setattr(self, "_wanted", value))

    @property
    def confidence(self) -> float:
        return self._ui.confidenceSlider.value / 100

    @property
    def leniency(self) -> float:
        return self._leniencies[self._ui.leniencySlider.value] / 1000

    def offer(self, calibration: Calibration, phases: Sequence[str | None]) -> None:
        ui = self._ui
        self._leniencies = calibration.scores.leniencies_per_mille
        with silently(ui.confidenceSlider, ui.leniencySlider):
            ui.confidenceSlider.setRange(
                LOWEST_PERCENT, max(calibration.scores.highest_percent(phases), LOWEST_PERCENT)
            )
            ui.confidenceSlider.value = self._wanted
            ui.leniencySlider.setRange(0, len(self._leniencies) - 1)
        self.label()

    def follow(self, reading: Reading) -> None:
        ui, calibration = self._ui, reading.stored.model.require_calibration()
        if reading.result.confidence != ui.confidenceSlider.maximum / 100:
            self._wanted = round(100 * reading.result.confidence)
        self.offer(calibration, [volume.phase for volume in reading.stored.prediction.volumes])
        with silently(ui.confidenceSlider, ui.leniencySlider):
            ui.confidenceSlider.value = round(100 * reading.result.confidence)
            ui.leniencySlider.value = calibration.scores.leniency_index(reading.result.leniency)
        self.label(reading.result.confidence, reading.result.leniency)

    def label(self, confidence: float | None = None, leniency: float | None = None) -> None:
        """The console can set values that lie between the sliders' steps."""
        self._ui.confidenceLabel.text = percent(self.confidence if confidence is None else confidence)
        self._ui.leniencyLabel.text = percent(self.leniency if leniency is None else leniency)
