"""A site's own labelled cases, kept as scores in one file outside the model. It holds no image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import check_format, parsing, read_json, require_vacant, write_json
from ConformalSegLib.calibrating.calibrate import require_unseen, write_calibrated
from ConformalSegLib.calibrating.cases import CORRECTED, ORIGINS
from ConformalSegLib.calibrating.scoring import Entry, calibration_from
from ConformalSegLib.conformal.masks import LOG_ODDS
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan

FORMAT = 2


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
            return list(map(Entry.from_json, check_format(read_json(self.path), FORMAT, self.path)["entries"]))

    def add(self, patient: str, origin: str, scan: Scan, prediction: Prediction, truth: np.ndarray) -> None:
        """It replaces the patient's earlier entry, unless the one is ED and the other ES."""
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
            if not same_patient or (not same_scan and {entry.record.phase, prediction.phase} == {"ED", "ES"}):
                kept.append(entry)
        self._write([*kept, Entry.of(patient, origin, scan, prediction, truth, self.model)])

    def remove(self, fingerprint: str) -> None:
        self._write([entry for entry in self.entries() if entry.fingerprint != fingerprint])

    def calibrate(self, model: Model, out: Path, origin: str) -> Model:
        """Write a copy of the model. The original is never changed."""
        if not (entries := [entry for entry in self.entries() if entry.origin == origin]):
            raise InputError(f"The site's set has no {origin} label yet.")
        require_vacant(out)
        methods = model.require_calibration().methods
        if not all(methods.can_use(entry.record) for entry in entries):
            methods = replace(methods, scale="variance", masks=LOG_ODDS)
        return write_calibrated(model, entries, out, methods)

    def _write(self, entries: list[Entry]) -> None:
        content = {"format": FORMAT, "model_sha256": self.model.sha256, "entries": [each.to_json() for each in entries]}
        write_json(self.path, content, indent=None)


def patients_in(entries: Sequence[Entry], model: Description) -> dict[str | None, int]:
    """How many stand for a scan of each phase, and for one of no stated phase."""
    if not entries:
        return {}
    calibration = calibration_from(entries, model, Methods())
    return {phase: calibration.count([phase]) for phase in sorted({entry.record.phase for entry in entries}, key=str)}
