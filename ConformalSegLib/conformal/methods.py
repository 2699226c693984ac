"""The choices that a calibration is made with."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any

from ConformalSegLib.conformal.masks import DEFAULT_MASKS, LOG_ODDS, MASK_METHODS
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.thresholded import THRESHOLDED
from ConformalSegLib.conformal.volumes import DEFAULT_SCALE, SCALES
from ConformalSegLib.errors import InputError, choose

VOLUME_METHODS = ChainMap[str, Any](dict.fromkeys([THRESHOLDED]), SCALES)
FORMAT_1_SCALES = ("variance", "volume", "constant")


@dataclass(frozen=True)
class Methods:
    scale: str = DEFAULT_SCALE  # one of VOLUME_METHODS
    masks: str = DEFAULT_MASKS
    joint: tuple[str, ...] = ()  # the structures, if their bounds are to hold together

    def __post_init__(self) -> None:
        choose(VOLUME_METHODS, self.scale, "scale")
        choose(MASK_METHODS, self.masks, "mask method")
        if self.joint and self.thresholded:
            raise InputError("Joint bounds take the largest scaled score, and thresholded volumes have no scale.")

    @property
    def thresholded(self) -> bool:
        return self.scale == THRESHOLDED

    @property
    def interval_sides(self) -> int:
        return 2 if self.thresholded else 1

    @property
    def mask_sides(self) -> int:
        return MASK_METHODS[self.masks].sides

    def can_use(self, record: Record) -> bool:
        """A site's cases of format 1 were scored for the methods of that format only."""
        return record.doubt_ml is not None or (self.masks == LOG_ODDS and self.scale in FORMAT_1_SCALES)
