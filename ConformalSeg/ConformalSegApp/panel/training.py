"""Training a model of the site's own, on the cases that it has gathered."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import REFUSED, Section, say
from ConformalSegApp.runtime import training
from ConformalSegApp.runtime.worker import WorkerError
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.model import Model
from ConformalSegLib.training.curve import Curve
from ConformalSegLib.training.job import PREPARED, TRAINED, Job, TimeLeft, usual_steps
from ConformalSegLib.training.plan import Plan

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

CURVE_SIZE, CURVE_MARGIN = (340, 110), 16


class Training(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        form, layout = panel.add_form("Training.ui", before=ui.siteGroup), ui.siteGroup.parent().layout()
        layout.removeWidget(form)
        layout.insertWidget(layout.indexOf(ui.siteGroup) + 1, form)
        ui.trainingErrorLabel.styleSheet = REFUSED
        ui.trainingErrorLabel.visible = ui.trainingStatusLabel.visible = False
        self._model: Model | None = None
        self._running: Job | None = None
        self._time_left = TimeLeft()
        self._curve: Curve | None = None
        self.on(ui.wantedConfidenceBox, "valueChanged(int)", self.refresh)
        self.on_click(ui.setFolderButton, self._choose_folder)
        self.on_click(ui.trainButton, self._train)
        self.on_click(ui.stopTrainingButton, self.logic.cancel_training)
        self.on_click(ui.discardTrainingButton, self._discard)

    def model_chosen(self, model: Model) -> None:
        if self._model is None or usual_steps(model) != usual_steps(self._model):
            self.ui.stepsBox.value = usual_steps(model)
        self._model = model
        self.refresh()

    def close(self) -> None:
        self.logic.cancel_training()

    def refresh(self) -> None:
        """Call it when the site's cases have changed."""
        if self._model is None:
            return
        ui, about, running = self.ui, self._model.description, self._running is not None
        labelled = self._running.labelled if self._running else self._labelled
        job = self._running or Job.unfinished(labelled)
        ui.setFolderEdit.text = str(labelled.folder)
        ui.setFolderButton.enabled = ui.wantedConfidenceBox.enabled = ui.stepsBox.enabled = job is None
        ui.trainButton.visible, ui.discardTrainingButton.visible = not running, bool(job) and not running
        ui.stopTrainingButton.visible = ui.trainingBar.visible = running
        if job:
            text = _("{name} trains for {steps} steps, and {count} patients are held back to calibrate it.")
            ui.planLabel.text = text.format(name=job.name, steps=job.steps, count=len(job.held_back))
            ui.trainButton.text, ui.trainButton.enabled = _("Resume training"), True
        else:
            plan = Plan.of(labelled, about, ui.wantedConfidenceBox.value / 100)
            ui.planLabel.text, ui.trainButton.enabled = str(plan), bool(plan.held_back)
            ui.trainButton.text = _("Train, starting from {name}") if about.has_network else _("Train a new model")
            ui.trainButton.text = ui.trainButton.text.format(name=about.name)
        self._show_curve(job)

    @property
    def _labelled(self) -> LabelledSet:
        return self.logic.site(self.panel.inputs.model).labelled

    def _choose_folder(self) -> None:
        if folder := dialogs.folder(_("Keep your site's labelled cases in which folder?")):
            self.logic.keep_cases_in(folder, self.panel.inputs.model)
            self.panel.model_chosen()

    def _discard(self) -> None:
        if (job := Job.unfinished(self._labelled)) and slicer.util.confirmOkCancelDisplay(
            _("Discard the steps that were trained so far? Your labelled cases stay."), _("Discard the training")
        ):
            training.discard(job)
            self._say()
            self.refresh()

    def _train(self) -> None:
        """Its news has labels of its own, since the reader may work on other scans for as long as it takes."""
        ui, inputs = self.ui, self.panel.inputs
        self._time_left = TimeLeft()
        try:
            self._running = self.logic.training_job(inputs.model, ui.wantedConfidenceBox.value / 100, ui.stepsBox.value)
            self._progress(0)
            self.refresh()
            name = training.run(self._running, inputs.device, self._progress)
        except Cancelled as cancelled:
            self._say(status=str(cancelled) or _("Stopped. The steps so far are kept."))
        except (InputError, WorkerError, OSError) as error:
            self._say(error=_("The training stopped. {cause}").format(cause=error))
        else:
            inputs.list_models(inputs.model)
            self._say(status=_("Made and calibrated {name}. Choose it under Model.").format(name=name))
        finally:
            self._running = None
            self.refresh()

    def _progress(self, done: float) -> None:
        self.ui.trainingBar.value = round(100 * done)
        if done <= PREPARED or done >= TRAINED:
            self._say(status=_("Reading the cases...") if done <= PREPARED else _("Calibrating..."))
        elif (seconds := self._time_left.seconds(done)) is not None:
            self._say(status=_("Training: about {time} left.").format(time=_duration(seconds)))
        self._show_curve(self._running)

    def _say(self, status: str = "", error: str = "") -> None:
        say(self.ui.trainingStatusLabel, status)
        say(self.ui.trainingErrorLabel, error)

    def _show_curve(self, job: Job | None) -> None:
        curve = job.curve() if job else []
        if curve != self._curve:
            self._curve = curve
            self.ui.curveLabel.visible = len(curve) > 1
            if job and len(curve) > 1:
                self.ui.curveLabel.setPixmap(_drawn(curve, job.steps))


def _duration(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    text = _("{hours} h {minutes} min") if hours else _("{minutes} min")
    return text.format(hours=hours, minutes=minutes)


def _drawn(curve: Curve, steps: int) -> qt.QPixmap:
    """The loss from 0 upwards, over all the steps that are planned."""
    (width, height), highest = CURVE_SIZE, max(loss for _step, loss in curve) or 1
    picture = qt.QPixmap(width, height)
    picture.fill(qt.QColor("white"))
    points = [
        qt.QPointF(width * step / steps, height - CURVE_MARGIN - (height - 2 * CURVE_MARGIN) * loss / highest)
        for step, loss in curve
    ]
    painter = qt.QPainter(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.setPen(qt.QColor("#444"))
    painter.drawLine(0, height - CURVE_MARGIN, width, height - CURVE_MARGIN)
    painter.drawText(4, CURVE_MARGIN - 4, _("Training loss: {loss:.3f}").format(loss=curve[-1][1]))
    painter.drawText(4, height - 3, _("Step {step} of {steps}").format(step=curve[-1][0], steps=steps))
    painter.setPen(qt.QPen(qt.QBrush(qt.QColor("#0072b2")), 2))
    for start, end in itertools.pairwise(points):
        painter.drawLine(start, end)
    painter.end()
    return picture
