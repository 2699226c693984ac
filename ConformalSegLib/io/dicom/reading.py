"""A DICOM folder, or one multi-frame file, as a Scan."""

import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np

from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.dicom.planes import Plane, pixels_of, planes_in
from ConformalSegLib.io.dicom.stacks import Stack, stacks_of
from ConformalSegLib.scan import BODY_LIMITS, Scan, check_size

MAX_FILES = 50_000
FEWEST_SLICES = 4  # a smaller stack beside a larger one is a scout or a long-axis view


def read_dicom(path: Path, series: int | None) -> Scan:
    files = list(itertools.islice(filter(Path.is_file, path.rglob("*")), MAX_FILES + 1)) if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILES:,} files. Give the folder of one study.")
    planes = [plane for file in sorted(files) for plane in planes_in(file)]
    if not planes:
        raise InputError(
            f"{path} holds no greyscale DICOM image with a position. "
            "Give a DICOM folder, or a NIfTI, NRRD or MetaImage file."
        )
    stacks = stacks_of(planes)
    stack, source = _chosen(stacks, series, path), str(path)
    slices, grid = stack.in_time(source), stack.grid(source)
    shape = len(slices[0]), *grid.shape
    check_size(shape, source)
    grid.check(source)
    stack.check_whole(stacks, grid.spacing_mm[0], source)

    places: dict[Path, dict[Plane, tuple[int, int]]] = defaultdict(dict)
    for index, frames in enumerate(slices):
        for time, plane in enumerate(frames):
            places[plane.path][plane] = time, index
    voxels = np.empty(shape, np.float32)
    for in_file in places.values():
        for place, pixels in zip(in_file.values(), pixels_of(list(in_file)), strict=True):
            voxels[place] = pixels
    paths = tuple(tuple(plane.path for plane in frame) for frame in zip(*slices, strict=True))
    height_cm, weight_kg = _body(stack.planes[0])
    return Scan(voxels, grid, source, _times_ms(slices), height_cm, weight_kg, paths)


def _chosen(stacks: list[Stack], series: int | None, path: Path) -> Stack:
    stacks = [stack for stack in stacks if not stack.planes[0].is_scout] or stacks
    stacks = [stack for stack in stacks if len(stack.slices) >= FEWEST_SLICES] or stacks
    if series is None and len(stacks) == 1:
        return stacks[0]
    if series is not None and 1 <= series <= len(stacks):
        return stacks[series - 1]
    choices = "".join(f"\n  {number}: {stack}" for number, stack in enumerate(stacks, 1))
    raise SeveralStacks(
        f"{path} holds these stacks. Choose one by its number with --series:{choices}", list(map(str, stacks))
    )


def _times_ms(slices: list[list[Plane]]) -> tuple[float, ...] | None:
    """Each slice has its own heartbeat, so a frame's time is the mean over the slices."""
    times = np.array([[plane.time_ms for plane in frames] for frames in slices], float).mean(0)
    return tuple(times.tolist()) if len(times) > 1 and (np.diff(times) > 0).all() else None


def _body(plane: Plane) -> list[float | None]:
    """Scanners hold placeholders such as 0 in these fields."""
    values = ((getattr(plane, name), *limits) for name, limits in BODY_LIMITS.items())
    return [value if value and low <= value <= high else None for value, low, high in values]
