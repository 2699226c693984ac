"""All that a reader has done to one study, and what it comes to."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from ConformalSegLib.conformal import extent
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.errors import InputError, choose

if TYPE_CHECKING:
    from ConformalSegLib.result import Measurement, Result

MAX_READER_CHARACTERS = 64  # as in a DICOM person name
MAX_COMMENT_CHARACTERS, MAX_COMMENT_LINES = 1000, 12  # more would not fit on the report's first page


@dataclass(frozen=True)
class Question:
    """Is the measurement of this name below the threshold?"""

    measurement: str
    threshold: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.threshold):
            raise InputError(f"The threshold for {self.measurement} is {self.threshold}; it must be a number.")


@dataclass(frozen=True, eq=False)
class Review:
    """A reader's work. Each step gives a new review, and any step after the signature takes the signature away.

    Attributes:
        corrected: The reader's classes for each volume that they touched, by its place in the result.
        extent_confirmed: Whether they vouch for the slices that each chamber lies in.
        time: Of the signature, in ISO 8601 with the local offset.

    Example:
        review = Review().with_slice(result, 0, result.chambers[0].name, 1, on=False).confirming().signed("A. Reader")
        print(reviewed(result, review))
    """

    corrected: Mapping[int, np.ndarray] = field(default_factory=dict)
    extent_confirmed: bool = False
    question: Question | None = None
    comment: str = ""
    reader: str | None = None
    time: str | None = None
    rejected: bool = False

    @property
    def is_signed(self) -> bool:
        return self.reader is not None

    @property
    def is_empty(self) -> bool:
        return not (self.corrected or self.extent_confirmed or self.question or self.comment or self.is_signed)

    def places_kept_in(self, later: Review) -> set[int]:
        """Of the volumes whose correction is the same in a later review."""
        both = self.corrected.keys() & later.corrected.keys()
        return {place for place in both if np.array_equal(self.corrected[place], later.corrected[place])}

    def places_lost_in(self, later: Review) -> list[int]:
        """Of the other volumes that this review has corrected."""
        return sorted(self.corrected.keys() - self.places_kept_in(later))

    def with_correction(self, volume: int, classes: np.ndarray) -> Review:
        """With the reader's own classes for one volume: 0 for background, and n for the n-th structure.

        The extent must then be confirmed again.
        """
        if volume in self.corrected and np.array_equal(classes, self.corrected[volume]):
            return self
        return self._edited(corrected={**self.corrected, volume: classes.astype(np.uint8)}, extent_confirmed=False)

    def with_slice(self, result: Result, volume: int, chamber: str, index: int, on: bool) -> Review:
        """With a chamber put into one slice, or taken out of it. The extent must then be confirmed again.

        Args:
            result: That the review is of.
            volume: Its place in the result: 0, or 1 for the second phase.
            chamber: The name of one of the anatomy's chambers.
            index: Of the slice, from 0.
            on: Whether the slice is to hold the chamber.
        """
        prediction, chambers = result.masks[volume].prediction, result.chambers
        chosen, axis = choose({each.name: each for each in chambers}, chamber, "chamber"), prediction.grid.slice_axis
        if not 0 <= index < prediction.grid.shape[axis]:
            raise InputError(f"There is no slice {index + 1}: the slices are 1 to {prediction.grid.shape[axis]}.")
        classes = self.corrected.get(volume, prediction.classes).copy()
        extents = extent.extents_of(classes, chambers, axis)
        if (index in extents[chosen]) == on:
            return self
        if np.array_equal(classes, extent.held_to(prediction, extents)):  # no outline is the reader's own
            classes = extent.held_to(prediction, {**extents, chosen: extents[chosen] ^ {index}})
        elif on:
            extent.draw(classes, chosen, index, prediction)
        else:
            extent.erase(classes, chosen, frozenset({index}), axis)
        return self.with_correction(volume, classes)

    def confirming(self, confirmed: bool = True) -> Review:
        return self if confirmed == self.extent_confirmed else self._edited(extent_confirmed=confirmed)

    def asking(self, measurement: str | None, threshold: float = 0) -> Review:
        """With the question whether a measurement is below a threshold. None takes the question away."""
        question = Question(measurement, float(threshold)) if measurement else None
        return self if question == self.question else self._edited(question=question)

    def signed(self, reader: str, comment: str = "", rejected: bool = False) -> Review:
        """Signed now. A rejected study has no final numbers.

        Raises:
            InputError: If the name is empty, or the name or the comment is too long.
        """
        reader, lines = " ".join(reader.split()), comment.strip().splitlines()
        if not 0 < len(reader) <= MAX_READER_CHARACTERS:
            raise InputError(f"Give the reader's name, in at most {MAX_READER_CHARACTERS} characters.")
        if len(comment) > MAX_COMMENT_CHARACTERS or len(lines) > MAX_COMMENT_LINES:
            raise InputError(
                f"The comment is longer than {MAX_COMMENT_CHARACTERS} characters or {MAX_COMMENT_LINES} lines, "
                "which is all that the report holds. Shorten it."
            )
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        return replace(self, reader=reader, time=now, comment="\n".join(lines), rejected=rejected)

    def unsigned(self) -> Review:
        return replace(self, reader=None, time=None, rejected=False) if self.is_signed else self

    def _edited(self, **changes: Any) -> Review:
        return replace(self.unsigned(), **changes)

    def to_json(self) -> dict[str, Any]:
        """All but `corrected`."""
        return {
            "reader": self.reader,
            "time": self.time,
            "rejected": self.rejected,
            "comment": self.comment,
            "extent_confirmed": self.extent_confirmed,
            "question": self.question and asdict(self.question),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], corrected: Mapping[int, np.ndarray]) -> Review:
        return cls(
            corrected,
            extent_confirmed=stored["extent_confirmed"],
            question=stored["question"] and Question(**stored["question"]),
            comment=stored["comment"],
            reader=stored["reader"],
            time=stored["time"],
            rejected=stored["rejected"],
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Reviewed:
    """What a reader's review comes to.

    Attributes:
        actions: What they did.
        classes, sizes: Of each volume's final masks.
        measurements: Counted from those masks. They have intervals only if the extent is confirmed.
        changed: Whether the masks differ from the model's.
        redrawn: Whether they differ by more than a choice of slices.
        unbounded_because: Why a confirmed extent has earned no intervals.
    """

    actions: Review
    classes: tuple[np.ndarray, ...]
    sizes: tuple[Sizes, ...]
    measurements: Mapping[str, Measurement]
    changed: bool
    redrawn: bool
    unbounded_because: str = ""

    @property
    def has_intervals(self) -> bool:
        return any(measurement.lower is not None for measurement in self.measurements.values())

    @property
    def lacks_intervals(self) -> bool:
        """Whether the final numbers are the reader's own, which no bound reaches."""
        return self.changed and not self.has_intervals

    @property
    def has_own_numbers(self) -> bool:
        """If not, the reader only accepts the model's."""
        return self.changed or self.has_intervals

    @property
    def status(self) -> str:
        """Pending until it is signed; then approved, corrected or rejected."""
        if not self.actions.is_signed:
            return "pending"
        if self.actions.rejected:
            return "rejected"
        return "corrected" if self.changed else "approved"
