import numpy as np
import pytest

from ConformalSegLib.conformal.masks import LENIENCIES_PER_MILLE, bounded, mask_scores, thresholds
from ConformalSegLib.conformal.ranks import exact


def case(random, kind):
    truth = random.random(300) < random.uniform(0.05, 0.6)
    if kind == "often empty" and random.random() < 0.4:
        truth[:] = False
    if kind == "often full" and random.random() < 0.4:
        truth[:] = True
    log_odds = (2 * truth - 1) * random.uniform(0.5, 3) + random.standard_normal(300)
    if kind == "tied":
        log_odds = np.rint(log_odds).clip(-1, 1)
    return log_odds.astype(np.float32), truth


def keeps_promise(lower, upper, truth, per_mille):
    allowed = per_mille * truth.sum() // 1000
    return (truth & ~upper).sum() <= allowed and (lower & ~truth).sum() <= allowed


@pytest.mark.parametrize("kind", ["plain", "tied", "often empty", "often full"])
@pytest.mark.parametrize(("patients", "confidence"), [(19, 0.9), (30, 0.9), (9, 0.8), (3, 0.5)])
def test_masks_cover_at_least_as_promised(kind, patients, confidence):
    random = np.random.default_rng(patients)
    for _ in range(5):
        cases = [case(random, kind) for _ in range(patients + 1)]
        lower_scores, upper_scores = np.array([mask_scores(*each) for each in cases]).transpose(1, 0, 2)
        for column in (0, 4, 8, -1):
            covered = 0
            for new, (log_odds, truth) in enumerate(cases):
                others = (np.delete(scores[:, column], new) for scores in (lower_scores, upper_scores))
                lower, upper = bounded(log_odds, log_odds > 0, *thresholds(*others, exact(confidence)))
                assert not (lower & ~(log_odds > 0)).any() and not ((log_odds > 0) & ~upper).any()
                covered += keeps_promise(lower, upper, truth, LENIENCIES_PER_MILLE[column])
            assert covered >= confidence * (patients + 1)


@pytest.mark.parametrize("kind", ["plain", "tied"])
def test_a_cases_own_scores_keep_its_promise_and_no_tighter_ones_do(kind):
    log_odds, truth = case(np.random.default_rng(1), kind)
    for per_mille, lower, upper in zip(LENIENCIES_PER_MILLE, *mask_scores(log_odds, truth), strict=True):
        inner, outer = (
            bounded(log_odds, np.ones_like(truth), lower, 0)[0],
            bounded(log_odds, ~np.ones_like(truth), 0, upper)[1],
        )
        assert keeps_promise(inner, outer, truth, per_mille)
        assert not keeps_promise(log_odds >= lower, outer, truth, per_mille)
        assert not keeps_promise(inner, log_odds > upper, truth, per_mille)
