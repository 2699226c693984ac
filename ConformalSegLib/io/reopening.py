"""A result's folder, opened again for a reader, with no inference."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
