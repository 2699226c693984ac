"""Where the structures are: the crop that is sampled, and the clean-up. It works on masks, on the host."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ConformalSegLib.basics.boxes import Box, extent
from ConformalSegLib.description import Settings

MOST_SIZE_RATIO = 1.5  # between what a glance located and what was then found there


@dataclass(frozen=True)
class Look:
    """How closely the locating pass looks. Anything less than the full look is a glance.

    Attributes:
        zoom: Its pixels are this many times the model's.
        step: It reads one slice in this many, which stands for the others.
    """

    zoom: float = 1.0
    step: int = 1

    def slices(self, count: int) -> np.ndarray:
        return np.minimum(np.arange(0, count, self.step) + self.step // 2, count - 1)


FULL_LOOK = Look()


def box_around(located: np.ndarray, look: Look, slices: int, settings: Settings, stride: int) -> Box:
    """Around a mask of the look's slices, on the network's own lattice: a border that moves shifts no pixel's phase.

    A glance overlooks thin ends, and parts beyond a gap, so its box spans all slices.
    """
    spans = extent(located) or [slice(length // 2, length // 2 + 1) for length in located.shape]
    margin = math.ceil(settings.margin_mm / settings.pixel_mm)

    def widened(axis: int, margin: int, step: int) -> slice:
        start, stop = max(spans[axis].start - margin, 0), min(spans[axis].stop + margin, located.shape[axis])
        return slice(start // step * step, math.ceil(stop / step) * step)

    depth = widened(0, 1, 1) if look == FULL_LOOK else slice(0, slices)
    return depth, widened(1, margin, stride), widened(2, margin, stride)


def confirms(found: np.ndarray, located: np.ndarray, window: Box, spacing_mm: np.ndarray, settings: Settings) -> bool:
    """Whether the estimate is about as large as what was located, and keeps clear of the crop's faces."""
    if not (spans := extent(found)):
        return False
    clearances = np.ceil(settings.margin_mm / 2 / spacing_mm)
    clear = all(
        inside.start <= max(span.start - clearance, 0) and min(span.stop + clearance, length) <= inside.stop
        for span, inside, clearance, length in zip(spans, window, clearances, found.shape, strict=True)
    )
    shares = np.count_nonzero(found[spans]) / found.size, np.count_nonzero(located) / located.size
    return clear and bool(max(shares) <= MOST_SIZE_RATIO * min(shares))


def clean_up(classes: np.ndarray, settings: Settings) -> None:
    """In place, keep only the largest connected object, if the model says so."""
    if settings.one_component and (spans := extent(classes)):
        components, count = ndimage.label(classes[spans])
        if count > 1:
            classes[spans] *= components == np.bincount(components[components > 0]).argmax()


def fade(classes: np.ndarray, pixel_mm: np.ndarray, settings: Settings) -> np.ndarray:
    """What the scores lose with the distance from the estimate's outline, so that no speck in another organ passes."""
    beyond_mm = ndimage.distance_transform_edt(~classes.any(0), pixel_mm) - settings.fade_beyond_mm
    return (settings.fade_per_mm * beyond_mm.clip(0) * classes.any()).astype(np.float32)
