"""A case list in CSV, as spreadsheets save it and people type it."""

import csv
import io
import re
from pathlib import Path

from ConformalSegLib.cases import INDEPENDENT, ORIGINS, SPLITS, Case, CaseList, phase_named
from ConformalSegLib.errors import InputError

MAX_BYTES = 50_000_000
MAX_TITLE_ROWS = 20
COLUMNS = ("patient", "image", "phase", "label", "split", "height_cm", "weight_kg", "prediction", "origin")


def read_case_table(path: Path) -> CaseList:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a case list's limit of {MAX_BYTES // 10**6} MB.")
    try:
        header, rows = _table(path.read_text("utf-8-sig"), path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}. Keep one.")

    cases = []
    for line, row in rows:
        if not any(row) or _names(row) == header or (row[0].startswith("#") and not any(row[1:])):
            continue
        try:
            if any(row[len(header) :]):
                raise InputError("It has more cells than the header. Put quotes around text that holds the separator.")
            cases.append(_case(dict(zip(header, row, strict=False)), path.parent, header))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return CaseList(path, tuple(cases))


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"\W+", "_", cell.casefold()).strip("_") for cell in row]


def _table(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row that names both required columns, and it decides the separator."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for _, row in zip(range(MAX_TITLE_ROWS), reader, strict=False):
            if {"patient", "image"} <= set(header := _names(row)):
                return header, [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    raise InputError(f"{path} has no header row with the columns 'patient' and 'image'.")


def _case(cells: dict[str, str], folder: Path, header: list[str]) -> Case:
    for column in ("patient", "image"):
        if not cells.get(column):
            raise InputError(f"The column {column!r} is empty.")
    return Case(
        " ".join(cells["patient"].split()),
        _path(cells["image"], folder),
        phase_named(cells.get("phase")),
        _path(cells["label"], folder) if cells.get("label") else None,
        _word(cells, "split", SPLITS) if "split" in header else None,
        _number(cells, "height_cm"),
        _number(cells, "weight_kg"),
        _path(cells["prediction"], folder) if cells.get("prediction") else None,
        _word(cells, "origin", ORIGINS) if "origin" in header and cells.get("label") else INDEPENDENT,
    )


def _word(cells: dict[str, str], column: str, allowed: tuple[str, ...]) -> str:
    if (word := cells.get(column, "").lower()) not in allowed:
        raise InputError(f"The {column} is {word!r}; it must be one of {', '.join(allowed)}.")
    return word


def _path(text: str, folder: Path) -> Path:
    if "\0" in text:
        raise InputError(f"The path {text!r} holds a NUL character.")
    return folder / text.replace("\\", "/")


def _number(cells: dict[str, str], column: str) -> float | None:
    """No height or weight reaches a thousand, so a comma is a decimal one."""
    text = cells.get(column, "")
    if text.upper() in ("", "NA", "N/A", "NAN", "NULL", "-"):
        return None
    if not (match := re.fullmatch(rf"\+?(\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?)\s*(?:{column[-2:]})?", text)):
        raise InputError(f"{column} is {text!r}, which is not a number.")
    return float(match[1].replace(",", "."))
