"""A result in the axis order of other grids with the same voxels. Slicer and a file may order them differently."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ConformalSegLib.io.alignment import placed
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.reviewing.review import Review
from ConformalSegLib.scan import Grid


def moved(array: np.ndarray, own: Grid, grid: Grid) -> np.ndarray:
    """A volume, or several, in the other grid's axis order; empty if the grids differ."""
    if array.ndim > 3:
        return np.array([moved(each, own, grid) for each in array])
    return np.empty(0) if (voxels := placed(array, own, grid)) is None else voxels


def regridded(
    prediction: Prediction | CinePrediction, review: Review, own: Sequence[Grid], grids: Sequence[Grid]
) -> tuple[Prediction | CinePrediction, Review]:
    """`own` and `grids` have one grid for each volume."""
    volumes = [_on(*each) for each in zip(prediction.volumes, own, grids, strict=True)]
    corrected = {place: moved(classes, own[place], grids[place]) for place, classes in review.corrected.items()}
    review = replace(review, corrected=corrected)
    if not isinstance(prediction, CinePrediction):
        return volumes[0], review
    cycle = prediction.cycle and replace(prediction.cycle, classes=moved(prediction.cycle.classes, own[0], grids[0]))
    return replace(prediction, volumes=tuple(volumes), cycle=cycle), review


def _on(volume: Prediction, own: Grid, grid: Grid) -> Prediction:
    if all(
        each.shape == grid.shape and np.allclose(each.affine, grid.affine, atol=1e-4) for each in (own, volume.grid)
    ):
        return volume
    arrays = (moved(each, own, grid) for each in (volume.classes, volume.log_odds, volume.uncertainty))
    return Prediction.assemble(volume.summary(), grid, *arrays)
