"""The panel's controls, wired to the logic."""

import logging
from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.logic import Logic
from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.inputs import Inputs
from ConformalSegApp.panel.result_view import ResultView, say, silently
from ConformalSegApp.panel.site_panel import SitePanel
from ConformalSegApp.panel.sliders import Sliders
from ConformalSegApp.runtime import models, requirements
from ConformalSegApp.runtime.worker import WorkerError
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.scans import OUTPUT
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.inference.cine import frame_option


class Panel:
    def __init__(self, ui: Any, logic: Logic) -> None:
        self.ui, self._logic = ui, logic
        self.view, self.inputs, self._sliders = ResultView(ui), Inputs(ui), Sliders(ui)
        self._site = SitePanel(ui, logic, lambda: self.inputs.model, lambda: self._sliders.confidence)
        self._running = self._live = False
        self._current = True
        for selector in (ui.volumeSelector, ui.secondVolumeSelector, ui.externalSelector, ui.approvedSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        actions: list[tuple[Any, str, Callable[[], object]]] = [
            (ui.volumeSelector, "currentNodeIDChanged(QString)", self._volume_chosen),
            (ui.modelBox, "currentIndexChanged(int)", self._model_chosen),
            (ui.deviceBox, "currentIndexChanged(int)", self._model_chosen),
            (ui.phaseBox, "currentIndexChanged(int)", self._phase_chosen),
            (ui.confidenceSlider, "valueChanged(int)", lambda: self._update(confidence=self._sliders.confidence)),
            (ui.leniencySlider, "valueChanged(int)", lambda: self._update(leniency=self._sliders.leniency)),
            (ui.structureBox, "currentIndexChanged(int)", lambda: self._update(structure=ui.structureBox.currentText)),
            (ui.correctedBox, "toggled(bool)", self._site.refresh),
            (ui.heatMapBox, "toggled(bool)", lambda: self._update(heat_map=ui.heatMapBox.checked)),
            (ui.surfacesBox, "toggled(bool)", lambda: self._update(surfaces=ui.surfacesBox.checked)),
        ]
        clicks: dict[str, Callable[[], object]] = {
            "apply": self._apply,
            "cancel": logic.cancel,
            "openFile": lambda: self._opened(dialogs.open_scan(logic, dialogs.file_to_open(_("Open a scan")))),
            "openFolder": lambda: self._opened(dialogs.open_scan(logic, dialogs.folder(_("Open a DICOM folder")))),
            "addZip": lambda: self._add_model(dialogs.file_to_open(_("Add a model"), "*.zip")),
            "addFolder": lambda: self._add_model(dialogs.folder(_("Add a model"))),
            "restore": lambda: readings().show_only(self.reading),
            "showFirst": self._with_reading(lambda reading: reading.show_phase(reading.result.model.anatomy.phases[0])),
            "showSecond": self._with_reading(
                lambda reading: reading.show_phase(reading.result.model.anatomy.phases[1])
            ),
            "confirm": self._with_reading(self._confirm),
            "nextSlice": self._with_reading(self._next_slice),
            "edit": self._with_reading(self._edit),
            "report": self._with_reading(lambda reading: self._saved(dialogs.save_report(reading))),
            "export": self._with_reading(lambda reading: self._saved(dialogs.export_dicom(logic, reading))),
            "centiles": self._with_reading(self._compare),
            "addCase": self._add_case,
            "removeCase": self._site.remove,
            "calibrate": self._calibrate_site,
        }
        actions += [(getattr(ui, f"{name}Button"), "clicked()", action) for name, action in clicks.items()]
        for widget, signal, action in actions:
            if not widget.connect(signal, lambda *_arguments, action=action: self._guarded(action)):
                raise RuntimeError(f"{widget.objectName} has no signal {signal}")
        readings().listeners.append(self._changed)
        self._changed()
        self._guarded(self._volume_chosen)

    @property
    def reading(self) -> Reading | None:
        return None if self._running else readings().of(self.inputs.volume)

    def enter(self) -> None:
        self._guarded(self._model_chosen)
        if (missing := requirements.missing()) and self.ui.externalSelector.isHidden():
            text = _("The first Apply will ask to install {packages}. Nothing else needs the internet.")
            say(self.ui.statusLabel, text.format(packages=", ".join(missing)))

    def close(self) -> None:
        self._logic.cancel()
        if self._changed in readings().listeners:
            readings().listeners.remove(self._changed)

    def _guarded(self, action: Callable[[], object]) -> None:
        """An exception in a slot would reach only the log."""
        try:
            action()
        except Cancelled:
            self._report(status=_("Cancelled. This is the earlier result.") if self.reading else _("Cancelled."))
        except (InputError, WorkerError, OSError) as error:
            self._report(error=str(error))
        except Exception as error:
            self._report(error=_("Something went wrong: {error!r}. The log has the details.").format(error=error))
            raise

    def _report(self, status: str = "", error: str = "") -> None:
        say(self.ui.statusLabel, status)
        say(self.ui.errorLabel, error)
        if error:
            logging.warning(error)

    def _with_reading(self, action: Callable[[Reading], object]) -> Callable[[], object]:
        return lambda: self.reading and action(self.reading)

    def _changed(self) -> None:
        """A result was made, changed or opened, or another scan came on view. The panel is about what is on view."""
        volume, selector = readings().volume_on_view(), self.ui.volumeSelector
        if (
            not self._running
            and volume
            and volume not in (selector.currentNode(), self.ui.secondVolumeSelector.currentNode())
        ):
            with silently(selector):
                selector.setCurrentNodeID(volume.GetID())
            self._take_options(volume)
        self._refresh()

    def _refresh(self) -> None:
        ui, reading = self.ui, self.reading
        for part in (ui.inputPane, ui.boundsGroup, ui.optionsGroup, ui.siteGroup):
            part.enabled = not self._running
        ui.phaseBox.enabled = not reading or len(reading.result.masks) == 1
        ui.applyButton.enabled = not self._running and ui.volumeSelector.currentNode() is not None
        ui.progressBar.visible = ui.cancelButton.visible = self._running
        if reading and not self._live:
            self._current = reading.is_current()
        if reading:
            self._sliders.follow(reading)
            self.inputs.follow(reading)
        self.view.show(reading, self._current)

    def _take_options(self, volume: Any) -> None:
        self.inputs.reset(volume, readings().of(volume))
        self._site.forget_case()
        self._follow_model()

    def _follow_model(self) -> None:
        model = models.loadable_models().get(self.inputs.model)
        self.ui.externalTitle.visible = self.ui.externalSelector.visible = bool(
            model and model.description.external_kind
        )
        if model:
            self.inputs.offer_phases(model.description.anatomy)
            self._site.refresh()

    def _volume_chosen(self) -> None:
        if self._running or slicer.mrmlScene.IsBatchProcessing():
            return
        volume = self.inputs.volume
        self._report()
        self._take_options(volume)
        if volume and volume.GetImageData() and not volume.GetAttribute(OUTPUT):
            slicer.util.setSliceViewerLayers(background=volume)
            readings().show_only(self.reading)
        self._refresh()

    def _model_chosen(self) -> None:
        self._report()
        self._follow_model()
        self._refresh()
        if not self.reading:
            self._sliders.offer(models.load(self.inputs.model).require_calibration(), self.inputs.phases)
        self._logic.warm(self.inputs.model, self.inputs.device)

    def _phase_chosen(self) -> None:
        if (reading := self.reading) and len(reading.result.masks) == 1:
            try:
                reading.set_phase(self.inputs.phase)
            finally:
                self._refresh()

    def _update(self, **changes: Any) -> None:
        self._sliders.label()
        if reading := self.reading:
            self._live = True  # a control's move cannot change the scan, so it is not compared again
            try:
                reading.update(**changes)
            finally:
                self._live = False

    def _apply(self, **frames: Any) -> None:
        ui, volume, model, options = self.ui, self.inputs.volume, self.inputs.model, self.inputs.options()
        self._running = True
        self._report(status=_("Segmenting..."))
        ui.progressBar.setRange(0, 0)
        readings().show_only(None)
        try:
            try:
                self._sliders.offer(models.load(model).require_calibration(), self.inputs.phases)
            except InputError:
                readings().remove(volume)
                raise
            options |= {"confidence": self._sliders.confidence, "leniency": self._sliders.leniency}
            self._logic.run(volume, model, progress=self._progress, **options, **frames)
            self._report()
            ui.boundsGroup.collapsed = False
        finally:
            self._running = False
            if self.reading and not self.reading.is_shown:
                self.reading.show()
            self._refresh()

    def _progress(self, done: float) -> None:
        self.ui.progressBar.setRange(0, 100)
        self.ui.progressBar.value = round(100 * done)

    def _confirm(self, reading: Reading) -> None:
        """Other frames than the result's need their own samples."""
        frames = dict(zip(reading.result.model.anatomy.phases, self.inputs.frames, strict=True))
        if reading.result.cycle and frames != reading.result.cycle.frames:
            self._apply(**{frame_option(phase): frame for phase, frame in frames.items()})
        else:
            reading.confirm_frames()

    def _compare(self, reading: Reading) -> None:
        if normal := dialogs.normal_range():
            self._report()
            reading.update(normal=normal)

    def _next_slice(self, reading: Reading) -> None:
        self._report(status=_("Showing slice {number}.").format(number=reading.next_uncertain_slice()))

    def _edit(self, reading: Reading) -> None:
        copy = reading.copy_for_editing()
        self._refresh()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(copy)
        editor.setSourceVolumeNode(reading.shown_source)

    def _saved(self, path: str) -> None:
        if path:
            self._report(status=_("Saved {path}").format(path=path))

    def _add_case(self) -> None:
        self._site.add(self.reading)
        self._report(status=_("Added the case."))

    def _calibrate_site(self) -> None:
        name = self._site.calibrate()
        self.inputs.list_models(name)
        self._model_chosen()
        self._report(status=_("Made the model {name}. Click Apply to use it.").format(name=name))

    def _opened(self, volume: Any) -> None:
        if volume:
            self.ui.volumeSelector.setCurrentNodeID(volume.GetID())
            self._volume_chosen()

    def _add_model(self, path: str) -> None:
        if path:
            self.inputs.list_models(self._logic.add_model(path))
            self._model_chosen()
