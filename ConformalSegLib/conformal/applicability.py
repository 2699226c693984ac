"""Whether a scan is like those that the guarantee rests on."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ConformalSegLib.anatomy.checks.continuity import ENDS
from ConformalSegLib.anatomy.checks.flaws import numbered
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.geometry import GEOMETRY, SLACK, geometry_of
from ConformalSegLib.conformal.outliers import OutlierScore
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.prediction import Prediction, volumes_ml, voxel_counts
from ConformalSegLib.scan import Acquisition, Grid


def end_fill(classes: np.ndarray, structures: int, grid: Grid) -> np.ndarray:
    """[end, measure]: each structure's share per mm in an end slice; then the emptier end's area beside the largest."""
    slices = np.moveaxis(classes, grid.slice_axis, 0)
    areas = np.array([voxel_counts(plane, structures) for plane in slices])
    shares = areas[[0, -1]] / np.maximum(areas.sum(0), 1) / grid.spacing_mm[grid.slice_axis]
    return np.column_stack([shares, [areas[[0, -1]].sum(1).min() / max(areas.sum(1).max(), 1)] * 2])


UNUSUAL_SIZE = 2.5
CHECK_THE_SCAN = "Check that it is the right scan, with the right spacing."
CALIBRATE_FOR_IT = "To get bounds for scans of this kind, calibrate the model on your own site's cases."


@dataclass(frozen=True, eq=False)
class Traits:
    """All by which a scan is judged to be like the calibration's."""

    geometry: Mapping[str, Sequence[float]]
    sizes: Sizes
    outlier_score: float
    acquisition: Acquisition


@dataclass(frozen=True, eq=False)
class Domain:
    """What the training scans were like."""

    geometry: Mapping[str, Sequence[float]]  # lowest and highest
    typical_ml: np.ndarray
    smallest_ml: np.ndarray
    end_fill: np.ndarray  # nearly the highest
    outliers: OutlierScore | None

    @classmethod
    def unseen(cls, structures: int) -> "Domain":
        """For another tool, whose training scans and features are unknown."""
        return cls({}, np.ones(structures), np.zeros(structures), np.ones(structures + 1), None)

    def spanning(self, geometries: Sequence[Mapping[str, Sequence[float]]]) -> "Domain":
        measures = {name: [value for geometry in geometries for value in geometry[name]] for name in GEOMETRY}
        return replace(self, geometry={name: [min(values), max(values)] for name, values in measures.items()})

    @classmethod
    def fit(cls, cases: Iterable[tuple[Prediction, np.ndarray]]) -> "Domain":
        """From each training scan's prediction and true classes."""
        geometries, volumes, fills, seen = [], [], [], []
        for prediction, truth in cases:
            geometries.append(geometry_of(prediction.grid))
            volumes.append(volumes_ml(truth, len(prediction.log_odds), prediction.grid))
            fills.append(end_fill(truth, len(prediction.log_odds), prediction.grid).max(0))
            seen.append((prediction.appearance, prediction.agreement))
        typical_ml = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in np.transpose(volumes)])
        outliers = OutlierScore.fit(*map(np.array, zip(*seen, strict=True)))
        return cls({}, typical_ml, np.min(volumes, 0), np.percentile(fills, 99, 0), outliers).spanning(geometries)

    def to_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("typical_ml", "smallest_ml", "end_fill")}
        return {"geometry": dict(self.geometry), **arrays, "outliers": self.outliers and self.outliers.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Domain":
        geometry = {name: [float(low), float(high)] for name, (low, high) in stored["geometry"].items()}
        typical, smallest, fill = (np.array(stored[name], float) for name in ("typical_ml", "smallest_ml", "end_fill"))
        return cls(geometry, typical, smallest, fill, stored["outliers"] and OutlierScore.from_json(stored["outliers"]))

    def outlier_score(self, prediction: Prediction) -> float:
        agreement = 1.0 if prediction.agreement is None else prediction.agreement
        return self.outliers(prediction.appearance, agreement) if self.outliers else 1 - agreement

    def objections(self, scans: Sequence[Traits], calibration: Calibration) -> list[str]:
        """Why the guarantee does not reach this scan or pair, and what to do about it; empty if it does."""
        if not calibration.patients:
            return ["It is not calibrated."]
        found, limit = [], _outlier_limit(scans, calibration)
        for scan in scans:
            found += self._unlike_in_geometry(scan, calibration)
            found += (
                _unlike_in_sequence(scan, calibration)
                or self._missing(scan, calibration)
                or self._unlike_in_look(scan, limit)
            )
        return [*found, CHECK_THE_SCAN, CALIBRATE_FOR_IT] if found else []

    def _unlike_in_geometry(self, scan: Traits, calibration: Calibration) -> list[str]:
        found = []
        for name, values in scan.geometry.items():
            low, high = calibration.admission.geometry[name]
            if name in self.geometry:
                low, high = min(low, self.geometry[name][0] / SLACK), max(high, self.geometry[name][1] * SLACK)
            if beyond := [value for value in values if not low <= value <= high]:
                found.append(f"Its {GEOMETRY[name].format(beyond[0])}, outside the model's {low:.3g} to {high:.3g}.")
        return found

    def _missing(self, scan: Traits, calibration: Calibration) -> list[str]:
        volume_ml = scan.sizes.volume_ml
        always_present, nothing_found = self.smallest_ml > 0, not volume_ml.any()
        expected = always_present | nothing_found
        missing = list(itertools.compress(calibration.scores.structures, expected & (volume_ml == 0)))
        return [f"No {' and no '.join(missing)} was found in it."] if missing else []

    def _unlike_in_look(self, scan: Traits, limit: float) -> list[str]:
        if scan.outlier_score <= limit:
            return []
        figures = f"outlier score {scan.outlier_score:.3g}, limit {limit:.3g}"
        if self.outliers is None:
            return [f"The estimate is far less sure than it was on the calibration scans ({figures})."]
        return [
            f"In and around the structures it looks unlike the calibration scans ({figures}), "
            "as another contrast or strong artefacts do."
        ]

    def cautions(self, prediction: Prediction) -> list[str]:
        """Signs that the scan does not hold all of the structures. The anatomy's own word on its ends comes first."""
        grid, found = prediction.grid, []
        if any(prediction.classes.take((0, -1), axis).any() for axis in {0, 1, 2} - {grid.slice_axis}):
            found.append("The segmentation touches the edge of the image, so a volume may be cut short.")
        is_full = (end_fill(prediction.classes, len(prediction.log_odds), grid) > self.end_fill + 1e-3).any(1)
        if is_full.any() and not prediction.inspection.made(ENDS):
            where = numbered("end slice", np.array([0, grid.shape[grid.slice_axis] - 1])[is_full])
            found.append(f"The segmentation fills {where} more than training scans did, so a volume may be cut short.")
        return found


def unusual_sizes(prediction: Prediction, calibration: Calibration) -> list[str]:
    """A caution for each structure that is far larger or smaller than in any calibration scan."""
    seen_ml = np.array([record.volume_ml for patient in calibration.scores.patients for record in patient])
    if not len(seen_ml):
        return []
    sizes = zip(calibration.scores.structures, prediction.volume_ml, seen_ml.min(0), seen_ml.max(0), strict=True)
    return [
        f"The {name} measures {volume_ml:.3g} mL, far outside the calibration's {low_ml:.3g} to {high_ml:.3g} mL."
        for name, volume_ml, low_ml, high_ml in sizes
        if volume_ml and not low_ml / UNUSUAL_SIZE <= volume_ml <= high_ml * UNUSUAL_SIZE
    ]


def unknown_phase(prediction: Prediction, calibration: Calibration) -> list[str]:
    """A caution for a stated phase that the calibration may never have seen: its scans state none, and are too few."""
    scores, phase = calibration.scores, prediction.phase
    if not phase or scores.phased or all(len(patient) >= len(scores.anatomy.phases) for patient in scores.patients):
        return []
    return [
        f"The calibration's scans state no phase, so these bounds hold at {phase} only if those scans were of {phase}. "
        "Calibrate with each scan's phase stated."
    ]


def _unlike_in_sequence(scan: Traits, calibration: Calibration) -> list[str]:
    needs_cine = calibration.scores.phased and calibration.scores.anatomy.needs_cine_sequence
    if needs_cine and calibration.admission.is_another_contrast(scan.acquisition):
        return [f"Its DICOM headers show a sequence that is no cine: {scan.acquisition.contrast}."]
    return []


def _outlier_limit(scans: Sequence[Traits], calibration: Calibration) -> float:
    scores, limits = calibration.scores, calibration.admission.outlier_limits
    volumes_ml = np.array([scan.sizes.volume_ml for scan in scans])
    if len(scans) > 1 and scores.anatomy.shows_motion(scores.structures, volumes_ml):
        return limits.moving
    return limits.phase_stated if scores.phased and all(scan.sizes.phase for scan in scans) else limits.unproven
