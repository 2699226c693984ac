"""`evaluate`: how accurate a model is on labelled cases, and whether its promise holds."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ConformalSegLib.basics.outputs import Output
from ConformalSegLib.calibrating.calibrate import predicted
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.conformal.calibration import Basis
from ConformalSegLib.conformal.masks import leniency_index
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.errors import InputError as InputError
from ConformalSegLib.evaluation import accuracy, groups, promise
from ConformalSegLib.evaluation.accuracy import Row
from ConformalSegLib.evaluation.measuring import Measured, measure
from ConformalSegLib.evaluation.page import page_html
from ConformalSegLib.evaluation.splits import SPLITS, Cohort, calibrating_of
from ConformalSegLib.io.earlier_releases import unchanged_in_evaluation
from ConformalSegLib.io.tables import write_table
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY, Model
from ConformalSegLib.reports.wording import SYNTHETIC
from ConformalSegLib.scan import Scan

FORMAT = 1
FILES = METRICS, TABLE, PAGE = "metrics.json", "metrics.csv", "evaluation.html"
UNFINISHED = ".evaluation-unfinished.json"


def evaluate(
    model: Model,
    labelled: Iterable[tuple[Case, Scan, np.ndarray]],
    out: Path,
    confidence: float = DEFAULT_CONFIDENCE,
    leniency: float = DEFAULT_LENIENCY,
    same_site: bool = False,
) -> Row:
    """Write the three FILES, in place of an earlier evaluation's, and return the content of metrics.json."""
    exact(confidence)
    leniency_index(leniency)
    output = Output(out, "evaluation", METRICS, UNFINISHED, unchanged_in_evaluation)
    output.require_free([TABLE, PAGE])
    cases = []
    for case, scan, prediction, truth in predicted(model, labelled):
        result = model.bounds(prediction, confidence, leniency, same_site=same_site) if model.calibration else None
        cases.append(measure(case, scan, prediction, truth, model.description, result))
    metrics = metrics_of(model, cases, confidence, leniency, same_site)
    page, stored = page_html(metrics, cases), _plain(metrics)
    with output.replacing(stored) as stage:
        write_table(stage / TABLE, [accuracy.case_row(case, metrics["structures"]) for case in cases])
        (stage / PAGE).write_text(page, "utf-8", "backslashreplace")
    return stored


def metrics_of(model: Model, cases: Sequence[Measured], confidence: float, leniency: float, same_site: bool) -> Row:
    about, calibration, entries = model.description, model.calibration, [case.entry for case in cases]
    whole = [case for case in cases if not np.isnan(case.dice).any()]
    cohort = Cohort.of(whole, about)
    own = len({entry.patient for entry in entries if calibration and entry.fingerprint in calibration.scans})
    refused = sum(case.intervals[0].lower is None for case in cases if case.intervals)
    widened = calibration and calibration.basis((e.acquisition for e in entries), same_site) is Basis.OTHER_HOSPITALS
    notes = {
        SYNTHETIC: about.data.synthetic,
        "The model is not calibrated, so it has no bounds of its own to test.": not calibration,
        f"{own} of the patients calibrated this model, so they are no test of its own calibration.": own,
        f"{refused} of the scans are not applicable by themselves. They count in the accuracy.": refused,
        f"{len(cases) - len(whole)} labels leave out a structure. The repeated splits use only whole ones.": (
            len(whole) < len(cases)
        ),
        "The model's own bounds include the allowance for other hospitals, which --same-site leaves out.": widened,
        "These labels were corrected from an estimate, so they flatter it.": entries[0].origin == CORRECTED,
    }
    return {
        "format": FORMAT,
        "model": {"title": about.title, "sha256": about.sha256},
        "structures": about.structure_names,
        "cases": len(cases),
        "patients": len({entry.patient for entry in entries}),
        "confidence": confidence,
        "leniency": leniency,
        "notes": [text for text, applies in notes.items() if applies],
        "mean_dice": np.nanmean([case.dice for case in cases]),
        "accuracy": list(accuracy.accuracy(cases, about.structure_names)),
        "own_calibration": list(promise.own_coverage(model, entries, confidence, leniency, same_site))
        if calibration
        else [],
        "splits": {
            "count": SPLITS,
            "calibrating": calibrating_of(len(cohort.scores.patients)),
            "rows": list(promise.over_splits(cohort, model, confidence)),
            "by_group": list(groups.by_group(cohort, calibration.methods if calibration else Methods(), confidence)),
        },
        "uncertainty": accuracy.uncertainty(cases),
    }


def _plain(value: Any) -> Any:
    """As JSON has it: what is undefined or unbounded is null."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float | np.floating):
        return round(float(value), 6) if math.isfinite(value) else None
    return value
