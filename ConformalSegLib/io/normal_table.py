"""The user's normal ranges by sex and age, in CSV."""

import itertools
import math
import os
import re
from pathlib import Path

from ConformalSegLib.anatomy import known_quantities
from ConformalSegLib.anatomy.normal_ranges import Limits, NormalRow, NormalTable, measurement_key
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.tables import cited_source, given, number, read_table, sex

COLUMNS = ("measurement", "sex", "age_from", "age_to", "low", "high", "source")
MAX_ROWS = 10_000  # a row for each measurement, sex and year of age makes about 3,000
UNIT = re.compile(r"(?i)\s*(%|years?|(ml|g|l/min)(/m[2²])?)$")


def read_normal_ranges(path: str | os.PathLike[str]) -> NormalTable:
    """Read a table with a row for each measurement, sex and band of ages.

    Raises:
        InputError: If a row cannot be read, names no known measurement, or overlaps another.

    Example:
        normal = read_normal_ranges("normal.csv").for_patient("F", 62)
        print(model.bounds(prediction, normal=normal))
    """
    parsed = read_table(Path(path), COLUMNS, lambda cells: (_row(cells), cells["source"]))
    if not 0 < len(parsed) <= MAX_ROWS:
        raise InputError(f"{path} has {len(parsed)} rows; it must have 1 to {MAX_ROWS:,}.")
    rows, sources = zip(*parsed, strict=True)
    for one_sex in ("F", "M"):
        in_order = sorted((row for row in rows if row.sex in (None, one_sex)), key=lambda row: (row.key, row.ages))
        for first, second in itertools.pairwise(in_order):
            if first.overlaps(second):
                raise InputError(
                    f"{path} has two rows for {first.measurement} at the age of {second.ages[0]:g}. Keep one. "
                    "Both ends of a band count: write 40 to 49, then 50 to 59."
                )
    table = NormalTable(rows, cited_source(sources, Path(path)))
    table.require_fit(known_quantities())
    return table


def _row(cells: dict[str, str]) -> NormalRow:
    limits = _limits(cells, "low", "high", lowest=-math.inf)
    if limits == (-math.inf, math.inf):
        raise InputError("Both low and high are empty. Give at least one.")
    _require_own_unit(cells)
    both = cells["sex"].casefold() in ("both", "all", "any")
    return NormalRow(cells["measurement"], None if both else sex(cells), _limits(cells, "age_from", "age_to"), limits)


def _require_own_unit(cells: dict[str, str]) -> None:
    """A unit may follow a limit, or stand in a column of its own."""
    name = cells["measurement"]
    own = next((each.unit for each in known_quantities() if measurement_key(each.name) == measurement_key(name)), None)
    written = [given(cells, column) or "" for column in cells if {"unit", "units"} & set(column.split("_"))]
    written += [match[0] for column in ("low", "high") if (match := UNIT.search(cells[column]))]
    for unit in filter(None, written):
        if own and _plain_unit(unit) != _plain_unit(own):
            is_indexed = _plain_unit(unit) == _plain_unit(f"{own}/m2")
            remedy = f"So the measurement must be {name}_index." if is_indexed else "Give its limits in that unit."
            raise InputError(f"The limits are in {unit.strip()}, but {name} is in {own}. {remedy}")


def _plain_unit(unit: str) -> str:
    return re.sub(r"[\s^()\[\]]", "", unit.casefold()).replace("²", "2").replace("percent", "%")


def _limits(cells: dict[str, str], first: str, second: str, lowest: float = 0) -> Limits:
    """An empty cell leaves that end open."""
    bare = {column: UNIT.sub("", cells[column]) for column in (first, second)}
    low, high = number(bare, first), number(bare, second)
    for column, value in (first, low), (second, high):
        if value is None and cells[column] not in ("", "-"):
            raise InputError(f"{column} is {cells[column]!r}. Give a number, or leave it empty for no limit.")
    if low is not None and high is not None and low > high:
        raise InputError(f"{first} is {low:g}, which is above {second}, {high:g}.")
    return lowest if low is None else low, math.inf if high is None else high
