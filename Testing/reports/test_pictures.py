import itertools

import numpy as np
import pytest
from hearts import beating_heart
from makers import reoriented, rotated

from ConformalSegLib import Grid, Review, Scan, reviewed
from ConformalSegLib.reports import palette
from ConformalSegLib.reports.pictures import View, slice_pictures


@pytest.mark.parametrize(
    "degrees, edges",
    [((0, 0, 0), ("anterior", "right")), ((90, 0, 0), ("superior", "right")), ((0, 90, 0), ("superior", "anterior"))],
)
def test_a_slice_looks_the_same_in_whatever_order_it_is_stored(degrees, edges):
    voxels = np.random.default_rng(0).random((3, 8, 12))
    grid, pictures = rotated(Grid.of(voxels.shape, (10, 3, 2)), degrees), []
    for order, flips in itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)):
        turned, own = reoriented(voxels, grid, order, flips)
        view = View.around(turned > 0, own)
        assert view.edges == edges
        pictures.append(view.of(turned, 1, 16))
    np.testing.assert_allclose(pictures, [pictures[0]] * len(pictures), atol=1e-5)


def test_the_patients_left_and_back_are_at_the_lower_right_of_an_axial_picture():
    voxels = np.zeros((3, 8, 8))
    voxels[:, 6:, 6:] = 1  # LPS grows to the left and to the back
    picture = View.around(voxels > 2, Grid.of(voxels.shape, (10, 2, 2))).of(voxels, 1, 16)
    assert picture[8:, 8:].sum() == picture.sum() > 0


def test_a_slice_that_was_switched_off_keeps_the_models_outline_in_white(heart_model):
    scan = beating_heart(frames=3)[0].frame(0)
    result = heart_model.bounds(heart_model.predict(Scan(scan.voxels, scan.grid), "ED"))
    base = int(np.flatnonzero((result.final_classes[0] == 3).any((1, 2)))[0])
    switched = reviewed(result, Review().with_slice(result, 0, "LV", base, on=False))
    for each, shown, absent in (
        (result, palette.colour_of(2), palette.ESTIMATE),
        (switched, palette.ESTIMATE, palette.colour_of(2)),
    ):
        picture = slice_pictures(each, 0, scan, 96)[base]
        assert (picture == shown).all(-1).any()
        assert not (picture == absent).all(-1).any()
