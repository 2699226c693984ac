import numpy as np
import pytest
import torch

from ConformalSegLib.basics.layout import Layout
from ConformalSegLib.inference.preprocessing import BRIGHTEST, normalised


def scaled(voxels):
    return normalised(voxels, Layout((0, 1, 2), ()), "volume", torch.device("cpu")).numpy()


@pytest.mark.parametrize(
    ("dtype", "offset"), [("uint16", 40_000), ("int16", -900), ("int64", 10**12), ("float32", 0), ("float64", 1e12)]
)
def test_the_grey_scale_is_numpys_percentiles_for_any_type_and_offset(dtype, offset):
    random = np.random.default_rng(0)
    for _ in range(5):
        voxels = (offset + random.gamma(2, 100, random.integers(2, 30, 3))).astype(dtype)
        low, high = np.percentile(voxels.astype(float), (1, 99.5))
        np.testing.assert_allclose(scaled(voxels), ((voxels - low) / (high - low)).clip(0, BRIGHTEST), atol=1e-5)


def test_a_nearly_empty_volume_is_scaled_by_its_extremes():
    voxels = np.full((4, 50, 50), 7)
    voxels[0, 0, :2] = 17, 27
    assert scaled(voxels)[0, 0, :3].tolist() == [0.5, 1, 0]
