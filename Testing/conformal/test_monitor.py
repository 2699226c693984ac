import functools

import numpy as np
import pytest

from ConformalSegLib.conformal.monitor import falls_short
from ConformalSegLib.conformal.ranks import exact, high_quantile

LEVEL = exact(0.9)


def flagged_share(shift, calibrated_on, statements, sites=2000, cases=200):
    """Sites that are flagged at any of their looks, one after each case. Each has drawn its own calibration."""
    random = np.random.default_rng(0)
    limits = high_quantile(np.abs(random.standard_normal((calibrated_on, sites, statements))), LEVEL)
    covered = (np.abs(shift + random.standard_normal((cases, sites, statements))) <= limits).cumsum(0)
    short = functools.partial(falls_short, calibrated_on=calibrated_on, confidence=LEVEL, statements=statements)
    most = [max((count for count in range(seen + 1) if short(count, seen)), default=-1) for seen in range(1, cases + 1)]
    return (covered <= np.reshape(most, (-1, 1, 1))).any((0, 2)).mean()


@pytest.mark.parametrize(("calibrated_on", "statements"), [(30, 1), (30, 9), (9, 1), (200, 3)])
def test_at_most_5_percent_of_unshifted_sites_are_ever_flagged(calibrated_on, statements):
    assert flagged_share(0, calibrated_on, statements) <= 0.05


def test_a_shifted_site_is_flagged():
    assert flagged_share(2.5, 30, 3, cases=50) > 0.95
