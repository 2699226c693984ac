"""How much of each voxel is fluid, by its brightness alone. Arrays are [slice, row, column]."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

SAMPLE_MM = 2.5  # slice gains and shading are smooth, so they are measured this coarsely
SHADING_MM = 45.0  # the length over which a coil's sensitivity changes
CELL_MM = 15.0  # the fluid's brightness is averaged in cubes of this side
NOISE_TO_SHADING = 0.15  # a full cube's variance, as a share of the shading's
MAX_CELLS = 1500
GROWTH_ROUNDS = 5
PURE_FLUID = (0.85, 1.3)  # shares of the fluid's expected brightness
BRIGHTEST_TISSUE, USUAL_TISSUE = 0.6, 0.5
TISSUE_RADIUS_MM = 5.0


def even_out_slices(image: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Undo the signal that single slices lost or gained, as they do when the fetus or the mother moves.

    Neighbouring slices show nearly the same tissue, so the median of their ratio is a ratio of gains.
    """
    sample = image[_sampled(spacing_mm)]
    in_body = sample > max(0.1 * np.percentile(sample, 99), 0)
    steps = np.zeros(len(image))
    for k in range(1, len(image)):
        if (shared := in_body[k - 1] & in_body[k]).any():
            steps[k] = np.log(np.median(sample[k][shared] / sample[k - 1][shared]))
    log_gain = np.cumsum(steps)
    log_gain -= ndimage.median_filter(log_gain, 7, mode="mirror")  # a slow drift is shading or anatomy
    return image / np.exp(log_gain).astype(np.float32)[:, None, None]


@dataclass(frozen=True, eq=False)
class Shading:
    """The brightness that pure fluid has at each place: a Gaussian process on its logarithm."""

    mean: float
    centres_mm: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, centres_mm: np.ndarray, log_brightness: np.ndarray, trust: np.ndarray) -> "Shading":
        """`trust` is 1 for a cube that is full of fluid, and less for one that holds little."""
        mean = float(np.average(log_brightness, weights=trust**2))
        covariance = _kernel(cdist(centres_mm, centres_mm)) + np.diag(NOISE_TO_SHADING / trust)
        return cls(mean, centres_mm, np.linalg.solve(covariance, log_brightness - mean))

    def on(self, shape: tuple[int, ...], spacing_mm: np.ndarray) -> np.ndarray:
        """The kernel is a product over the axes, so a whole grid costs one matrix product a slice."""
        slices, rows, columns = (
            _kernel(np.arange(length)[:, None] * mm - centres).astype(np.float32)
            for length, mm, centres in zip(shape, spacing_mm, self.centres_mm.T, strict=True)
        )
        weighted_slices = slices * self.weights.astype(np.float32)
        return np.exp(self.mean + np.stack([(weighted * rows) @ columns.T for weighted in weighted_slices]))


def fluid_brightness(image: np.ndarray, spacing_mm: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """How bright fluid would be at each voxel, under the coil's shading.

    The clicks give a first guess. Each round takes the pure fluid that is joined to them, and fits the shading again.
    """
    sampled = _sampled(spacing_mm)
    strides = np.array([axis.step for axis in sampled])
    sample_mm = spacing_mm * strides
    sample = ndimage.uniform_filter(image, (1, 3, 3))[sampled]
    undimmed = ndimage.maximum_filter(sample, (1, 3, 3))  # a border voxel is partly tissue, its neighbour is not
    clicked = (clicks * spacing_mm, np.log(image[tuple(clicks.T)]), np.ones(len(clicks)))
    seeds = tuple((clicks // strides).T)

    shading = Shading.fit(*clicked)
    for _ in range(GROWTH_ROUNDS):
        relative = sample / shading.on(sample.shape, sample_mm)
        pure = (relative > PURE_FLUID[0]) & (relative < PURE_FLUID[1])
        reached = pure.copy()
        reached[seeds] = True
        pure &= parts_with(reached, seeds)
        if not pure.any():
            break
        cells = _cell_means(np.argwhere(pure) * sample_mm, np.log(undimmed[pure]))
        shading = Shading.fit(*map(np.concatenate, zip(clicked, cells, strict=True)))
    return shading.on(image.shape, spacing_mm)


def fluid_fraction(relative: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """0 at the brightness of the tissue around a voxel and 1 at the fluid's, from an image in which fluid is 1.

    A border then lies at one half, beside the bright placenta as beside a dark limb.
    """
    window = (1, *(2 * np.rint(TISSUE_RADIUS_MM / spacing_mm[1:]).astype(int) + 1))
    is_tissue = (relative < BRIGHTEST_TISSUE).astype(np.float32)
    prior = 0.01  # decides only where the window holds no tissue
    tissue = (ndimage.uniform_filter(relative * is_tissue, window) + prior * USUAL_TISSUE) / (
        ndimage.uniform_filter(is_tissue, window) + prior
    )
    return (relative - tissue) / (1 - tissue)


def parts_with(mask: np.ndarray, seeds: tuple[np.ndarray, ...]) -> np.ndarray:
    """The connected parts of a mask that hold one of these voxels."""
    parts, count = ndimage.label(mask)
    seeded = np.zeros(count + 1, bool)
    seeded[parts[seeds]] = True
    return seeded[parts] & mask


def _cell_means(positions_mm: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the mean value and the trust of each cube that holds a position; of the fullest, if they are many."""
    cubes = (positions_mm // CELL_MM).astype(int)
    cell = np.ravel_multi_index(tuple(cubes.T), cubes.max(0) + 1)
    counts = np.bincount(cell)
    kept = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_CELLS)]
    *centres, means = (np.bincount(cell, each)[kept] / counts[kept] for each in (*positions_mm.T, values))
    return np.stack(centres, 1), means, np.sqrt(counts[kept] / counts.max())


def _sampled(spacing_mm: np.ndarray) -> tuple[slice, ...]:
    return slice(None, None, 1), *(slice(None, None, max(round(SAMPLE_MM / mm), 1)) for mm in spacing_mm[1:])


def _kernel(distance_mm: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (distance_mm / SHADING_MM) ** 2)
