"""The scores of one labelled scan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ConformalSegLib.conformal.masks import LOG_ODDS, MASK_METHODS, mask_scores
from ConformalSegLib.conformal.thresholded import THRESHOLDED, count_scores
from ConformalSegLib.prediction import Prediction, volumes_ml, voxel_counts

SCORED = (*MASK_METHODS, THRESHOLDED)


@dataclass(frozen=True, eq=False)
class Sizes:
    """All that an interval needs of a prediction. Arrays have a row for each structure."""

    phase: str | None
    volume_ml: np.ndarray
    variance_ml: np.ndarray
    doubt_ml: np.ndarray | None = field(default=None, kw_only=True)  # format 1 lacks it
    counted_ml: np.ndarray | None = field(default=None, kw_only=True)  # a thresholded interval's two ends

    @staticmethod
    def predicted(prediction: Prediction) -> "Sizes":
        return Sizes(prediction.phase, prediction.volume_ml, prediction.variance_ml, doubt_ml=prediction.doubt_ml)

    def to_json(self) -> dict[str, Any]:
        arrays = {name: value.tolist() for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return {"phase": self.phase, **arrays}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Sizes":
        optional = {name: np.array(stored[name], float) for name in ("doubt_ml", "counted_ml") if name in stored}
        volume, variance = (np.array(stored[name], float) for name in ("volume_ml", "variance_ml"))
        return Sizes(stored["phase"], volume, variance, **optional)


@dataclass(frozen=True, eq=False)
class Record(Sizes):
    true_ml: np.ndarray
    outlier_score: float
    scores: Mapping[str, np.ndarray]  # by mask method [structure, leniency, side]; thresholded [structure, side]

    @classmethod
    def of(
        cls, prediction: Prediction, truth: np.ndarray, outlier_score: float, methods: Iterable[str] = SCORED
    ) -> "Record":
        structures, scores = len(prediction.log_odds), {}
        for name in methods:
            if name == THRESHOLDED:
                estimated, true = (voxel_counts(classes, structures) for classes in (prediction.classes, truth))
                scores[name] = np.array(list(map(count_scores, prediction.log_odds, estimated, true)))
            else:
                voxel_scores = enumerate(MASK_METHODS[name].voxel_scores(prediction), 1)
                scores[name] = np.array([mask_scores(s, prediction.classes == n, truth == n) for n, s in voxel_scores])
        true_ml = volumes_ml(truth, structures, prediction.grid)
        return cls(**vars(Sizes.predicted(prediction)), true_ml=true_ml, outlier_score=outlier_score, scores=scores)

    def to_json(self) -> dict[str, Any]:
        scores = {name: values.tolist() for name, values in self.scores.items()}
        return super().to_json() | {"strangeness": self.outlier_score, "scores": scores}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        if "scores" in stored:
            scores = {name: np.array(values, np.float32) for name, values in stored["scores"].items()}
        else:  # format 1 had Algorithm 3 alone
            lower, upper = (np.array(stored[key], np.float32) for key in ("lower_scores", "upper_scores"))
            scores = {LOG_ODDS: np.stack([lower, -upper], -1)}
        true_ml, outlier_score = np.array(stored["true_ml"], float), float(stored["strangeness"])
        return cls(**vars(Sizes.from_json(stored)), true_ml=true_ml, outlier_score=outlier_score, scores=scores)
