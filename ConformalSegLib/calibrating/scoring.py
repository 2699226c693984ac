"""One labelled scan, scored: what calibrating, monitoring and a site's own set are all made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ConformalSegLib.basics.overlap import confusion
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.geometry import GEOMETRY, geometry_of
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.monitor import Tally, falls_short
from ConformalSegLib.conformal.quantities import volume_quantities
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.description import Description
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.result import measurement_title, titled
from ConformalSegLib.scan import Scan


@dataclass(frozen=True, eq=False)
class Entry:
    patient: str
    origin: str  # of the label: "independent", or "corrected" from the model's own estimate
    fingerprint: str
    geometry: dict[str, list[float]]
    confusion: np.ndarray
    record: Record

    @classmethod
    def of(
        cls, patient: str, origin: str, scan: Scan, prediction: Prediction, truth: np.ndarray, model: Description
    ) -> "Entry":
        counts = confusion(truth, prediction.classes, len(model.structures))
        record = Record.of(prediction, truth, model.domain.outlier_score(prediction))
        return cls(patient, origin, scan.fingerprint, geometry_of(scan.grid), counts, record)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"confusion": self.confusion.tolist(), "record": self.record.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Entry":
        counts, record = np.array(stored["confusion"]), Record.from_json(stored["record"])
        return cls(stored["patient"], stored["origin"], stored["fingerprint"], stored["geometry"], counts, record)


def by_patient(entries: Sequence[Entry]) -> list[list[Entry]]:
    """In the order of a hash, so that a row's place does not tell whose it is."""
    patients: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.fingerprint):
        patients.setdefault(entry.patient, []).append(entry)
    return list(patients.values())


def calibration_from(entries: Sequence[Entry], model: Description, methods: Methods) -> Calibration:
    (origin,) = {entry.origin for entry in entries}

    def needed(record: Record) -> Record:
        return replace(
            record, scores={name: x for name, x in record.scores.items() if name in (methods.masks, methods.scale)}
        )

    return Calibration(
        model.sha256,
        tuple(tuple(needed(entry.record) for entry in patient) for patient in by_patient(entries)),
        model.domain.typical_ml,
        {name: float(np.median([entry.geometry[name] for entry in entries])) for name in GEOMETRY},
        methods,
        origin=origin,
        scans=frozenset(entry.fingerprint for entry in entries),
    )


def monitorable_records(model: Model, entries: Sequence[Entry]) -> dict[str | None, list[list[Record]]]:
    """By phase, each patient's scans that test the model's calibration.

    Left out are its own patients, labels of the other origin, and scans that got no interval.
    """
    about, calibration = model.description, model.require_calibration()
    groups: dict[str | None, list[list[Record]]] = {}
    for patient in by_patient(entries):
        if not any(entry.fingerprint in calibration.scans for entry in patient):
            records: dict[str | None, list[Record]] = {}
            for entry in patient:
                record = entry.record
                objections = about.domain.objections(
                    entry.geometry, record.volume_ml, record.outlier_score, about.structure_names, calibration
                )
                if entry.origin == calibration.origin and not objections and calibration.methods.can_use(record):
                    records.setdefault(record.phase if calibration.phased else None, []).append(record)
            for phase, scans in records.items():
                groups.setdefault(phase, []).append(scans)
    return dict(sorted(groups.items(), key=lambda group: str(group[0])))


def coverage(model: Model, entries: Sequence[Entry], confidence: float) -> list[Tally]:
    """How often the model's volume intervals held these labels."""
    calibration, level, names = model.require_calibration(), exact(confidence), model.description.structure_names
    tallies, statements = [], len(names) * (3 if calibration.phased else 1)
    for phase, patients in monitorable_records(model, entries).items():
        model.check(confidence, 0, phase)
        for quantity in volume_quantities(names):
            covered = sum(all(calibration.covers(quantity, [record], level) for record in each) for each in patients)
            shortfall = falls_short(covered, len(patients), calibration.count([phase]), level, statements)
            title = titled(measurement_title(quantity.name), phase)
            tallies.append(Tally(title, covered, len(patients), shortfall))
    return tallies


def coverage_text(tallies: Sequence[Tally]) -> str:
    lines = [
        f"{each.name}: covered {each.covered} of {each.patients}{', TOO FEW' * each.shortfall}" for each in tallies
    ]
    if any(each.shortfall for each in tallies):
        lines.append(
            "That is a shortfall beyond chance. Do not rely on these intervals: calibrate on your site's cases."
        )
    return "\n".join(lines) or "No case yet that this calibration has not seen and gave an interval for."
