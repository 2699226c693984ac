from dataclasses import replace

import numpy as np
import pytest
import torch

from ConformalSegLib import Scan
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.description import Settings
from ConformalSegLib.inference.locating import Look, confirms
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.training.recipes import PRESETS, chosen_preset


def looking(model, zoom, step):
    about = model.description
    settings = replace(about.network, locating_zoom=zoom, locating_step=step)
    return NetworkPredictor(model.weights(), settings, len(about.structures), about.sha256, torch.device("cpu"))


def test_the_cardiac_presets_glance_finds_the_same_heart(cardiac, heart):
    preset = PRESETS["cardiac-cine"]
    glanced = looking(cardiac, preset.locating_zoom, preset.locating_step).predict(heart, unwatched)
    full = looking(cardiac, 1, 1).predict(heart, unwatched)
    assert not np.array_equal(glanced.log_odds, full.log_odds)
    assert dice(glanced.classes, full.classes, 3).min() > 0.97


def test_a_glance_that_misses_gives_way_to_the_full_look(cardiac, heart):
    shares = []
    glanced = looking(cardiac, 4, 4).predict(heart, shares.append)
    np.testing.assert_array_equal(glanced.log_odds, looking(cardiac, 1, 1).predict(heart, unwatched).log_odds)
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_cine_too_is_tracked_by_the_full_look_if_a_glance_misses(cardiac, heart):
    cine = Scan(np.stack([heart.voxels] * 2), heart.grid)
    glanced, full = (looking(cardiac, *look).track(cine, unwatched) for look in ((4, 4), (1, 1)))
    assert full.any()
    np.testing.assert_array_equal(glanced, full)


@pytest.mark.parametrize(
    ("rows", "located_rows", "confirmed"),
    [
        (slice(20, 40), slice(22, 38), True),
        (slice(20, 48), slice(22, 46), False),  # near the crop's face
        (slice(20, 40), slice(22, 32), False),  # far more than was located
        (slice(20, 30), slice(20, 40), False),  # far less
        (slice(0, 0), slice(0, 0), False),
    ],
)
def test_an_estimate_confirms_a_glance_if_it_is_of_that_size_and_clear_of_the_crop(rows, located_rows, confirmed):
    found, located = np.zeros((4, 60, 60), np.uint8), np.zeros((2, 60, 60), bool)
    found[:, rows, :20], located[:, located_rows, :20] = 1, True
    window = slice(0, 4), slice(10, 50), slice(0, 30)
    assert confirms(found, located, window, np.array([10, 1, 1]), Settings("tiny-unet", 1)) == confirmed


@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_each_slice_has_a_near_one_that_stands_for_it(step):
    for count in range(1, 12):
        slices = np.arange(count)
        assert np.abs(Look(step=step).slices(count)[slices // step] - slices).max() <= step // 2


def test_a_model_that_starts_from_another_locates_as_it_does(phantom):
    start = PRESETS["cardiac-cine"].settings()
    assert start.locating_zoom > 1
    assert chosen_preset(None, [phantom.grid], start, {}).settings() == start
