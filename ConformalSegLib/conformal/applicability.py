"""Whether a scan is like those that the guarantee rests on."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.geometry import GEOMETRY, geometry_of
from ConformalSegLib.conformal.outliers import OutlierScore, outlier_limit
from ConformalSegLib.prediction import Prediction, volumes_ml, voxel_counts
from ConformalSegLib.scan import Grid

SLACK = 1.4  # the plain limits lie this far outside the training data's range


def end_fill(classes: np.ndarray, structures: int, grid: Grid) -> np.ndarray:
    """Each structure's share per mm in the fuller end slice; then the emptier end slice's area beside the largest."""
    slices = np.moveaxis(classes, grid.slice_axis, 0)
    areas = np.array([voxel_counts(plane, structures) for plane in slices])
    shares = areas[[0, -1]].max(0) / np.maximum(areas.sum(0), 1) / grid.spacing_mm[grid.slice_axis]
    return np.append(shares, areas[[0, -1]].sum(1).min() / max(areas.sum(1).max(), 1))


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
            fills.append(end_fill(truth, len(prediction.log_odds), prediction.grid))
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

    def objections(
        self,
        geometry: Mapping[str, Sequence[float]],
        volume_ml: np.ndarray,
        outlier_score: float,
        calibration: Calibration,
    ) -> list[str]:
        """Why the guarantee does not reach this scan; empty if it does."""
        if not calibration.patients:
            return ["It is not calibrated."]
        found = []
        for name, values in geometry.items():
            # The calibration's median counts as seen, so that calibrating on a site's protocol admits it.
            seen = (*self.geometry.get(name, ()), calibration.typical_geometry[name])
            low, high = min(seen) / SLACK, max(seen) * SLACK
            if beyond := [value for value in values if not low <= value <= high]:
                found.append(f"Its {GEOMETRY[name].format(beyond[0])}, outside the model's {low:.3g} to {high:.3g}.")
        always_present, nothing_found = self.smallest_ml > 0, not volume_ml.any()
        expected = always_present | nothing_found
        if missing := list(itertools.compress(calibration.scores.structures, expected & (volume_ml == 0))):
            found.append(f"No {' and no '.join(missing)} was found in it.")
        elif outlier_score > outlier_limit(calibration.scores.outlier_scores()):
            found.append(
                "It looks unlike the calibration scans, by what the model sees in it and how unsure the model is."
            )
        return found

    def cautions(self, prediction: Prediction) -> list[str]:
        """Signs that the scan does not hold all of the structures."""
        grid, found = prediction.grid, []
        if any(prediction.classes.take((0, -1), axis).any() for axis in {0, 1, 2} - {grid.slice_axis}):
            found.append("The segmentation touches the edge of the image, so a volume may be cut short.")
        if (end_fill(prediction.classes, len(prediction.log_odds), grid) > self.end_fill + 1e-3).any():
            found.append(
                "The segmentation fills an end slice more than training scans did, so a volume may be cut short."
            )
        return found
