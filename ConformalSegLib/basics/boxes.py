"""Boxes in a volume."""

from collections.abc import Iterable

import numpy as np

Box = tuple[slice, slice, slice]


def extent(mask: np.ndarray) -> Box | None:
    """The smallest box that holds all of it; None if it is empty."""
    outline = mask.max(0)
    if not outline.any():
        return None
    slices, rows, columns = (np.flatnonzero(each) for each in (mask.max((1, 2)), outline.max(1), outline.max(0)))
    return _span(slices), _span(rows), _span(columns)


def extent_or_all(mask: np.ndarray) -> tuple[slice, ...]:
    return extent(mask) or tuple(slice(0, length) for length in mask.shape)


def pasted(part: np.ndarray, corner: Iterable[int], shape: tuple[int, ...]) -> np.ndarray:
    """A volume of zeros with the part in it."""
    volume = np.zeros(shape, part.dtype)
    volume[tuple(slice(start, start + size) for start, size in zip(corner, part.shape, strict=True))] = part
    return volume


def _span(indices: np.ndarray) -> slice:
    return slice(int(indices[0]), int(indices[-1]) + 1)
