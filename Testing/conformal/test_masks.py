import numpy as np
import pytest

from ConformalSegLib import Grid, Prediction
from ConformalSegLib.conformal.masks import (
    BY_NEARNESS,
    LENIENCIES_PER_MILLE,
    MaskMethod,
    bounded,
    mask_scores,
    with_nearness,
)
from ConformalSegLib.conformal.ranks import conformal_rank, exact, side_limits
from ConformalSegLib.conformal.thresholded import count_scores, counts

KINDS = ["plain", "tied", "often empty", "often full"]


def case(random, kind):
    """Voxel scores, an estimate that does not quite follow them, and the truth."""
    truth = random.random(300) < random.uniform(0.05, 0.6)
    if kind == "often empty" and random.random() < 0.4:
        truth[:] = False
    if kind == "often full" and random.random() < 0.4:
        truth[:] = True
    scores = (2 * truth - 1) * random.uniform(0.3, 2) + random.standard_normal(300)
    if kind == "tied":
        scores = np.rint(scores).clip(-2, 2)
    return scores.astype(np.float32), (scores > 0) & (random.random(300) < 0.97), truth


def keeps_promise(lower, upper, truth, per_mille):
    allowed = per_mille * truth.sum() // 1000
    return (truth & ~upper).sum() <= allowed and (lower & ~truth).sum() <= allowed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize(("patients", "confidence"), [(19, 0.9), (30, 0.9), (9, 0.8), (3, 0.5)])
def test_masks_cover_at_least_as_promised(kind, sides, patients, confidence):
    random = np.random.default_rng(patients)
    for _ in range(5):
        cases = [case(random, kind) for _ in range(patients + 1)]
        scores = np.array([mask_scores(*each) for each in cases])
        for column in (0, 4, 8, -1):
            covered = 0
            for new, (voxels, estimate, truth) in enumerate(cases):
                limits = side_limits(np.delete(scores[:, column], new, 0), exact(confidence), sides)
                lower, upper = bounded(voxels, estimate, *limits)
                assert not (lower & ~estimate).any() and not (estimate & ~upper).any()
                held = keeps_promise(lower, upper, truth, LENIENCIES_PER_MILLE[column])
                assert held == (scores[new, column] <= limits).all()
                covered += held
            assert covered >= confidence * (patients + 1)
            if (kind, sides, column) == ("plain", 1, 0):
                assert covered == conformal_rank(patients, exact(confidence))


@pytest.mark.parametrize("kind", ["plain", "tied"])
def test_a_cases_own_scores_keep_its_promise_and_no_lower_ones_do(kind):
    random = np.random.default_rng(1)
    for voxels, estimate, truth in (case(random, kind) for _ in range(10)):
        for per_mille, limits in zip(LENIENCIES_PER_MILLE, mask_scores(voxels, estimate, truth), strict=True):
            assert keeps_promise(*bounded(voxels, estimate, *limits), truth, per_mille)
            for side in np.flatnonzero(limits > -1e30):
                lower = limits - np.float32(1e-5) * (np.arange(2) == side)
                assert not keeps_promise(*bounded(voxels, estimate, *lower), truth, per_mille)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("patients", "confidence"), [(19, 0.9), (30, 0.9), (9, 0.8)])
def test_thresholded_volumes_cover_at_least_as_promised(kind, patients, confidence):
    random = np.random.default_rng(patients)
    for _ in range(10):
        cases = [
            (v, estimate.sum(), truth.sum()) for v, estimate, truth in (case(random, kind) for _ in range(patients + 1))
        ]
        scores, covered = np.array([count_scores(*each) for each in cases]), 0
        for new, (voxels, estimated, true) in enumerate(cases):
            limits = side_limits(np.delete(scores, new, 0), exact(confidence), 2)
            fewest, most = counts(voxels, estimated, *limits)
            assert fewest <= estimated <= most and (fewest <= true <= most) == (scores[new] <= limits).all()
            covered += fewest <= true <= most
        assert covered >= confidence * (patients + 1)


@pytest.mark.parametrize("slice_axis", range(3))
def test_nearness_masks_from_their_box_are_those_of_the_whole_volume(slice_axis):
    random, shape = np.random.default_rng(slice_axis), (14, 17, 19)
    grid = Grid.of(shape, np.where(np.arange(3) == slice_axis, 8, 3))
    for _ in range(20):
        log_odds = random.normal(-8, 3, (2, *shape)).round().astype(np.float32)
        classes = np.zeros(shape, np.uint8)
        classes[tuple(slice(start, start + 4) for start in random.integers(0, 12, 3))] = 1
        prediction = Prediction(grid, classes, log_odds, 0 * log_odds[0], np.zeros(2), 1.0, np.zeros(1), "")
        limits = random.choice([-np.inf, -9, -4, 0, 2, 6, np.inf], (2, 2)).astype(np.float32)
        whole = MaskMethod(with_nearness, sides=1).masks(prediction, limits)
        np.testing.assert_array_equal(list(BY_NEARNESS.masks(prediction, limits)), list(whole))
