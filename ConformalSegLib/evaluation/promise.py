"""Whether the bounds hold: the model's own, and every method's over repeated splits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from scipy import stats

from ConformalSegLib.calibrating.calibrate import can_take, methods_for
from ConformalSegLib.calibrating.coverage import coverage
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.conformal.methods import INTERVAL_METHODS, MASK_METHODS
from ConformalSegLib.evaluation.accuracy import Row
from ConformalSegLib.evaluation.splits import Cohort, Statement
from ConformalSegLib.model import Model

CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
LENIENCIES = (0.0, 0.01, 0.05, 0.1)


def own_coverage(
    model: Model, entries: Sequence[Entry], confidence: float, leniency: float, same_site: bool
) -> Iterator[Row]:
    """The monitor's tallies, each with its exact binomial 95% range."""
    for tally in coverage(model, entries, confidence, leniency, same_site):
        low, high = stats.binomtest(tally.covered, tally.patients).proportion_ci()
        counts = {"statement": tally.name, "covered": tally.covered, "patients": tally.patients}
        figures = {"coverage": tally.covered / tally.patients, "low": low, "high": high}
        yield counts | figures | {"shortfall": tally.shortfall}


def over_splits(cohort: Cohort, model: Model, confidence: float) -> Iterator[Row]:
    """A row for each method, statement and confidence that the patients support."""
    confidences = sorted({*CONFIDENCES, confidence})

    def rows(statements: Iterable[Statement], **method: object) -> Iterator[Row]:
        for statement in statements:
            for level in confidences:
                if outcome := statement.study(level):
                    about = {"statement": statement.title, "derived": statement.structure is None, "confidence": level}
                    figures = {"coverage": outcome.coverage, "error": outcome.error, "width": outcome.width}
                    yield method | about | figures | {"unit": statement.unit}

    about, defaults = model.description, methods_for(model.description)
    for name in INTERVAL_METHODS:
        if can_take(about, methods := replace(defaults, intervals=name)):
            yield from rows(cohort.volumes(methods), bound="volume", method=name, leniency=None)
    if len(about.structures) > 1:
        joint = replace(defaults, joint=True)
        yield from rows(cohort.volumes(joint), bound="volume", method=f"{joint.intervals}, joint", leniency=None)
    for name in MASK_METHODS:
        if can_take(about, methods := replace(defaults, masks=name)):
            for leniency in LENIENCIES:
                yield from rows(cohort.masks(methods, leniency), bound="masks", method=name, leniency=leniency)
