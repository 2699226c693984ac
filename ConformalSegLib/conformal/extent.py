"""An estimate held to given slices. A reader's choice of slices and an expert's go through the same steps."""

from collections.abc import Mapping, Sequence

import numpy as np

from ConformalSegLib.anatomy.plain import Chamber
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.prediction import Prediction, rounded_log_odds, volumes_ml

Extents = Mapping[Chamber, frozenset[int]]  # the slices that hold each chamber's cavity

LEAST_SHARE_OF_PEAK = 0.1  # chosen on training patients' missed slices, whose areas it matches
SMOOTHING_MM = 2.0  # so that a drawn outline is one that a reader could accept
MOST_DOUBT = 0.25  # the highest that p(1 - p) can be


def slices_with(classes: np.ndarray, structure: int, axis: int) -> frozenset[int]:
    found = (classes == structure + 1).any(tuple({0, 1, 2} - {axis}))
    return frozenset(np.flatnonzero(found).tolist())


def extents_of(classes: np.ndarray, chambers: Sequence[Chamber], axis: int) -> Extents:
    return {chamber: slices_with(classes, chamber.cavity, axis) for chamber in chambers}


def held_to(prediction: Prediction, extents: Extents) -> np.ndarray:
    """The estimate's classes, erased where a chamber should not be, and drawn where it is missing."""
    classes, axis = prediction.classes.copy(), prediction.grid.slice_axis
    estimated = extents_of(classes, list(extents), axis)
    for chamber, wanted in extents.items():
        erase(classes, chamber, estimated[chamber] - wanted, axis)
    for chamber, wanted in extents.items():
        for index in wanted - estimated[chamber]:
            draw(classes, chamber, index, prediction)
    return classes


def held_sizes(prediction: Prediction, extents: Extents) -> Sizes:
    """Of the estimate held to these slices. The other slices leave no doubt, and a drawn one is doubted most."""
    classes, grid, structures = held_to(prediction, extents), prediction.grid, len(prediction.log_odds)
    doubt_ml, planes = prediction.slice_doubt_ml.copy(), np.moveaxis(classes, grid.slice_axis, 0)
    for chamber, wanted in extents.items():
        own, others = list(chamber.structures), sorted(set(range(len(planes))) - wanted)
        doubt_ml[np.ix_(own, others)] = 0
        for index in wanted - slices_with(prediction.classes, chamber.cavity, grid.slice_axis):
            doubt_ml[own, index] += MOST_DOUBT * volumes_ml(planes[index], structures, grid)[own]
    volume_ml = volumes_ml(classes, structures, grid)
    return Sizes(prediction.phase, volume_ml, prediction.variance_ml, doubt_ml=prediction.total_doubt_ml(doubt_ml))


def erase(classes: np.ndarray, chamber: Chamber, slices: frozenset[int], axis: int) -> None:
    """Take a chamber out of these slices. Where that shortens it, any wall beyond its new end goes too."""
    kept, planes = slices_with(classes, chamber.cavity, axis) - slices, np.moveaxis(classes, axis, 0)
    erased = set(slices)
    first, last = min(kept, default=len(planes)), max(kept, default=-1)
    if any(index < first for index in slices):
        erased.update(range(first))
    if any(index > last for index in slices):
        erased.update(range(last + 1, len(planes)))
    for index in erased:
        planes[index][np.isin(planes[index], chamber.class_numbers)] = 0


def draw(classes: np.ndarray, chamber: Chamber, index: int, prediction: Prediction) -> None:
    """Put a chamber into a slice: the estimate's own outline if it has one there, and else the likeliest patch."""
    axis = prediction.grid.slice_axis
    plane, estimate = np.moveaxis(classes, axis, 0)[index], prediction.classes.take(index, axis)
    free = np.isin(plane, (0, *chamber.class_numbers))
    is_estimated = (estimate == chamber.cavity + 1).any()
    for structure in chamber.structures:
        inside = estimate == structure + 1 if is_estimated else _likeliest_patch(prediction, structure, index, free)
        plane[inside & free] = structure + 1
        free &= ~inside


def _likeliest_patch(prediction: Prediction, structure: int, index: int, free: np.ndarray) -> np.ndarray:
    """The connected voxels around the structure's most probable one, within its outline in the other slices."""
    from scipy import ndimage, special

    axis = prediction.grid.slice_axis
    candidates = free & (prediction.beyond_mm[structure].squeeze(axis) == 0)
    if not candidates.any():
        return candidates
    log_odds = rounded_log_odds(prediction.log_odds[structure].take(index, axis))  # the same after reopening
    smooth = ndimage.gaussian_filter(log_odds.astype(float), SMOOTHING_MM / np.delete(prediction.grid.spacing_mm, axis))
    log_probability = np.where(candidates, special.log_expit(smooth), -np.inf)
    patches = ndimage.label(log_probability >= log_probability.max() + np.log(LEAST_SHARE_OF_PEAK))[0]
    return ndimage.binary_fill_holes(patches == patches.flat[log_probability.argmax()])
