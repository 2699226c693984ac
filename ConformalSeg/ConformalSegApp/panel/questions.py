"""Clinical questions: a threshold, and normal ranges."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import Section, offer, say, silently
from ConformalSegApp.runtime import settings
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.reports import wording
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.questions import answer

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

USUAL_PERCENT = 35  # the threshold that is offered first for a fraction


class Questions(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._answered: Result | None = None
        ui.answerLabel.styleSheet = "font-weight: bold"
        self.on(ui.questionBox, "currentIndexChanged(int)", self.with_reading(self._choose_measurement))
        self.on(ui.thresholdBox, "valueChanged(double)", self.with_reading(self._ask))
        self.on_click(ui.centilesButton, self.with_reading(self._compare_with_centiles))
        self.on_click(ui.normalButton, self._choose_table)
        self.on_click(ui.forgetNormalButton, lambda: self._use_table(None))
        self._name_table()

    def show(self, reading: Reading | None) -> None:
        ui = self.ui
        ui.questionsGroup.visible = reading is not None
        if reading is None or reading.result is self._answered:
            return
        result = self._answered = reading.result
        question, names = reading.review.question, list(result.measurements)
        offer(ui.questionBox, [_("Choose..."), *(each.quantity.title for each in result.measurements.values())])
        with silently(ui.questionBox, ui.thresholdBox):
            ui.questionBox.currentIndex = names.index(question.measurement) + 1 if question else 0
            ui.thresholdBox.enabled = question is not None
            ui.thresholdBox.suffix = f" {result.measurements[question.measurement].unit_text}" if question else ""
            ui.thresholdBox.value = question.threshold if question else 0
        self._name_table()
        found = answer(result)
        say(ui.answerLabel, found.text if found else "")
        ui.centilesButton.visible = len(result.model.structures) == 1
        by_weeks = isinstance(result.normal, NormalRange)
        say(ui.categoryLabel, wording.assessment(result) if by_weeks else "")
        say(ui.normalSourceLabel, "" if by_weeks else wording.assessment(result))

    def _name(self, reading: Reading) -> str | None:
        return [None, *reading.result.measurements][self.ui.questionBox.currentIndex]

    def _choose_measurement(self, reading: Reading) -> None:
        if name := self._name(reading):
            measurement = reading.result.measurements[name]
            with silently(self.ui.thresholdBox):
                self.ui.thresholdBox.value = USUAL_PERCENT if measurement.unit == "%" else round(measurement.value, -1)
        self._ask(reading)

    def _ask(self, reading: Reading) -> None:
        name, threshold = self._name(reading), self.ui.thresholdBox.value
        reading.amend(lambda review: review.asking(name, threshold))

    def _compare_with_centiles(self, reading: Reading) -> None:
        if normal := dialogs.normal_range():
            self.panel.report()
            reading.update(normal=normal)

    def _choose_table(self) -> None:
        if path := dialogs.file_to_open(_("Your normal ranges by sex and age"), "*.csv"):
            self._use_table(path)

    def _use_table(self, path: str | None) -> None:
        self.logic.use_normal_ranges(path, self.panel.reading)
        self.panel.report()
        self._name_table()

    def _name_table(self) -> None:
        path = settings.remembered(settings.NORMAL_RANGES)
        self.ui.normalButton.text = Path(path).name.replace("&", "&&") if path else _("Your table...")
        self.ui.forgetNormalButton.visible = bool(path)
