"""The measurements, and what qualifies them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from ConformalSegApp.panel.measurements import MeasurementTable
from ConformalSegApp.panel.section import CAUTION, REFUSED, Section, say
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.wording import INTERVAL_PROMISE, MASK_PROMISE
from ConformalSegLib.result import Result

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class ResultView(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self.table = MeasurementTable(ui.measurements.layout())
        self._worded: Result | None = None
        ui.problemLabel.styleSheet = REFUSED
        ui.cautionLabel.styleSheet = CAUTION
        ui.caveatsPane.hide()
        self.on(ui.indexedBox, "toggled(bool)", panel.refresh)
        self.on(ui.caveatsButton, "toggled(bool)", lambda: ui.caveatsPane.setVisible(ui.caveatsButton.checked))

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        ui, result, problems = self.ui, reading.result, reading.corrections.problems
        say(ui.problemLabel, " ".join(problems.values()))
        ui.numbersPane.visible = ui.wordsPane.visible = not problems
        ui.indexedBox.visible = result.body_surface_m2 is not None
        self.table.show(result, ui.indexedBox.checked)
        if result is not self._worded:
            self._worded = result
            self._word(result)

    def _word(self, result: Result) -> None:
        ui, basis = self.ui, wording.basis(result)
        rejection = wording.rejection(result)
        ui.verdictLabel.styleSheet = CAUTION if result.is_draft and not rejection else REFUSED
        say(ui.verdictLabel, "\n".join(filter(None, [rejection, wording.verdict(result)])))
        say(ui.cautionLabel, "\n".join(result.cautions))
        say(ui.whoseLabel, wording.whose(result) if result.review else "")
        headline = re.split(r"[:.] ", basis)[0] + "." if basis else ""
        if result.review and result.review.lacks_intervals:
            headline = _("Your values have no guarantee.")
        elif basis and result.model.takes_clicks:
            headline = f"{headline} {_(wording.CLICKS_NOTE)}"
        ui.basisLabel.text = headline

        terms = wording.promise_terms(result) | {"reference": _(wording.promise_terms(result)["reference"])}
        say(ui.intervalPromiseLabel, _(INTERVAL_PROMISE).format(**terms) if result.applicable else "")
        say(ui.maskPromiseLabel, _(MASK_PROMISE).format(**terms) if result.masks[0].lower else "")
        about = _("Model {model}, calibrated on {patients} patients.")
        texts = [
            "" if result.is_draft else about.format(model=result.model.title, patients=result.calibration_patients),
            wording.quality(result),
            *wording.conventions(result),
        ]
        say(ui.aboutLabel, " ".join(filter(None, texts)))
