"""A reader's corrected segmentation files, matched to a result's volumes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.overlap import confusion
from ConformalSegLib.calibrating.label_checks import require_same_numbering
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.images import read_image
from ConformalSegLib.io.labels import read_label
from ConformalSegLib.prediction import volumes_ml
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Grid


def read_corrections(
    result: Result, paths: Sequence[Path], labels: Mapping[str, int] | None = None
) -> dict[int, np.ndarray]:
    """A reader's classes by their volume's place. `labels` says what the files' values mean, if not the model's do.

    Raises:
        InputError: If it is not clear which phase a file is of, or if its numbers would be wrong by plain mistake.
    """
    corrected, model = {}, result.model
    for place, (path, frame) in _places(result, paths).items():
        if frame is None:
            _require_own_phase(result, place, path)
        corrected[place] = read_label(path, result.summaries[place].grid, model.structures, labels, frame=frame)
        _require_same_structures(result, place, corrected[place], path)
    if corrected and len(result.masks) > 1:
        final = [corrected.get(place, classes) for place, classes in enumerate(result.final_classes)]
        require_possible_pair(model, final, [summary.grid for summary in result.summaries])
    return corrected


def require_possible_pair(model: Description, classes: Sequence[np.ndarray], grids: Sequence[Grid]) -> None:
    """Of a reader's final classes at each phase."""
    sizes = [volumes_ml(each, len(model.structures), grid) for each, grid in zip(classes, grids, strict=True)]
    if objections := model.anatomy.pair_objections(model.structure_names, np.array(sizes)):
        raise InputError(f"The correction cannot be right. {objections[0]} Check which file each phase was given.")


def _places(result: Result, paths: Sequence[Path]) -> dict[int, tuple[Path, int | None]]:
    """For each corrected volume its file, and its frame if that file holds a whole cine."""
    phases = result.model.anatomy.phases
    named = [_phase_named_by(path, phases if len(result.masks) > 1 else ()) for path in paths]
    is_one_file = len(paths) == 1 and paths[0].is_file()
    if result.cycle and is_one_file and read_image(paths[0]).voxels.shape[:-3] == result.cycle.classes.shape[:1]:
        return {place: (paths[0], frame) for place, frame in enumerate(result.cycle.frames.values())}
    if len(set(named) - {None}) == len(paths):
        return {place: (path, None) for path, place in zip(paths, named, strict=True) if place is not None}
    if len(paths) == len(result.masks):
        return {place: (path, None) for place, path in enumerate(paths)}
    if len(result.masks) == 1:
        raise InputError("This result has one volume. Give one segmentation.")
    raise InputError(
        f"This result has {' and '.join(phases)}. Give a segmentation for each, in that order, or one whose name says "
        f"its phase, such as corrected_{phases[-1]}.nii.gz."
    )


def _phase_named_by(path: Path, phases: Sequence[str]) -> int | None:
    """The place of the one phase that is a word of the file's name, or else is the name of its folder."""
    for words in re.split(r"[\W_]+", path.name.casefold()), [path.parent.name.casefold()]:
        if found := [place for place, phase in enumerate(phases) if phase.casefold() in words]:
            return found[0] if len(found) == 1 else None
    return None


def _require_own_phase(result: Result, place: int, path: Path) -> None:
    phases, own = result.model.anatomy.phases, result.masks[place].prediction.phase
    if own and (named := _phase_named_by(path, phases)) is not None and phases[named] != own:
        raise InputError(
            f"{path} is named as {phases[named]}, but is given for {own}. Give the right file, or rename it."
        )


def _require_same_structures(result: Result, place: int, classes: np.ndarray, path: Path) -> None:
    names = result.model.structure_names
    counts = confusion(classes, result.masks[place].prediction.classes, len(names))
    try:
        require_same_numbering(counts, result.model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for name, drawn, estimated in zip(names, counts.sum(1)[1:], counts.sum(0)[1:], strict=True):
        if estimated and not drawn:
            raise InputError(f"{path} draws no {name}, which would be measured as 0. Give a file with every structure.")
