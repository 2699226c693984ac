"""`batch`: many cases, a row for each, and no stop for a bad one."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.anatomy.centiles import Centiles
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.bounds import require_one_structure
from ConformalSegLib.calibrating.cases import GESTATIONAL_AGE, Case
from ConformalSegLib.cohort.folders import Owner, folder_names, holding_inputs
from ConformalSegLib.cohort.jobs import KEPT, SCAN, Job, Outcome
from ConformalSegLib.cohort.rows import PATIENTS, RESULTS, Row, Rows
from ConformalSegLib.cohort.runners import on_dask, overlapped
from ConformalSegLib.cohort.stored_tables import StoredTables
from ConformalSegLib.errors import InputError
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
    rows = Rows(model)
    stored = StoredTables.read(Path(out).absolute(), rows.will_pair(cases)) if out else None
    folders = _folders(cases, stored, read) if stored else [None] * len(cases)
    jobs = [
        Job(case, case.phase or phase, folder, confidence, leniency, centiles, same_site)
        for case, folder in zip(cases, folders, strict=True)
    ]
    for job in jobs:
        job.require_room(model, read)

    outcomes = on_dask(model, jobs, scheduler) if scheduler else overlapped(model, jobs, read, progress)
    order, done, written_at = [folder.name for folder in folders if folder], {}, time.monotonic()
    try:
        with closing(outcomes):
            for index, outcome in outcomes:
                done[index] = rows.of_case(jobs[index], outcome)
                if stored:
                    _store(stored, jobs[index], outcome, done[index], rows.of_pair(jobs[index], outcome))
                    if time.monotonic() - written_at > max(WRITE_EVERY_S, len(stored.rows) / ROWS_A_SECOND):
                        with suppress(InputError, OSError):  # a spreadsheet may hold the table open for now
                            stored.write(order)
                        written_at = time.monotonic()
                if scheduler:
                    progress(len(done) / len(jobs))
    finally:
        if stored and done:
            stored.write(order)
    return [done[index] for index in sorted(done)]


def _folders(cases: Sequence[Case], stored: StoredTables, read: Callable[[Case], Scan]) -> Sequence[Path | None]:
    def scan_of(case: Case) -> str | None:
        with suppress(InputError, OSError):
            return read(case).sha256
        return None

    out = stored.output.folder
    return [out / name for name in folder_names(cases, stored.owners, scan_of, holding_inputs(out, cases))]


def _store(stored: StoredTables, job: Job, outcome: Outcome, row: Row, pair: Row | None) -> None:
    scan, kept = (None, False) if isinstance(outcome, str) else (outcome[SCAN], outcome[KEPT])
    stored.put(row, Owner.of(job.case, scan), changed=not kept)
    if pair:
        stored.put_pair(pair)
