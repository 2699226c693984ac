"""Which bright voxels are joined to the clicks in the fluid. Arrays are [slice, row, column].

Each slice is cut into pools along its dark lines, such as the skull and the uterine wall. A random walk from pool to
pool (Grady, IEEE Trans. Pattern Anal. Mach. Intell. 28(11), 2006) then ends at a click of either kind, or in tissue.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from ConformalSegLib.drafting.brightness import parts_with

DRY, FULL = 0.25, 0.9  # fluid fractions: below the first a voxel is in no pool, and above the second all are alike
DIVIDING_DEPTH = 0.15  # how much darker a line must be to part two pools
LEAVE_OUT_RADIUS_MM = 12.0
IN_PLANE, NEXT_SLICE, SLICE_AFTER_NEXT = 0.35, 1.0, 0.3  # how freely the walk crosses each kind of contact
LOSS_PER_MM2 = 0.0014  # how soon a walk through tissue ends there
FAINTEST_REACH = 0.025  # a pool is fluid only if more of its walks than this end at a click in the fluid
FAINTEST_PEAK = 0.58  # and if its fluid fraction passes this somewhere
UNJOINED = -6.0  # log-odds


def joined_log_odds(
    fraction: np.ndarray, spacing_mm: np.ndarray, fluid: np.ndarray, leave_out: np.ndarray
) -> np.ndarray:
    """For each voxel, the log-odds that what is bright there belongs with the clicks in the fluid.

    Args:
        fraction: Each voxel's fluid fraction.
        spacing_mm: Of the three axes.
        fluid: [click, axis], the voxels that were clicked as fluid.
        leave_out: The same, for what is to be left out.
    """
    pools = find_pools(fraction, within=_within_reach(fraction > DRY, fluid))
    for click in leave_out:
        _set_apart(pools, fraction, spacing_mm, tuple(click))
    wet, count = np.unravel_index(np.flatnonzero(pools), pools.shape), pools.max() + 1
    openness = np.zeros_like(fraction)
    openness[wet] = ((np.minimum(fraction[wet], FULL) - DRY) / (FULL - DRY)) ** 2.5
    loss = LOSS_PER_MM2 * spacing_mm.prod() * (np.bincount(pools[wet], (1 - openness[wet]) ** 4, count) + 0.01)

    ends = np.zeros((count, 2))
    ends[pools[tuple(fluid.T)], 0] = ends[pools[tuple(leave_out.T)], 1] = 1e6
    links = _links(pools, wet, openness, spacing_mm)
    system = sparse.diags_array(links.sum(1) + ends.sum(1) + loss) - links
    to_fluid, to_leave_out = spsolve(system.tocsc(), ends).reshape(count, 2).T

    peak = np.zeros(count, np.float32)
    np.maximum.at(peak, pools[wet], fraction[wet])
    by_walk = 2 * np.log(np.maximum(to_fluid, 1e-9) / np.maximum(to_leave_out, FAINTEST_REACH))
    by_pool = np.minimum(by_walk, 20 * (peak - FAINTEST_PEAK)).clip(UNJOINED).astype(np.float32)
    log_odds = by_pool[pools]
    for box in ndimage.find_objects((log_odds > UNJOINED).view(np.uint8)):
        around = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)
        log_odds[around] = ndimage.maximum_filter(log_odds[around], 3)  # a dark border goes with its pool
    log_odds[wet] = by_pool[pools[wet]]
    return log_odds


def find_pools(fraction: np.ndarray, within: np.ndarray) -> np.ndarray:
    """A number for each pool, from a watershed of each slice; 0 outside `within`."""
    with ThreadPoolExecutor() as threads:
        pools = np.stack(list(threads.map(_basins, fraction, within)))
    counts = pools.max((1, 2))
    return np.add(pools, (np.cumsum(counts) - counts)[:, None, None], out=pools, where=within, casting="unsafe")


def _basins(fraction: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The pools of one slice, from 1."""
    watershed = sitk.MorphologicalWatershedImageFilter()
    watershed.SetLevel(100 * DIVIDING_DEPTH)
    watershed.MarkWatershedLineOff()
    watershed.SetNumberOfWorkUnits(1)
    basins = np.zeros(fraction.shape, np.int32)
    for box in ndimage.find_objects(within.view(np.uint8)):
        darkness = np.where(within[box], 100 * (FULL - fraction[box]).clip(0), 255).astype(np.uint8)
        basins[box] = sitk.GetArrayFromImage(watershed.Execute(sitk.GetImageFromArray(darkness))) * within[box]
    return basins


def _within_reach(wet: np.ndarray, fluid: np.ndarray) -> np.ndarray:
    """Leave out at once what no walk could reach. A walk may skip one slice."""
    bridged = wet.copy()
    bridged[1:-1] |= wet[:-2] & wet[2:]
    return wet & parts_with(bridged, tuple(fluid.T))


def _set_apart(pools: np.ndarray, fraction: np.ndarray, spacing_mm: np.ndarray, click: tuple[int, ...]) -> None:
    """Give a click to leave out a small pool of its own, since it may lie in a pool that is mostly fluid."""
    k, j, i = click
    rows, columns = np.ogrid[: pools.shape[1], : pools.shape[2]]
    near = np.hypot((rows - j) * spacing_mm[1], (columns - i) * spacing_mm[2]) < LEAVE_OUT_RADIUS_MM
    if pools[click]:
        pools[k][near & (pools[k] == pools[click]) & (fraction[k] < fraction[click] + 0.1)] = pools.max() + 1


def _links(
    pools: np.ndarray, wet: tuple[np.ndarray, ...], openness: np.ndarray, spacing_mm: np.ndarray
) -> sparse.csr_array:
    """The conductance between each two pools.

    Across slices it falls unless their shapes agree, because thick slices blur the skull away where it runs obliquely.
    A link to the slice after next carries the walk past a slice that moved.
    """
    count = pools.max() + 1
    size = np.bincount(pools[wet], openness[wet], count) + 1e-9
    links = sparse.csr_array((count, count))
    for axis, step, ease in ((0, 1, NEXT_SLICE), (0, 2, SLICE_AFTER_NEXT), (1, 1, IN_PLANE), (2, 1, IN_PLANE)):
        here = tuple(index[wet[axis] + step < pools.shape[axis]] for index in wet)
        there = (*here[:axis], here[axis] + step, *here[axis + 1 :])
        meet = (pools[there] > 0) & (pools[here] != pools[there])
        opening = np.minimum(openness[here], openness[there])[meet].astype(float)
        contact = sparse.coo_array((opening, (pools[here][meet], pools[there][meet])), shape=links.shape)
        contact.sum_duplicates()
        if axis == 0:
            contact.data *= (contact.data / np.sqrt(size[contact.row] * size[contact.col])) ** step
        links += ease * spacing_mm.prod() / spacing_mm[axis] ** 2 * contact.tocsr()
    return links + links.T
