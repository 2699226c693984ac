"""Measurements beside the normal ranges for a patient's sex and age. The table is the user's own: none ships."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.errors import InputError

Limits = tuple[float, float]  # the lowest and the highest normal value; an open end is infinite


def category(limits: Limits, lower: float | None, upper: float | None) -> str:
    """Of an interval. One that crosses a limit, or is missing, decides nothing."""
    low, high = limits
    if lower is None or upper is None:
        return "indeterminate"
    if upper < low:
        return "low"
    if lower > high:
        return "high"
    return "normal" if low <= lower and upper <= high else "indeterminate"


def measurement_key(name: str) -> str:
    """A name without letter case, spaces or punctuation. A closing "i" stands for "index", as papers write it."""
    return re.sub(r"(i|indexed)$", "index", re.sub(r"[\W_]+", "", name.casefold()))


@dataclass(frozen=True)
class NormalRanges:
    """The ranges that apply to one patient, by `measurement_key`."""

    limits: Mapping[str, Limits]
    sex: str | None
    age_years: float | None
    source: str

    def limits_of(self, quantity: Quantity) -> Limits | None:
        return self.limits.get(measurement_key(quantity.name))

    def to_json(self) -> dict[str, Any]:
        """An open end is written as text, since JSON has no infinity."""
        limits = {key: [end if math.isfinite(end) else str(end) for end in ends] for key, ends in self.limits.items()}
        return vars(self) | {"limits": limits}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "NormalRanges":
        limits = {key: (float(low), float(high)) for key, (low, high) in stored["limits"].items()}
        return cls(limits, stored["sex"], stored["age_years"], stored["source"])


@dataclass(frozen=True)
class NormalRow:
    """Ages are in completed years, and both ends count. A row without a sex is for both."""

    measurement: str
    sex: str | None
    ages: Limits
    limits: Limits

    @property
    def key(self) -> str:
        return measurement_key(self.measurement)

    def applies_to(self, sex: str | None, age_years: float | None) -> bool:
        youngest, oldest = (0, math.inf) if age_years is None else (math.floor(age_years),) * 2
        return self.sex in (None, sex) and self.ages[0] <= youngest and oldest <= self.ages[1]

    def overlaps(self, other: "NormalRow") -> bool:
        same_sex = self.sex == other.sex or None in (self.sex, other.sex)
        return self.key == other.key and same_sex and self.ages[0] <= other.ages[1] and other.ages[0] <= self.ages[1]


@dataclass(frozen=True)
class NormalTable:
    rows: tuple[NormalRow, ...]
    source: str

    def for_patient(self, sex: str | None, age_years: float | None) -> NormalRanges:
        """Rows that need a sex or an age which is not known are left out."""
        limits = {row.key: row.limits for row in self.rows if row.applies_to(sex, age_years)}
        return NormalRanges(limits, sex, age_years, self.source)

    def require_fit(self, quantities: Sequence[Quantity]) -> None:
        """Refuse a row that names none of these quantities, or gives a percentage as a fraction of 1."""
        measured = {measurement_key(quantity.name): quantity for quantity in quantities}
        for row in self.rows:
            if row.key not in measured:
                names = ", ".join(quantity.name for quantity in quantities)
                raise InputError(f"The normal ranges name {row.measurement!r}, but the measurements are {names}.")
            if measured[row.key].unit == "%" and all(abs(end) <= 1 for end in row.limits if math.isfinite(end)):
                raise InputError(f"The normal range of {row.measurement} looks like a fraction. Give it in percent.")
