"""Label files, brought onto their scan's grid as class numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ConformalSegLib.anatomy import anatomy_for
from ConformalSegLib.anatomy.structures import Structure, plain_name
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.io.images import Image, read_image
from ConformalSegLib.io.suffixes import image_stem, images_in
from ConformalSegLib.scan import Grid

MAX_ROUNDING = 0.01


def read_label(
    path: Path,
    grid: Grid,
    structures: Sequence[Structure],
    values: Mapping[str, int] | None = None,
    others: bool = False,
    frame: int | None = None,
) -> np.ndarray:
    """0 for background and n for the n-th structure. `values` says what the file calls each, if not its label.

    With `others`, what is no structure of ours counts as background. `frame` picks one of a cine's labels, from 1.
    """
    if path.is_dir():
        return _from_folder(path, grid, structures)
    image = read_image(path)
    if frame is not None and image.voxels.ndim == 4:
        image = _drawn_frame(image, frame, path)
    if segments := _segments(image):
        return on_grid(_from_segments(image, segments, structures, path, others), image.grid, grid, path, cropped=True)

    voxels, found = _whole_numbers(image, path)
    wanted = [values[structure.name] if values else structure.label for structure in structures]
    if len(structures) == 1 and found == [255]:
        wanted = found
    if not others and (unknown := [value for value in found if value not in wanted]):
        known = ", ".join(f"{structure.name}={value}" for structure, value in zip(structures, wanted, strict=True))
        raise InputError(
            f"{path} holds the label values {unknown[:8]}, but the structures are {known}. "
            "Correct the file, or say what the values mean with --labels NAME=VALUE,... "
            "(--prediction-labels for a prediction)"
        )
    classes = np.zeros(voxels.shape, np.uint8)
    for number, value in enumerate(wanted, 1):
        classes[voxels == value] = number
    return on_grid(classes, image.grid, grid, path)


def _from_folder(folder: Path, grid: Grid, structures: Sequence[Structure]) -> np.ndarray:
    """A mask for each structure, named after it, as TotalSegmentator writes them. Other files are passed over."""
    names, classes = [structure.name for structure in structures], np.zeros(grid.shape, np.uint8)
    anatomy, files = anatomy_for(names), images_in(folder)
    for number, name in enumerate(names, 1):
        own = [path for path in files if anatomy.structure_number(names, image_stem(path)) == number]
        if len(own) != 1:
            raise InputError(f"{folder} has {len(own)} files named after {name}. Give it one for each structure.")
        inside = read_label(own[0], grid, [Structure(name, 1)]) > 0
        if classes[inside].any():
            raise InputError(f"{own[0]} overlaps another structure's file. Give each voxel to one structure.")
        classes[inside] = number
    return classes


def _drawn_frame(image: Image, frame: int, path: Path) -> Image:
    drawn = [number for number, voxels in enumerate(image.voxels, 1) if voxels.any()]
    if frame not in drawn:
        raise InputError(f"{path} draws nothing in frame {frame}. Counted from 1, its drawn frames are {drawn}.")
    return replace(image, voxels=image.voxels[frame - 1])


def labels_in(paths: Sequence[Path]) -> dict[str, int]:
    """Names and values for the structures of a set that declares none."""
    names: dict[str, None] = {}
    values: set[int] = set()
    for path in paths:
        image = read_image(path)
        if segments := _segments(image):
            names.update(dict.fromkeys(plain_name(name) for name, _, _ in segments))
        else:
            values.update(_whole_numbers(image, path)[1])
    if names:
        return {name: label for label, name in enumerate(names, 1)}
    return {"label_1": 1} if values == {255} else {f"label_{value}": value for value in values}


def _whole_numbers(image: Image, path: Path) -> tuple[np.ndarray, list[int]]:
    voxels = image.voxels[0] if image.voxels.shape[:-3] == (1,) else image.voxels
    if voxels.ndim != 3:
        raise InputError(f"{path} holds {len(voxels)} volumes. A label file holds one.")
    found = np.unique(voxels[voxels != 0])
    if len(broken := found[~(np.abs(found - np.rint(found)) <= MAX_ROUNDING)]):
        raise InputError(
            f"{path} holds values that are not whole numbers, such as {', '.join(f'{v:g}' for v in broken[:5])}. "
            "Resample labels with nearest-neighbour interpolation. "
            "For predictions that are probabilities or logits, calibrate with --prediction-kind."
        )
    return np.rint(voxels) if voxels.dtype.kind == "f" else voxels, sorted({round(float(v)) for v in found} - {0})


def _segments(image: Image) -> list[tuple[str, int, int]]:
    """Name, layer and value of each segment of a Slicer .seg.nrrd. Older files have a layer for each."""
    numbers = sorted(int(match[1]) for key in image.metadata if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    field = image.metadata.get
    return [
        (field(f"Segment{n}_Name", ""), int(field(f"Segment{n}_Layer", n)), int(field(f"Segment{n}_LabelValue", 1)))
        for n in numbers
    ]


def _from_segments(
    image: Image, segments: list[tuple[str, int, int]], structures: Sequence[Structure], path: Path, others: bool
) -> np.ndarray:
    names = [structure.name for structure in structures]
    anatomy = anatomy_for(names)
    layers = image.voxels.reshape(-1, *image.grid.shape)
    classes = np.zeros(image.grid.shape, np.uint8)
    for name, layer, value in segments:
        number = anatomy.structure_number(names, name)
        if number is None:
            if others or plain_name(name).casefold() in anatomy.neighbours:
                continue
            raise InputError(
                f"{path} has a segment named {name!r}, but the structures are {', '.join(names)}. Rename or remove it."
            )
        inside = layers[layer] == value
        if np.isin(classes[inside], (0, number), invert=True).any():
            raise InputError(f"{path}: the segment {name!r} overlaps another. Give each voxel to one structure.")
        classes[inside] = number
    return classes


def on_grid(classes: np.ndarray, own: Grid, grid: Grid, path: Path, cropped: bool = False) -> np.ndarray:
    own.check(str(path))
    if (moved := placed(classes, own, grid, cropped)) is not None:
        return moved
    apart_mm = np.linalg.norm(own.affine[:3, 3] - grid.affine[:3, 3])
    raise InputError(
        f"{path} is not on its scan's grid: {own} against {grid}, with first voxels {apart_mm:.2f} mm apart. "
        "Export it with the scan as its reference volume."
    )
