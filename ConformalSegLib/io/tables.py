"""CSV: read as spreadsheets save it and people type it, and written so that it opens as data, never as formulas."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ConformalSegLib.basics.files import parsing, replacing
from ConformalSegLib.errors import InputError

T = TypeVar("T")

MAX_BYTES = 50_000_000
MAX_TITLE_ROWS = 20
NOT_GIVEN = ("", "NA", "N/A", "NAN", "NULL", "-", "#N/A")
SEX_WORDS = dict.fromkeys(("f", "female", "woman", "women"), "F") | dict.fromkeys(("m", "male", "man", "men"), "M")


def read_table(
    path: Path,
    required: Sequence[str],
    parse: Callable[[dict[str, str]], T],
    optional: Sequence[str] = (),
    rename: Callable[[list[str]], list[str]] = list,
) -> list[T]:
    """What `parse` makes of each row, given its cells by the columns' plain names, as `rename` gives them."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a table's limit of {MAX_BYTES // 10**6} MB.")
    try:
        written, rows = _table(path.read_text("utf-8-sig"), required, rename, path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
    header = rename(written)
    if twice := [name for name in (*required, *optional) if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Keep one.")

    parsed, names = [], _numbered(header)
    blank = {name: "" for name in names if name}
    for line, row in rows:
        if not any(row) or _names(row) == written or (row[0].startswith("#") and not any(row[1:])):
            continue
        try:
            if any(row[len(header) :]):
                raise InputError("It has more cells than the header. Put quotes around text that holds the separator.")
            parsed.append(parse(blank | dict(zip(names, row, strict=False))))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return parsed


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.casefold()).strip("_") for cell in row]


def _numbered(header: list[str]) -> list[str]:
    """A name that comes again is numbered, so that no column is lost."""
    seen: Counter[str] = Counter()
    names = []
    for name in header:
        seen[name] += 1
        names.append(f"{name}_{seen[name]}" if name and seen[name] > 1 else name)
    return names


def _table(
    text: str, required: Sequence[str], rename: Callable[[list[str]], list[str]], path: Path
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row that names the required columns, and it decides the separator."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for _, row in zip(range(MAX_TITLE_ROWS), reader, strict=False):
            if set(required) <= set(rename(header := _names(row))):
                return header, [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    names = [repr(name) for name in required]
    raise InputError(f"{path} has no header row with the columns {', '.join(names[:-1])} and {names[-1]}.")


def given(cells: Mapping[str, str], column: str) -> str | None:
    """A cell's text, unless it is empty or says that the value is missing."""
    text = cells.get(column, "")
    return None if text.upper() in NOT_GIVEN else text


def number(cells: Mapping[str, str], column: str) -> float | None:
    """It may carry the unit that the column's name ends in. A comma is a decimal one."""
    if (text := given(cells, column)) is None:
        return None
    joined = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", text.lower())  # thousands can be set off by a space
    if not (match := re.fullmatch(rf"\+?(\d+(?:[.,]\d*)?(?:e[+-]?\d\d?)?)\s*(?:{column[-2:]})?", joined)):
        raise InputError(f"{column} is {text!r}, which is not a number.")
    return float(match[1].replace(",", "."))


def sex(cells: Mapping[str, str]) -> str | None:
    """The column "sex", as F or M."""
    if (text := given(cells, "sex")) is None:
        return None
    if text.casefold() not in SEX_WORDS:
        raise InputError(f"sex is {text!r}; it must be F, M or empty.")
    return SEX_WORDS[text.casefold()]


def cited_source(cells: Sequence[str], path: Path) -> str:
    """Each text of the column "source", once."""
    if not (source := "; ".join(dict.fromkeys(" ".join(cell.split()) for cell in cells if cell))):
        raise InputError(f"{path} cites no source. Name the publication and its limits in the column 'source'.")
    return source


def columns_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with (
        replacing(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(file, columns_of(rows))
        writer.writerow({name: cell(name) for name in writer.fieldnames})
        writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)


def read_back(path: Path) -> list[dict[str, str]]:
    """A table that `write_table` wrote, cell for cell."""
    with parsing(path), path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cell(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else round(float(value), 6)
    if isinstance(value, str) and re.fullmatch(r"-\d+([.,]\d+)?", value):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
