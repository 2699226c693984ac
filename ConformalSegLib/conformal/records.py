"""The scores of one labelled scan."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ConformalSegLib.conformal.masks import mask_scores
from ConformalSegLib.prediction import Prediction, volumes_ml


@dataclass(frozen=True, eq=False)
class Sizes:
    """All that an interval needs of a prediction. Arrays have a row for each structure."""

    phase: str | None
    volume_ml: np.ndarray
    variance_ml: np.ndarray

    @staticmethod
    def predicted(prediction: Prediction) -> "Sizes":
        return Sizes(prediction.phase, prediction.volume_ml, prediction.variance_ml)

    def to_json(self) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Record(Sizes):
    true_ml: np.ndarray
    strangeness: float
    lower_scores: np.ndarray  # by leniency
    upper_scores: np.ndarray

    @classmethod
    def of(cls, prediction: Prediction, truth: np.ndarray, strangeness: float) -> "Record":
        scores = [mask_scores(odds, truth == number) for number, odds in enumerate(prediction.log_odds, 1)]
        true_ml = volumes_ml(truth, len(scores), prediction.grid)
        lower, upper = np.array(scores).transpose(1, 0, 2)
        return cls(prediction.phase, prediction.volume_ml, prediction.variance_ml, true_ml, strangeness, lower, upper)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        volume, variance, true = (np.array(stored[key], float) for key in ("volume_ml", "variance_ml", "true_ml"))
        lower, upper = (np.array(stored[key], np.float32) for key in ("lower_scores", "upper_scores"))
        return cls(stored["phase"], volume, variance, true, float(stored["strangeness"]), lower, upper)
