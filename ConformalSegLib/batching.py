"""`batch`: many cases, a row for each, and no stop for a bad one."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ConformalSegLib.cases import Case
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.results import remove_result, write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.io.tables import write_table
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY, Model
from ConformalSegLib.prediction import Progress, part, unwatched
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan

TABLE = "results.csv"

Row = dict[str, Any]


def batch(
    model: Model,
    cases: Sequence[Case],
    out: str | os.PathLike[str] | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    leniency: float = DEFAULT_LENIENCY,
    phase: str | None = None,
    progress: Progress = unwatched,
    read: Callable[[Case], Scan] = lambda case: read_scan(case.image),
) -> list[Row]:
    """With `out`, each case's files and results.csv are written there. `phase` is for cases that name none."""
    for each in {case.phase or phase for case in cases}:
        model.check(confidence, leniency, each)
    rows = []
    try:
        for index, (case, name) in enumerate(zip(cases, folder_names(cases), strict=True)):
            row: Row = {"patient": case.patient, "phase": case.phase or phase, "folder": name if out else None}
            try:
                if out:
                    remove_result(Path(out, name))
                scan = read(case).with_body(case.height_cm, case.weight_kg)
                share = part(progress, index / len(cases), (index + 1) / len(cases))
                result = model.bounds(model.predict(scan, row["phase"], progress=share), confidence, leniency)
                if out:
                    write_result(result, Path(out, name), scan, title=str(case))
                rows.append(row | _figures(result))
            except (InputError, OSError) as error:
                rows.append(row | {"status": "failed", "message": str(error)})
            progress((index + 1) / len(cases))
    finally:
        if out and rows:
            write_table(Path(out, TABLE), rows)
    return rows


def _figures(result: Result) -> Row:
    row: Row = {
        "status": "done" if result.applicable else "not applicable",
        "message": " ".join(result.warnings),
        "quality": result.quality,
        "model": result.model.title,
        "confidence": result.confidence,
    }
    for name, each in result.measurements.items():
        row |= {name: each.value, f"{name}_lower": each.lower, f"{name}_upper": each.upper, f"{name}_unit": each.unit}
    return row


def folder_names(cases: Sequence[Case]) -> list[str]:
    """`<patient>_<phase>`, as one harmless path component that no other case has, even where letter case is ignored."""
    names, taken = [], Counter([TABLE])
    for case in cases:
        wanted = "_".join(filter(None, (case.patient, case.phase)))
        name = re.sub(r"[^\w. -]", "_", wanted)[:60].strip(". ")
        if name != wanted or re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name):
            name = f"{name.replace('.', '_')}-{hashlib.sha256(wanted.encode()).hexdigest()[:6]}"
        taken[name.casefold()] += 1
        names.append(name if taken[name.casefold()] == 1 else f"{name} ({taken[name.casefold()]})")
    return names
