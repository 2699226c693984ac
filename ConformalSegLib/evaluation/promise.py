"""Whether the bounds hold: the model's own, and every method's over repeated splits."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import stats

from ConformalSegLib.calibrating.calibrate import methods_for
from ConformalSegLib.calibrating.cases import PHASES
from ConformalSegLib.calibrating.scoring import Entry, by_patient, coverage, monitorable_records
from ConformalSegLib.conformal.calibration import pairs_of
from ConformalSegLib.conformal.masks import LOG_ODDS, MASK_METHODS
from ConformalSegLib.conformal.methods import VOLUME_METHODS, Methods
from ConformalSegLib.conformal.monitor import falls_short
from ConformalSegLib.conformal.quantities import cine_quantities
from ConformalSegLib.conformal.ranks import exact, patients_needed
from ConformalSegLib.conformal.volumes import DEFAULT_SCALE
from ConformalSegLib.evaluation.accuracy import Row
from ConformalSegLib.evaluation.splits import Cohort, Statement
from ConformalSegLib.model import Model
from ConformalSegLib.result import measurement_title, titled

CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
LENIENCIES = (0.0, 0.01, 0.05, 0.1)


def own_coverage(model: Model, entries: Sequence[Entry], confidence: float, leniency: float) -> Iterator[Row]:
    """With the exact binomial 95% range. A shortfall is judged as the monitor does, among bounds of one kind."""
    calibration, level, names = model.require_calibration(), exact(confidence), model.description.structure_names
    for tally in coverage(model, entries, confidence):
        yield _tally(tally.name, tally.covered, tally.patients, tally.shortfall)

    groups, methods = monitorable_records(model, entries), calibration.methods
    fair = {record for patients in groups.values() for records in patients for record in records}
    pairs = pairs_of([each.record for each in patient if each.record in fair] for patient in by_patient(entries))
    derived = [quantity for quantity in cine_quantities(names) if len(quantity.inputs) > 1]
    for quantity in derived if pairs and calibration.gives_intervals(PHASES, level) else ():
        covered = sum(calibration.covers(quantity, pair, level) for pair in pairs)
        shortfall = falls_short(covered, len(pairs), calibration.count(PHASES), level, len(derived))
        yield _tally(measurement_title(quantity.name), covered, len(pairs), shortfall)

    for phase, patients in groups.items():
        if (calibrated_on := calibration.count([phase])) >= patients_needed(level, methods.mask_sides):
            scores = np.array([np.max([record.scores[methods.masks] for record in each], 0) for each in patients])
            held = scores[:, :, calibration.leniency_index(leniency)] <= calibration.mask_thresholds(
                phase, level, leniency
            )
            for name, covered in zip(names, held.all(-1).sum(0).tolist(), strict=True):
                shortfall = falls_short(covered, len(patients), calibrated_on, level, len(names) * len(groups))
                yield _tally(titled(f"{name} masks", phase), covered, len(patients), shortfall)


def _tally(title: str, covered: int, patients: int, shortfall: bool) -> Row:
    low, high = stats.binomtest(covered, patients).proportion_ci()
    counts = {"statement": title, "covered": covered, "patients": patients}
    return counts | {"coverage": covered / patients, "low": low, "high": high, "shortfall": shortfall}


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

    is_label_map = model.description.external_kind == "labels"
    for scale in (name for name in VOLUME_METHODS if not (is_label_map and name == DEFAULT_SCALE)):
        yield from rows(cohort.volumes(Methods(scale)), bound="volume", method=scale, leniency=None)
    joint = methods_for(model.description, joint=True)
    if len(cohort.names) > 1:
        yield from rows(cohort.volumes(joint), bound="volume", method=f"{joint.scale}, joint", leniency=None)
    for name in [LOG_ODDS] if is_label_map else MASK_METHODS:
        for leniency in LENIENCIES:
            yield from rows(cohort.masks(Methods(masks=name), leniency), bound="masks", method=name, leniency=leniency)
