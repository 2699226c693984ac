"""What is measured, as a function of structures' volumes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

ValueAndGradient = tuple[float, Sequence[float]]


def itself(volume_ml: float) -> ValueAndGradient:
    return volume_ml, (1,)


@dataclass(frozen=True)
class Quantity:
    """One kind of measurement, such as a volume or the ratio of two.

    Attributes:
        subject: What it is about, as a reader says it. With `kind` it makes the name.
        kind: What is measured of the subject, such as "volume".
        inputs: The volumes that it is made of, each as (scan, structure), counted from 0.
        formula: From those volumes in mL to the value, and its slope with respect to each of them.
        lowest, highest: The range of possible values, at which an interval ends.
        follows_body_size: Whether it is also given per square metre of body surface.
        reference_input: The volume that its allowance for other hospitals is a share of, if not its own value.
        stand_in: The name of a quantity whose allowance it takes, unless its own is larger.
        note: What a reader must know to compare it with another tool's.
    """

    subject: str
    kind: str
    unit: str
    inputs: tuple[tuple[int, int], ...]
    formula: Callable[..., ValueAndGradient] = itself
    lowest: float = 0.0
    highest: float = np.inf
    follows_body_size: bool = False
    reference_input: tuple[int, int] | None = None
    stand_in: str = ""
    note: str = ""
    is_indexed: bool = False

    @property
    def name(self) -> str:
        return f"{self.subject}_{self.kind}_index" if self.is_indexed else f"{self.subject}_{self.kind}"

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def is_derived(self) -> bool:
        """Whether it is made of several volumes."""
        return len(self.inputs) > 1

    @property
    def scan(self) -> int:
        """The scan of its first input."""
        return self.inputs[0][0]

    @property
    def structure(self) -> int:
        """The structure of its first input."""
        return self.inputs[0][1]

    def indexed(self) -> "Quantity":
        """The same, per square metre of body surface."""
        return replace(self, unit=f"{self.unit}/m2", is_indexed=True)

    def value(self, volumes_ml: np.ndarray) -> float:
        """From an array [scan, structure]."""
        return float(self._evaluate(volumes_ml)[0])

    def reference(self, volumes_ml: np.ndarray) -> float:
        """What its allowance for other hospitals is a share of. For a percentage that is 100 points."""
        if self.unit == "%":
            return 100.0
        return float(volumes_ml[self.reference_input]) if self.reference_input else abs(self.value(volumes_ml))

    def scale(self, volumes_ml: np.ndarray, scales: np.ndarray) -> float:
        """Propagated from the inputs' scales. It only shares out the width: the quantity is calibrated directly."""
        gradient = self._evaluate(volumes_ml)[1]
        parts = [slope * scales[index] for slope, index in zip(gradient, self.inputs, strict=True)]
        return float(np.linalg.norm(parts))

    def _evaluate(self, volumes_ml: np.ndarray) -> ValueAndGradient:
        return self.formula(*(volumes_ml[index] for index in self.inputs))
