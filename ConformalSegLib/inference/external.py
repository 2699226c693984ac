"""Another tool's output as a Prediction. It needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.description import Description, ExternalSettings
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.external_files import ExternalSource, read_external
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Grid, Scan

MAX_MARGIN_MM = 50.0  # distances stop growing here
TINY = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class ExternalPredictor:
    model: Description
    sources: Mapping[Scan, ExternalSource]

    def predict(self, scan: Scan, progress: Progress) -> Prediction:
        settings = self.model.settings
        assert isinstance(settings, ExternalSettings)
        output = read_external(self.sources[scan], scan.grid, self.model.structures, settings)
        if settings.kind == "labels":
            return from_classes(output, len(settings.values), scan.grid, self.model.sha256)
        return from_log_probabilities(output, scan.grid, self.model.sha256)

    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        raise InputError(f"{scan.source} is a cine. With another tool's predictions, give each phase as one volume.")


def from_classes(classes: np.ndarray, structures: int, grid: Grid, model_sha256: str) -> Prediction:
    """The score is the signed distance to the border, so thresholds are margins in millimetres."""
    distances = np.array([_signed_distance_mm(classes == number, grid) for number in range(1, structures + 1)])
    # A label map states no doubt. Its border voxels stand in for it, so that widths grow with the surface.
    border = np.abs(distances) <= 1.01 * grid.spacing_mm.min()
    variance_ml = border.sum((1, 2, 3)) * grid.voxel_ml / 4
    return Prediction(
        grid, classes, distances, np.zeros(grid.shape, np.float32), variance_ml, None, np.empty(0), model_sha256
    )


def _signed_distance_mm(inside: np.ndarray, grid: Grid) -> np.ndarray:
    from scipy import ndimage

    distance = np.full(grid.shape, -MAX_MARGIN_MM, np.float32)
    for box in ndimage.find_objects(inside.view(np.uint8)):
        for sign, reach in ((-1, np.ceil(MAX_MARGIN_MM / grid.spacing_mm).astype(int)), (1, (1, 1, 1))):
            near = tuple(slice(max(span.start - n, 0), span.stop + n) for span, n in zip(box, reach, strict=True))
            side = inside[near] == (sign > 0)
            away = MAX_MARGIN_MM if side.all() else ndimage.distance_transform_edt(side, grid.spacing_mm)[side]
            distance[near][side] = sign * np.minimum(away, MAX_MARGIN_MM)
    return distance


def from_log_probabilities(log_probability: np.ndarray, grid: Grid, model_sha256: str) -> Prediction:
    """From [class, k, j, i], background first. The variance is that of a draw from each voxel's probabilities."""
    from scipy.special import logsumexp

    numbers = range(1, len(log_probability))
    log_odds = np.array([log_probability[n] - logsumexp(np.delete(log_probability, n, 0), 0) for n in numbers])
    probability = np.exp(log_probability)
    variance = probability * (1 - probability)
    marked, shared = (each[1:].sum((1, 2, 3), dtype=float) for each in (probability, probability**2))
    agreement = float(np.mean(shared / np.maximum(marked, TINY)))
    classes, variance_ml = log_probability.argmax(0).astype(np.uint8), (marked - shared).clip(0) * grid.voxel_ml
    # Calibrations store float32. A tied score in another precision would fall on the wrong side of its threshold.
    log_odds, uncertainty = log_odds.astype(np.float32), variance.mean(0, dtype=np.float32)
    return Prediction(grid, classes, log_odds, uncertainty, variance_ml, agreement, np.empty(0), model_sha256)
