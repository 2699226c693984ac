"""How much wider bounds must be at hospitals that the calibration never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal.ranks import UNBOUNDED

MEASURED_AT = Fraction(9, 10)  # it is used unchanged at any other confidence


def allowance_key(quantity: Quantity, phases: Sequence[str | None]) -> str:
    """A single volume has an allowance for each phase."""
    return f"{quantity.name} {phases[0]}" if len(phases) == 1 and phases[0] else quantity.name


def with_finite_floor(mask_limits: np.ndarray) -> np.ndarray:
    """Nothing can be added to a threshold of minus infinity, so it counts as 0."""
    return np.where(mask_limits <= -UNBOUNDED, 0, mask_limits)


@dataclass(frozen=True)
class Allowance:
    """A summary of other hospitals' patients, which holds nothing of any one of them.

    Attributes:
        intervals: By `allowance_key`, how far each end moves out, as a share of the quantity's reference.
        masks: By structure, what is added to both thresholds from each leniency upwards.
        sources: Where the figures came from, in words.
    """

    intervals: Mapping[str, float]
    masks: Mapping[str, Mapping[float, float]]
    sources: tuple[str, ...]

    def __post_init__(self) -> None:
        figures = [*self.intervals.values(), *(added for steps in self.masks.values() for added in steps.values())]
        if not all(0 <= figure < UNBOUNDED for figure in figures):
            raise ValueError("an allowance is negative or infinite")
        if not all(0 in steps for steps in self.masks.values()):
            raise ValueError("a mask's allowance does not start at leniency 0")

    def share(self, quantity: Quantity, phases: Sequence[str | None]) -> float | None:
        """The larger of the quantity's own and its stand-in's; None if neither was measured."""
        keys = allowance_key(quantity, phases), quantity.stand_in
        return max((self.intervals[key] for key in keys if key in self.intervals), default=None)

    def widened(
        self, quantity: Quantity, phases: Sequence[str | None], volumes_ml: np.ndarray, ends: tuple[float, float]
    ) -> tuple[float, float]:
        reach = (self.share(quantity, phases) or 0) * quantity.reference(volumes_ml)
        return max(ends[0] - reach, quantity.lowest), min(ends[1] + reach, quantity.highest)

    def added_to_masks(self, structure: str, leniency: float) -> float:
        steps = self.masks.get(structure, {0: 0.0})
        return steps[max(start for start in steps if start <= leniency)]

    @property
    def most_added_to_masks(self) -> float:
        return max((added for steps in self.masks.values() for added in steps.values()), default=0.0)

    def joined(self, other: "Allowance") -> "Allowance":
        """The larger of the two, wherever either has a figure."""
        intervals = {
            key: max(each.intervals.get(key, 0) for each in (self, other))
            for key in {**self.intervals, **other.intervals}
        }
        masks = {}
        for name in {**self.masks, **other.masks}:
            starts = sorted({*self.masks.get(name, ()), *other.masks.get(name, ())})
            masks[name] = {start: max(each.added_to_masks(name, start) for each in (self, other)) for start in starts}
        return Allowance(intervals, masks, tuple(dict.fromkeys([*self.sources, *other.sources])))

    def completed_by(self, other: "Allowance") -> "Allowance":
        """With the other's figures wherever this one has none."""
        intervals = {key: share for key, share in other.intervals.items() if key not in self.intervals}
        masks = {name: steps for name, steps in other.masks.items() if name not in self.masks}
        return self.joined(Allowance(intervals, masks, other.sources)) if intervals or masks else self

    def to_json(self) -> dict[str, Any]:
        masks = {name: {str(start): added for start, added in steps.items()} for name, steps in self.masks.items()}
        return {"sources": list(self.sources), "intervals": dict(self.intervals), "masks": masks}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Allowance":
        if not isinstance(stored["sources"], list):
            raise ValueError("its sources are not a list")
        return cls(
            {key: float(share) for key, share in stored["intervals"].items()},
            {
                name: {float(start): float(added) for start, added in steps.items()}
                for name, steps in stored["masks"].items()
            },
            tuple(map(str, stored["sources"])),
        )
