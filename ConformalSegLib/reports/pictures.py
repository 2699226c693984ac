"""Slices as a radiologist looks at them, with outlines."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.basics.boxes import extent_or_all
from ConformalSegLib.reports import palette
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Grid, Scan

MARGIN = 1.3  # a picture's side, over that of what it shows
BRIGHTEST = 225  # of the image, so that an outline stands out on it
HOTTEST = 0.15  # the variance, summed over the classes, that is white in every scan's heat map

# In LPS, for a sagittal, a coronal and an axial view: the directions to the right of the picture, and down it.
STANDARD_VIEWS = (((0, 1, 0), (0, 0, -1)), ((1, 0, 0), (0, 0, -1)), ((1, 0, 0), (0, 1, 0)))
SIDES = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


@dataclass(frozen=True, eq=False)
class View:
    """A square of every slice, turned and flipped to the nearest standard view.

    Attributes:
        axes, signs: The array axes that run down the picture and across it, and in which direction.
        centre: In voxels, along the array's axes.
    """

    grid: Grid
    axes: tuple[int, ...]
    signs: tuple[int, ...]
    centre: np.ndarray
    side_mm: float

    @classmethod
    def around(cls, shown: np.ndarray, grid: Grid) -> "View":
        """Of the voxels that are not 0, or of the whole slice if none is."""
        axes, signs = nearest_standard_view(grid, grid.slice_axis)
        first, last = np.array([(span.start, span.stop - 1) for span in extent_or_all(shown)]).T
        side_mm = ((last - first + 8) * grid.spacing_mm)[list(axes)].max() * (MARGIN if shown.any() else 1)
        return cls(grid, axes, signs, (first + last) / 2, float(side_mm))

    @property
    def edges(self) -> tuple[str, str]:
        """The patient's sides at the top of the picture and at its left."""
        top, left = (-sign * self.grid.direction[:, 2 - axis] for axis, sign in zip(self.axes, self.signs, strict=True))
        return _side_towards(top), _side_towards(left)

    def of(self, volume: np.ndarray, index: int, pixels: int) -> np.ndarray:
        """One slice, interpolated."""
        return self.square(self.plane(volume, index), pixels)

    def plane(self, volume: np.ndarray, index: int) -> np.ndarray:
        return volume.transpose(self.grid.slice_axis, *self.axes)[index]

    def square(self, plane: np.ndarray, pixels: int) -> np.ndarray:
        from PIL import Image  # which a machine that only trains may lack

        middle = self.centre[list(self.axes)] + 0.5
        reach = np.array(self.signs) * self.side_mm / 2 / self.grid.spacing_mm[list(self.axes)]
        (top, left), (bottom, right) = middle - reach, middle + reach
        square = Image.fromarray(np.ascontiguousarray(plane, np.float32)).transform(
            (pixels, pixels), Image.Transform.EXTENT, (left, top, right, bottom), Image.Resampling.BILINEAR
        )
        return np.asarray(square)

    def box(self, margin: float = 1) -> tuple[slice, ...]:
        """The voxels that it shows, in all slices."""
        reach = margin * self.side_mm / 2 / self.grid.spacing_mm + 1
        ends = zip(np.floor(self.centre - reach).clip(0), np.ceil(self.centre + reach) + 1, strict=True)
        return tuple(
            slice(int(start), int(stop)) if axis in self.axes else slice(0, self.grid.shape[axis])
            for axis, (start, stop) in enumerate(ends)
        )


def nearest_standard_view(grid: Grid, across: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For a plane across this array axis: the axes that run down the picture and to its right, and their signs."""
    towards = grid.direction[:, ::-1].T  # by array axis
    right, down = STANDARD_VIEWS[int(np.abs(towards[across]).argmax())]

    def likeness(way: tuple[tuple[int, ...], tuple[int, ...]]) -> float:
        axes, signs = way
        return signs[0] * towards[axes[0]] @ down + signs[1] * towards[axes[1]] @ right

    orders = itertools.permutations(sorted({0, 1, 2} - {across}))
    return max(itertools.product(orders, itertools.product((1, -1), repeat=2)), key=likeness)


def _side_towards(direction: np.ndarray) -> str:
    """Such as "anterior", or "anterior right" for an oblique direction."""
    axes = [axis for axis in np.argsort(-np.abs(direction))[:2] if abs(direction[axis]) > 0.4]
    return " ".join(SIDES[axis][int(direction[axis] > 0)] for axis in axes)


def view_of(result: Result, volume: int) -> View:
    """Both phases get the same square, unless they are stored in different orders."""
    grid = result.masks[volume].prediction.grid
    alike = [
        masks.prediction.classes | final
        for masks, final in zip(result.masks, result.final_classes, strict=True)
        if masks.prediction.grid.matches(grid)
    ]
    return View.around(functools.reduce(np.maximum, alike), grid)


def slice_pictures(
    result: Result, volume: int, scan: Scan, pixels: int, slices: list[int] | None = None
) -> dict[int, np.ndarray]:
    """RGB pictures with the final outlines, by slice. The model's own are white where the reader's differ.

    Args:
        result: With or without a review.
        volume: Its place in the result.
        scan: The volume behind it.
        pixels: Of a picture's side.
        slices: Counted from 0; all of them by default.
    """
    view, final, estimate = (
        view_of(result, volume),
        result.final_classes[volume],
        result.masks[volume].prediction.classes,
    )
    axis, window, pictures = scan.grid.slice_axis, window_of(scan, view), {}
    numbers = range(1, len(result.model.structures) + 1)
    for index in range(scan.grid.shape[axis]) if slices is None else slices:
        picture = grey_picture(scan, view, window, index, pixels)
        estimated, drawn = view.plane(estimate, index), view.plane(final, index)
        for number in numbers if (estimated != drawn).any() else ():
            picture[outline(view.square(estimated == number, pixels), 1)] = palette.ESTIMATE
        for number in numbers:
            if (inside := drawn == number).any():
                picture[outline(view.square(inside, pixels), 1 + pixels // 150)] = palette.colour_of(number - 1)
        pictures[index] = picture
    return pictures


def bounds_pictures(result: Result, volume: int, scan: Scan, pixels: int, most: int) -> dict[str, np.ndarray]:
    """By caption: the model's masks of the first structures, and its uncertainty, in the estimate's fullest slice."""
    masks, view = result.masks[volume], view_of(result, volume)
    prediction = masks.prediction
    index = int(np.count_nonzero(prediction.classes, view.axes).argmax())
    grey, pictures = grey_picture(scan, view, window_of(scan, view), index, pixels), {}
    for number, name in enumerate(list(masks.lower)[:most], 1):
        picture = grey.copy()
        for mask, colour in (masks.upper[name], palette.UPPER), (masks.lower[name], palette.LOWER):
            inside = view.of(mask, index, pixels) > 0.5
            picture[inside] = 0.5 * grey[inside] + 0.5 * np.array(colour)
        picture[outline(view.of(prediction.classes == number, index, pixels), 1)] = palette.ESTIMATE
        pictures[f"{name}, slice {index + 1}"] = picture
    if prediction.agreement is not None:
        share = view.of(prediction.uncertainty, index, pixels).clip(0) * (len(prediction.log_odds) + 1) / HOTTEST
        heat = 255 * np.clip(np.sqrt(share)[..., None] * 3 - np.arange(3), 0, 1)
        pictures["Uncertainty"] = np.maximum(0.45 * grey, heat).astype(np.uint8)
    return pictures


def window_of(scan: Scan, view: View) -> np.ndarray:
    """The darkest and the brightest value to show, the same for all slices."""
    return np.percentile(scan.voxels[view.box(1 / MARGIN)][:, ::2, ::2], (0.5, 99))


def windowed(voxels: np.ndarray, window: np.ndarray, white: int) -> np.ndarray:
    darkest, brightest = window
    grey = np.subtract(voxels, darkest, np.empty(voxels.shape, np.float32), dtype=float, casting="same_kind")
    grey *= white / (brightest - darkest or 1)
    return grey.clip(0, white, grey)


def grey_picture(scan: Scan, view: View, window: np.ndarray, index: int, pixels: int) -> np.ndarray:
    grey = windowed(view.of(scan.voxels, index, pixels), window, BRIGHTEST).astype(np.uint8)
    return np.repeat(grey[..., None], 3, -1)


def outline(share_inside: np.ndarray, width: int) -> np.ndarray:
    from scipy import ndimage

    inside = share_inside > 0.5
    return inside & ~ndimage.binary_erosion(inside, iterations=width)
