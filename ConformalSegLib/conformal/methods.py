"""The conformal methods by name, and the choice of them that a calibration is made with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.anatomy.plain import Chamber
from ConformalSegLib.conformal.extent import extents_of, held_sizes
from ConformalSegLib.conformal.intervals import BY_DOUBT, BY_VARIANCE, BY_VOLUME, CONSTANT, IntervalMethod
from ConformalSegLib.conformal.masks import BY_LOG_ODDS, BY_NEARNESS, MaskMethod
from ConformalSegLib.conformal.records import Record, Sizes
from ConformalSegLib.conformal.thresholded import THRESHOLDED, ThresholdedInterval
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.prediction import Prediction, volumes_ml

INTERVAL_METHODS: dict[str, IntervalMethod] = {
    "doubt": BY_DOUBT,
    "variance": BY_VARIANCE,
    "volume": BY_VOLUME,
    "constant": CONSTANT,
    THRESHOLDED: ThresholdedInterval(),
}
MASK_METHODS: dict[str, MaskMethod] = {"nearness": BY_NEARNESS, "log-odds": BY_LOG_ODDS}


@dataclass(frozen=True)
class Methods:
    intervals: str = "doubt"
    masks: str = "nearness"
    joint: bool = False  # whether the bounds of all structures are to hold together

    def __post_init__(self) -> None:
        choose(INTERVAL_METHODS, self.intervals, "scale")
        choose(MASK_METHODS, self.masks, "mask method")
        if self.joint and self.intervals == THRESHOLDED:
            raise InputError("Joint bounds take the largest scaled score, and thresholded volumes have no scale.")

    def __str__(self) -> str:
        """As `calibrate` takes them."""
        return f"--scale {self.intervals} --masks {self.masks}" + (" --joint" if self.joint else "")

    @property
    def interval_method(self) -> IntervalMethod:
        return INTERVAL_METHODS[self.intervals]

    @property
    def mask_method(self) -> MaskMethod:
        return MASK_METHODS[self.masks]

    @property
    def needs_probabilities(self) -> bool:
        return self.interval_method.needs_probabilities or self.mask_method.needs_probabilities

    def can_use(self, record: Record) -> bool:
        """A record holds the scores of the methods that existed when it was made."""
        return self.interval_method.can_use(record) and self.masks in record.scores


BASIC_METHODS = Methods("variance", "log-odds")  # every prediction and every stored record serves for these


def record_of(
    prediction: Prediction, truth: np.ndarray, outlier_score: float, chambers: Sequence[Chamber] = ()
) -> Record:
    """Score a labelled scan for every method, so that any of them can be calibrated without its voxels."""
    scores = {name: method.score(prediction, truth) for name, method in MASK_METHODS.items()}
    for name, method in INTERVAL_METHODS.items():
        if (kept := method.voxel_scores(prediction, truth)) is not None:
            scores[name] = kept
    true_ml = volumes_ml(truth, len(prediction.log_odds), prediction.grid)
    held = held_sizes(prediction, extents_of(truth, chambers, prediction.grid.slice_axis)) if chambers else None
    return Record(
        **vars(Sizes.predicted(prediction)), true_ml=true_ml, outlier_score=outlier_score, scores=scores, held=held
    )
