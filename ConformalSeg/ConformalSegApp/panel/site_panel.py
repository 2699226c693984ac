"""The part of the panel that gathers a site's own cases and calibrates on them."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from ConformalSegApp.logic import Logic
from ConformalSegApp.runtime import models
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.sites import site_of
from ConformalSegLib.calibrating.coverage import coverage, coverage_text
from ConformalSegLib.calibrating.entries import score_table
from ConformalSegLib.calibrating.site_set import usable_methods
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.records import CORRECTED, INDEPENDENT, ORIGINS
from ConformalSegLib.errors import InputError
from ConformalSegLib.reports.support import support_lines


class SitePanel:
    def __init__(self, ui: Any, logic: Logic, model: Callable[[], str], confidence: Callable[[], float]) -> None:
        self._ui, self._logic, self._model, self._confidence = ui, logic, model, confidence
        self._fingerprints: list[str] = []

    def forget_case(self) -> None:
        """Nothing that was said of one scan carries over to the next."""
        self._ui.patientEdit.text = ""
        self._ui.originBox.currentIndex = 0
        self._ui.approvedSelector.setCurrentNodeID("")

    def add(self, reading: Reading | None) -> None:
        ui = self._ui
        if reading is None or reading.stored.model.description.sha256 != models.load(self._model()).description.sha256:
            raise InputError(_("Click Apply first, with the model that you want to calibrate."))
        if ui.approvedSelector.currentNode() is None or ui.originBox.currentIndex == 0:
            raise InputError(_("Choose the approved segmentation, and say how it was drawn."))
        origin = ORIGINS[ui.originBox.currentIndex - 1]
        self._logic.add_to_site(reading, ui.approvedSelector.currentNode(), ui.patientEdit.text, origin)
        self.refresh()

    def remove(self) -> None:
        if (row := self._ui.siteList.currentRow) >= 0:
            self._logic.site(self._model()).remove(self._fingerprints[row])
            self.refresh()

    def calibrate(self) -> str:
        """Returns the name of the new model."""
        return self._logic.calibrate_site(self._model(), CORRECTED if self._ui.correctedBox.checked else INDEPENDENT)

    def refresh(self) -> None:
        ui, model = self._ui, models.load(self._model())
        entries, words = site_of(model).entries(), {INDEPENDENT: _("independent"), CORRECTED: _("corrected")}
        self._fingerprints = [entry.fingerprint for entry in entries]
        ui.siteList.clear()
        ui.siteList.addItems(
            [" ".join(filter(None, (e.patient, e.record.phase, f"({words[e.origin]})"))) for e in entries]
        )

        origin = CORRECTED if ui.correctedBox.checked else INDEPENDENT
        chosen = [entry for entry in entries if entry.origin == origin]
        ui.siteCountLabel.text = _("No patients yet. 90% takes at least 9; 30 or more make the bounds dependable.")
        if chosen:
            methods, note = usable_methods(model.calibration.methods if model.calibration else Methods(), chosen)
            lines = support_lines(score_table(chosen, model.description, methods)) + ([note] if note else [])
            ui.siteCountLabel.text = "\n".join([_("With {origin} labels:").format(origin=words[origin]), *lines])
        ui.calibrateButton.enabled = bool(chosen)
        tallies = coverage(model, entries, self._confidence()) if model.calibration else []
        title = _("The chosen model's intervals, on these cases:")
        ui.siteCoverageLabel.text = f"{title}\n{coverage_text(tallies)}" if entries else ""
        shortfall = any(tally.shortfall for tally in tallies)
        ui.shortfallLabel.text = _("This model has covered your site's cases too rarely. Calibrate it on them.")
        ui.shortfallLabel.visible = shortfall
