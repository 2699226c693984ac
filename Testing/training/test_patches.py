import numpy as np
import torch
from makers import small_scan

from ConformalSegLib import Grid, Scan
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import Recipe


def drawn(cases, classes, recipe, count):
    torch.manual_seed(0)
    return Patches(cases, classes, recipe, torch.device("cpu")).draw(count)


def marked(shape, spacing_mm, box, number=1):
    """A scan that is bright where it is labelled."""
    label = np.zeros(shape, np.uint8)
    label[box] = number
    return Scan(1000 * (label > 0) + small_scan(shape).voxels // 50, Grid.of(shape, spacing_mm)), label


def test_patches_keep_image_and_label_together_in_scans_of_unlike_sizes():
    cases = [
        marked((3, 90, 60), (8, 1, 1), np.s_[:, 20:50, 10:35]),
        marked((5, 30, 44), (8, 2, 1.5), np.s_[1:, 10:25, 20:40], number=2),
    ]
    images, targets = drawn(cases, 3, Recipe(1.0, 48), 64)
    assert targets.mean((0, 2, 3)).min() > 0.08
    assert not (targets[:, 1:].amax((2, 3)) > 0).all(1).any()
    torch.testing.assert_close(images[:, 1], targets[:, 1:].sum(1), atol=0.03, rtol=0)
    torch.testing.assert_close(targets.sum(1), torch.ones(64, 48, 48))


def test_patches_have_the_recipes_pixel_size_whatever_the_scans():
    case = marked((2, 100, 40), (8, 0.5, 2), np.s_[:, 30:70, 15:25])  # 20 mm by 20 mm
    squares = drawn([case], 2, Recipe(2.0, 32), 200)[1][:, 1]
    areas_mm2 = squares.sum((1, 2)) * 2.0**2
    whole = (areas_mm2 > 0) & torch.isclose(squares[:, 1:-1, 1:-1].sum((1, 2)), squares.sum((1, 2)))
    assert 380 < areas_mm2[whole].median() < 420


def test_a_slices_neighbours_are_of_its_own_scan():
    bright, dark = (marked((1, 40, 40), (8, 1, 1), box) for box in (np.s_[:, 5:35, 5:35], np.s_[:, :5, :5]))
    images = drawn([bright, dark], 2, Recipe(1.0, 32), 32)[0]
    torch.testing.assert_close(images, images[:, 1:2].expand_as(images))
