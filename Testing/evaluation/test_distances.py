import numpy as np
import pytest
from medpy import metric
from scipy import ndimage

from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.evaluation.distances import hausdorff_mm


@pytest.mark.parametrize("seed", range(8))
def test_dice_and_hausdorff_are_medpys_on_unequal_spacing(seed):
    random = np.random.default_rng(seed)
    spacing_mm, shared = random.permutation([0.7, 1.9, 8.0]), random.standard_normal((12, 20, 17))
    first, second = (ndimage.gaussian_filter(shared + random.standard_normal(shared.shape), 2) > 0.05 for _ in range(2))
    expected = metric.hd(first, second, spacing_mm), metric.hd95(first, second, spacing_mm)
    assert hausdorff_mm(first, second, spacing_mm) == pytest.approx(expected)
    assert dice(first.view(np.uint8), second.view(np.uint8), 1) == pytest.approx(metric.dc(first, second))


def test_an_empty_mask_has_no_distance():
    assert np.isnan(hausdorff_mm(np.zeros((3, 3, 3), bool), np.ones((3, 3, 3), bool), np.ones(3))).all()
