"""How long training takes to reach a Dice of 0.90 on a fifth of the patients. It needs no SimpleITK.

Usage: training_time.py CACHE, from `conformalseg prepare --preset cardiac-cine`.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import timed

from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.description import Settings
from ConformalSegLib.inference.devices import choose_device
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.networks import NETWORKS, weights_of
from ConformalSegLib.training.cache import Cache
from ConformalSegLib.training.loop import fit
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import PRESETS
from ConformalSegLib.training.run import held_out

TARGET_DICE = 0.9


def time_to_target(folder, budgets=(1000, 1500, 2000, 3000, 6000)):
    """Seconds, steps and Dice of the first budget that reaches the target, or of the last."""
    cache, device, recipe = Cache.load(folder), choose_device("auto"), PRESETS["cardiac-cine"].recipe
    unseen, structures = held_out(cache.cases, 5, 1), len(cache.structures)
    patches = Patches((cache.read(case) for case in cache.cases if case not in unseen), structures + 1, recipe, device)
    for steps in budgets:
        torch.manual_seed(0)
        network = NETWORKS[recipe.network](structures + 1).to(device)
        with tempfile.TemporaryDirectory() as work:
            seconds = timed(partial(fit, network, patches, replace(recipe, steps=steps), Path(work)))()
        settings = Settings(recipe.network, recipe.pixel_mm, one_component=True)
        predictor = NetworkPredictor(weights_of(network), settings, structures, "", device)
        scans = map(cache.read, unseen)
        reached = np.mean(
            [dice(predictor.predict(scan, unwatched).classes, truth, structures) for scan, truth in scans]
        )
        if reached >= TARGET_DICE:
            break
    return seconds, steps, reached


if __name__ == "__main__":
    print("{:.0f} s for {} steps: Dice {:.3f}".format(*time_to_target(Path(sys.argv[1]))))
