"""`batch`: many cases, a row for each, and no stop for a bad one."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.anatomy.centiles import Centiles
from ConformalSegLib.anatomy.normal_ranges import NormalTable
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.bounds import require_one_structure
from ConformalSegLib.calibrating.cases import AGE, GESTATIONAL_AGE, SEX, Case
from ConformalSegLib.cohort.folders import Owner, folder_names, holding_inputs
from ConformalSegLib.cohort.jobs import KEPT, SCAN, Job, Outcome
from ConformalSegLib.cohort.rows import PATIENTS, RESULTS, Row, Rows
from ConformalSegLib.cohort.runners import on_dask, overlapped
from ConformalSegLib.cohort.stored_tables import StoredTables
from ConformalSegLib.cohort.studies import PAIRS, Source, read_studies, record_studies
from ConformalSegLib.cohort.study_tables import CHANGES, STUDIES, require_room_for_tables, write_tables
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_columns import OTHER
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.io.tables import given
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY, Model
from ConformalSegLib.scan import Scan

__all__ = ["PATIENTS", "RESULTS", "batch"]

# The tables are also written during the run, in case it is killed; less often as they grow, so that it costs little.
WRITE_EVERY_S, ROWS_A_SECOND = 10, 100


def batch(
    model: Model,
    cases: Sequence[Case],
    out: str | os.PathLike[str] | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    leniency: float = DEFAULT_LENIENCY,
    phase: str | None = None,
    progress: Progress = unwatched,
    read: Callable[[Case], Scan] = read_case,
    scheduler: str | None = None,
    centiles: Centiles | None = None,
    same_site: bool = False,
    normal_ranges: NormalTable | None = None,
) -> list[Row]:
    """Measure many cases. One that fails gets a row that says why, and the others go on.

    Args:
        model: A calibrated model, or a draft.
        cases: As `read_cases` gives them.
        out: A folder for the results and the tables. Results that are up to date are kept, as are other lists' rows.
        confidence, leniency, same_site: As for `Model.bounds`.
        phase: For cases that name none.
        progress: Is told the share of the work that is done.
        read: Gives a case's scan.
        scheduler: The address of a Dask cluster that shares the files.
        centiles: With them, each case that has a gestational age gets a category.
        normal_ranges: With them, each cine and pair gets categories by its patient's sex and age.

    Returns:
        These cases' rows of results.csv, in their order.

    Raises:
        InputError: Before any work, if a file of the user's, a changed one or a review would have to be replaced.
    """
    phase = phase_named(phase, model.description.anatomy)
    for each in {case.phase or phase for case in cases}:
        model.check(confidence, leniency, each)
    model.check_external(any(case.prediction for case in cases))
    if centiles:
        require_one_structure(model.description)
        if not any(given(case.columns, GESTATIONAL_AGE) for case in cases):
            raise InputError(f"A centile table needs a case list with the column {GESTATIONAL_AGE!r}.")
    if normal_ranges:
        _require_sex_and_age(cases)
    rows = Rows(model)
    stored = StoredTables.read(Path(out).absolute(), rows.will_pair(cases)) if out else None
    folders = _folders(cases, stored, read) if stored else [None] * len(cases)
    reviewed_pairs = _reviewed_pairs(stored.output.folder) if stored else {}
    settings = confidence, leniency, centiles, same_site, normal_ranges
    jobs = [
        Job(case, case.phase or phase, folder, *settings, reviewed_pair=reviewed_pairs.get(folder))
        for case, folder in zip(cases, folders, strict=True)
    ]
    if stored:
        require_room_for_tables(stored.output.folder, with_visits=any(case.visit for case in cases))
    for job in jobs:
        job.require_room(model, read)

    outcomes = on_dask(model, jobs, scheduler) if scheduler else overlapped(model, jobs, read, progress)
    order, done, written_at = [folder.name for folder in folders if folder], {}, time.monotonic()
    sources: dict[str, Source] = {}
    try:
        with closing(outcomes):
            for index, outcome in outcomes:
                done[index] = rows.of_case(jobs[index], outcome)
                if stored:
                    _store(stored, jobs[index], outcome, done[index], rows.of_pair(jobs[index], outcome))
                    sources[done[index]["folder"]] = Source.of(jobs[index], outcome, model.folder)
                    if time.monotonic() - written_at > max(WRITE_EVERY_S, len(stored.rows) / ROWS_A_SECOND):
                        with suppress(InputError, OSError):  # a spreadsheet may hold the table open for now
                            _write(stored, order, sources)
                        written_at = time.monotonic()
                if scheduler:
                    progress(len(done) / len(jobs))
    finally:
        if stored and done:
            _write(stored, order, sources)
    return [done[index] for index in sorted(done)]


def _folders(cases: Sequence[Case], stored: StoredTables, read: Callable[[Case], Scan]) -> Sequence[Path | None]:
    def scan_of(case: Case) -> str | None:
        with suppress(InputError, OSError):
            return read(case).sha256
        return None

    out = stored.output.folder
    return [
        out / name
        for name in folder_names(cases, stored.owners, scan_of, holding_inputs(out, cases) | {PAIRS, STUDIES, CHANGES})
    ]


def _reviewed_pairs(out: Path) -> dict[Path | None, Path]:
    """The folder of each one's review, by the folders of its two cases."""
    pairs = (study for study in read_studies(out) if len(study.folders) > 1 and study.stored)
    return {out / name: study.folder for study in pairs for name in study.folders}


def _require_sex_and_age(cases: Sequence[Case]) -> None:
    columns = {name for case in cases for name in case.columns if not name.startswith((OTHER, GESTATIONAL_AGE))}
    for needed, words in (SEX, {"sex", "gender"}), (AGE, {"age"}):
        alike = sorted(name for name in columns if words & set(name.removeprefix("patient").split("_")))
        if alike and needed not in columns:
            raise InputError(
                f"Normal ranges go by the column {needed!r}. Give the column {alike[0]!r} that name, "
                f"or else '{OTHER}{alike[0]}'."
            )


def _write(stored: StoredTables, order: Sequence[str], sources: Mapping[str, Source]) -> None:
    stored.write(order)
    out = stored.output.folder
    write_tables(out, record_studies(out, stored.in_order(order), stored.pairs, sources))


def _store(stored: StoredTables, job: Job, outcome: Outcome, row: Row, pair: Row | None) -> None:
    scan, kept = (None, False) if isinstance(outcome, str) else (outcome[SCAN], outcome[KEPT])
    stored.put(row, Owner.of(job.case, scan), changed=not kept)
    if pair:
        stored.put_pair(pair)
