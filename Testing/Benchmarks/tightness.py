"""Accuracy, coverage and width on out-of-fold predictions, over repeated patient splits.

Usage: tightness.py CACHE MODEL.training, after `conformalseg train CACHE --out MODEL --folds N`.
"""

import itertools
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from timing import row, table

from ConformalSegLib import Model, Prediction
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.conformal.methods import INTERVAL_METHODS, MASK_METHODS, Methods
from ConformalSegLib.evaluation.measuring import measure
from ConformalSegLib.evaluation.splits import Cohort
from ConformalSegLib.training.cache import Cache

WIDTHS_FROM, COVERAGE_FROM = 30, 39  # patients: the bundled calibration's, and the fewest for two sides at 95%
CONFIDENCES = 0.8, 0.9, 0.95
MASK_TARGETS = {0: 0.7, 0.01: 0.9, 0.05: 0.9}


def stored_predictions(cache, fold):
    by_file = {case.file: case for case in cache.cases}
    for path in sorted(fold.glob("predictions/*.npz")):
        case = by_file[path.name]
        scan, truth = cache.read(case)
        yield Case(case.patient, path, case.phase), scan, Prediction.load(path), truth


def cohorts_of(cache, work):
    """One for each fold's network, and one of all the patients."""
    folds = sorted(path.parent for path in work.glob("fold-*/out-of-fold.csv"))
    about = Model.load(folds[0] / "model").description
    measured = [[measure(*each, about) for each in stored_predictions(cache, fold)] for fold in folds]
    return [Cohort.of(cases, about) for cases in measured], Cohort.of([c for cases in measured for c in cases], about)


def report(cache_folder, work):
    """A real calibration has one network, with one bias, so widths are taken within the folds where those are large."""
    folds, pooled = cohorts_of(Cache.load(cache_folder), work)
    folds = folds if all(len(fold.scores.patients) > WIDTHS_FROM for fold in folds) else [pooled]
    dice = np.mean([each.dice for each in pooled.measured.values()], 0)
    each = ", ".join(f"{name} {value:.3f}" for name, value in zip(pooled.scores.structures, dice, strict=True))
    print(f"\n{len(pooled.scores.patients)} patients out of fold. Mean Dice {dice.mean():.3f} ({each}).")
    table("Method", "Width (mL)", "Of the poster's", "Target", "Folds pooled", *(f"At {c:.0%}" for c in CONFIDENCES))
    shortfalls = []

    def width(statements_of, cohorts):
        statements = (each for cohort in cohorts for each in statements_of(cohort) if each.structure is not None)
        return gmean([each.study(0.9, WIDTHS_FROM).width for each in statements])

    def compare(title, statements_of, posters, target):
        ours, cells = width(statements_of, folds), []
        for confidence in CONFIDENCES:
            outcomes = [statement.study(confidence, COVERAGE_FROM) for statement in statements_of(pooled)]
            shortfalls.extend((confidence - each.coverage) / max(each.error, 1e-9) for each in outcomes)
            cells.append(f"{np.mean([each.coverage for each in outcomes]):.3f}")
        ratios = ours / width(posters, folds), width(statements_of, [pooled]) / width(posters, [pooled])
        row(title, f"{ours:.4g}", f"{ratios[0]:.3f}", str(target or ""), f"{ratios[1]:.3f}", *cells)

    choices = {f"`{scale}`": Methods(scale) for scale in INTERVAL_METHODS} | {"`--joint`": Methods(joint=True)}
    for title, methods in choices.items():
        ours, posters = (partial(Cohort.volumes, methods=each) for each in (methods, Methods("volume")))
        compare(title, ours, posters, methods == Methods() and 0.72)
    for (leniency, target), name in itertools.product(MASK_TARGETS.items(), MASK_METHODS):
        ours, posters = (
            partial(Cohort.masks, methods=Methods(masks=each), leniency=leniency) for each in (name, "log-odds")
        )
        compare(f"Masks, `{name}`, leniency {leniency}", ours, posters, name == Methods.masks and target)
    print(f"\nNo single statement's coverage is more than {max(shortfalls):.1f} standard errors below its confidence.")
    widths = [
        each.study(0.9, WIDTHS_FROM).width for f in folds for each in f.volumes(Methods()) if each.title == "LV EF"
    ]
    if widths:
        print(f"The LV EF interval is {np.mean(widths):.1f} points wide.")


if __name__ == "__main__":
    report(*map(Path, sys.argv[1:]))
