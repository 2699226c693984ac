"""Voxels with their geometry."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, Any, Literal, Protocol

import numpy as np

from ConformalSegLib.basics.layout import Layout
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.errors import InputError

MAX_VOLUME_VOXELS = 512 * 512 * 320
MAX_CINE_VOXELS = 512 * 512 * 25 * 60
BODY_LIMITS = {"height_cm": (30, 260), "weight_kg": (0.5, 400)}
MAX_AGE_YEARS = 120
SEXES = ("F", "M")
MAX_SKEW = 2e-3  # cosine between two axes; it changes a volume by a few parts in a million


def check_size(shape: Sequence[int], source: str) -> None:
    """Refuse a scan by its header, before anything is allocated. Frames come first in `shape`."""
    for voxels, limit, kind in (
        (math.prod(shape[-3:]), MAX_VOLUME_VOXELS, "a volume (512 x 512 x 320)"),
        (math.prod(shape), MAX_CINE_VOXELS, "a cine (512 x 512 x 25 x 60)"),
    ):
        if voxels > limit:
            size = " x ".join(map(str, reversed(shape)))
            raise InputError(
                f"{source} is {size} voxels, above the limit of {limit:,} for {kind}. "
                "Crop it to the region of interest."
            )


def check_patient(
    height_cm: float | None = None,
    weight_kg: float | None = None,
    sex: str | None = None,
    age_years: float | None = None,
) -> None:
    for value, (name, (low, high)) in zip((height_cm, weight_kg), BODY_LIMITS.items(), strict=True):
        if value is not None and not low <= value <= high:
            raise InputError(f"{name} is {value:g}; it must lie from {low} to {high}. Check its unit.")
    if sex is not None and sex not in SEXES:
        raise InputError(f"sex is {sex!r}; it must be {' or '.join(SEXES)}.")
    if age_years is not None and not 0 <= age_years <= MAX_AGE_YEARS:
        raise InputError(f"age_years is {age_years:g}; it must lie from 0 to {MAX_AGE_YEARS}.")


@dataclass(frozen=True, eq=False)
class Grid:
    """Where voxels lie in the patient.

    Attributes:
        shape: In array order, which is [k, j, i].
        affine: A 4 x 4 matrix that takes (i, j, k, 1) to LPS millimetres.

    Example:
        Grid.of(shape=(10, 256, 216), spacing_mm=(10, 1.5, 1.5))
    """

    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, shape: Sequence[int], spacing_mm: Sequence[float]) -> Grid:
        """An axis-aligned grid at the origin; both arguments are in array order."""
        return cls(tuple(shape), np.diag([*reversed(spacing_mm), 1.0]))

    def __str__(self) -> str:
        size, spacing = (" x ".join(f"{n:.4g}" for n in reversed(row)) for row in (self.shape, list(self.spacing_mm)))
        return f"{size} voxels of {spacing} mm"

    @property
    def spacing_mm(self) -> np.ndarray:
        """In array order."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)[::-1]

    @property
    def direction(self) -> np.ndarray:
        """Unit vectors of i, j and k, as columns."""
        return self.affine[:3, :3] / self.spacing_mm[::-1]

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def slice_axis(self) -> int:
        """The array axis along which slices are stacked: the thick one, else the one nearest head to foot."""
        spacing = self.spacing_mm
        thick = spacing > spacing.max() / 1.1
        return int(np.argmax(np.where(thick, np.abs(self.direction[2, ::-1]), -1)))

    def matches(self, other: Grid) -> bool:
        """Whether an array on one lies on the other as it is."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def check(self, source: str) -> None:
        if not np.isfinite(self.affine).all() or self.spacing_mm.min() < 1e-6:
            raise InputError(f"{source} has a voxel spacing of zero or none. Export it again with its geometry.")
        skew = np.abs(self.direction.T @ self.direction - np.eye(3)).max()
        if skew > MAX_SKEW:
            raise InputError(
                f"{source} is sheared: its axes are {math.degrees(math.asin(min(skew, 1))):.1f} degrees off square. "
                "Resample it to a square grid."
            )


@dataclass(frozen=True)
class Acquisition:
    """What DICOM says of how a scan was made. Other files say nothing. No field holds a patient's name or number."""

    scanner: str | None = None  # maker, model and field strength, as a reader would name them
    scanner_sha256: str | None = None  # of its serial number, which tells two scanners of one model apart
    study_sha256: str | None = None  # of the patient's ID and the study's UID
    contrast: str | None = None  # such as "inversion recovery", where the sequence is plainly not that of a cine


class StoredFile(Protocol):
    """A Path, or a member of a zip. Open it to read it: a member has no path of its own."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


@dataclass(frozen=True, eq=False)
class Scan:
    """A volume or a cine, with its geometry. `read_scan` makes one from a file.

    Attributes:
        voxels: Real numbers of any type and scale: [k, j, i] for a volume, [frame, k, j, i] for a cine.
        grid: Where they lie.
        source: What messages call it.

    Raises:
        InputError: If it cannot be segmented: it is constant, holds NaN, looks like a label map, or is too large.

    Example:
        Scan(voxels, Grid.of(voxels.shape, spacing_mm=(10, 1.5, 1.5)))
    """

    voxels: np.ndarray
    grid: Grid
    source: str = "The scan"
    frame_times_ms: tuple[float, ...] | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    dicom_files: tuple[tuple[StoredFile, ...], ...] = ()  # [frame][slice], for an export to refer to
    acquisition: Acquisition = Acquisition()
    notes: tuple[str, ...] = ()  # what the reader chose or left out; every result repeats them
    faults: tuple[str, ...] = ()  # what its headers show to be missing; such a scan gets no bounds
    sex: str | None = None  # one of SEXES
    age_years: float | None = None  # on the day of the study
    heart_rate_bpm: float | None = None
    study_date: str | None = None  # such as 2024-03-31
    clicks: Clicks | None = None  # the reader's, which a draft needs

    def __post_init__(self) -> None:
        if self.voxels.ndim == 4 and len(self.voxels) == 1:
            object.__setattr__(self, "voxels", self.voxels[0])
        voxels = self.voxels
        if voxels.ndim not in (3, 4) or voxels.shape[-3:] != self.grid.shape or voxels.dtype.kind not in "iuf":
            raise InputError(f"{self.source} is not a volume of real numbers. Give a greyscale magnitude image.")
        check_size(voxels.shape, self.source)
        self.grid.check(self.source)
        check_patient(self.height_cm, self.weight_kg, self.sex, self.age_years)
        if voxels.size == 0:
            raise InputError(f"{self.source} holds no voxels. Export it again.")
        for number, frame in enumerate(voxels if self.is_cine else [voxels], 1):
            where = f"{self.source}, frame {number}," if self.is_cine else self.source
            low, high = frame.min(), frame.max()
            if not (np.isfinite(low) and np.isfinite(high)):
                raise InputError(f"{where} holds NaN or infinite voxels. Export it again without them.")
            if low == high:
                raise InputError(f"{where} is constant: every voxel is {low}. Export it again.")
            if _looks_like_labels(frame):
                raise InputError(f"{where} holds only a few values, like a label map. Give the MR image itself.")

    @property
    def is_cine(self) -> bool:
        return self.voxels.ndim == 4

    def with_body(
        self, height_cm: float | None, weight_kg: float | None, sex: str | None = None, age_years: float | None = None
    ) -> Scan:
        """What is given here wins over what the file says."""
        given = {"height_cm": height_cm, "weight_kg": weight_kg, "sex": sex, "age_years": age_years}
        known: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        return replace(self, **known) if known else self

    def with_clicks(self, clicks: Clicks | None) -> Scan:
        """The scan with a reader's clicks on it, for a model that drafts from them."""
        return replace(self, clicks=clicks) if clicks else self

    def frame(self, index: int) -> Scan:
        return replace(
            self, voxels=self.voxels[index], frame_times_ms=None, dicom_files=self.dicom_files[index : index + 1]
        )

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.voxels, self.grid.slice_axis)

    @property
    def sha256(self) -> str:
        """A hash of the voxels and the grid, exactly as they are."""
        digest = hashlib.sha256(np.ascontiguousarray(self.voxels).data)
        digest.update(repr((self.voxels.shape, self.voxels.dtype.str, self.grid.affine.tolist())).encode())
        return digest.hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of a volume's content that survives another format, axis order, data type or intensity scale."""
        voxels = self.layout.apply(self.voxels)
        return hashlib.sha256(np.packbits(voxels[..., 1:] > voxels[..., :-1]).tobytes()).hexdigest()[:24]


def _looks_like_labels(voxels: np.ndarray, most_labels: int = 16) -> bool:
    glance = voxels[::2, ::5, ::5]
    return len(np.unique(glance)) <= most_labels and len(np.unique(voxels)) <= most_labels
