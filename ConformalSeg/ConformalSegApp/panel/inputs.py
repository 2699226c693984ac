"""The controls that say what to run, and on what."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import Section, silently
from ConformalSegApp.runtime import models
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.scans import SUGGESTED_MODEL, browser_of
from ConformalSegLib.anatomy.plain import PLAIN
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.cine import frame_option
from ConformalSegLib.model import Model

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

DEVICES = ("auto", "cpu")


class Inputs(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._anatomy, self._is_external = PLAIN, False
        self._selectors = ui.volumeSelector, ui.secondVolumeSelector, ui.externalSelector, ui.secondExternalSelector
        for selector in self._selectors:
            selector.setMRMLScene(slicer.mrmlScene)
        self.list_models()
        self.on(ui.volumeSelector, "currentNodeIDChanged(QString)", panel.volume_chosen)
        self.on(ui.secondVolumeSelector, "currentNodeIDChanged(QString)", self._offer_segmentations)
        self.on(ui.modelBox, "currentIndexChanged(int)", panel.model_chosen)
        self.on(ui.deviceBox, "currentIndexChanged(int)", panel.model_chosen)
        self.on(ui.phaseBox, "currentIndexChanged(int)", self.with_reading(self._state_phase))
        self.on_click(ui.applyButton, panel.apply)
        self.on_click(ui.cancelButton, self.logic.cancel)
        self.on_click(ui.openFileButton, lambda: self._open(dialogs.file_to_open(_("Open a scan"))))
        self.on_click(ui.openFolderButton, lambda: self._open(dialogs.folder(_("Open a DICOM folder"))))
        self.on_click(ui.addZipButton, lambda: self._add_model(dialogs.file_to_open(_("Add a model"), "*.zip")))
        self.on_click(ui.addFolderButton, lambda: self._add_model(dialogs.folder(_("Add a model"))))

    @property
    def volume(self) -> Any:
        return self.ui.volumeSelector.currentNode()

    @property
    def model(self) -> str:
        return self.ui.modelBox.itemData(self.ui.modelBox.currentIndex)

    @property
    def device(self) -> str:
        return DEVICES[self.ui.deviceBox.currentIndex]

    @property
    def phase(self) -> str | None:
        return self.ui.phaseBox.itemData(self.ui.phaseBox.currentIndex) or None

    @property
    def phases(self) -> tuple[str | None, ...]:
        both = self.ui.secondVolumeSelector.currentNode() or (self.volume and browser_of(self.volume))
        return self._anatomy.phases if both and self._anatomy.phases else (self.phase,)

    def has_anatomy_of(self, reading: Reading) -> bool:
        return self._anatomy == reading.result.model.anatomy

    def options(self) -> dict[str, Any]:
        """For `Logic.run`."""
        ui, is_pair = self.ui, len(self.phases) > 1
        options = {
            "phase": None if is_pair else self.phase,
            "es_volume": ui.secondVolumeSelector.currentNode() if is_pair else None,
            "device": self.device,
        }
        if self._is_external:
            options["segmentation"] = ui.externalSelector.currentNode()
            options["es_segmentation"] = ui.secondExternalSelector.currentNode() if is_pair else None
        if self._is_external and browser_of(self.volume):
            boxes = ui.externalFrameBox, ui.secondExternalFrameBox
            options |= {frame_option(phase): box.value for phase, box in zip(self._anatomy.phases, boxes, strict=False)}
        return options

    def show_sources(self, reading: Reading | None) -> None:
        partner = reading.sources[1] if reading and len(reading.sources) > 1 else None
        self.ui.secondVolumeSelector.setCurrentNodeID(partner.GetID() if partner else "")

    def choose_model_of(self, reading: Reading) -> None:
        """Raises an `InputError` if it is not on offer, as may be for a result from a scene or a batch."""
        if (name := models.name_of(reading.stored.model)) is None:
            text = _("Another frame needs the model that made this result, {name}. Add it under 'Add a model'.")
            raise InputError(text.format(name=reading.result.model.title))
        self.ui.modelBox.currentIndex = self.ui.modelBox.findData(name)

    def list_models(self, chosen: str | None = None) -> None:
        box, loadable = self.ui.modelBox, models.loadable_models()
        with silently(box):
            box.clear()
            for name in models.available():
                synthetic = name in loadable and loadable[name].description.data.synthetic
                box.addItem(_("{name} (synthetic)").format(name=name) if synthetic else name, name)
            box.currentIndex = max(box.findData(chosen), 0)

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        ui = self.ui
        suggested = models.name_of(reading.stored.model) if reading else volume and volume.GetAttribute(SUGGESTED_MODEL)
        with silently(ui.phaseBox, ui.modelBox):
            ui.phaseBox.currentIndex = 0
            if (index := ui.modelBox.findData(suggested)) >= 0:
                ui.modelBox.currentIndex = index
        self.show_sources(reading)
        for selector in (ui.externalSelector, ui.secondExternalSelector):
            selector.setCurrentNodeID("")
        for box in (ui.externalFrameBox, ui.secondExternalFrameBox):
            box.value = box.minimum

    def model_chosen(self, model: Model) -> None:
        """Only an anatomy with phases has a Phase box and a second volume."""
        ui, anatomy = self.ui, model.description.anatomy
        is_new, self._anatomy, self._is_external = (
            anatomy is not self._anatomy,
            anatomy,
            bool(model.description.external_kind),
        )
        self._offer_segmentations()
        for widget in (ui.phaseTitle, ui.phaseBox, ui.secondVolumeTitle, ui.secondVolumeSelector):
            widget.visible = bool(anatomy.phases)
        if not is_new:
            return
        with silently(ui.phaseBox):
            ui.phaseBox.clear()
            ui.phaseBox.addItem(_("Not stated"), "")
            for phase, title in zip(anatomy.phases, anatomy.phase_titles, strict=True):
                ui.phaseBox.addItem(f"{_(title)} ({phase})", phase)
        if anatomy.phases:
            ui.secondVolumeTitle.text = _("{phase} volume:").format(phase=anatomy.phases[1])

    def show(self, reading: Reading | None) -> None:
        box, phases = self.ui.phaseBox, [masks.prediction.phase for masks in reading.result.masks] if reading else []
        box.enabled = len(phases) < 2
        if phases:
            with silently(box):
                box.currentIndex = max(box.findData(phases[0]), 0) if len(phases) == 1 else 0

    def close(self) -> None:
        for selector in self._selectors:
            selector.setMRMLScene(None)

    def _offer_segmentations(self) -> None:
        """Another tool's: one for each volume, or for two frames of a cine."""
        ui, phases = self.ui, self.phases
        has_two = self._is_external and len(phases) > 1
        ui.externalTitle.visible = ui.externalSelector.visible = self._is_external
        ui.secondExternalTitle.visible = ui.secondExternalSelector.visible = has_two
        ui.externalFrameBox.visible = ui.secondExternalFrameBox.visible = has_two and bool(browser_of(self.volume))
        titles = (
            [_("{phase} segmentation:").format(phase=phase) for phase in phases] if has_two else [_("Segmentation:")]
        )
        ui.externalTitle.text, ui.secondExternalTitle.text = titles[0], titles[-1]

    def _state_phase(self, reading: Reading) -> None:
        try:
            reading.set_phase(self.phase)
        finally:
            self.panel.refresh()

    def _open(self, path: str) -> None:
        if path:
            self.panel.choose(dialogs.choosing_a_stack(lambda series: self.logic.load(path, series)))

    def _add_model(self, path: str) -> None:
        if path:
            self.list_models(self.logic.add_model(path))
            self.panel.model_chosen()
