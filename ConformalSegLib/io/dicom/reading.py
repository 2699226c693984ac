"""One stack of a DICOM study as a Scan."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.acquisition import acquisition_of, patient_of
from ConformalSegLib.io.dicom.choosing import chosen, ranked
from ConformalSegLib.io.dicom.completeness import check_neighbours, shortfalls
from ConformalSegLib.io.dicom.files import File, check_count, lasting, study_files
from ConformalSegLib.io.dicom.grouping import stacks_of
from ConformalSegLib.io.dicom.headers import Header, quietly, read_header
from ConformalSegLib.io.dicom.notes import kinds_of, notes_on
from ConformalSegLib.io.dicom.pixels import stored_pixels
from ConformalSegLib.io.dicom.planes import planes_in
from ConformalSegLib.io.dicom.stacks import Stack
from ConformalSegLib.io.dicom.takes import grouped
from ConformalSegLib.io.suffixes import printable
from ConformalSegLib.scan import Scan, check_size


class NoDicom(InputError):
    """Files among which there is no image to read."""

    def __init__(self, source: str, files: Counter[str]) -> None:
        found = f", only these files: {kinds_of(files)}" if files else ""
        super().__init__(
            f"{source} holds no greyscale DICOM image with a position{found}. Give DICOM as a folder, a zip or a "
            "DICOMDIR, or give a NIfTI, NRRD or MetaImage file. Unpack any other archive first."
        )


def read_dicom(path: Path, series: int | None) -> Scan:
    """From a folder, a zip, a DICOMDIR or one multi-frame file."""
    with quietly(), study_files(path) as files:
        return _read(files, series, set(), printable(path))


def read_dicom_files(
    files: Iterable[str | os.PathLike[str]], series: int | None = None, prefer: Iterable[str | os.PathLike[str]] = ()
) -> Scan:
    """Read one stack from a list of files, such as a whole study in a DICOM database.

    Args:
        files: The study's files, in any order.
        series: The number of a stack in the list of choices that the same `files` and `prefer` gave.
        prefer: Files that the user chose. The stack that holds them is read, with its added and retaken slices.

    Returns:
        The stack, with notes on what was joined, replaced and left out.

    Raises:
        SeveralStacks: The user has to choose.
        InputError: The stack is not whole, or a file is damaged.
    """
    preferred: set[File] = set(map(Path, prefer))
    paths = list(preferred.union(map(Path, files)))
    check_count(len(paths), "The study")
    with quietly():
        return _read(paths, series, preferred, "The study")


def _read(files: Sequence[File], series: int | None, prefer: set[File], source: str) -> Scan:
    planes, other_files = planes_in(files)
    if not planes:
        raise NoDicom(source, other_files)
    stacks, likely = ranked(stacks_of(planes), prefer, source)
    stack = chosen(stacks, likely, series, source)

    stack.check_frames(source)
    check_neighbours(stack, stacks, series is not None, source)
    check_size((stack.frames, *stack.grid.shape), source)
    stack.grid.check(source)
    stack.check_positions(source)

    frames = zip(*(take.frames for take in stack.slices), strict=True)
    header = Header.of(read_header(stack.reference.file), {})
    return Scan(
        _voxels(stack),
        stack.grid,
        source,
        frame_times_ms=_times_ms(stack),
        dicom_files=tuple(tuple(lasting(plane.file) for plane in frame) for frame in frames),
        acquisition=acquisition_of(stack, header),
        notes=notes_on(stack, stacks, planes, other_files),
        faults=shortfalls(stack, planes),
        **patient_of(stack, header),
    )


def _voxels(stack: Stack) -> np.ndarray:
    """[frame, slice, row, column], rescaled, with more signal brighter."""
    places = {plane: (time, index) for index, take in enumerate(stack.slices) for time, plane in enumerate(take.frames)}
    voxels = np.empty((stack.frames, *stack.grid.shape), np.float32)
    inverted = {}
    for in_file in grouped(places, lambda plane: plane.file):
        stored = stored_pixels(in_file[0].file)
        for plane in in_file:
            slope, intercept = plane.rescale
            pixels = stored[plane.timing.frame].astype(np.float32) * slope + intercept
            if plane.is_inverted:
                inverted[plane] = pixels
            else:
                voxels[places[plane]] = stack.fitted(plane, pixels)
    no_signal = max((pixels.max() for pixels in inverted.values()), default=0)
    for plane, pixels in inverted.items():
        voxels[places[plane]] = stack.fitted(plane, no_signal - pixels)
    return voxels


def _times_ms(stack: Stack) -> tuple[float, ...] | None:
    """Each slice has its own heartbeat, so a frame's time is the mean over the slices."""
    times = np.array([[plane.timing.trigger_ms for plane in take.frames] for take in stack.slices], float).mean(0)
    return tuple(times.tolist()) if len(times) > 1 and (np.diff(times) > 0).all() else None
