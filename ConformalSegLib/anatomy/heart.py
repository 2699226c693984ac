"""The heart in short-axis cine MRI: both ventricles and the LV myocardium, at end-diastole and end-systole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ConformalSegLib.anatomy.checks.beat import FEW_FRAMES, LEAST_EMPTYING
from ConformalSegLib.anatomy.checks.general import Checks
from ConformalSegLib.anatomy.checks.heart import HeartChecks
from ConformalSegLib.anatomy.plain import Anatomy, Chamber
from ConformalSegLib.anatomy.quantity import Quantity, ValueAndGradient
from ConformalSegLib.errors import InputError

if TYPE_CHECKING:
    from pydicom.sr.coding import Code

ED, ES = 0, 1  # places in a pair
ACDC_LABELS = {"RV": 1, "MYO": 2, "LV": 3}
MYOCARDIUM_G_PER_ML = 1.05
STAND_INS = {"LV": "LV_EDV", "RV": "RV_EDV", "MYO": "LV_mass"}  # whose allowance a single volume takes

# TotalSegmentator's class names, and the terms that its Slicer extension shows in their place.
TOTALSEGMENTATOR_NAMES = {
    "heart_ventricle_left": "LV",
    "left_ventricle_of_heart": "LV",
    "heart_ventricle_right": "RV",
    "right_ventricle_of_heart": "RV",
    "heart_myocardium": "MYO",
    "myocardium": "MYO",
}
TOTALSEGMENTATOR_NEIGHBOURS = frozenset(
    {"heart_atrium_left", "left_atrium", "heart_atrium_right", "right_atrium", "aorta", "pulmonary_artery"}
)


def _stroke_volume(edv: float, esv: float) -> ValueAndGradient:
    return edv - esv, (1, -1)


def _ejection_fraction(edv: float, esv: float) -> ValueAndGradient:
    if not edv:
        return np.nan, (np.nan, np.nan)
    return 100 * (edv - esv) / edv, (100 * esv / edv**2, -100 / edv)


def _mass(volume_ml: float) -> ValueAndGradient:
    return MYOCARDIUM_G_PER_ML * volume_ml, (MYOCARDIUM_G_PER_ML,)


def _of_ventricle(name: str, structure: int) -> list[Quantity]:
    full, emptied = (ED, structure), (ES, structure)
    return [
        Quantity(name, "EDV", "mL", (full,), follows_body_size=True),
        Quantity(name, "ESV", "mL", (emptied,), follows_body_size=True, reference_input=full),
        Quantity(
            name,
            "SV",
            "mL",
            (full, emptied),
            _stroke_volume,
            lowest=-np.inf,
            follows_body_size=True,
            reference_input=full,
        ),
        Quantity(name, "EF", "%", (full, emptied), _ejection_fraction, lowest=-np.inf, highest=100),
    ]


@dataclass(frozen=True)
class Heart(Anatomy):
    checks: ClassVar[Checks] = HeartChecks()
    leading_kinds: ClassVar[tuple[str, ...]] = ("EF",)
    synonyms: ClassVar[Mapping[str, str]] = TOTALSEGMENTATOR_NAMES
    neighbours: ClassVar[frozenset[str]] = TOTALSEGMENTATOR_NEIGHBOURS

    def claims(self, structures: Sequence[str]) -> bool:
        """One name is not enough: a brain has an LV too."""
        return len(ACDC_LABELS.keys() & structures) >= 2

    def main_structure(self, structures: Sequence[str]) -> str:
        return "LV" if "LV" in structures else structures[0]

    def volume_quantities(self, structures: Sequence[str]) -> list[Quantity]:
        volumes = super().volume_quantities(structures)
        return [replace(volume, stand_in=STAND_INS.get(volume.subject, "")) for volume in volumes]

    def chambers(self, structures: Sequence[str]) -> list[Chamber]:
        return [
            Chamber(parts[0], tuple(structures.index(part) for part in parts if part in structures))
            for parts in (("LV", "MYO"), ("RV",))
            if parts[0] in structures
        ]

    def output_of(self, quantity: Quantity) -> Quantity | None:
        if quantity.subject != "LV" or quantity.kind != "SV":
            return None
        return replace(quantity, kind="CO", unit=quantity.unit.replace("mL", "L/min"))

    def walled_cavity(self, structures: Sequence[str]) -> tuple[int, int] | None:
        return (structures.index("LV"), structures.index("MYO")) if {"LV", "MYO"} <= set(structures) else None

    def pair_quantities(self, structures: Sequence[str]) -> list[Quantity]:
        if "LV" not in structures:
            return []
        quantities = _of_ventricle("LV", structures.index("LV"))
        if "RV" in structures:
            quantities += _of_ventricle("RV", structures.index("RV"))
        if "MYO" in structures:
            note = f"LV mass is the myocardium at ED times {MYOCARDIUM_G_PER_ML} g/mL."
            inputs = ((ED, structures.index("MYO")),)
            quantities.append(Quantity("LV", "mass", "g", inputs, _mass, follows_body_size=True, note=note))
        return quantities

    def require_pairs(self, structures: Sequence[str], situation: str) -> None:
        if "LV" not in structures:
            raise InputError(f"{situation}, but this model has no structure named LV. Give it one volume at a time.")

    def pair_objections(self, structures: Sequence[str], volumes_ml: np.ndarray) -> list[str]:
        lv_ml = volumes_ml[:, structures.index("LV")]
        return ["Its LV is no smaller at ES than at ED: the two may be swapped."] if lv_ml[ES] >= lv_ml[ED] else []

    def shows_motion(self, structures: Sequence[str], volumes_ml: np.ndarray) -> bool:
        lv_ml = volumes_ml[:, structures.index("LV")]
        return bool(0 < lv_ml[ES] <= (1 - LEAST_EMPTYING) * lv_ml[ED])

    def cycle_cautions(self, volumes_ml: np.ndarray) -> list[str]:
        if len(volumes_ml) < FEW_FRAMES:
            return [f"The cine has only {len(volumes_ml)} frames, which may miss the true ED and ES."]
        return []

    def structure_codes(self) -> Mapping[str, tuple[Code, Code]]:
        from pydicom.sr.coding import Code

        category = Code("123037004", "SCT", "Anatomical Structure")
        return {
            "lv": (category, Code("87878005", "SCT", "Left ventricle")),
            "rv": (category, Code("53085002", "SCT", "Right ventricle")),
            "myo": (category, Code("49848007", "SCT", "Myocardium of left ventricle")),
        }

    def measurement_codes(self) -> Mapping[str, Code]:
        from pydicom.sr.coding import Code

        return {
            "SV": Code("90096001", "SCT", "Stroke Volume"),
            "LV_EDV": Code("8821-1", "LN", "Left Ventricular ED Volume"),
            "LV_ESV": Code("8823-7", "LN", "Left Ventricular ES Volume"),
            "LV_EF": Code("8811-2", "LN", "Left Ventricular Ejection Fraction"),
            "LV_mass": Code("18087-7", "LN", "Left Ventricle Mass"),
            "RV_EDV": Code("8822-9", "LN", "Right Ventricular ED Volume"),
            "RV_ESV": Code("8824-5", "LN", "Right Ventricular ES Volume"),
            "RV_EF": Code("8818-7", "LN", "Right Ventricular Ejection Fraction"),
        }


HEART = Heart("heart", phases=("ED", "ES"), phase_titles=("End-diastole", "End-systole"), needs_cine_sequence=True)
