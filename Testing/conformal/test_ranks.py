from fractions import Fraction

import numpy as np
import pytest

from ConformalSegLib import InputError
from ConformalSegLib.conformal.ranks import conformal_rank, exact, high_quantile, highest_percent, patients_needed


@pytest.mark.parametrize(
    ("patients", "confidence", "rank"), [(30, 0.9, 28), (9, 0.9, 9), (99, 0.55, 55), (24, 0.28, 7)]
)
def test_the_rank_is_exact_where_floats_round_up(patients, confidence, rank):
    assert conformal_rank(patients, exact(confidence)) == rank


@pytest.mark.parametrize("sides", [1, 2])
def test_patients_needed_is_the_first_count_with_a_rank(sides):
    for percent in range(1, 100):
        confidence = Fraction(percent, 100)
        needed = patients_needed(confidence, sides)
        assert conformal_rank(needed, confidence, sides) <= needed
        assert conformal_rank(needed - 1, confidence, sides) > needed - 1
        assert highest_percent(needed - 1, sides) < percent <= highest_percent(needed, sides)
    assert [patients_needed(exact(confidence), 2) for confidence in (0.9, 0.95)] == [19, 39]


@pytest.mark.parametrize("patients", [9, 10, 19, 30, 57])
@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.9])
def test_coverage_of_an_untied_score_is_k_over_n_plus_one(patients, confidence):
    """Each of n + 1 exchangeable patients is the new one in turn, so the share is exact."""
    scores, level = np.random.default_rng(patients).standard_normal(patients + 1), exact(confidence)
    below = sum(new <= high_quantile(np.delete(scores, index), level) for index, new in enumerate(scores))
    assert below == conformal_rank(patients, level)


def test_coverage_over_fresh_draws_is_k_over_n_plus_one():
    scores = np.random.default_rng(0).exponential(size=(31, 100_000))
    assert np.mean(scores[0] <= high_quantile(scores[1:], exact(0.9))) == pytest.approx(28 / 31, abs=0.003)


@pytest.mark.parametrize("confidence", [0, 1, 90, -0.1, float("nan")])
def test_a_confidence_outside_zero_to_one_is_refused(confidence):
    with pytest.raises(InputError, match="between 0 and 1"):
        exact(confidence)
