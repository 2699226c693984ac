"""A result's folder, opened again for a reader, with no inference."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.results import RESULT, store_result, stored_result
from ConformalSegLib.io.study_file import STUDY, Heading, read_study
from ConformalSegLib.model import BUNDLED, Model
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.review import Review
from ConformalSegLib.scan import Scan


@dataclass(frozen=True, eq=False)
class Opened:
    """A stored result.

    Attributes:
        result: With its review, if it has one.
        scans: From a worklist, the scans that were predicted. From `reopen`, only what the report shows of them.
        model_folder: Where the network's weights are, should another frame have to be predicted.
    """

    result: Result
    scans: Sequence[Scan]
    heading: Heading
    model_folder: Path

    @property
    def model(self) -> Model:
        """As it was when the result was made, even if it has been calibrated again since."""
        return Model(self.model_folder, self.result.model, self.result.calibration)

    @property
    def prediction(self) -> Prediction | CinePrediction:
        return self.result.prediction

    @property
    def review(self) -> Review:
        """To go on from. It is empty if nobody has reviewed the result."""
        return self.result.review.actions if self.result.review else Review()

    def save(self, result: Result, folder: str | os.PathLike[str]) -> None:
        """Write this study's result, such as with a new review, under the same title and with the same exports."""
        store_result(result, Path(folder), self.scans, self.heading)


def reopen(folder: str | os.PathLike[str]) -> Opened:
    """Open a folder that `predict`, `batch` or `write_result` wrote, or its result.json.

    Raises:
        InputError: If it holds no whole result, or one of a release that stored no study.npz.

    Example:
        opened = reopen("result")
        opened.save(reviewed(opened.result, opened.review.signed("A. Reader")), "result")
    """
    folder = result_folder(folder)
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder} holds no {RESULT}. Give the folder of one result.")
    if not (folder / STUDY).is_file():
        cause = "was made by an earlier release" if stored_result(folder) else f"lacks its {STUDY}"
        raise InputError(f"{folder} {cause}, so it cannot be opened for a reader. Predict it again.")
    result, shown, heading = read_study(folder / STUDY)
    return Opened(result, shown, heading, BUNDLED / result.model.name)


def result_folder(path: str | os.PathLike[str]) -> Path:
    return Path(path).parent if Path(path).name == RESULT else Path(path)


def read_corrections(
    result: Result, paths: Sequence[Path], labels: Mapping[str, int] | None = None
) -> dict[int, np.ndarray]:
    """A reader's classes by their volume's place: from a file for each volume, or from one with all frames of a cine.

    One file also does for one phase of two, if its name or its folder's says which. `labels` says what the files'
    values mean, if not what the model's do.
    """
    from ConformalSegLib.io.images import read_image
    from ConformalSegLib.io.labels import read_label

    def read(path: Path, place: int, frame: int | None = None) -> np.ndarray:
        return read_label(path, result.summaries[place].grid, result.model.structures, labels, frame=frame)

    named = [_phase_named_by(path, result) for path in paths]
    if result.cycle and len(paths) == 1 and named == [None]:
        frames = read_image(paths[0]).voxels.shape[:-3]
        if frames == result.cycle.classes.shape[:1]:
            return {place: read(paths[0], place, frame) for place, frame in enumerate(result.cycle.frames.values())}
    if len(set(named) - {None}) == len(paths):
        return {place: read(path, place) for path, place in zip(paths, named, strict=True) if place is not None}
    if len(paths) == len(result.masks):
        return {place: read(path, place) for place, path in enumerate(paths)}
    if len(result.masks) == 1:
        raise InputError("This result has one volume. Give one segmentation.")
    phases = result.model.anatomy.phases
    raise InputError(
        f"This result has {' and '.join(phases)}. Give a segmentation for each, in that order, or one whose name says "
        f"its phase, such as corrected_{phases[-1]}.nii.gz."
    )


def _phase_named_by(path: Path, result: Result) -> int | None:
    """The place of the one phase that is a word of the file's name, or else is the name of its folder."""
    phases = [phase.casefold() for phase in result.model.anatomy.phases] if len(result.masks) > 1 else []
    for words in re.split(r"[\W_]+", path.name.casefold()), [path.parent.name.casefold()]:
        if found := [place for place, phase in enumerate(phases) if phase in words]:
            return found[0] if len(found) == 1 else None
    return None
