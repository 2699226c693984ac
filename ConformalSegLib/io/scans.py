"""The one way from a path to a Scan."""

import os
import re
from pathlib import Path

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.frame_gaps import frame_before_gap
from ConformalSegLib.io.suffixes import image_stem, image_suffix, images_in, printable
from ConformalSegLib.scan import Scan, check_size

FRAME_NAME = re.compile(r"(?i)(.*?)(?<![a-z])(?:t|tt|ph|phase|fr|frame)[ _-]?(\d+(?:\.\d+)?)")
FEWEST_FRAME_FILES = 5  # fewer may be the visits of a study, or T1 and T2


def read_scan(path: str | os.PathLike[str], series: int | None = None) -> Scan:
    """Read a scan with its geometry.

    Args:
        path: A NIfTI, NRRD or MetaImage file, or a folder with one for each frame; or a DICOM study, as a folder, a
            zip, a DICOMDIR or one multi-frame file. Of a whole study, the original short-axis cine is read.
        series: The number of a DICOM stack in the list of choices.

    Returns:
        The scan. Its `notes` say what was joined, replaced and left out.

    Raises:
        SeveralStacks: More than one stack may be meant. It lists them.
        InputError: The files are damaged, incomplete or no MR image.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file() and image_suffix(path):
        return _read_file(path)

    from ConformalSegLib.io.dicom.reading import NoDicom, read_dicom

    try:
        return read_dicom(path, series)
    except NoDicom:
        if not (path.is_dir() and images_in(path)):
            raise
    return _read_frames(path)


def frame_files(folder: Path) -> dict[Path, float]:
    """The folder's image files with their rising numbers, if they are named as the frames of one cine; else none."""
    files = images_in(folder)
    matches = {file: match for file in files if (match := FRAME_NAME.fullmatch(image_stem(file)))}
    stems = {match[1].rstrip(" _-") for match in matches.values()}
    # dcm2niix gives no time to the frame at 0 ms.
    times = {file: float(matches[file][2]) if file in matches else 0 for file in files}
    is_cine = len(stems) == 1 and all(file in matches or image_stem(file) in stems for file in files)
    if is_cine and len(set(times.values())) == len(files) >= FEWEST_FRAME_FILES:
        return {file: times[file] for file in sorted(files, key=times.__getitem__)}
    return {}


def _read_file(path: Path) -> Scan:
    from ConformalSegLib.io.images import read_image

    image = read_image(path)
    if "Segment0_ID" in image.metadata:
        raise InputError(f"{path} is a segmentation. Give the MR image itself.")
    return Scan(image.voxels, image.grid, printable(path))


def _read_frames(folder: Path) -> Scan:
    times = frame_files(folder)
    files = list(times)
    if not files:
        raise InputError(
            f"{folder} holds no DICOM, but NIfTI, NRRD or MetaImage files. Give one of them; or, if they are the "
            "frames of a cine, name them frame01, frame02 and so on."
        )
    first = _read_file(files[0])
    check_size((len(files), *first.grid.shape), str(folder))
    frames = [first, *map(_read_file, files[1:])]
    for file, frame in zip(files, frames, strict=True):
        if frame.voxels.shape != first.grid.shape or not np.allclose(frame.grid.affine, first.grid.affine, atol=1e-3):
            raise InputError(f"{file} is not a volume on the grid of {files[0].name}, so they are no cine.")
    note = f"Read {len(files)} files as the frames of a cine, in the order of the numbers in their names."
    gap = frame_before_gap(list(times.values()))
    faults = (f"The numbers in the files' names skip frames after frame {gap}. Copy all of them.",) if gap else ()
    voxels = np.stack([frame.voxels for frame in frames])
    return Scan(voxels, first.grid, printable(folder), notes=(note,), faults=faults)
