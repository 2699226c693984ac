"""A DICOM folder, or one multi-frame file, as a Scan."""

import itertools
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.dicom.acquisition import acquisition_of, patient_of
from ConformalSegLib.io.dicom.headers import Header, read_header
from ConformalSegLib.io.dicom.planes import Plane, pixels_of, planes_in
from ConformalSegLib.io.dicom.stacks import Stack, stacks_of
from ConformalSegLib.scan import Scan, check_size

MAX_FILES = 50_000
FEWEST_SLICES = 4  # a smaller stack beside a larger one is a scout or a long-axis view


def read_dicom(path: Path, series: int | None) -> Scan:
    files = list(itertools.islice(filter(Path.is_file, path.rglob("*")), MAX_FILES + 1)) if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise InputError(f"{path} holds more than the limit of {MAX_FILES:,} files. Give the folder of one study.")
    return _read(files, series, [], path)


def read_dicom_files(
    files: Iterable[str | os.PathLike[str]], series: int | None = None, prefer: Iterable[str | os.PathLike[str]] = ()
) -> Scan:
    """Read one stack from a list of files, such as a whole study in a DICOM database.

    Args:
        files: The study's files, in any order.
        series: The number of a stack in the list of choices.
        prefer: Files that the user chose. The stack that holds them is read, with its added and retaken slices.

    Raises:
        SeveralStacks: The user has to choose.
        InputError: The stack is not whole, or a file is damaged.
    """
    return _read([Path(file) for file in files], series, [Path(file) for file in prefer], "The study")


def _read(files: list[Path], series: int | None, prefer: list[Path], path: Path | str) -> Scan:
    planes = [plane for file in sorted(files) for plane in planes_in(file)]
    if not planes:
        raise InputError(
            f"{path} holds no greyscale DICOM image with a position. "
            "Give a DICOM folder, or a NIfTI, NRRD or MetaImage file."
        )
    stacks = stacks_of(planes)
    preferred = [stack for stack in stacks if set(prefer) & {plane.path for plane in stack.planes}]
    stack, source = _chosen(preferred or stacks, series, path), str(path)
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
    header = Header([read_header(paths[0][0])])
    with warnings.catch_warnings(action="ignore"):
        acquisition, patient = acquisition_of(header), patient_of(header)
    return Scan(voxels, grid, source, _times_ms(slices), dicom_files=paths, acquisition=acquisition, **patient)


def _chosen(stacks: list[Stack], series: int | None, path: Path | str) -> Stack:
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
