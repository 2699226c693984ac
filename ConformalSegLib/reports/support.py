"""What a group of calibration patients supports, in words: which confidence, and how narrow an interval."""

import numpy as np

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.intervals import ScaledInterval
from ConformalSegLib.conformal.ranks import exact, highest_percent
from ConformalSegLib.conformal.score_table import Phases, ScoreTable

CONFIDENCE = exact(0.9)
MOST_PATIENTS = 100  # enough for a median


def support_lines(scores: ScoreTable) -> list[str]:
    """A line for each phase, unless all have the same patients."""
    counts = {phases: scores.count(phases) for phases in scores.situations}
    if len(set(counts.values())) == 1:
        return [_support(scores, len(scores.patients))]
    return [f"{_title(phases)}: {_support(scores, count)}" for phases, count in counts.items()]


def median_widths(scores: ScoreTable, patients: ScoreTable) -> dict[Quantity, float]:
    """Of the 90% intervals that `scores` gives those patients: for their pairs, or else for each one's first scan."""
    phases = patients.situations[-1]
    if len(phases) > 1 and patients.count(phases):
        examples = [examples[0] for examples in patients.examples(phases)]
    else:
        phases, examples = (None,), [patient[:1] for patient in patients.patients]
    examples, method = examples[:MOST_PATIENTS], scores.methods.interval_method
    kinds = {tuple(record.phase for record in example) for example in examples}
    if (
        not isinstance(method, ScaledInterval)  # the others' widths need the voxels
        or not all(method.can_use(record) for example in examples for record in example)
        or not all(scores.gives_intervals(kind, CONFIDENCE) for kind in kinds)
    ):
        return {}
    return {
        quantity: float(np.median([np.ptp(scores.interval(quantity, example, CONFIDENCE)) for example in examples]))
        for quantity in scores.quantities(phases)
    }


def width_text(quantity: Quantity, width: float) -> str:
    return f"{width:.3g} {quantity.unit.replace('%', 'points')}"


def gain_lines(present: Calibration, own: ScoreTable) -> list[str]:
    """How wide the 90% intervals of a site's patients are now, and how wide by the site's own calibration."""
    now = median_widths(present.scores_for(present.basis((), same_site=False)), own)
    then = median_widths(own, own)
    if not (now and then):
        return []
    widths = [f"{each.title}: {width_text(each, then[each])}, in place of {now[each]:.3g}" for each in now]
    return ["Calibrated on these patients, the 90% intervals are guaranteed at your hospital, and this wide:", *widths]


def _title(phases: Phases) -> str:
    return " and ".join(filter(None, phases)) or "No stated phase"


def _support(scores: ScoreTable, patients: int) -> str:
    intervals = highest_percent(patients, scores.methods.interval_method.sides)
    masks = highest_percent(patients, scores.methods.mask_method.sides)
    if not intervals:
        return "too few patients for any bound"
    return (
        f"{patients} patient{'' if patients == 1 else 's'}, for intervals up to {intervals}% and masks up to {masks}%"
    )
