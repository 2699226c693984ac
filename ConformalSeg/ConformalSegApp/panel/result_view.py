"""The part of the panel that shows a reading. It only displays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from slicer.i18n import tr as _

from ConformalSegApp.panel.bars import IntervalBars
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.reports import palette, wording
from ConformalSegLib.reports.wording import INTERVAL_PROMISE, MASK_PROMISE

REFUSED = "background: #b3261e; color: white; font-weight: bold; padding: 6px"
CAUTION = "background: #ffe9b8; color: black; padding: 4px"


@contextmanager
def silently(*widgets: Any) -> Iterator[None]:
    """Set controls without their signals."""
    before = [widget.blockSignals(True) for widget in widgets]
    try:
        yield
    finally:
        for widget, blocked in zip(widgets, before, strict=True):
            widget.blockSignals(blocked)


def say(label: Any, text: str) -> None:
    label.text = text
    label.visible = bool(text)


class ResultView:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self.bars = IntervalBars(ui.intervals)
        ui.verdictLabel.styleSheet = ui.errorLabel.styleSheet = ui.shortfallLabel.styleSheet = REFUSED
        ui.cautionLabel.styleSheet = ui.withheldLabel.styleSheet = ui.framesLabel.styleSheet = CAUTION
        ui.categoryLabel.styleSheet = "font-weight: bold"
        kinds = (palette.LOWER, _("lower mask")), (palette.ESTIMATE, _("estimate")), (palette.UPPER, _("upper mask"))
        ui.legendLabel.text = " &nbsp; ".join(
            f'<b style="color: {palette.css(colour)}">&#9632; {name}</b>' for colour, name in kinds
        )
        ui.legendLabel.styleSheet = "background: #222; padding: 3px"

    def show(self, reading: Reading | None, current: bool) -> None:
        ui, withheld = self._ui, ""
        if reading and not current:
            withheld = _("The scan has changed since it was measured. Click Apply to measure it again.")
        elif reading and reading.shows_edits:
            withheld = _(
                "The masks on view are yours, not the model's. They have no guarantee, so the intervals are hidden."
            )
        say(ui.withheldLabel, withheld)
        ui.restoreButton.visible = bool(withheld) and current
        ui.resultPane.visible = ui.viewPane.visible = bool(reading) and not withheld
        if reading is None or withheld:
            return

        result, controls = reading.result, reading.controls
        shares = wording.promise_terms(result) | {"reference": _(wording.promise_terms(result)["reference"])}
        has_masks = bool(reading.frame.masks and reading.frame.masks.lower)
        say(ui.verdictLabel, wording.verdict(result))
        say(ui.cautionLabel, "\n".join(result.cautions))
        self.bars.show(result)
        say(ui.categoryLabel, wording.assessment(result))
        ui.centilesButton.visible = len(result.model.structures) == 1
        say(ui.intervalPromiseLabel, _(INTERVAL_PROMISE).format(**shares) if result.applicable else "")
        say(ui.maskPromiseLabel, _(MASK_PROMISE).format(**shares) if has_masks else "")
        ui.legendLabel.visible = has_masks
        about = _("Model {model}, calibrated on {patients} patients.")
        texts = [
            about.format(model=result.model.title, patients=result.calibration_patients),
            *wording.conventions(result),
        ]
        if result.quality is not None:
            texts.insert(1, _("Quality score {quality:.2f} of 1.").format(quality=result.quality))
        say(ui.aboutLabel, " ".join(texts))
        ui.heatMapBox.enabled = ui.nextSliceButton.enabled = result.quality is not None
        with silently(ui.structureBox, ui.heatMapBox, ui.surfacesBox):
            ui.structureBox.clear()
            ui.structureBox.addItems(result.model.structure_names)
            ui.structureBox.setCurrentText(controls.structure)
            ui.heatMapBox.checked, ui.surfacesBox.checked = controls.heat_map, controls.surfaces
        self._show_frames(reading)

    def _show_frames(self, reading: Reading) -> None:
        ui, cycle = self._ui, reading.result.cycle
        ui.cinePane.visible = len(reading.result.masks) > 1
        ui.firstFrameBox.visible = ui.secondFrameBox.visible = ui.confirmButton.visible = cycle is not None
        anatomy, texts = reading.result.model.anatomy, []
        for button, phase in zip((ui.showFirstButton, ui.showSecondButton), anatomy.phases, strict=False):
            button.text = _("Show {phase}").format(phase=phase)
        if cycle and not cycle.confirmed:
            texts.append(_("The model chose {phases}. Look at both, change a frame if it is wrong, and confirm."))
        if reading.frame.masks is None:
            texts.append(_("The frame on view has an estimate only: bounds exist at {phases}."))
        say(ui.framesLabel, " ".join(texts).format(phases=anatomy.pair_title))
