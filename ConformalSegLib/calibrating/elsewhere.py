"""`calibrate --elsewhere`: a second conformal step, on the patients of other hospitals."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.basics.files import check_format, parsing, read_json
from ConformalSegLib.calibrating.cases import SITE, Case, CaseList, sites_of
from ConformalSegLib.calibrating.entries import Entry, by_patient
from ConformalSegLib.conformal.allowance import MEASURED_AT, Allowance, allowance_key, with_finite_floor
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.outliers import OutlierScore
from ConformalSegLib.conformal.ranks import UNBOUNDED, high_quantile, highest_percent, patients_needed
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import Example, ScoreTable, is_drawn
from ConformalSegLib.conformal.thresholded import THRESHOLDED
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.model import Model

log = logging.getLogger(__name__)

SUMMARY_FORMAT = 1
PATIENTS_NEEDED = patients_needed(MEASURED_AT)
OTHERS_WEIGHT = 0.5  # in the outlier score's fit, beside the home scans' 1


def require_scaled(methods: Methods) -> None:
    if methods.intervals == THRESHOLDED:
        raise InputError("An allowance is measured on scaled intervals. Leave out --elsewhere or --scale thresholded.")


def require_other_patients(home: Sequence[Entry], others: Sequence[Entry]) -> None:
    scans = {entry.fingerprint for entry in home}
    if twice := next((entry for entry in others if entry.fingerprint in scans), None):
        raise InputError(f"A scan of {twice.patient} is among the calibration's too. --elsewhere takes other patients.")


def require_other_sites(home: Sequence[Case], others: Sequence[Case]) -> None:
    if both := sites_of(home) & sites_of(others):
        raise InputError(
            f"The site {min(both)!r} is the calibration's too, so its patients say nothing of other hospitals. "
            "Leave them out, or, if it is another hospital, give it another name."
        )


def source_of(cases: Sequence[Case]) -> str:
    sites = sorted({site for case in cases if (site := case.columns.get(SITE))})
    return f"{len({case.patient for case in cases})} patients of {', '.join(sites) or 'another site'}"


def measure_allowance(home: ScoreTable, entries: Sequence[Entry], source: str) -> Allowance:
    """Of the home calibration's 90% intervals and its masks, for the structures that enough of these labels draw."""
    patients = [tuple(entry.record for entry in patient) for patient in by_patient(entries)]
    intervals, masks = {}, {}
    for phases in (each for each in home.situations if home.gives_intervals(each, MEASURED_AT)):
        examples = [home.examples_of(patient, phases) for patient in patients]
        for quantity in home.quantities(phases):
            misses = [
                [_miss(home, quantity, phases, each) for each in own if is_drawn(each, quantity.inputs)]
                for own in examples
            ]
            if (share := _quantile_of_worst(misses)) is not None:
                intervals[allowance_key(quantity, phases)] = _rounded_up(share, 4)
    phases_seen = {entry.record.phase for entry in entries}
    limits = {phase: _mask_limits(home, phase) for phase in phases_seen if _masks_level(home, phase)}
    excesses = [
        [_mask_excess(home, record, limits[record.phase]) for record in patient if record.phase in limits]
        for patient in patients
    ]
    for structure, name in enumerate(home.structures):
        added = _quantile_of_worst(
            [[each[structure] for each in own if not np.isnan(each[structure, 0])] for own in excesses]
        )
        if added is not None:
            falling = np.maximum.accumulate(added[::-1])[::-1]  # so that more leniency never widens a mask
            steps = zip(home.leniencies_per_mille, (_rounded_up(each, 2) for each in falling), strict=True)
            masks[name] = {per_mille / 1000: figure for per_mille, figure in steps}
    if not intervals:
        raise InputError(
            f"An allowance needs {PATIENTS_NEEDED} calibration patients, and {PATIENTS_NEEDED} from elsewhere with the "
            f"same phases. There are {len(home.patients)} and {len(patients)}."
        )
    return Allowance(intervals, masks, (source,))


def read_allowance(path: Path, home: ScoreTable) -> Allowance:
    """A summary that was measured on patients who are not at hand."""
    with parsing(path):
        content = read_json(path)
        check_format(content, SUMMARY_FORMAT, path)
        allowance = Allowance.from_json(content)
    situations = [*home.situations, home.anatomy.phases or (None,)]
    known = {allowance_key(quantity, phases) for phases in situations for quantity in home.quantities(phases)}
    if unknown := [*(allowance.intervals.keys() - known), *(allowance.masks.keys() - set(home.structures))]:
        raise InputError(f"{path} has an allowance for {unknown[0]!r}, which this model does not measure.")
    if not (allowance.intervals and allowance.sources):
        raise InputError(f"{path} gives no interval's allowance, or does not say where it was measured.")
    return allowance


def with_outlier_score_refitted(model: Model, home: CaseList, others: Sequence[CaseList]) -> Model:
    """Fit the outlier score on more than one hospital, if both have a `train` split. Nothing else uses those scans."""
    home_cases, other_cases = _to_fit_on(home), [case for cases in others for case in _to_fit_on(cases)]
    if not (model.description.domain.outliers and home_cases and other_cases):
        return model
    ours, theirs = _seen(model, home_cases), _seen(model, other_cases)
    repeats = max(round(OTHERS_WEIGHT * len(ours) / len(theirs)), 1)
    appearances, agreements = zip(*ours, *theirs * repeats, strict=True)
    domain = replace(model.description.domain, outliers=OutlierScore.fit(np.array(appearances), np.array(agreements)))
    log.info("Fitted the outlier test on %d training scans and %d from elsewhere.", len(ours), len(theirs))
    return replace(model, description=model.description.with_domain(domain), calibration=None)


def _rounded_up(figure: np.ndarray, decimals: int) -> float:
    return math.ceil(figure * 10**decimals) / 10**decimals


def _to_fit_on(cases: CaseList) -> list[Case]:
    return [] if cases.split_is_ours else [case for case in cases.cases if case.split == "train"]


def _seen(model: Model, cases: Iterable[Case]) -> list[tuple[np.ndarray, float | None]]:
    predictions = (model.predict(read_case(case)).volumes[0] for case in tqdm(cases, "Fitting", delay=1))
    return [(prediction.appearance, prediction.agreement) for prediction in predictions]


def _miss(home: ScoreTable, quantity: Quantity, phases: Sequence[str | None], example: Example) -> float:
    """How far the truth lies outside the home interval, as a share of the quantity's reference."""
    scans = [replace(record, phase=phase) for record, phase in zip(example, phases, strict=True)]
    lower, upper = home.interval(quantity, scans, MEASURED_AT)
    truth = quantity.value(np.array([record.true_ml for record in example]))
    reference = quantity.reference(np.array([record.volume_ml for record in example]))
    if lower <= truth <= upper:
        return 0.0
    miss = max(lower - truth, truth - upper) / reference if reference else np.inf
    return miss if np.isfinite(miss) else np.inf


def _masks_level(home: ScoreTable, phase: str | None) -> Fraction:
    """Two-sided masks may end below 90%, and are still given at less. Then their widest ones are measured from."""
    highest = highest_percent(home.count([phase]), home.methods.mask_method.sides)
    return min(MEASURED_AT, Fraction(highest, 100))


def _mask_limits(home: ScoreTable, phase: str | None) -> np.ndarray:
    """[structure, leniency, side]"""
    limits = [home.mask_limits(phase, _masks_level(home, phase), each / 1000) for each in home.leniencies_per_mille]
    return with_finite_floor(np.stack(limits, 1))


def _mask_excess(home: ScoreTable, record: Record, limits: np.ndarray) -> np.ndarray:
    """[structure, leniency]: how far a scan's thresholds exceed the home ones. NaN where nothing is drawn."""
    excess = (record.scores[home.methods.masks] - limits).max(-1).astype(float)
    return np.where(np.isnan(record.true_ml)[:, None], np.nan, excess)


def _quantile_of_worst(scores: Sequence[Sequence[float | np.ndarray]]) -> np.ndarray | None:
    """From each patient's scores. None if too few patients have any, or if no finite allowance would do."""
    worst = np.array([np.max(np.array(own), 0) for own in scores if len(own)])
    if len(worst) < PATIENTS_NEEDED:
        return None
    quantile = high_quantile(worst, MEASURED_AT).clip(0)
    return quantile if (quantile < UNBOUNDED / 2).all() else None
