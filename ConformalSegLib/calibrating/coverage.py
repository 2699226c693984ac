"""How often a model's bounds held new labels. The monitor, the panel and `evaluate` all count here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from ConformalSegLib.calibrating.entries import Entry, by_patient
from ConformalSegLib.conformal.monitor import falls_short
from ConformalSegLib.conformal.ranks import exact, highest_percent, patients_needed
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import Example, Patient, Phases, ScoreTable
from ConformalSegLib.model import Model
from ConformalSegLib.reports.wording import percent, with_phase

# Judging at whichever confidence the user tries would give each try a chance of a false alarm.
ALARM_CONFIDENCE = Fraction(9, 10)


@dataclass(frozen=True)
class Tally:
    """How one kind of bound has fared."""

    name: str
    confidence: float  # the one asked for, unless the calibration ends below it
    covered: int
    patients: int
    shortfall: bool  # judged at ALARM_CONFIDENCE


@dataclass(frozen=True)
class _Statement:
    title: str
    phases: Phases
    sides: int
    can_judge: Callable[[Record], bool]
    holds: Callable[[Example, Fraction], bool]


def monitorable_records(model: Model, entries: Sequence[Entry]) -> list[Patient]:
    """Each patient's scans that test the model's calibration.

    Left out are its own patients, labels of the other origin, and scans that got no bounds.
    """
    domain, calibration = model.description.domain, model.require_calibration()

    def tests_it(entry: Entry) -> bool:
        record = entry.record
        refused = domain.objections(entry.geometry, record.volume_ml, record.outlier_score, calibration)
        return entry.origin == calibration.origin and not refused

    unseen = [each for each in by_patient(entries) if not any(entry.fingerprint in calibration.scans for entry in each)]
    return [tuple(entry.record for entry in patient if tests_it(entry)) for patient in unseen]


def coverage(model: Model, entries: Sequence[Entry], confidence: float, leniency: float | None = None) -> list[Tally]:
    """A tally for each interval that these labels test. With a leniency, also for each structure's masks.

    The promise is about one scan, so a patient with several counts by one of them, the first in the order of a hash.
    """
    scores, patients = model.require_calibration().scores, monitorable_records(model, entries)
    statements, tallies = list(_statements(scores, leniency)), []
    for statement in statements:
        usable = (tuple(filter(statement.can_judge, patient)) for patient in patients)
        tested = [example for patient in usable for example in _examples(scores, patient, statement.phases)[:1]]
        calibrated_on = scores.count(statement.phases)
        highest = Fraction(highest_percent(calibrated_on, statement.sides), 100)
        if tested and highest:
            shown = (
                exact(confidence) if calibrated_on >= patients_needed(exact(confidence), statement.sides) else highest
            )
            judged = min(ALARM_CONFIDENCE, highest)
            covered = {level: sum(statement.holds(example, level) for example in tested) for level in {shown, judged}}
            shortfall = falls_short(covered[judged], len(tested), calibrated_on, judged, len(statements))
            tallies.append(Tally(statement.title, float(shown), covered[shown], len(tested), shortfall))
    return tallies


def coverage_text(tallies: Sequence[Tally]) -> str:
    if not tallies:
        return "Nothing to count yet. It takes new patients, with scans that got an interval."
    lines = [
        f"{each.name}: covered {each.covered} of {each.patients} at {percent(each.confidence)}"
        + (", TOO FEW" if each.shortfall else "")
        for each in tallies
    ]
    if any(each.shortfall for each in tallies):
        lines.append("That is too few to be chance. Do not rely on these intervals: calibrate on your site's cases.")
    return "\n".join(lines)


def _examples(scores: ScoreTable, patient: Patient, phases: Phases) -> list[Example]:
    """A scan that states its phase got that phase's bounds, and so does not test those for a scan that states none."""
    if scores.phased and not any(phases):
        return [(record,) for record in patient if record.phase is None]
    return scores.examples_of(patient, phases)


def _statements(scores: ScoreTable, leniency: float | None) -> Iterator[_Statement]:
    """Of a pair, only what is derived from both scans: the rest is counted with its own scan."""
    intervals, masks = scores.methods.interval_method, scores.methods.mask_method
    for phases in scores.situations:
        phase = phases[0] if len(phases) == 1 else None
        for quantity in scores.quantities(phases):
            if len(phases) == 1 or quantity.is_derived:
                holds = partial(scores.covers, quantity)
                yield _Statement(with_phase(quantity.title, phase), phases, intervals.sides, intervals.can_use, holds)
        if leniency is not None and len(phases) == 1:
            for structure, name in enumerate(scores.structures):
                holds = partial(_masks_hold, scores, structure, leniency)
                yield _Statement(with_phase(f"{name} masks", phase), phases, masks.sides, scores.methods.can_use, holds)


def _masks_hold(scores: ScoreTable, structure: int, leniency: float, example: Example, confidence: Fraction) -> bool:
    (record,) = example
    held = scores.mask_score(record, leniency) <= scores.mask_limits(record.phase, confidence, leniency)
    return bool(held[structure].all())
