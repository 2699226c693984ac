"""`batch`: many cases, a row for each, and no stop for a bad one."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.anatomy.centiles import Centiles
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.bounds import require_one_structure
from ConformalSegLib.calibrating.cases import GESTATIONAL_AGE, Case
from ConformalSegLib.cohort.jobs import PATIENTS, RESULTS, Job, folder_names, read_case
from ConformalSegLib.cohort.rows import Row, Tables
from ConformalSegLib.cohort.runners import on_dask, overlapped
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY, Model
from ConformalSegLib.scan import Scan

__all__ = ["PATIENTS", "RESULTS", "batch"]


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
    """The rows of results.csv. With `out`, the files are written there, and cases that are up to date are kept.

    `phase` is for cases that name none. `scheduler` is the address of a Dask cluster that shares the files.
    With `centiles`, each case that has a gestational age gets a category. `same_site` is as for `Model.bounds`.
    """
    phase = phase_named(phase, model.description.anatomy)
    for each in {case.phase or phase for case in cases}:
        model.check(confidence, leniency, each)
    model.check_external(any(case.prediction for case in cases))
    if centiles:
        require_one_structure(model.description)
        if not any(case.columns.get(GESTATIONAL_AGE) for case in cases):
            raise InputError(f"A centile table needs a case list with the column {GESTATIONAL_AGE!r}.")
    jobs = [
        Job(
            case,
            case.phase or phase,
            Path(out, name).absolute() if out else None,
            confidence,
            leniency,
            centiles,
            same_site,
        )
        for case, name in zip(cases, folder_names(cases), strict=True)
    ]
    tables = Tables(model, jobs)
    outcomes = on_dask(model, jobs, scheduler) if scheduler else overlapped(model, jobs, read, progress)
    try:
        with closing(outcomes):
            for done, (index, outcome) in enumerate(outcomes, 1):
                tables.add(index, outcome)
                if scheduler:
                    progress(done / len(jobs))
    finally:
        if out:
            tables.write(Path(out))
    return tables.rows()
