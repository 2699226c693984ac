"""Whether a scan is like those that the guarantee rests on."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.outliers import OutlierScore, outlier_limit
from ConformalSegLib.prediction import Prediction, volumes_ml
from ConformalSegLib.scan import Grid

SLACK = 1.4  # the plain limits lie this far outside the training data's range
END_SLACK = 1.2

GEOMETRY = {
    "pixel_mm": "pixel size is {:.3g} mm",
    "slice_mm": "slice spacing is {:.3g} mm",
    "width_mm": "field of view is {:.0f} mm",
    "depth_mm": "stack is {:.0f} mm deep",
    "slices": "number of slices is {:.0f}",
}


def geometry_of(grid: Grid) -> dict[str, list[float]]:
    """Each measure in GEOMETRY; those in the plane have two values."""
    axis, spacing, size = grid.slice_axis, grid.spacing_mm.tolist(), (grid.spacing_mm * grid.shape).tolist()
    slice_mm, depth_mm = spacing.pop(axis), size.pop(axis)
    return dict(zip(GEOMETRY, (spacing, [slice_mm], size, [depth_mm], [grid.shape[axis]]), strict=True))


def typical_geometry(grids: Sequence[Grid]) -> dict[str, float]:
    return {name: float(np.median([geometry_of(grid)[name] for grid in grids])) for name in GEOMETRY}


def end_fill(classes: np.ndarray, grid: Grid) -> np.ndarray:
    """How much of the structures lies in the fuller end slice, and how full the emptier one is beside the fullest."""
    areas = np.count_nonzero(classes, tuple({0, 1, 2} - {grid.slice_axis}))
    return np.array([max(areas[0], areas[-1]) / max(areas.sum(), 1), min(areas[0], areas[-1]) / max(areas.max(), 1)])


@dataclass(frozen=True, eq=False)
class Domain:
    """What the training scans were like. Nothing here comes from a calibration patient."""

    geometry: Mapping[str, Sequence[float]]  # lowest and highest
    typical_ml: np.ndarray
    smallest_ml: np.ndarray
    end_fill: np.ndarray  # highest
    outliers: OutlierScore

    @classmethod
    def fit(cls, cases: Iterable[tuple[Prediction, np.ndarray]]) -> "Domain":
        """From each training scan's prediction and true classes."""
        geometries, volumes, fills, seen = [], [], [], []
        for prediction, truth in cases:
            geometries.append(geometry_of(prediction.grid))
            volumes.append(volumes_ml(truth, len(prediction.log_odds), prediction.grid))
            fills.append(end_fill(truth, prediction.grid))
            seen.append((prediction.appearance, prediction.agreement))
        ranges = {
            name: (min(min(g[name]) for g in geometries), max(max(g[name]) for g in geometries)) for name in GEOMETRY
        }
        typical_ml = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in np.transpose(volumes)])
        outliers = OutlierScore.fit(*map(np.array, zip(*seen, strict=True)))
        return cls(ranges, typical_ml, np.min(volumes, 0), np.max(fills, 0), outliers)

    def to_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("typical_ml", "smallest_ml", "end_fill")}
        return {"geometry": dict(self.geometry), **arrays, "outliers": self.outliers.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Domain":
        geometry = {name: [float(stored["geometry"][name][end]) for end in (0, 1)] for name in GEOMETRY}
        typical, smallest, fill = (np.array(stored[name], float) for name in ("typical_ml", "smallest_ml", "end_fill"))
        return cls(geometry, typical, smallest, fill, OutlierScore.from_json(stored["outliers"]))

    def strangeness(self, prediction: Prediction) -> float:
        return self.outliers(prediction.appearance, prediction.agreement)

    def objections(self, prediction: Prediction, structures: Sequence[str], calibration: Calibration) -> list[str]:
        """Why the guarantee does not reach this scan; empty if it does."""
        found = []
        for name, values in geometry_of(prediction.grid).items():
            # The calibration's median counts as seen, so that calibrating on a site's protocol admits it.
            seen = (*self.geometry[name], calibration.typical_geometry[name])
            low, high = min(seen) / SLACK, max(seen) * SLACK
            if outside := [value for value in values if not low <= value <= high]:
                found.append(f"Its {GEOMETRY[name].format(outside[0])}, outside the model's {low:.3g} to {high:.3g}.")
        expected = (self.smallest_ml > 0) | (not prediction.volume_ml.any())
        if missing := list(itertools.compress(structures, expected & (prediction.volume_ml == 0))):
            found.append(f"No {' and no '.join(missing)} was found in it.")
        elif self.strangeness(prediction) > outlier_limit(calibration.strangeness()):
            found.append(
                "It looks unlike the calibration scans, by what the network sees and how far its samples disagree."
            )
        return found

    def cautions(self, prediction: Prediction) -> list[str]:
        """Signs that the scan does not hold all of the structures."""
        grid, found = prediction.grid, []
        if any(prediction.classes.take((0, -1), axis).any() for axis in {0, 1, 2} - {grid.slice_axis}):
            found.append("The segmentation touches the edge of the image, so a volume may be cut short.")
        if (end_fill(prediction.classes, grid) > self.end_fill * END_SLACK + 0.01).any():
            found.append("The segmentation fills an end slice far more than in training, so a volume may be cut short.")
        return found
