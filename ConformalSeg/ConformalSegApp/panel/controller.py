"""The panel: its sections, the scan that it is about, and Apply."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.logic import Logic
from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.comparing import Comparing
from ConformalSegApp.panel.correcting import Correcting
from ConformalSegApp.panel.drafting import Drafting
from ConformalSegApp.panel.frames import Frames
from ConformalSegApp.panel.inputs import Inputs
from ConformalSegApp.panel.patient import Patient
from ConformalSegApp.panel.questions import Questions
from ConformalSegApp.panel.result_view import ResultView
from ConformalSegApp.panel.section import CAUTION, REFUSED, Section, say
from ConformalSegApp.panel.signing import Signing
from ConformalSegApp.panel.site_section import SiteSection
from ConformalSegApp.panel.slice_grid import SliceGrid
from ConformalSegApp.panel.sliders import Sliders
from ConformalSegApp.panel.training import Training
from ConformalSegApp.panel.view_controls import ViewControls
from ConformalSegApp.panel.worklist import WorklistSection
from ConformalSegApp.runtime import models, requirements
from ConformalSegApp.runtime.worker import WorkerError
from ConformalSegApp.scene.layers import is_visible
from ConformalSegApp.scene.reading import SCAN_CHANGED, Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.scans import OUTPUT, offer_play_controls
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.errors import Cancelled, InputError

FORMS = Path(__file__).parents[2] / "Resources" / "UI"


class Panel:
    def __init__(self, ui: Any, logic: Logic) -> None:
        self.ui, self.logic = ui, logic
        self._running = False
        self._chosen_id = ""
        self._taken: Reading | None = None  # the result that the controls were last set from
        self.inputs, self.sliders, self.frames = Inputs(self), Sliders(self), Frames(self)
        self.view, self.training = ResultView(self), Training(self)
        self.slices, self.correcting, self.signing = SliceGrid(self), Correcting(self), Signing(self)
        self.comparing, self.worklist = Comparing(self), WorklistSection(self)
        self.sections: list[Section] = [
            self.inputs,
            self.sliders,
            self.frames,
            self.view,
            Patient(self),
            ViewControls(self),
            self.slices,
            self.correcting,
            self.signing,
            Questions(self),
            self.comparing,
            self.worklist,
            SiteSection(self),
            Drafting(self),
            self.training,
        ]
        ui.errorLabel.styleSheet, ui.withheldLabel.styleSheet = REFUSED, CAUTION
        readings().listeners.append(self._follow_view)
        self.choose(readings().volume_on_view())
        self.guarded(lambda: self.volume_chosen(again=True))

    @property
    def reading(self) -> Reading | None:
        return None if self._running else readings().of(self.inputs.volume)

    def load_form(self, name: str) -> Any:
        """A section's own form, from Resources/UI. Its widgets join `ui`."""
        form = slicer.util.loadUI(str(FORMS / name))
        vars(self.ui).update(vars(slicer.util.childWidgetVariables(form)))
        return form

    def add_form(self, name: str, before: Any) -> Any:
        """The same, put above a widget of the panel."""
        form, layout = self.load_form(name), before.parent().layout()
        layout.insertWidget(layout.indexOf(before), form)
        return form

    def enter(self) -> None:
        for section in self.sections:
            self.guarded(section.enter)
        self.guarded(self.model_chosen)
        needs_torch = self.ui.externalSelector.isHidden() and self.ui.draftingForm.isHidden()
        if (missing := requirements.missing()) and needs_torch:
            text = _("The first Apply will ask to install {packages}. Nothing else needs the internet.")
            say(self.ui.statusLabel, text.format(packages=", ".join(missing)))

    def close(self) -> None:
        self.logic.cancel()
        self._running = True  # so that it follows nothing any more
        if self._follow_view in readings().listeners:
            readings().listeners.remove(self._follow_view)
        for section in self.sections:
            section.close()

    def guarded(self, action: Callable[[], object]) -> None:
        """An exception in a slot would reach only the log."""
        try:
            action()
        except Cancelled:
            self.report(status=_("Cancelled. This is the earlier result.") if self.reading else _("Cancelled."))
        except (InputError, WorkerError, OSError) as error:
            self.report(error=str(error))
        except Exception as error:
            self.report(error=_("Something went wrong: {error!r}. The log has the details.").format(error=error))
            raise

    def report(self, status: str = "", error: str = "") -> None:
        say(self.ui.statusLabel, status)
        say(self.ui.errorLabel, error)
        if error:
            logging.warning(error)

    def choose(self, volume: Any) -> None:
        """Make the panel about this scan, if it is one that the selector offers."""
        if volume:
            self.ui.volumeSelector.setCurrentNodeID(volume.GetID())

    def choose_readable(self) -> None:
        """Go on to the node that is measured, which for one from the DICOM module may be a new one."""
        self.choose(dialogs.choosing_a_stack(lambda series: self.logic.readable(self.inputs.volume, series)))

    def volume_chosen(self, again: bool = False) -> None:
        """The selector also signals a new name, which a cine's volume may get at every frame."""
        volume = self.inputs.volume
        chosen_id = volume.GetID() if volume else ""
        if self._running or (chosen_id == self._chosen_id and not again):
            return
        self._chosen_id = chosen_id
        self.report()
        self._take_scan()
        if volume and volume.GetImageData() and not volume.GetAttribute(OUTPUT):
            if not slicer.mrmlScene.IsBatchProcessing():
                readings().put_on_view(volume)
            offer_play_controls(volume)
        self.refresh()

    def model_chosen(self) -> None:
        self.report()
        self._take_model()
        self.refresh()
        if not self.reading:
            self.sliders.offer(models.load(self.inputs.model).require_calibration(), self.inputs.phases)
        self.logic.warm(self.inputs.model, self.inputs.device)

    def refresh(self) -> None:
        ui, reading = self.ui, self.reading
        for part in (ui.inputPane, ui.worklistPane, ui.boundsGroup, ui.optionsGroup, ui.siteGroup, ui.trainingForm):
            part.enabled = not self._running
        ui.applyButton.enabled = not self._running and self.inputs.volume is not None
        ui.progressBar.visible = ui.cancelButton.visible = self._running
        withheld = self._why_withheld(reading) if reading else ""
        say(ui.withheldLabel, withheld)
        ui.restoreButton.visible = bool(reading and withheld and reading.is_current())
        ui.resultPane.visible = ui.viewPane.visible = bool(reading) and not withheld
        for section in self.sections:
            section.show(None if withheld else reading)

    def apply(self) -> None:
        earlier = self.reading
        try:
            self._measure()
        except (InputError, WorkerError, OSError) as error:
            if earlier and self.reading is earlier:
                raise InputError(_("{error}\n\nThis is the earlier result.").format(error=error)) from error
            raise
        if earlier and self.reading:
            self.correcting.tell_what_was_set_aside(earlier, self.reading)

    def _measure(self) -> None:
        model, frames, is_first = self.inputs.model, self.frames.options(self.reading), self.reading is None
        with self.working(_("Segmenting...")) as progress:
            readings().show_only(None)
            self.choose_readable()
            try:
                self.sliders.offer(models.load(model).require_calibration(), self.inputs.phases)
            except InputError:
                readings().remove_unreviewed(self.inputs.volume)
                raise
            options = self.inputs.options() | self.sliders.options()
            options.update(frames)
            reading = self.logic.run(self.inputs.volume, model, progress=progress, **options)
            self.choose(reading.source)
            if is_first:
                self.ui.boundsGroup.collapsed = len(reading.result.masks) > 1  # a pair's table and slices need the room
        self.inputs.show_sources(reading)

    @contextmanager
    def working(self, status: str) -> Iterator[Progress]:
        """The controls wait meanwhile, but for Cancel."""
        self._running = True
        self.report(status=status)
        self.ui.progressBar.setRange(0, 0)
        self.refresh()
        try:
            yield self._progress
            self.report()
        finally:
            self._running = False
            self._chosen_id = self.inputs.volume.GetID() if self.inputs.volume else ""
            self._taken = self.reading
            if self.reading and not self.reading.is_shown:
                readings().show_only(self.reading)
            self.refresh()

    def _progress(self, done: float) -> None:
        self.ui.progressBar.setRange(0, 100)
        self.ui.progressBar.value = round(100 * done)

    def _why_withheld(self, reading: Reading) -> str:
        if not reading.is_current():
            return _(SCAN_CHANGED)
        if reading.masks.segmentation is None and not any(map(is_visible, reading.masks.edits())):
            return _("The outlines were deleted, so the measurements are hidden.")
        if reading.shows_edits:
            return _("An edited mask that is not counted is on view, so the measurements are hidden.")
        if not readings().is_on_view(reading):
            return _("Another image is on view, so this scan's result is hidden.")
        return ""

    def _follow_view(self) -> None:
        """A result was made, changed or opened, or another scan came on view. The panel is about what is on view."""
        volume = readings().volume_on_view()
        if not self._running and volume is not self.ui.secondVolumeSelector.currentNode():
            self.choose(volume)
        if self.reading not in (None, self._taken):
            self._take_scan()
        self.refresh()

    def _take_scan(self) -> None:
        self._taken = self.reading
        for section in self.sections:
            section.scan_chosen(self.inputs.volume, self.reading)
        self._take_model()

    def _take_model(self) -> None:
        """Some sections read the site's files. One that fails must not keep the panel on the last scan."""
        if model := models.loadable_models().get(self.inputs.model):
            for section in self.sections:
                self.guarded(functools.partial(section.model_chosen, model))
