"""A stack of DICOM slices, and the grid that they share."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.planes import Plane, Series
from ConformalSegLib.io.dicom.takes import FEWEST_UNGATED_FRAMES, Take, grouped
from ConformalSegLib.io.dicom.technique import COMPLEX_PARTS
from ConformalSegLib.scan import Grid, check_size

FEWEST_SLICES = 4  # a smaller stack beside a larger one is a scout or a long-axis view
SAME_THICKNESS_MM = 0.05
MAX_DRIFT_MM = 1.0
LEAST_OVERLAP = 0.5  # of the stack's field of view, for a slice that has another


def gap_tolerance_mm(step_mm: float) -> float:
    return 0.02 * step_mm + 0.02


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel slices of one technique. Nothing is refused until it is chosen and checked."""

    takes: list[Take]  # one for each slice
    spare: dict[Take, Take]  # each other take of a slice, and the one that is used in its place
    instead_of: Stack | None = None  # the stack that has the retakes, where this one has the earlier takes

    @cached_property
    def reference(self) -> Plane:
        """An image with the field of view that most slices have."""

        def view(plane: Plane) -> tuple[object, ...]:
            corner = plane.lattice.in_pixels(plane.position).round()
            return plane.shape, *np.round(plane.lattice.orientation, 1), *corner

        planes = sorted((take.first for take in self.takes), key=lambda plane: plane.position @ plane.lattice.normal)
        return max(grouped(planes, view), key=lambda alike: (len(alike), np.prod(alike[0].shape)))[0]

    def height_mm(self, position: np.ndarray) -> float:
        return float(position @ self.reference.lattice.normal)

    @cached_property
    def slices(self) -> list[Take]:
        """Lowest first."""
        return sorted(self.takes, key=lambda take: self.height_mm(take.first.position))

    @cached_property
    def heights_mm(self) -> np.ndarray:
        return np.array([self.height_mm(take.first.position) for take in self.slices])

    @cached_property
    def step_mm(self) -> float:
        """The usual gap between positions: the stated thickness leaves out the gap between slices."""
        gaps = np.sort(np.diff(self.heights_mm))
        return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else self.reference.spacing_mm

    @cached_property
    def frames(self) -> int:
        """The usual number, and the larger of two."""
        counts = Counter(len(take.frames) for take in self.takes)
        return max(counts, key=lambda frames: (counts[frames], frames))

    @cached_property
    def planes(self) -> list[Plane]:
        return [plane for take in self.slices for plane in take.frames]

    @cached_property
    def series(self) -> list[Series]:
        return sorted({plane.series for plane in self.planes})

    @property
    def order(self) -> tuple[object, ...]:
        """As the scanner lists them, whatever the files are called."""
        plane = self.reference
        numbers, whens = [series.number for series in self.series], sorted(take.when for take in self.takes)
        technique = plane.technique.echo, plane.technique.echo_ms or 0, repr(plane.technique)
        return plane.study.date, numbers, whens, technique, plane.study, self.series

    @property
    def contrast(self) -> str | None:
        """The sequence, where it is plainly not that of a cine."""
        technique = self.reference.technique
        if technique.component in COMPLEX_PARTS:
            return technique.contrast or f"{technique.component} image"
        return technique.contrast or ("perfusion" if all(take.is_dynamic for take in self.takes) else None)

    @property
    def is_cine(self) -> bool:
        is_beat = self.frames >= FEWEST_UNGATED_FRAMES or any(take.is_gated for take in self.takes)
        return self.frames > 1 and is_beat and not self.contrast

    def name_of(self, take: Take) -> str:
        number = self.slices.index(take) + 1
        return f"slice {number} (series {take.first.series.number}, at {self.heights_mm[number - 1]:.1f} mm)"

    def check_frames(self, source: str) -> None:
        for take in self.slices:
            count = len(take.frames)
            if take.is_repeated:
                raise InputError(
                    f"{source}: {self.name_of(take)} is repeated, and nothing tells which of its {count} images "
                    "belong together. Keep one take of it."
                )
            if count != self.frames:
                fault = "misses frames" if count < self.frames else "is repeated in part, or has more frames"
                raise InputError(
                    f"{source}: {self.name_of(take)} {fault}: it has {count} where the others have {self.frames}. "
                    "Export it again. If its gating gave it another number, reconstruct all slices with the same."
                )

    def check_positions(self, source: str) -> None:
        heights, gaps = self.heights_mm, np.diff(self.heights_mm)
        errors = np.abs(gaps - self.step_mm)
        if len(gaps) and errors[worst := errors.argmax()] > gap_tolerance_mm(self.step_mm):
            raise InputError(
                f"{source}: the slices at {heights[worst]:.1f} and {heights[worst + 1]:.1f} mm are "
                f"{gaps[worst]:.1f} mm apart and others {self.step_mm:.1f} mm, so one is missing or misplaced. "
                "Export the whole series again."
            )
        for planes in grouped(self.planes, lambda plane: (plane.series, plane.shape, plane.lattice)):
            drifts = np.linalg.norm(self._sideways_mm(np.array([each.position for each in planes]), planes[0]), axis=1)
            if drifts.max() > MAX_DRIFT_MM:
                raise InputError(
                    f"{source} is sheared: the slice at {self.height_mm(planes[drifts.argmax()].position):.1f} mm lies "
                    f"{drifts.max():.1f} mm to the side of the first. Resample it to a square grid."
                )
        for take in self.refitted:
            check_size((self.frames, 1, *take.first.shape), source)
            if self.fitted(take.first, np.ones(take.first.shape)).mean() < LEAST_OVERLAP:
                raise InputError(
                    f"{source}: {self.name_of(take)} shows less than half of the others' field of view. "
                    "Move its files out if it is not part of the stack."
                )

    @cached_property
    def grid(self) -> Grid:
        reference, lowest = self.reference, self.slices[0].first
        normal, heights = reference.lattice.normal, self.heights_mm
        step_mm = np.diff(heights).mean() if len(heights) > 1 else self.step_mm
        origin = reference.position + (heights[0] - self.height_mm(reference.position)) * normal
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack([*reference.lattice.steps_mm[::-1], normal * step_mm])
        affine[:3, 3] = lowest.position if self.is_on_grid(lowest) else origin
        return Grid((len(heights), *reference.shape), affine)

    @cached_property
    def refitted(self) -> list[Take]:
        """The slices whose matrix or field of view is not the stack's."""
        return [take for take in self.slices if not self.is_on_grid(take.first)]

    def is_on_grid(self, plane: Plane) -> bool:
        reference = self.reference
        return bool(
            plane.shape == reference.shape
            and np.abs(plane.lattice.steps_mm - reference.lattice.steps_mm).max() < min(plane.lattice.pixel_mm) / 2
            and np.linalg.norm(self._sideways_mm(plane.position, reference)) <= MAX_DRIFT_MM
        )

    def fitted(self, plane: Plane, pixels: np.ndarray) -> np.ndarray:
        """Each pixel goes to the nearest on the stack's grid, unchanged. What the image does not show is 0."""
        if self.is_on_grid(plane):
            return pixels
        lattice, shape = self.reference.lattice, self.reference.shape
        turn = lattice.in_pixels(plane.lattice.steps_mm).round()
        corner = lattice.in_pixels(plane.position - self.reference.position).round()
        places = (np.indices(plane.shape).reshape(2, -1).T @ turn + corner).astype(int)
        inside = ((places >= 0) & (places < shape)).all(axis=1)
        fitted = np.zeros(shape, pixels.dtype)
        fitted[tuple(places[inside].T)] = pixels.ravel()[inside]
        return fitted

    def _sideways_mm(self, positions: np.ndarray, start: Plane) -> np.ndarray:
        offsets, normal = positions - start.position, self.reference.lattice.normal
        return offsets - np.multiply.outer(offsets @ normal, normal)
