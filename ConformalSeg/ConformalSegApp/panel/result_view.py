"""The measurements, and what qualifies them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.bars import IntervalBars
from ConformalSegApp.panel.section import CAUTION, REFUSED, Section, say
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.wording import INTERVAL_PROMISE, MASK_PROMISE

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class ResultView(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self.bars = IntervalBars(ui.intervals)
        ui.verdictLabel.styleSheet, ui.cautionLabel.styleSheet = REFUSED, CAUTION
        ui.categoryLabel.styleSheet = "font-weight: bold"
        self.on_click(ui.centilesButton, self.with_reading(self._compare))

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        ui, result = self.ui, reading.result
        shares = wording.promise_terms(result) | {"reference": _(wording.promise_terms(result)["reference"])}
        say(ui.verdictLabel, wording.verdict(result))
        say(ui.cautionLabel, "\n".join(result.cautions))
        self.bars.show(result)
        say(ui.categoryLabel, wording.assessment(result))
        ui.centilesButton.visible = len(result.model.structures) == 1
        say(
            ui.intervalPromiseLabel,
            f"{_(INTERVAL_PROMISE).format(**shares)} {wording.basis(result)}" if result.applicable else "",
        )
        say(ui.maskPromiseLabel, _(MASK_PROMISE).format(**shares) if result.masks[0].lower else "")
        about = _("Model {model}, calibrated on {patients} patients.")
        texts = [
            about.format(model=result.model.title, patients=result.calibration_patients),
            *(text for text in wording.conventions(result) if text != wording.basis(result)),
        ]
        texts.insert(1, wording.quality(result))
        say(ui.aboutLabel, " ".join(filter(None, texts)))

    def _compare(self, reading: Reading) -> None:
        if normal := dialogs.normal_range():
            self.panel.report()
            reading.update(normal=normal)
