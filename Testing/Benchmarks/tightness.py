"""Accuracy, coverage and width on out-of-fold predictions, over repeated patient splits.

Usage: tightness.py CACHE MODEL.training, after `conformalseg train CACHE --out MODEL --folds N`.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from timing import row, table

from ConformalSegLib import Model, Prediction
from ConformalSegLib.cases import Case
from ConformalSegLib.conformal.masks import DEFAULT_MASKS, LOG_ODDS, MASK_METHODS
from ConformalSegLib.conformal.methods import VOLUME_METHODS, Methods
from ConformalSegLib.evaluation.measuring import measure
from ConformalSegLib.evaluation.splits import Cohort
from ConformalSegLib.training.cache import Cache

WIDTHS_FROM, COVERAGE_FROM = 30, 39  # patients: the bundled calibration's, and the fewest for two sides at 95%
CONFIDENCES = 0.8, 0.9, 0.95
MASK_TARGETS = {0: 0.7, 0.01: 0.9, 0.05: 0.9}


def stored_predictions(cache, work):
    by_file = {case.file: case for case in cache.cases}
    for path in sorted(work.glob("fold-*/predictions/*.npz")):
        case = by_file[path.name]
        scan, truth = cache.read(case)
        yield Case(case.patient, path, case.phase), scan, Prediction.load(path), truth


def cohort_of(cache_folder, work):
    about = Model.load(min(work.glob("fold-*/model"))).description
    return Cohort.of([measure(*each, about) for each in stored_predictions(Cache.load(cache_folder), work)], about)


def figures(statements):
    """The geometric mean of the widths at 90%; and at each confidence, the mean coverage and the worst shortfall."""
    statements, coverages = list(statements), []
    for confidence in CONFIDENCES:
        outcomes = [statement.study(confidence, COVERAGE_FROM) for statement in statements]
        shortfall = max((confidence - each.coverage) / max(each.error, 1e-9) for each in outcomes)
        coverages.append((np.mean([each.coverage for each in outcomes]), shortfall))
    widths = [each.study(0.9, WIDTHS_FROM).width for each in statements if each.structure is not None]
    return gmean(widths), coverages


def report(cache_folder, work):
    cohort = cohort_of(cache_folder, work)
    dice = np.mean([each.dice for each in cohort.measured.values()], 0)
    each = ", ".join(f"{name} {value:.3f}" for name, value in zip(cohort.names, dice, strict=True))
    print(f"\n{len(cohort.patients)} patients out of fold. Mean Dice {dice.mean():.3f} ({each}).")
    table("Method", "Width at 90% (mL)", "Of the poster's", "Target", *(f"Coverage at {c:.0%}" for c in CONFIDENCES))
    shortfalls = []

    def rows(methods, baseline, default, target):
        for title, (width, coverages) in methods.items():
            ratio, aim = f"{width / methods[baseline][0]:.2f}", str(target) if title == default else ""
            row(title, f"{width:.4g}", ratio, aim, *(f"{mean:.3f}" for mean, _ in coverages))
            shortfalls.extend(shortfall for _, shortfall in coverages)

    volumes = {f"`{scale}`": figures(cohort.volumes(Methods(scale))) for scale in VOLUME_METHODS}
    volumes["`--joint`"] = figures(cohort.volumes(Methods(joint=tuple(cohort.names))))
    rows(volumes, "`volume`", f"`{Methods().scale}`", 0.72)
    for leniency, target in MASK_TARGETS.items():
        title = f"Masks, `{{}}`, leniency {leniency}".format
        masks = {title(name): figures(cohort.masks(Methods(masks=name), leniency)) for name in MASK_METHODS}
        rows(masks, title(LOG_ODDS), title(DEFAULT_MASKS), target)
    print(f"\nNo single statement's coverage is more than {max(shortfalls):.1f} standard errors below its confidence.")
    for statement in cohort.volumes(Methods()):
        if statement.unit == "%":
            print(f"{statement.title}: {statement.study(0.9, WIDTHS_FROM).width:.1f} points wide at 90%.")


if __name__ == "__main__":
    report(*map(Path, sys.argv[1:]))
