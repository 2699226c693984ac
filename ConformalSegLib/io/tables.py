"""CSV: read as spreadsheets save it and people type it, and written so that it opens as data, never as formulas."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ConformalSegLib.basics.files import replacing
from ConformalSegLib.errors import InputError

T = TypeVar("T")

MAX_BYTES = 50_000_000
MAX_TITLE_ROWS = 20
NOT_GIVEN = ("", "NA", "N/A", "NAN", "NULL", "-")


def read_table(
    path: Path, required: Sequence[str], parse: Callable[[dict[str, str]], T], optional: Sequence[str] = ()
) -> list[T]:
    """What `parse` makes of each row, given its cells by the columns' plain names."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a table's limit of {MAX_BYTES // 10**6} MB.")
    try:
        header, rows = _table(path.read_text("utf-8-sig"), required, path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
    if twice := [name for name in (*required, *optional) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Keep one.")

    parsed, blank = [], {name: "" for name in (*required, *optional) if name in header}
    for line, row in rows:
        if not any(row) or _names(row) == header or (row[0].startswith("#") and not any(row[1:])):
            continue
        try:
            if any(row[len(header) :]):
                raise InputError("It has more cells than the header. Put quotes around text that holds the separator.")
            parsed.append(parse(blank | dict(zip(header, row, strict=False))))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return parsed


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.casefold()).strip("_") for cell in row]


def _table(text: str, required: Sequence[str], path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row that names the required columns, and it decides the separator."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for _, row in zip(range(MAX_TITLE_ROWS), reader, strict=False):
            if set(required) <= set(header := _names(row)):
                return header, [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    names = [repr(name) for name in required]
    raise InputError(f"{path} has no header row with the columns {', '.join(names[:-1])} and {names[-1]}.")


def number(cells: Mapping[str, str], column: str) -> float | None:
    """It may carry the unit that the column's name ends in. A comma is a decimal one."""
    text = cells.get(column, "")
    if text.upper() in NOT_GIVEN:
        return None
    joined = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", text.lower())  # thousands can be set off by a space
    if not (match := re.fullmatch(rf"\+?(\d+(?:[.,]\d*)?(?:e[+-]?\d\d?)?)\s*(?:{column[-2:]})?", joined)):
        raise InputError(f"{column} is {text!r}, which is not a number.")
    return float(match[1].replace(",", "."))


def columns_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns_of(rows))
        writer.writerow({name: cell(name) for name in writer.fieldnames})
        writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)


def cell(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else round(float(value), 6)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
