"""Which scans a calibration speaks for, as learned from its own."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ConformalSegLib.conformal.geometry import GEOMETRY, SLACK
from ConformalSegLib.scan import Acquisition

OWN_SLACK = 1.1  # around the extremes of the calibration's own scans
# The outlier test is there for other contrasts, which neither have a phase nor move. So where a scan is said to be a
# frame of a cine, and more so where two frames prove it, the limit leaves room for other makers' cines.
PHASE_STATED_ROOM, MOVING_ROOM = 1.25, 1.6


@dataclass(frozen=True)
class OutlierLimits:
    unproven: float = 0.0
    phase_stated: float = 0.0
    moving: float = 0.0


@dataclass(frozen=True)
class Admission:
    """
    Attributes:
        geometry: The lowest and highest of each measure of a grid. The training scans' range is admitted too.
        outlier_limits: The highest outlier score, by what is known of the scan.
        acquisitions: The scanners and sequences that its scans' DICOM named.
    """

    geometry: Mapping[str, Sequence[float]]
    outlier_limits: OutlierLimits = OutlierLimits()
    acquisitions: frozenset[Acquisition] = frozenset()

    @classmethod
    def of(
        cls,
        geometries: Sequence[Mapping[str, Sequence[float]]],
        limit: float,
        acquisitions: Sequence[Acquisition],
    ) -> "Admission":
        """From each scan's geometry and acquisition, and the limit that their outlier scores set."""
        geometry = {}
        for name in GEOMETRY:
            values = np.array([each[name] for each in geometries], float)
            low = min(np.median(values) / SLACK, values.min() / OWN_SLACK)
            high = max(np.median(values) * SLACK, values.max() * OWN_SLACK)
            geometry[name] = [float(low), float(high)]
        limits = OutlierLimits(limit, PHASE_STATED_ROOM * limit, MOVING_ROOM * limit)
        without_studies = {replace(each, study_sha256=None) for each in acquisitions}
        return cls(geometry, limits, frozenset(without_studies - {Acquisition()}))

    @property
    def scanners(self) -> list[str]:
        return sorted({each.scanner for each in self.acquisitions if each.scanner})

    def is_another_scanner(self, new: Acquisition) -> bool:
        """False where either side names none. Serial numbers decide only where both have them."""

        def is_same(seen: Acquisition) -> bool:
            serials = {seen.scanner_sha256, new.scanner_sha256} - {None}
            return seen.scanner == new.scanner and len(serials) <= 1

        return bool(new.scanner and self.scanners) and not any(map(is_same, self.acquisitions))

    def is_another_contrast(self, new: Acquisition) -> bool:
        return new.contrast is not None and all(seen.contrast != new.contrast for seen in self.acquisitions)

    def to_json(self) -> dict[str, Any]:
        return {
            "geometry": dict(self.geometry),
            "outlier_limits": asdict(self.outlier_limits),
            "acquisitions": sorted(map(asdict, self.acquisitions), key=str),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Admission":
        return cls(
            {name: [float(low), float(high)] for name, (low, high) in stored["geometry"].items()},
            OutlierLimits(**{name: float(limit) for name, limit in stored["outlier_limits"].items()}),
            frozenset(Acquisition(**each) for each in stored["acquisitions"]),
        )
