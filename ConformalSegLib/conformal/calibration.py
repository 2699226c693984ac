"""A model's calibration: its patients' scores, and what is known of where they came from."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.records import INDEPENDENT, ORIGINS
from ConformalSegLib.conformal.score_table import Patient, ScoreTable


@dataclass(frozen=True, eq=False)
class Calibration:
    """Constructing one refuses scores that do not fit its structures and methods.

    Attributes:
        model_sha256: Of the weights and settings that it was made with.
        typical_geometry: The median of each measure of its scans' grids.
        origin: Of its labels.
        scans: Their fingerprints.
        stored_sha256: The checksum that it was first saved with. Results name it by that in every later format.
    """

    model_sha256: str
    scores: ScoreTable
    typical_geometry: dict[str, float]
    origin: str = INDEPENDENT
    scans: frozenset[str] = frozenset()
    stored_sha256: str | None = None

    def __post_init__(self) -> None:
        if not all(self.patients) or self.origin not in ORIGINS:
            raise ValueError("it lacks a patient's scans, or their labels' origin")
        structures, leniencies = len(self.scores.structures), len(self.scores.leniencies_per_mille)
        for record in (record for patient in self.patients for record in patient):
            sizes = record.volume_ml, record.variance_ml, record.doubt_ml, record.true_ml, self.scores.typical_ml
            if (
                not self.methods.can_use(record)
                or any(each is not None and each.shape != (structures,) for each in sizes)
                or record.scores[self.methods.masks].shape != (structures, leniencies, 2)
            ):
                raise ValueError("its patients' scores do not fit its structures and methods")

    @property
    def patients(self) -> tuple[Patient, ...]:
        return self.scores.patients

    @property
    def methods(self) -> Methods:
        return self.scores.methods

    @cached_property
    def sha256(self) -> str:
        return self.stored_sha256 or sha256_of(self.content())

    def content(self) -> dict[str, Any]:
        """All that it says, as JSON."""
        return {
            "model_sha256": self.model_sha256,
            "methods": asdict(self.methods),
            "leniencies_per_mille": list(self.scores.leniencies_per_mille),
            "origin": self.origin,
            "scans": sorted(self.scans),
            "typical_ml": self.scores.typical_ml.tolist(),
            "typical_geometry": self.typical_geometry,
            "patients": [[record.to_json() for record in patient] for patient in self.patients],
        }
