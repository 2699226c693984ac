"""Whether each slice's image is sound, judged beside the other slices of its stack."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, Flaw, Limits, numbered
from ConformalSegLib.anatomy.checks.stack import Stack

MAX_SIDE_PIXELS = 256  # a larger image is thinned out
FINE_MM, COARSE_MM = 1.5, 9.0
TINY = 1e-6
SAME_IMAGE = 0.9999  # correlation
NEARLY_SAME = 0.15  # a slice's difference from the most similar one, beside that from the next most similar
COHERENT = 0.4  # the median correlation of neighbours; below it, a shift between them is guesswork
CLEAR_MATCH = 0.3  # correlation; below it, two slices may be alike by chance

ALWAYS = Limits(0, 0)
BRIGHTNESS = Limits(1.65, 2.0)  # times as dark or as bright
DETAIL = Limits(1.5, 2.0)  # times as noisy or as blurred
HAZE = Limits(1.22, np.inf)
STRANGENESS = Limits(0.1, 0.3)
DISPLACEMENT_MM = Limits(12.0, 25.0)


class Images:
    """Measures of the slices that bear on a volume, each an array with a value a slice."""

    def __init__(self, stack: Stack) -> None:
        step = math.ceil(max(stack.image.shape[1:]) / MAX_SIDE_PIXELS)
        self._pixel_mm = stack.spacing_mm[1:] * step
        # Two more on either side, for the outermost to be compared with.
        first, last = max(stack.relevant[0] - 2, 0), stack.relevant[-1] + 2
        self._planes = stack.image[first : last + 1, ::step, ::step].astype(np.float32)
        self._planes -= self._planes.min()
        self._planes /= max(self._planes.max(), TINY)
        self._first, self._is_large = first, stack.is_large[first : last + 1]
        self._box = (slice(None), *(slice(span.start // step, math.ceil(span.stop / step)) for span in stack.box))

    def __len__(self) -> int:
        return len(self._planes)

    def where(self, is_faulty: np.ndarray) -> set[int]:
        """As indices into the whole stack."""
        return set((np.flatnonzero(is_faulty) + self._first).tolist())

    @property
    def is_blank(self) -> np.ndarray:
        return np.ptp(self._planes[self._box], (1, 2)) == 0

    @property
    def brightness(self) -> np.ndarray:
        """[region, slice], around the structures and in the whole image."""
        return np.array([beside_others(planes.mean((1, 2))) for planes in (self._planes[self._box], self._planes)])

    @property
    def detail(self) -> np.ndarray:
        """What is finer than FINE_MM, by itself and as a share of the contrast. Noise raises both; blur lowers both."""
        fine = (self._planes - self._smooth).std((1, 2))
        share = fine / (self._planes.std((1, 2)) + TINY)
        return np.median([beside_others(fine), beside_others(share), np.ones(len(self))], 0)

    @property
    def haze(self) -> np.ndarray:
        """Loss of contrast, as when ghosts carry signal into dark places. A slice at the organ's tip may have less."""
        contrast = beside_others(self._small.std((1, 2)) / (self._small.mean((1, 2)) + TINY))
        return np.where(self._is_large, 1 / contrast, 1)

    @property
    def strangeness(self) -> np.ndarray:
        """How much more a slice's two neighbours resemble each other than either resembles it."""
        adjacent, across = np.diag(self._alike, 1), np.diag(self._alike, 2)
        return np.pad((across - np.maximum(adjacent[:-1], adjacent[1:])) * (across > CLEAR_MATCH), 1)

    @property
    def is_repeated(self) -> np.ndarray:
        """Whether it is a copy of another slice, or a second take: then their edges match as no two neighbours' do."""
        itself = np.eye(len(self))
        is_copy = (correlations(self._planes) - itself > SAME_IMAGE).any(1)
        differences = 1 - correlations(self._edges) + 2 * itself
        is_twin = differences < NEARLY_SAME * np.sort(differences, 1)[:, [1]]
        twins = np.argwhere(is_twin & is_twin.T)
        side_by_side = (np.ptp(twins, 1) == 1).all()  # in a symmetric object, mirror slices are twins as well
        return is_copy | (np.isin(np.arange(len(self)), twins) & side_by_side)

    @property
    def displacement_mm(self) -> np.ndarray:
        """How far a slice lies to one side of both its neighbours. A steady drift through the stack does not count."""
        from scipy import fft

        shape, spectra = self._edges.shape[1:], fft.rfft2(standardised(self._edges))
        overlaps = fft.fftshift(fft.irfft2(spectra[1:] * spectra[:-1].conj(), shape), (1, 2))
        peaks = np.transpose(np.unravel_index(overlaps.reshape(len(overlaps), -1).argmax(1), shape))
        steps_mm = (peaks - np.median(peaks, 0)) * self._pixel_mm * self._step
        away, back = steps_mm[:-1], -steps_mm[1:]
        lengths_mm = np.linalg.norm([away, back], axis=2)
        returns = (away * back).sum(1) > np.cos(np.pi / 4) * lengths_mm.prod(0)
        is_clear = (overlaps.max((1, 2)) > CLEAR_MATCH) & (np.median(np.diag(self._alike, 1)) > COHERENT)
        return np.pad(lengths_mm.min(0) * (returns & is_clear[:-1] & is_clear[1:]), 1)

    @cached_property
    def _alike(self) -> np.ndarray:
        return correlations(self._small)

    @cached_property
    def _smooth(self) -> np.ndarray:
        return blurred(self._planes, np.maximum(FINE_MM / self._pixel_mm, 0.7))

    @cached_property
    def _step(self) -> int:
        return max(round(2 * FINE_MM / self._pixel_mm.max()), 1)

    @cached_property
    def _small(self) -> np.ndarray:
        return self._smooth[:, :: self._step, :: self._step]

    @cached_property
    def _edges(self) -> np.ndarray:
        roots = np.sqrt(self._small)  # so that bright fat does not outweigh all else
        return roots - blurred(roots, np.maximum(COARSE_MM / self._pixel_mm / self._step, 2))


def blurred(planes: np.ndarray, sigma_pixels: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    return ndimage.gaussian_filter(planes, (0, *sigma_pixels), truncate=3)


def standardised(planes: np.ndarray) -> np.ndarray:
    """Each with a mean of 0 and a norm of 1, unless it is blank."""
    centred = planes - planes.mean((1, 2), keepdims=True)
    return centred / (np.linalg.norm(centred, axis=(1, 2), keepdims=True) + 100 * TINY)


def correlations(planes: np.ndarray) -> np.ndarray:
    """Between every two planes. A blank one has 0 with all."""
    rows = standardised(planes).reshape(len(planes), -1)
    return np.einsum("ap,bp->ab", rows, rows)  # after `@`, NumPy's threads spin on the cores that the next scan needs


def beside_others(values: np.ndarray) -> np.ndarray:
    """Each slice's value as a multiple of what it should be, which is 1 for a slice that follows the stack's trend.

    It must stand out from its neighbours and from the median alike. A run of bad slices hides from the first of
    these, so a slice that is very far from the median counts too.
    """
    logs = np.log(np.maximum(values, TINY))
    padded = np.pad(logs, 1, "reflect")
    from_median = logs - np.median(logs)
    from_neighbours = logs - np.median([padded[:-2], logs, padded[2:]], 0)
    from_both = np.median([from_neighbours, from_median, np.zeros_like(logs)], 0)
    far = from_median - from_median.clip(-np.log(2), np.log(2))
    return np.exp(np.where(np.abs(far) > np.abs(from_both), far, from_both))


def spoilt_slices(stack: Stack) -> Iterator[Flaw]:
    """Each faulty slice is named once, by its plainest fault. One at the structures' tip bears little on a volume."""
    images = Images(stack)
    if len(images) < 3:
        return
    brightness, detail = images.brightness, images.detail
    tests = [
        ("blank", images.is_blank, ALWAYS, "The image is blank in {}."),
        ("repeated", images.is_repeated, ALWAYS, "The same image is repeated in {}."),
        ("dark", 1 / brightness.min(0), BRIGHTNESS, "The image is far darker in {} than in the others."),
        ("bright", brightness.max(0), BRIGHTNESS, "The image is far brighter in {} than in the others."),
        ("noisy", detail, DETAIL, "The image is far noisier in {} than in the others."),
        ("blurred", 1 / detail, DETAIL, "The image is blurred in {}."),
        ("displaced", images.displacement_mm, DISPLACEMENT_MM, "The image is displaced sideways in {}."),
        ("strange", images.strangeness, STRANGENESS, "The image in {} does not fit between its neighbours."),
        ("hazy", images.haze, HAZE, "The image is hazy in {}, as from movement."),
    ]
    large = np.flatnonzero(stack.is_large)
    judged = {OBJECTION: range(large[0] - 1, large[-1] + 2), CAUTION: stack.relevant.tolist()}
    named: set[int] = set()
    for kind in (OBJECTION, CAUTION):
        for check, values, limits, text in tests:
            if slices := images.where(values > getattr(limits, kind)).intersection(judged[kind]) - named:
                named |= slices
                yield Flaw(kind, check, text.format(numbered("slice", slices)))
