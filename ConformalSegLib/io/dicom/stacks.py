"""Sorting DICOM planes into stacks, by position and time and never by file name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.planes import Plane
from ConformalSegLib.scan import Grid

T = TypeVar("T")

SAME_PLACE_MM = 0.1
MAX_GAP_ERROR = 0.02  # of the usual gap
MAX_DRIFT_MM = 1.0
SAME_ORIENTATION = 2e-3
MAX_TILT_DEGREES = 10


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel planes of one kind."""

    planes: list[Plane]

    @cached_property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.planes[0].orientation)
        return normal / (np.linalg.norm(normal) or 1)

    def height_mm(self, plane: Plane) -> float:
        return float(plane.position @ self.normal)

    @cached_property
    def slices(self) -> list[list[Plane]]:
        """The planes at each position, lowest first."""
        slices: list[list[Plane]] = []
        for plane in sorted(self.planes, key=self.height_mm):
            if not slices or self.height_mm(plane) - self.height_mm(slices[-1][0]) > SAME_PLACE_MM:
                slices.append([])
            slices[-1].append(plane)
        return slices

    @property
    def name(self) -> str:
        """The description without the numbers that scanners count slices and breath-holds by."""
        return re.sub(r"[\W\d_]", "", self.planes[0].description).casefold()

    @property
    def is_slice_by_slice(self) -> bool:
        return all(len(Stack(each).slices) == 1 for each in _grouped(self.planes, lambda plane: plane.series))

    def check_whole(self, others: list["Stack"], step_mm: float, source: str) -> None:
        """A slice that was planned anew would otherwise be left off the end without a word."""
        first, ends = self.planes[0], [self.height_mm(self.slices[end][0]) for end in (0, -1)]
        for other in others:
            degrees = np.degrees(np.arccos(min(abs(other.normal @ self.normal), 1)))
            related = (other.name, other.planes[0].study, other.planes[0].is_scout) == (
                self.name,
                first.study,
                first.is_scout,
            )
            for plane in (planes[0] for planes in other.slices if related and degrees < MAX_TILT_DEGREES):
                height = float(plane.centre @ self.normal)
                if 0.5 < max(ends[0] - height, height - ends[1]) / step_mm < 1.5:
                    raise InputError(
                        f"{source}: the slice at {height:.1f} mm continues the stack, but on another grid ({other}, "
                        f"tilted by {degrees:.1f} degrees). Resample it, or move its files out if it is not needed."
                    )

    def __str__(self) -> str:
        first, numbers = self.planes[0], sorted({plane.series_number for plane in self.planes})
        series = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else numbers[0]
        size = f"{first.shape[1]} x {first.shape[0]} x {len(self.slices)}"
        return f"series {series}, {first.description!r}, {size}, {max(map(len, self.slices))} frame(s)"

    def in_time(self, source: str) -> list[list[Plane]]:
        """[slice][frame], once every position is shown to have each frame once."""
        usual = Counter(map(len, self.slices)).most_common(1)[0][0]
        ordered = []
        for planes in self.slices:
            where = f"{source}: the slice at {self.height_mm(planes[0]):.1f} mm"
            if len(planes) != usual:
                fault = "is repeated" if len(planes) > usual else "misses frames"
                raise InputError(
                    f"{where} {fault}: it has {len(planes)} images where others have {usual}. Export it again."
                )
            keys = _time_keys(planes)
            if len(set(keys)) < len(planes):
                raise InputError(f"{where} is repeated: no cardiac time tells its images apart. Keep one copy of each.")
            ordered.append([planes[index] for index in np.argsort(keys)])
        return ordered

    def grid(self, source: str) -> Grid:
        """The slice spacing comes from the positions: the stated thickness leaves out the gap."""
        first = self.slices[0][0]
        heights = np.array([self.height_mm(planes[0]) for planes in self.slices])
        gaps = np.diff(heights)
        step_mm = gaps.mean() if len(gaps) else first.thickness_mm
        if len(gaps):
            usual = np.sort(gaps)[(len(gaps) - 1) // 2]
            if abs(gaps[worst := np.abs(gaps - usual).argmax()] - usual) > MAX_GAP_ERROR * usual + 0.02:
                raise InputError(
                    f"{source}: the slices at {heights[worst]:.1f} and {heights[worst + 1]:.1f} mm are "
                    f"{gaps[worst]:.1f} mm apart and others {usual:.1f} mm, so one is missing or misplaced. "
                    "Export the whole series again."
                )
        for plane in self.planes:
            offset = plane.position - first.position
            if (drift := np.linalg.norm(offset - (offset @ self.normal) * self.normal)) > MAX_DRIFT_MM:
                raise InputError(
                    f"{source} is sheared: the slice at {self.height_mm(plane):.1f} mm lies {drift:.1f} mm to the side "
                    "of the first. Resample it to a square grid."
                )
        affine = np.eye(4)
        along_row, down_column = first.orientation
        axes = along_row * first.pixel_mm[1], down_column * first.pixel_mm[0], self.normal * step_mm
        affine[:3] = np.column_stack([*axes, first.position])
        return Grid((len(self.slices), *first.shape), affine)


def _time_keys(planes: list[Plane]) -> list[float]:
    """Where neither times nor indices differ, instance numbers serve, but only in a series that says it is a cine."""
    for keys in ([plane.time_ms for plane in planes], [plane.order for plane in planes]):
        if None not in keys and len(set(keys)) > 1:
            return [float(key or 0) for key in keys]
    return [plane.instance + plane.frame / 1e6 if plane.is_cardiac else 0 for plane in planes]


def stacks_of(planes: list[Plane]) -> list[Stack]:
    """Each series is a stack, but for those that are parts of one: some scanners write a series a slice."""
    orientations: list[np.ndarray] = []

    def orientation(plane: Plane) -> int:
        for index, known in enumerate(orientations):
            if np.abs(known - plane.orientation).max() < SAME_ORIENTATION:
                return index
        orientations.append(plane.orientation)
        return len(orientations) - 1

    stacks = []
    for alike in _grouped(planes, lambda plane: (plane.study, plane.kind, plane.is_scout, orientation(plane))):
        series = [Stack(each) for each in _grouped(alike, lambda plane: plane.series)]
        named = [stack for same in _grouped(series, lambda each: each.name) for stack in _joined(same, repeats=True)]
        # Slices that were each named by hand, such as "base" and "apex", still belong together.
        for same in _grouped(named, lambda each: len(each.slices[0]) if each.is_slice_by_slice else id(each)):
            stacks += _joined(same, repeats=False)
    return sorted(stacks, key=lambda stack: min((plane.series_number, plane.path) for plane in stack.planes))


def _joined(parts: list[Stack], repeats: bool) -> list[Stack]:
    """One stack, unless the parts overlap. With `repeats` single slices may, and reading the stack will say so."""
    whole = Stack([plane for each in parts for plane in each.planes])
    apart = len(whole.slices) == sum(len(each.slices) for each in parts)
    return [whole] if apart or (repeats and whole.is_slice_by_slice) else parts


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
