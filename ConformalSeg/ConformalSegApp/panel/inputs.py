"""The controls that say what to run, and on what."""

from typing import Any

from slicer.i18n import tr as _

from ConformalSegApp.panel.result_view import silently
from ConformalSegApp.runtime import models
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.scans import SUGGESTED_MODEL, browser_of
from ConformalSegLib.anatomy.plain import Anatomy

DEVICES = ("auto", "cpu")


class Inputs:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._framed: object = None  # the cycle whose frames the spin boxes were set from
        self._anatomy: Anatomy | None = None
        self.list_models()

    @property
    def volume(self) -> Any:
        return self._ui.volumeSelector.currentNode()

    @property
    def model(self) -> str:
        return self._ui.modelBox.itemData(self._ui.modelBox.currentIndex)

    @property
    def device(self) -> str:
        return DEVICES[self._ui.deviceBox.currentIndex]

    @property
    def phase(self) -> str | None:
        return self._ui.phaseBox.itemData(self._ui.phaseBox.currentIndex) or None

    @property
    def phases(self) -> tuple[str | None, ...]:
        both = self._ui.secondVolumeSelector.currentNode() or (self.volume and browser_of(self.volume))
        return self._anatomy.phases if both and self._anatomy and self._anatomy.phases else (self.phase,)

    @property
    def frames(self) -> tuple[int, int]:
        return self._ui.firstFrameBox.value, self._ui.secondFrameBox.value

    def options(self) -> dict[str, Any]:
        """For `Logic.run`."""
        ui = self._ui
        return {
            "phase": self.phase if len(self.phases) == 1 else None,
            "es_volume": ui.secondVolumeSelector.currentNode() if len(self.phases) > 1 else None,
            "segmentation": None if ui.externalSelector.isHidden() else ui.externalSelector.currentNode(),
            "height_cm": ui.heightBox.value or None,
            "weight_kg": ui.weightBox.value or None,
            "device": self.device,
        }

    def list_models(self, chosen: str | None = None) -> None:
        box, sound = self._ui.modelBox, models.loadable_models()
        with silently(box):
            box.clear()
            for name in models.available():
                synthetic = name in sound and sound[name].description.data.synthetic
                box.addItem(_("{name} (synthetic)").format(name=name) if synthetic else name, name)
            box.currentIndex = max(box.findData(chosen), 0)

    def offer_phases(self, anatomy: Anatomy) -> None:
        """Only an anatomy with phases has a Phase box and a second volume."""
        if anatomy is self._anatomy:
            return
        ui, self._anatomy = self._ui, anatomy
        for widget in (ui.phaseTitle, ui.phaseBox, ui.secondVolumeTitle, ui.secondVolumeSelector):
            widget.visible = bool(anatomy.phases)
        with silently(ui.phaseBox):
            ui.phaseBox.clear()
            ui.phaseBox.addItem(_("Not stated"), "")
            for phase, title in zip(anatomy.phases, anatomy.phase_titles, strict=True):
                ui.phaseBox.addItem(f"{_(title)} ({phase})", phase)
        if anatomy.phases:
            ui.secondVolumeTitle.text = _("{phase} volume:").format(phase=anatomy.phases[1])

    def reset(self, volume: Any, reading: Reading | None) -> None:
        """What was said of one scan must not carry over to the next."""
        ui, prediction = self._ui, reading and reading.stored.prediction
        partner = reading.sources[1] if reading and len(reading.sources) > 1 else None
        suggested = models.name_of(reading.stored.model) if reading else volume and volume.GetAttribute(SUGGESTED_MODEL)
        with silently(ui.phaseBox, ui.modelBox):
            ui.phaseBox.currentIndex = 0
            ui.secondVolumeSelector.setCurrentNodeID(partner.GetID() if partner else "")
            ui.heightBox.value = getattr(prediction, "height_cm", None) or 0
            ui.weightBox.value = getattr(prediction, "weight_kg", None) or 0
            if (index := ui.modelBox.findData(suggested)) >= 0:
                ui.modelBox.currentIndex = index
        ui.externalSelector.setCurrentNodeID("")

    def follow(self, reading: Reading) -> None:
        ui, cycle, phases = self._ui, reading.result.cycle, [masks.prediction.phase for masks in reading.result.masks]
        with silently(ui.phaseBox):
            ui.phaseBox.currentIndex = max(ui.phaseBox.findData(phases[0]), 0) if len(phases) == 1 else 0
        if cycle and cycle is not self._framed:
            self._framed = cycle
            for box, frame in zip((ui.firstFrameBox, ui.secondFrameBox), cycle.frames.values(), strict=True):
                box.maximum = len(cycle.classes)
                box.value = frame
