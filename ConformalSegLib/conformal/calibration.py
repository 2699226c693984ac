"""A model's calibration: its patients' scores, and what is known of where they came from."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.conformal.admission import Admission
from ConformalSegLib.conformal.allowance import Allowance
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.records import INDEPENDENT, ORIGINS
from ConformalSegLib.conformal.score_table import Patient, ScoreTable
from ConformalSegLib.scan import Acquisition


class Basis(StrEnum):
    """Where a result's bounds hold."""

    OTHER_HOSPITALS = "checked at other hospitals"
    YOUR_HOSPITAL = "guaranteed at your hospital"
    HOME_HOSPITAL = "for the calibration's hospital"


@dataclass(frozen=True, eq=False)
class Calibration:
    """Constructing one refuses scores that do not fit its structures and methods.

    Attributes:
        model_sha256: Of the weights and settings that it was made with.
        scores: Without any allowance.
        admission: Which scans it speaks for.
        origin: Of its labels.
        scans: Their fingerprints.
        allowance: For hospitals that it never saw.
        is_sites_own: Whether it was made for the user's own hospital. It then keeps the allowance of the model that
            it was copied from, for other scanners only.
        stored_sha256: The checksum that it was first saved with. Results name it by that in every later format.
    """

    model_sha256: str
    scores: ScoreTable
    admission: Admission
    origin: str = INDEPENDENT
    scans: frozenset[str] = frozenset()
    allowance: Allowance | None = None
    is_sites_own: bool = False
    stored_sha256: str | None = None

    def __post_init__(self) -> None:
        if not all(self.patients) or self.origin not in ORIGINS:
            raise ValueError("it lacks a patient's scans, or their labels' origin")
        structures, leniencies = len(self.scores.structures), len(self.scores.leniencies_per_mille)
        for record in (record for patient in self.patients for record in patient):
            sizes = record.volume_ml, record.variance_ml, record.doubt_ml, record.true_ml, self.scores.typical_ml
            held = (record.held.volume_ml, record.held.variance_ml, record.held.doubt_ml) if record.held else ()
            if (
                not self.methods.can_use(record)
                or any(each is not None and each.shape != (structures,) for each in (*sizes, *held))
                or record.scores[self.methods.masks].shape != (structures, leniencies, 2)
            ):
                raise ValueError("its patients' scores do not fit its structures and methods")

    @property
    def patients(self) -> tuple[Patient, ...]:
        return self.scores.patients

    @property
    def methods(self) -> Methods:
        return self.scores.methods

    def basis(self, acquisitions: Iterable[Acquisition], same_site: bool) -> Basis:
        """With `same_site`, the user vouches that the scan is from the calibration's own hospital."""
        if self.allowance is None:
            return Basis.HOME_HOSPITAL
        if not self.is_sites_own:
            return Basis.HOME_HOSPITAL if same_site else Basis.OTHER_HOSPITALS
        another_scanner = any(map(self.admission.is_another_scanner, acquisitions))
        if another_scanner and not same_site:
            return Basis.OTHER_HOSPITALS
        # Labels that were corrected from the estimate earn no guarantee.
        return Basis.YOUR_HOSPITAL if self.origin == INDEPENDENT else Basis.HOME_HOSPITAL

    def scores_for(self, basis: Basis) -> ScoreTable:
        return self._with_allowance if basis is Basis.OTHER_HOSPITALS else self.scores

    @cached_property
    def _with_allowance(self) -> ScoreTable:
        return replace(self.scores, allowance=self.allowance)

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
            "admission": self.admission.to_json(),
            "allowance": self.allowance and self.allowance.to_json(),
            "is_sites_own": self.is_sites_own,
            "patients": [[record.to_json() for record in patient] for patient in self.patients],
        }
