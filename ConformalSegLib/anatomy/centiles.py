"""A volume beside the normal range for a gestational age. The range is the user's own: none ships."""

import re
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.anatomy.normal_ranges import Limits, category
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.errors import InputError


@dataclass(frozen=True)
class NormalRange:
    weeks: float
    low_ml: float
    high_ml: float
    source: str

    def limits_of(self, quantity: Quantity) -> Limits:
        """It is for a model's one volume."""
        return self.low_ml, self.high_ml

    def category(self, lower_ml: float | None, upper_ml: float | None) -> str:
        return category((self.low_ml, self.high_ml), lower_ml, upper_ml)


@dataclass(frozen=True)
class Centiles:
    weeks: tuple[float, ...]  # rising
    low_ml: tuple[float, ...]
    high_ml: tuple[float, ...]
    source: str

    def at(self, gestational_age: float | str) -> NormalRange:
        """On a straight line between the table's rows, and never beyond them."""
        weeks = weeks_of(gestational_age) if isinstance(gestational_age, str) else gestational_age
        if not self.weeks[0] <= weeks <= self.weeks[-1]:
            raise InputError(
                f"The gestational age is {weeks:.3g} weeks, but the centile table runs from {self.weeks[0]:.3g} to "
                f"{self.weeks[-1]:.3g}. Check the age, or extend the table."
            )
        low, high = (float(np.interp(weeks, self.weeks, limits)) for limits in (self.low_ml, self.high_ml))
        return NormalRange(float(weeks), low, high, self.source)


def weeks_of(text: str) -> float:
    """From 28, 28+3 or 28w3d. People write 28.3 for three days and for three tenths, so that is refused."""
    pattern = r"(\d\d?)(?:[.,](\d+)|\s*(?:\+|w[a-z]*\s*\+?)\s*([0-6])\s*(?:d[a-z]*|/7)?)?\s*(?:w[a-z]*)?"
    if not (match := re.fullmatch(pattern, text.strip().lower())):
        raise InputError(f"The gestational age is {text!r}. Give weeks, or weeks and days, such as 28 or 28+3.")
    whole, decimals, days = match.groups()
    if decimals and len(decimals) == 1 and "1" <= decimals <= "6":
        raise InputError(
            f"The gestational age {text!r} could mean days or tenths. Write {whole}+{decimals} or {whole}.{decimals}0."
        )
    return float(f"{whole}.{decimals or 0}") + int(days or 0) / 7


def weeks_text(weeks: float) -> str:
    return "{}+{}".format(*divmod(round(7 * weeks), 7))
