"""What the statistics need to know of one scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ConformalSegLib.prediction import Prediction

INDEPENDENT, CORRECTED = ORIGINS = ("independent", "corrected")  # a label is drawn afresh, or from the model's estimate


@dataclass(frozen=True, eq=False)
class Sizes:
    """All that an interval needs of a prediction. Arrays have a row for each structure."""

    phase: str | None
    volume_ml: np.ndarray
    variance_ml: np.ndarray
    doubt_ml: np.ndarray | None = field(default=None, kw_only=True)  # None if the scan was scored without it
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
    """The same of a labelled scan, with the truth and with the scores of each method that works on voxels."""

    true_ml: np.ndarray  # NaN for a structure that the label does not draw
    outlier_score: float
    scores: Mapping[str, np.ndarray]  # a mask method's are [structure, leniency, side]; an interval's [structure, side]
    held: Sizes | None = field(default=None, kw_only=True)  # of the estimate held to the label's slices

    def draws(self, structure: int) -> bool:
        return not np.isnan(self.true_ml[structure])

    def to_json(self) -> dict[str, Any]:
        scores = {name: values.tolist() for name, values in self.scores.items()}
        held = {"held": self.held.to_json()} if self.held else {}
        return super().to_json() | {"outlier_score": self.outlier_score, "scores": scores} | held

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        return cls(
            **vars(Sizes.from_json(stored)),
            true_ml=np.array(stored["true_ml"], float),
            outlier_score=float(stored["outlier_score"]),
            scores={name: np.array(values, np.float32) for name, values in stored["scores"].items()},
            held=Sizes.from_json(stored["held"]) if "held" in stored else None,
        )
