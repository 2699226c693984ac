"""A site's own labelled cases, kept as scores in one file outside the model. It holds no image."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json, require_vacant, write_json
from ConformalSegLib.calibrating.calibrate import require_unseen, with_anatomy, write_calibrated
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.conformal.methods import BASIC_METHODS, Methods
from ConformalSegLib.conformal.records import CORRECTED, ORIGINS
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.io.migrations import SITE_FORMAT, current_site_set
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SiteSet:
    """Scores belong to one predictor, so a model and its calibrated copies share a set."""

    folder: Path
    model: Description

    @property
    def path(self) -> Path:
        return self.folder / f"{self.model.sha256[:16]}.json"

    def entries(self) -> list[Entry]:
        if not self.path.exists():
            return []
        with parsing(self.path):
            return list(map(Entry.from_json, current_site_set(read_json(self.path), self.path)["entries"]))

    def add(self, patient: str, origin: str, scan: Scan, prediction: Prediction, truth: np.ndarray) -> None:
        """It replaces the patient's earlier entry, unless the two are of different phases."""
        choose(dict.fromkeys(ORIGINS), origin, "origin")
        require_unseen(scan, self.model)
        if not (patient := " ".join(patient.split())):
            raise InputError("Give the patient's name or number, so that each patient counts once.")
        if origin != CORRECTED and truth.any() and np.array_equal(truth, prediction.classes):
            raise InputError("This segmentation is the model's own estimate. Add it as corrected, not as independent.")
        kept = []
        for entry in self.entries():
            same_patient = entry.patient.casefold() == patient.casefold()
            same_scan = entry.fingerprint == scan.fingerprint
            if same_scan and not same_patient:
                raise InputError(f"This scan is already in the set, as {entry.patient}. Remove that entry first.")
            patient = entry.patient if same_patient else patient
            phases = entry.record.phase, prediction.phase
            other_phase = all(phases) and phases[0] != phases[1]
            if not same_patient or (other_phase and not same_scan):
                kept.append(entry)
        self._write([*kept, Entry.of(patient, origin, scan, prediction, truth, self.model)])

    def remove(self, fingerprint: str) -> None:
        self._write([entry for entry in self.entries() if entry.fingerprint != fingerprint])

    def calibrate(self, model: Model, out: Path, origin: str) -> Model:
        """Write a copy of the model. The original is never changed."""
        if not (entries := [entry for entry in self.entries() if entry.origin == origin]):
            raise InputError(f"The site's set has no {origin} label yet.")
        require_vacant(out)
        methods, note = usable_methods(model.require_calibration().methods, entries)
        if note:
            log.warning(note)
        return write_calibrated(
            with_anatomy(model, None, (entry.record.phase for entry in entries)), entries, out, methods
        )

    def _write(self, entries: list[Entry]) -> None:
        content = {
            "format": SITE_FORMAT,
            "model_sha256": self.model.sha256,
            "entries": [each.to_json() for each in entries],
        }
        write_json(self.path, content, indent=None)


def usable_methods(wanted: Methods, entries: Sequence[Entry]) -> tuple[Methods, str]:
    """Where a case was scored before a wanted method existed, a basic one takes its place, and the note says so."""
    if not (lacking := [entry.patient for entry in entries if not wanted.can_use(entry.record)]):
        return wanted, ""
    methods = wanted
    if not all(wanted.interval_method.can_use(entry.record) for entry in entries):
        methods = replace(methods, intervals=BASIC_METHODS.intervals)
    if not all(wanted.masks in entry.record.scores for entry in entries):
        methods = replace(methods, masks=BASIC_METHODS.masks)
    return methods, (
        f"Some cases were added before this model's methods existed ({', '.join(dict.fromkeys(lacking))}), so the "
        f"copy uses {methods} in place of {wanted}. Its bounds hold, but may be wider. Add those cases again, or "
        "remove them."
    )
