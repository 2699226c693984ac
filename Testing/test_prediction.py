from dataclasses import replace

import numpy as np
import pytest

from ConformalSegLib import Grid, Prediction
from ConformalSegLib.conformal.masks import with_nearness


def one_voxel(order, agreement=0.96):
    """On slices 10 mm apart with pixels of 1 x 3 mm, stored in this order of axes. A second structure is empty."""
    classes, log_odds = np.zeros((3, 30, 20), np.uint8), np.full((3, 30, 20), -40, np.float32)
    classes[1, 4, 2] = 1
    log_odds[0, 4, :3] = log_odds[1, 4, :4] = log_odds[2, 29] = 0
    classes, log_odds = classes.transpose(order), log_odds.transpose(order)
    grid = Grid.of(classes.shape, np.take((10, 1, 3), order))
    return Prediction(
        grid, classes, np.array([log_odds, log_odds - 40]), log_odds, np.zeros(2), agreement, np.empty(0), ""
    )


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_scores_fall_with_the_distance_in_the_plane_in_mm(order):
    prediction = one_voxel(order)
    first, empty = with_nearness(prediction)
    fall = (prediction.log_odds[0] - first).transpose(np.argsort(order))
    assert [fall[2, 4, 2], fall[1, 14, 2], fall[0, 4, 12]] == pytest.approx([0, 1 + 1, 3 + 9], abs=1e-5)
    np.testing.assert_array_equal(empty, prediction.log_odds[1])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_doubt_adds_slices_in_quadrature_and_leaves_out_what_is_far_away(order):
    assert one_voxel(order).doubt_ml == pytest.approx([np.hypot(3, 4) * 0.25 * 0.03 * 0.04**0.5, 0], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("log_odds", np.zeros((2, 3, 30, 20))),
        ("log_odds", np.zeros((3, 30, 20), np.float32)),
        ("classes", np.zeros((3, 30, 20), int)),
        ("uncertainty", np.zeros((3, 20, 30), np.float32)),
        ("variance_ml", np.zeros(3)),
    ],
)
def test_an_array_of_another_type_or_shape_makes_no_prediction(name, array):
    with pytest.raises(ValueError, match=name):
        replace(one_voxel((0, 1, 2)), **{name: array})
