"""The user's centile table, in CSV."""

import os
import re
from pathlib import Path

from ConformalSegLib.anatomy.centiles import Centiles, weeks_of
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.tables import cited_source, number, read_table

COLUMNS = ("weeks", "low_ml", "high_ml", "source")


def read_centiles(path: str | os.PathLike[str]) -> Centiles:
    """Read a table of normal volumes by gestational age.

    Args:
        path: A CSV file with the columns weeks, low_ml, high_ml and source.

    Raises:
        InputError: If a row cannot be read, an age is given twice, or no source is cited.

    Example:
        model.bounds(prediction, normal=read_centiles("centiles.csv").at("28+3"))
    """
    rows = sorted(read_table(Path(path), COLUMNS, _row))
    if not rows:
        raise InputError(f"{path} has no rows.")
    weeks, low_ml, high_ml, sources = zip(*rows, strict=True)
    if len(set(weeks)) < len(weeks):
        raise InputError(f"{path} has two rows for {max(weeks, key=weeks.count):.3g} weeks. Keep one.")
    return Centiles(weeks, low_ml, high_ml, cited_source(sources, Path(path)))


def _row(cells: dict[str, str]) -> tuple[float, float, float, str]:
    low, high = _volume(cells, "low_ml"), _volume(cells, "high_ml")
    if low >= high:
        raise InputError(f"low_ml is {low:g}, which is not below high_ml, {high:g}.")
    return weeks_of(cells["weeks"]), low, high, cells["source"]


def _volume(cells: dict[str, str], column: str) -> float:
    if re.match(r"\+?[1-9][.,]\d{3}(?![\deE])", cells[column]):
        raise InputError(
            f"{column} is {cells[column]!r}, which could be thousands or decimals. Leave out the separator."
        )
    if (value := number(cells, column)) is None:
        raise InputError(f"The column {column!r} is empty.")
    return value
