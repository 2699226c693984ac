"""One labelled scan, scored: what calibrating, monitoring and a site's own set are all made of."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ConformalSegLib.basics.overlap import confusion
from ConformalSegLib.conformal.admission import Admission
from ConformalSegLib.conformal.applicability import Traits
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.geometry import geometry_of
from ConformalSegLib.conformal.methods import Methods, record_of
from ConformalSegLib.conformal.outliers import outlier_limit
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.description import Description
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Acquisition, Scan


@dataclass(frozen=True, eq=False)
class Entry:
    patient: str
    origin: str  # of the label: "independent", or "corrected" from the model's own estimate
    fingerprint: str
    geometry: dict[str, list[float]]
    confusion: np.ndarray
    record: Record
    acquisition: Acquisition = Acquisition()  # noqa: RUF009 (it is frozen)
    is_plausible: bool = True  # whether the anatomy's checks let it have bounds

    @classmethod
    def of(
        cls, patient: str, origin: str, scan: Scan, prediction: Prediction, truth: np.ndarray, model: Description
    ) -> "Entry":
        counts = confusion(truth, prediction.classes, len(model.structures))
        chambers = model.anatomy.chambers(model.structure_names)
        record = record_of(prediction, truth, model.domain.outlier_score(prediction), chambers)
        entry = cls(patient, origin, scan.fingerprint, geometry_of(scan.grid), counts, record, prediction.acquisition)
        return replace(entry, is_plausible=not prediction.objections)

    def drawing_only(self, drawn: Sequence[bool]) -> "Entry":
        """Of a label that leaves some structures out. Their truth is unknown, and not zero."""
        return replace(self, record=replace(self.record, true_ml=np.where(drawn, self.record.true_ml, np.nan)))

    @property
    def traits(self) -> Traits:
        return Traits(self.geometry, self.record, self.record.outlier_score, self.acquisition)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "confusion": self.confusion.tolist(),
            "record": self.record.to_json(),
            "acquisition": asdict(self.acquisition),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Entry":
        parsed: dict[str, Any] = {
            "confusion": np.array(stored["confusion"]),
            "record": Record.from_json(stored["record"]),
            "acquisition": Acquisition(**stored["acquisition"]),
        }
        return cls(**stored | parsed)


def by_patient(entries: Sequence[Entry]) -> list[list[Entry]]:
    """In the order of a hash, so that a row's place does not tell whose it is."""
    patients: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.fingerprint):
        patients.setdefault(entry.patient, []).append(entry)
    return list(patients.values())


def score_table(entries: Sequence[Entry], model: Description, methods: Methods) -> ScoreTable:
    patients = tuple(tuple(entry.record for entry in patient) for patient in by_patient(entries))
    return ScoreTable(patients, model.anatomy, model.structure_names, model.domain.typical_ml, methods)


def calibration_from(entries: Sequence[Entry], model: Description, methods: Methods) -> Calibration:
    """It keeps only the scores of its own methods."""
    (origin,) = {entry.origin for entry in entries}

    def trimmed(entry: Entry) -> Entry:
        scores = {
            name: each for name, each in entry.record.scores.items() if name in (methods.intervals, methods.masks)
        }
        return replace(entry, record=replace(entry.record, scores=scores))

    scores = score_table(list(map(trimmed, entries)), model, methods)
    geometries, acquisitions = [entry.geometry for entry in entries], [entry.acquisition for entry in entries]
    limit = outlier_limit(scores.outlier_scores(), of_doubt_alone=model.domain.outliers is None)
    admission = Admission.of(geometries, limit, acquisitions)
    return Calibration(model.sha256, scores, admission, origin, frozenset(entry.fingerprint for entry in entries))
