"""studies.csv, with each study's final numbers, and changes.csv, with the change from each visit to the next."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ConformalSegLib.basics.files import check_format, parsing, read_json, sha256_of
from ConformalSegLib.basics.outputs import Output
from ConformalSegLib.calibrating.cases import VISIT
from ConformalSegLib.cohort.opening import open_study
from ConformalSegLib.cohort.rows import FAILED, Row, figures_of
from ConformalSegLib.cohort.studies import REJECTED, Study, stored_json
from ConformalSegLib.cohort.visits import in_time
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.tables import write_table
from ConformalSegLib.reports.comparison import comparison_json
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.comparison import compare

FORMAT = 1
STUDIES, CHANGES = "studies.csv", "changes.csv"
RECORD, UNFINISHED = ".studies.json", ".studies-unfinished.json"


def require_room_for_tables(out: Path, with_visits: bool) -> None:
    _output(out).require_free([STUDIES, CHANGES] if with_visits else [STUDIES])


def write_tables(out: Path, studies: Sequence[Study]) -> None:
    """They only repeat what the results hold, so they can be made again at any time."""
    changes = _changes(out, studies)
    with _output(out).adding({"format": FORMAT, "changes": changes}, removed=[] if changes else [CHANGES]) as stage:
        write_table(stage / STUDIES, [study_row(study) for study in studies])
        if changes:
            write_table(stage / CHANGES, list(changes.values()))


def _output(out: Path) -> Output:
    return Output(out, "worklist", RECORD, UNFINISHED)


def study_row(study: Study) -> Row:
    """A rejected study has no numbers."""
    stored, listed = study.stored or {}, study.row
    review = study.review if study.is_decided else None
    row: Row = {column: listed.get(column) for column in ("patient", VISIT, "phase") if listed.get(column)}
    row |= {"status": study.status, **{key: review and review[key] for key in ("reader", "time", "comment")}}
    figures = listed
    row["numbers"] = None if study.status in (FAILED, REJECTED) else "model"
    if review and study.status == REJECTED:
        figures = {"message": listed["message"]}
    elif review and review["has_own_numbers"]:
        bounded = any(each["lower"] is not None for each in review["measurements"].values())
        row["numbers"] = "model, slices confirmed" if bounded else "reader"
        figures = figures_of(stored | {key: review[key] for key in ("measurements", "normal_range", "normal_ranges")})
        figures |= {} if bounded else dict.fromkeys(("confidence", "bounds", "basis"))
    elif review:
        figures = figures_of(stored)
    row["folder"] = study.folder.relative_to(study.out).as_posix() if stored else "; ".join(study.folders)
    return row | {
        column: value for column, value in figures.items() if column not in row and _is_figure(column, listed)
    }


def _is_figure(column: str, listed: Row) -> bool:
    """The batch's own tables keep the paths and the case list's columns."""
    about = ("message", "quality", "model", "confidence", "bounds", "basis", "category")
    stem = re.sub(r"_(lower|upper|unit|category)$", "", column)
    return column in about or f"{stem}_unit" in listed or column not in listed


def _changes(out: Path, studies: Sequence[Study]) -> dict[str, Row]:
    """By a checksum of the results that each was made from, so that only new ones are opened."""
    known = {}
    if (out / RECORD).exists():
        with parsing(out / RECORD):
            record = read_json(out / RECORD)
            check_format(record, FORMAT, out / RECORD)
            known = record["changes"]
    changes: dict[str, Row] = {}
    for (patient, phase), visits in _by_visit(studies).items():
        try:
            in_order = [visits[visit] for visit in in_time(list(visits))]
        except InputError as error:
            row = {"patient": patient, "phase": phase, "message": str(error)}
            changes[sha256_of(row)] = {column: text for column, text in row.items() if text}
            continue
        for before, after in itertools.pairwise(in_order):
            for earlier, later in itertools.product(before, after):
                key = _sha256_of_change(earlier, later)
                changes[key] = known.get(key) or _change_row(earlier, later)
    return changes


def _by_visit(studies: Sequence[Study]) -> dict[tuple[str, str | None], dict[str, list[Study]]]:
    """For each patient and phase."""
    series: dict[tuple[str, str | None], dict[str, list[Study]]] = defaultdict(lambda: defaultdict(list))
    for study in studies:
        if visit := study.row.get(VISIT):
            series[study.row["patient"], study.row.get("phase") or None][visit].append(study)
    return series


def _sha256_of_change(earlier: Study, later: Study) -> str:
    folders = [each for study in (earlier, later) for each in (study.folder, *map(study.out.joinpath, study.folders))]
    return sha256_of([earlier.title, later.title, *((stored_json(each) or {}).get("sha256") for each in folders)])


def _change_row(earlier: Study, later: Study) -> Row:
    row: Row = {column: later.row[column] for column in ("patient", "phase") if later.row.get(column)}
    for which, study in ("earlier", earlier), ("later", later):
        row |= {f"{which}_visit": study.row[VISIT], f"{which}_numbers": study_row(study)["numbers"]}
    try:
        found = comparison_json(compare(_final_result(earlier), _final_result(later)))
    except InputError as error:
        return row | {"message": str(error)}
    row |= {"message": " ".join(found["warnings"]), "confidence": found["confidence"]}
    for name, change in found["changes"].items():
        row[f"{name}_change"] = change["value"]
        row |= {f"{name}_{key}": change[key] for key in ("lower", "upper", "unit", "exceeds_error")}
    return row


def _final_result(study: Study) -> Result:
    """With the numbers of its row in studies.csv, which are the model's until the whole study is decided."""
    if study.status == REJECTED:
        raise InputError(f"{study.title} was rejected, so it has no numbers.")
    result = open_study(study).result
    return result if study.is_decided else replace(result, review=None)
