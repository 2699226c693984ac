"""Bounds of which each holds by itself, and so lies nearer to the estimate than the end of an interval does."""

from collections.abc import Sequence
from fractions import Fraction

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.conformal.ranks import high_quantile
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.conformal.score_table import ScoreTable


def one_sided_bounds(
    scores: ScoreTable, quantity: Quantity, scans: Sequence[Sizes], confidence: Fraction
) -> tuple[float, float]:
    """The lower and the upper bound. Each takes the whole error rate, from the quantile of its own signed score.

    At another hospital the errors lie mostly on one side, and the allowance was measured beyond the ends of intervals.
    So with an allowance, the bounds are those ends.
    """
    table = scores.scaled
    if table.allowance:
        return table.interval(quantity, scans, confidence)
    limits = high_quantile(table.interval_scores(quantity, [scan.phase for scan in scans]), confidence)
    return table.ends(quantity, scans, limits.clip(0))
