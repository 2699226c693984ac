"""What is measured, as a function of structures' volumes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

MYOCARDIUM_G_PER_ML = 1.05
VENTRICLES = ("LV", "RV")
ED, ES = 0, 1


@dataclass(frozen=True)
class Quantity:
    """`formula` takes the volumes that `inputs` picks from an array [scan, structure], and gives value and gradient."""

    name: str
    unit: str
    inputs: tuple[tuple[int, int], ...]
    formula: Callable[..., tuple[float, Sequence[float]]]
    lowest: float = 0.0
    highest: float = np.inf

    def value(self, volumes_ml: np.ndarray) -> float:
        return float(self.formula(*(volumes_ml[index] for index in self.inputs))[0])

    def scale(self, volumes_ml: np.ndarray, scales: np.ndarray) -> float:
        """Propagated from the inputs' scales. It only shares out the width: the quantity is calibrated directly."""
        gradient = self.formula(*(volumes_ml[index] for index in self.inputs))[1]
        return float(
            np.linalg.norm([slope * scales[index] for slope, index in zip(gradient, self.inputs, strict=True)])
        )


def _itself(volume: float) -> tuple[float, Sequence[float]]:
    return volume, (1,)


def _stroke_volume(edv: float, esv: float) -> tuple[float, Sequence[float]]:
    return edv - esv, (1, -1)


def _ejection_fraction(edv: float, esv: float) -> tuple[float, Sequence[float]]:
    return (100 * (edv - esv) / edv, (100 * esv / edv**2, -100 / edv)) if edv else (np.nan, (np.nan, np.nan))


def _mass(volume: float) -> tuple[float, Sequence[float]]:
    return MYOCARDIUM_G_PER_ML * volume, (MYOCARDIUM_G_PER_ML,)


def volume_quantities(structures: Sequence[str]) -> list[Quantity]:
    return [Quantity(f"{name}_volume", "mL", ((0, index),), _itself) for index, name in enumerate(structures)]


def cine_quantities(structures: Sequence[str]) -> list[Quantity]:
    """Of an ED scan and an ES scan, in that order."""
    quantities = []
    for name in (name for name in VENTRICLES if name in structures):
        ed, es = (ED, structures.index(name)), (ES, structures.index(name))
        quantities += [
            Quantity(f"{name}_EDV", "mL", (ed,), _itself),
            Quantity(f"{name}_ESV", "mL", (es,), _itself),
            Quantity(f"{name}_SV", "mL", (ed, es), _stroke_volume, lowest=-np.inf),
            Quantity(f"{name}_EF", "%", (ed, es), _ejection_fraction, lowest=-np.inf, highest=100),
        ]
    if "MYO" in structures:
        quantities.append(Quantity("LV_mass", "g", ((ED, structures.index("MYO")),), _mass))
    return quantities


def quantities_of(structures: Sequence[str], scans: int) -> list[Quantity]:
    """What is measured on one scan, or on ED and ES."""
    return cine_quantities(structures) if scans == 2 else volume_quantities(structures)
