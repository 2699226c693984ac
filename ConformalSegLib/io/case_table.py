"""A case list in CSV."""

import re
from pathlib import Path

from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.calibrating.cases import SITE, SPLITS, VISIT, Case, CaseList
from ConformalSegLib.conformal.records import INDEPENDENT, ORIGINS
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_columns import ABOUT_THE_SCAN, KNOWN, REQUIRED, require_no_near_miss, understood
from ConformalSegLib.io.tables import given, number, read_table

MAY_BE_MISSING = *ABOUT_THE_SCAN, SITE, VISIT  # R writes NA for an empty cell


def read_case_table(path: Path) -> CaseList:
    rows = read_table(path, REQUIRED, lambda cells: (cells, _case(cells, path.parent)), KNOWN, understood)
    try:
        require_no_near_miss([cells for cells, _ in rows])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return CaseList(path, tuple(case for _, case in rows))


def _case(cells: dict[str, str], folder: Path) -> Case:
    for column in REQUIRED:
        if not cells[column]:
            raise InputError(f"The column {column!r} is empty.")
    cells = cells | {column: given(cells, column) or "" for column in MAY_BE_MISSING if column in cells}
    return Case(
        " ".join(cells["patient"].split()),
        _path(cells["image"], folder),
        phase_named(cells.get("phase")),
        _path(cells["label"], folder) if cells.get("label") else None,
        _word(cells, "split", SPLITS) if "split" in cells else None,
        number(cells, "height_cm"),
        number(cells, "weight_kg"),
        _path(cells["prediction"], folder) if cells.get("prediction") else None,
        _word(cells, "origin", ORIGINS) if "origin" in cells and cells.get("label") else INDEPENDENT,
        {name: text for name, text in cells.items() if name and name not in REQUIRED + ABOUT_THE_SCAN},
        drawn=tuple(re.findall(r"\w[\w-]*", cells.get("labelled", ""))),
        clicks=_path(cells["clicks"], folder) if cells.get("clicks") else None,
    )


def _word(cells: dict[str, str], column: str, allowed: tuple[str, ...]) -> str:
    if (word := cells.get(column, "").lower()) not in allowed:
        raise InputError(f"The {column} is {word!r}; it must be one of {', '.join(allowed)}.")
    return word


def _path(text: str, folder: Path) -> Path:
    if "\0" in text:
        raise InputError(f"The path {text!r} holds a NUL character.")
    return folder / text.replace("\\", "/")
