"""Gathering a site's own cases, and calibrating on them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.panel.section import REFUSED, Section
from ConformalSegApp.runtime import models
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.sites import site_of
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.calibrating.calibrate import odd_scans
from ConformalSegLib.calibrating.coverage import coverage, coverage_text
from ConformalSegLib.calibrating.entries import Entry, score_table
from ConformalSegLib.calibrating.site_set import usable_methods
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.records import CORRECTED, INDEPENDENT, ORIGINS
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import Model
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.support import gain_lines, support_lines

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class SiteSection(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._fingerprints: list[str] = []
        ui.shortfallLabel.styleSheet = REFUSED
        ui.approvedSelector.setMRMLScene(slicer.mrmlScene)
        self.on(ui.correctedBox, "toggled(bool)", self._list_cases)
        self.on_click(ui.addCaseButton, self._add_case)
        self.on_click(ui.addReviewedButton, self.with_reading(self._add_reviewed))
        self.on_click(ui.removeCaseButton, self._remove_case)
        self.on_click(ui.scoreEarlierButton, self._score_earlier)
        self.on_click(ui.calibrateButton, self._calibrate)

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self.ui.patientEdit.text = ""
        self.ui.originBox.currentIndex = 0
        self.ui.approvedSelector.setCurrentNodeID("")

    def model_chosen(self, model: Model) -> None:
        self._list_cases()

    def show(self, reading: Reading | None) -> None:
        review = reading.result.review if reading else None
        is_reviewed = review is not None and (review.changed or review.actions.is_signed)
        self.ui.addReviewedButton.visible = is_reviewed and review is not None and not review.actions.rejected

    def close(self) -> None:
        self.ui.approvedSelector.setMRMLScene(None)

    @property
    def _origin(self) -> str:
        return CORRECTED if self.ui.correctedBox.checked else INDEPENDENT

    def _add_case(self) -> None:
        ui, reading, model = self.ui, self.panel.reading, models.load(self.panel.inputs.model)
        if reading is None or reading.stored.model.description.sha256 != model.description.sha256:
            raise InputError(_("Click Apply first, with the model that you want to calibrate."))
        if ui.approvedSelector.currentNode() is None or ui.originBox.currentIndex == 0:
            raise InputError(_("Choose the approved segmentation, and say how it was drawn."))
        origin = ORIGINS[ui.originBox.currentIndex - 1]
        with self._adding(reading) as sentences:
            self.logic.add_to_site(reading, ui.approvedSelector.currentNode(), ui.patientEdit.text, origin)
            sentences.append(_("Added the case."))

    def _add_reviewed(self, reading: Reading) -> None:
        study = self.panel.worklist.study
        named = self.ui.patientEdit.text.strip() or (str(study.row["patient"]) if study else None)
        with self._adding(reading) as sentences:
            patient = self.logic.add_reviewed_to_site(reading, named)
            sentences.append(_("Added the final masks to your site's set, as {patient}.").format(patient=patient))

    @contextmanager
    def _adding(self, reading: Reading) -> Iterator[list[str]]:
        """Takes what to say, and names any case that gave way. A pair's first phase may be in, though it fails."""
        site, sentences = site_of(reading.stored.model), list[str]()
        before = site.entries()
        try:
            yield sentences
        finally:
            after = {sha256_of(entry.to_json()) for entry in site.entries()}
            if gone := [_title(entry) for entry in before if sha256_of(entry.to_json()) not in after]:
                sentences.append(_("That replaces {cases}.").format(cases=", ".join(gone)))
            self._cases_changed(" ".join(sentences))

    def _remove_case(self) -> None:
        if (row := self.ui.siteList.currentRow) >= 0:
            self.logic.site(self.panel.inputs.model).remove(self._fingerprints[row])
            self._cases_changed()

    def _score_earlier(self) -> None:
        inputs = self.panel.inputs
        try:
            with self.panel.working(_("Scoring the earlier cases...")) as progress:
                self.logic.score_earlier_cases(inputs.model, device=inputs.device, progress=progress)
        finally:
            self._cases_changed()

    def _calibrate(self) -> None:
        name = self.logic.calibrate_site(self.panel.inputs.model, self._origin)
        self.panel.inputs.list_models(name)
        self.panel.model_chosen()
        self.panel.report(status=_("Made the model {name}. Click Apply to use it.").format(name=name))

    def _cases_changed(self, status: str = "") -> None:
        self._list_cases()
        self.panel.training.refresh()
        self.panel.report(status=status)

    def _list_cases(self) -> None:
        ui, model, site = self.ui, models.load(self.panel.inputs.model), self.logic.site(self.panel.inputs.model)
        entries, origin = site.entries(), _origin_title(self._origin)
        self._fingerprints = [entry.fingerprint for entry in entries]
        ui.siteList.clear()
        ui.siteList.addItems(list(map(_title, entries)))
        ui.scoreEarlierButton.visible = bool(site.unscored())

        chosen = [entry for entry in entries if entry.origin == self._origin]
        ui.calibrateButton.enabled = bool(chosen)
        text = _("No {origin} labels yet. 90% takes at least 9 patients; 30 or more make the bounds dependable.")
        ui.siteCountLabel.text = text.format(origin=origin)
        if chosen:
            title = _("With {origin} labels:").format(origin=origin)
            ui.siteCountLabel.text = "\n".join([title, *_prospects(model, chosen)])

        tallies = coverage(model, entries, self.panel.sliders.confidence) if model.calibration else []
        title = _("The chosen model's intervals, on these cases:")
        ui.siteCoverageLabel.text = f"{title}\n{coverage_text(tallies)}" if entries else ""
        ui.shortfallLabel.text = _("This model has covered your site's cases too rarely. Calibrate it on them.")
        ui.shortfallLabel.visible = any(tally.shortfall for tally in tallies)


def _origin_title(origin: str) -> str:
    return _("corrected") if origin == CORRECTED else _("independent")


def _title(entry: Entry) -> str:
    return f"{wording.with_phase(entry.patient, entry.record.phase)} ({_origin_title(entry.origin)})"


def _prospects(model: Model, entries: list[Entry]) -> list[str]:
    """What a calibration on these cases would support, and gain."""
    calibration = model.calibration
    methods, note = usable_methods(calibration.methods if calibration else Methods(), entries)
    own = score_table(entries, model.description, methods)
    lines = [*support_lines(own), note]
    if calibration and calibration.patients and entries[0].origin == INDEPENDENT:
        lines += gain_lines(calibration, own)
    if odd := odd_scans(entries):
        lines.append(_("These look unlike the others. Check their kind of scan: {scans}.").format(scans=", ".join(odd)))
    return [line for line in lines if line]
