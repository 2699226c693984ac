import pytest
import torch
from torch.nn import functional

from ConformalSegLib.training.losses import LOSSES, VARIANCE_WEIGHT
from ConformalSegLib.training.optimiser import SCHEDULES


def case(classes, samples=1):
    torch.manual_seed(0)
    target = functional.one_hot(torch.randint(classes, (2, 8, 9)), classes).permute(0, 3, 1, 2).float()
    return torch.randn(samples, *target.shape), target


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("classes", [2, 4])
def test_a_loss_prefers_the_truth_and_stays_finite_when_saturated(name, classes):
    loss = LOSSES[name]
    noise, target = case(classes, loss.samples)
    assert loss.function(noise + 20 * target, target) < loss.function(noise, target)
    for sign in (1, -1):
        logits = (noise + sign * 300 * target).requires_grad_()
        loss.function(logits, target).backward()
        assert logits.grad.isfinite().all()


def test_bce_is_torchs_on_each_structures_probability():
    logits, target = case(4)
    expected = functional.binary_cross_entropy(logits[0].softmax(1)[:, 1:], target[:, 1:])
    torch.testing.assert_close(LOSSES["bce"].function(logits, target), expected)


def test_soft_dice_of_a_hard_prediction_is_dice():
    _, target = case(2)
    guess = target.roll(1, 3)
    dice = 2 * (guess * target)[:, 1].sum() / (guess + target)[:, 1].sum()
    assert LOSSES["soft-dice"].function(100 * guess[None], target) == pytest.approx(1 - dice.item(), abs=0.01)


def test_the_active_contour_of_a_perfect_prediction_is_its_length():
    inside = torch.zeros(1, 1, 11, 11)
    inside[..., 5:] = 1
    target = torch.cat([1 - inside, inside], 1)
    assert LOSSES["ac-bce"].function(100 * target[None], target) == pytest.approx(0.3 * 10 / 100, abs=1e-4)


def test_disagreeing_samples_cost_their_variance_beyond_the_brier_score():
    logits, target = case(3, samples=2)
    probability = logits.softmax(2)
    agreed = LOSSES["brier-variance"].function(probability.mean(0).log().expand_as(logits), target)
    torch.testing.assert_close(agreed, 3 * functional.mse_loss(probability.mean(0), target))
    variance = (probability[0] - probability[1]).square().mean() / 2
    torch.testing.assert_close(LOSSES["brier-variance"].function(logits, target), agreed + VARIANCE_WEIGHT * variance)


def test_step_decay_is_a_tenth_after_each_quarter():
    assert [SCHEDULES["step"](step / 100_000) for step in (0, 24_999, 25_000, 99_999)] == pytest.approx(
        [1, 1, 0.1, 1e-3]
    )
