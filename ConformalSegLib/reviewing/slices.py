"""A volume slice by slice, as a reader goes through it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.conformal.extent import extents_of
from ConformalSegLib.prediction import volumes_ml
from ConformalSegLib.result import Result


@dataclass(frozen=True, eq=False)
class SliceRow:
    """One slice of the final masks.

    Attributes:
        index: Along the grid's slice axis, from 0.
        volume_ml: Of each structure.
        doubt_ml: For each structure, the model's p(1 - p), summed. It is 0 for another tool's label map.
        included: Whether it holds each chamber, by name.
        switchable: The chambers that end here or next to here, or that leave a gap here.
    """

    index: int
    volume_ml: np.ndarray
    doubt_ml: np.ndarray
    included: Mapping[str, bool]
    switchable: frozenset[str]


def slice_rows(result: Result, volume: int) -> list[SliceRow]:
    """Every slice of the result's volume at this place."""
    prediction, classes = result.masks[volume].prediction, result.final_classes[volume]
    grid, structures = prediction.grid, len(result.model.structures)
    extents = {each.name: slices for each, slices in extents_of(classes, result.chambers, grid.slice_axis).items()}
    doubt_ml = prediction.slice_doubt_ml * (prediction.agreement is not None)
    return [
        SliceRow(
            index,
            volume_ml=volumes_ml(plane, structures, grid),
            doubt_ml=doubt_ml[:, index],
            included={name: index in slices for name, slices in extents.items()},
            switchable=frozenset(name for name, slices in extents.items() if _is_switchable(index, slices)),
        )
        for index, plane in enumerate(np.moveaxis(classes, grid.slice_axis, 0))
    ]


def _is_switchable(index: int, slices: frozenset[int]) -> bool:
    """A chamber keeps at least one slice."""
    neighbours = len(slices & {index - 1, index + 1})
    if index in slices:
        return neighbours < 2 and len(slices) > 1
    return neighbours > 0
