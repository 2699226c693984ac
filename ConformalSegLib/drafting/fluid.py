"""From a T2-weighted scan and a few clicks to a score for each voxel."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ConformalSegLib.drafting.brightness import even_out_slices, fluid_brightness, fluid_fraction
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.drafting.pools import joined_log_odds
from ConformalSegLib.errors import InputError
from ConformalSegLib.scan import Scan

WORKING_MM = np.array([3.0, 1.2, 1.2])  # finer scans are drafted at about this spacing
SMOOTHING_PIXELS = 0.6
AIM_MM = 2.5  # how far a click may miss a thin pocket
BORDER_FRACTION = 0.43  # under a half, because the shading is fitted to the brightest of the fluid
LOG_ODDS_PER_FRACTION = 12.0


@dataclass(frozen=True, eq=False)
class Draft:
    """What the clicks give, on the scan's own grid.

    Attributes:
        log_odds: Above 0 in the fluid. It ranks voxels, and is no probability until it is calibrated.
        notes: What the reader should know, such as that a click was not used.
    """

    log_odds: np.ndarray
    notes: tuple[str, ...]


def draft_fluid(scan: Scan, clicks: Clicks) -> Draft:
    """Draft the amniotic fluid: what is as bright as the fluid that was clicked, and joined to it.

    Args:
        scan: One volume in which fluid is brighter than the tissue around it.
        clicks: The reader's clicks on that scan.

    Raises:
        InputError: The scan is a cine, a click lies outside it, or no click lies on anything bright.

    Example:
        >>> fluid = draft_fluid(scan, Clicks.at_voxels(scan.grid, [(5, 240, 165)])).log_odds > 0
    """
    if scan.is_cine:
        raise InputError(f"{scan.source} has several frames. A draft is made on a single volume.")
    layout = scan.layout
    voxels, marks = layout.apply(scan.voxels), layout.apply(clicks.marks(scan.grid))
    scan_mm = scan.grid.spacing_mm[list(layout.axes)]
    shrink = np.rint(WORKING_MM / scan_mm).astype(int).clip(1, voxels.shape)
    spacing_mm = scan_mm * shrink

    image = ndimage.gaussian_filter(_shrunk(voxels, shrink), (0, SMOOTHING_PIXELS, SMOOTHING_PIXELS))
    image = even_out_slices(image, spacing_mm)
    marked = np.stack(np.unravel_index(np.flatnonzero(marks), marks.shape), 1)
    is_fluid = marks[tuple(marked.T)] > 0
    marked = np.minimum(marked // shrink, np.array(image.shape) - 1)
    aimed = np.array([_aimed(image, spacing_mm, click) for click in marked[is_fluid]])
    fluid = _on_bright(image, aimed)

    fraction = fluid_fraction(image / fluid_brightness(image, spacing_mm, fluid), spacing_mm)
    bright = LOG_ODDS_PER_FRACTION * (np.minimum(fraction, 1) - BORDER_FRACTION)
    joined = joined_log_odds(fraction, spacing_mm, fluid, marked[~is_fluid])
    # The weaker reason decides. Where both speak against fluid, they add up.
    log_odds = np.minimum(np.minimum(bright, joined), np.where(bright < 0, bright + joined, np.inf))
    log_odds = _enlarged(log_odds, shrink, voxels.shape)
    on_grid = np.empty(scan.grid.shape, log_odds.dtype)
    layout.apply(on_grid)[:] = log_odds
    return Draft(on_grid, _notes(log_odds > 0, len(aimed) - len(fluid)))


def _aimed(image: np.ndarray, spacing_mm: np.ndarray, click: np.ndarray) -> np.ndarray:
    """The brightest voxel beside a click."""
    reach = np.array([0, *np.rint(AIM_MM / spacing_mm[1:])], int)
    corner = (click - reach).clip(0)
    beside = image[tuple(map(slice, corner, click + reach + 1))]
    return corner + np.unravel_index(beside.argmax(), beside.shape)


def _on_bright(image: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Drop clicks that missed the fluid, each of which would make the tissue around it count as fluid."""
    brightness = image[tuple(clicks.T)]
    sample = image[:, ::4, ::4]
    body = sample[sample >= 0.1 * np.percentile(sample, 99)]
    dim_tissue = np.percentile(body, 25) if body.size else 0
    if brightness.max() <= max(1.3 * dim_tissue, 0):
        raise InputError("No click lies on anything bright. Click in the fluid, on a T2-weighted scan.")
    return clicks[brightness > brightness.max() / 2]


def _notes(fluid: np.ndarray, unused_clicks: int) -> tuple[str, ...]:
    notes = []
    if unused_clicks:
        notes.append(f"Clicks that are too dark to lie in the fluid were not used: {unused_clicks}.")
    if fluid[[0, -1]].any():
        notes.append("The fluid reaches the first or the last slice. Any fluid beyond it is missing from the volume.")
    return tuple(notes)


def _shrunk(voxels: np.ndarray, shrink: np.ndarray) -> np.ndarray:
    image = voxels.astype(np.float32, order="C")
    if (shrink == 1).all():
        return image
    return sitk.GetArrayFromImage(sitk.BinShrink(sitk.GetImageFromArray(image), shrink[::-1].tolist()))


def _enlarged(scores: np.ndarray, shrink: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation between the centres of the shrunk voxels, one axis at a time."""
    for axis in np.flatnonzero(shrink > 1):
        last = scores.shape[axis] - 1
        position = ((np.arange(shape[axis]) + 0.5) / shrink[axis] - 0.5).clip(0, last)
        before = position.astype(int)
        share = np.expand_dims(position - before, tuple({0, 1, 2} - {axis})).astype(np.float32)
        scores = scores.take(before, axis) * (1 - share) + scores.take(np.minimum(before + 1, last), axis) * share
    return scores
