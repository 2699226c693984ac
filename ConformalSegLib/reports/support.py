"""Which confidence a group of calibration patients supports, in words."""

from ConformalSegLib.conformal.ranks import highest_percent
from ConformalSegLib.conformal.score_table import Phases, ScoreTable


def support_lines(scores: ScoreTable) -> list[str]:
    """A line for each phase, unless all have the same patients."""
    counts = {phases: scores.count(phases) for phases in scores.situations}
    if len(set(counts.values())) == 1:
        return [_support(scores, len(scores.patients))]
    return [f"{_title(phases)}: {_support(scores, count)}" for phases, count in counts.items()]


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
