"""How often a model's bounds held new labels. The monitor, the panel and `evaluate` all count here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.calibrating.entries import Entry, by_patient
from ConformalSegLib.conformal.monitor import falls_short
from ConformalSegLib.conformal.ranks import exact, highest_percent, patients_needed
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import Example, Patient, Phases, ScoreTable, is_drawn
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
    inputs: Sequence[tuple[int, int]]  # the (scan, structure) that a label must draw
    holds: Callable[[ScoreTable, Example, Fraction], bool]


def monitorable_entries(model: Model, entries: Sequence[Entry]) -> list[list[Entry]]:
    """Each patient's scans that test the model's calibration.

    Left out are its own patients, labels of the other origin, and scans that got no bounds, alone or as a pair.
    """
    domain, calibration, patients = model.description.domain, model.require_calibration(), []
    for patient in by_patient(entries):
        if not any(entry.fingerprint in calibration.scans for entry in patient):
            usable = [entry for entry in patient if entry.origin == calibration.origin and entry.is_plausible]
            by_record = {entry.record: entry for entry in usable}
            admitted = {
                record
                for phases in calibration.scores.situations
                for example in _examples(calibration.scores, tuple(by_record), phases)
                if not domain.objections([by_record[each].traits for each in example], calibration)
                for record in example
            }
            patients.append([entry for record, entry in by_record.items() if record in admitted])
    return patients


def coverage(
    model: Model, entries: Sequence[Entry], confidence: float, leniency: float | None = None, same_site: bool = False
) -> list[Tally]:
    """A tally for each interval that these labels test. With a leniency, also for each structure's masks."""
    calibration, patients = model.require_calibration(), []
    for patient in monitorable_entries(model, entries):
        basis = calibration.basis((entry.acquisition for entry in patient), same_site)
        patients.append((calibration.scores_for(basis), tuple(entry.record for entry in patient)))
    statements, tallies = list(_statements(calibration.scores, leniency)), []
    for statement in statements:
        tested = [(scores, example) for scores, patient in patients if (example := _test(scores, patient, statement))]
        calibrated_on = calibration.scores.count(statement.phases)
        highest = Fraction(highest_percent(calibrated_on, statement.sides), 100)
        if tested and highest:
            is_supported = calibrated_on >= patients_needed(exact(confidence), statement.sides)
            shown, judged = exact(confidence) if is_supported else highest, min(ALARM_CONFIDENCE, highest)
            covered = {level: sum(statement.holds(*each, level) for each in tested) for level in {shown, judged}}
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


def _test(scores: ScoreTable, patient: Patient, statement: _Statement) -> Example | None:
    """The promise is about one scan, so a patient with several counts by one: the first in the order of a hash."""
    for example in _examples(scores, tuple(filter(statement.can_judge, patient)), statement.phases):
        if is_drawn(example, statement.inputs):
            return example
    return None


def _examples(scores: ScoreTable, patient: Patient, phases: Phases) -> list[Example]:
    """A scan that states its phase got that phase's bounds, and so does not test those for a scan that states none."""
    if scores.phased and not any(phases):
        return [(record,) for record in patient if record.phase is None]
    return scores.examples_of(patient, phases)


def _statements(scores: ScoreTable, leniency: float | None) -> Iterator[_Statement]:
    """Of a pair, only what is derived from both scans: the rest is counted with its own scan."""
    methods = scores.methods
    for phases in scores.situations:
        phase = phases[0] if len(phases) == 1 else None
        for quantity in scores.quantities(phases):
            if len(phases) == 1 or quantity.is_derived:
                yield _Statement(
                    title=with_phase(quantity.title, phase),
                    phases=phases,
                    sides=methods.interval_method.sides,
                    can_judge=methods.interval_method.can_use,
                    inputs=quantity.inputs,
                    holds=partial(_interval_holds, quantity),
                )
        if leniency is not None and len(phases) == 1:
            for structure, name in enumerate(scores.structures):
                yield _Statement(
                    title=with_phase(f"{name} masks", phase),
                    phases=phases,
                    sides=methods.mask_method.sides,
                    can_judge=methods.can_use,
                    inputs=[(0, structure)],
                    holds=partial(_masks_hold, structure, leniency),
                )


def _interval_holds(quantity: Quantity, scores: ScoreTable, example: Example, confidence: Fraction) -> bool:
    return scores.covers(quantity, example, confidence)


def _masks_hold(structure: int, leniency: float, scores: ScoreTable, example: Example, confidence: Fraction) -> bool:
    (record,) = example
    held = scores.mask_score(record, leniency) <= scores.mask_limits(record.phase, confidence, leniency)
    return bool(held[structure].all())
