"""The GPU's figures: a prediction and its agreement with the CPU's, a training step, and training to a Dice of 0.90.

It needs no SimpleITK. CACHE is from `conformalseg prepare --preset cardiac-cine`, on any machine.
`--device cpu --scans 2 --steps 2` rehearses it without a GPU.
"""

import argparse
import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import timing
import torch
from timing import duration, medians, table, timed

from ConformalSegLib import Model
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.inference.devices import choose_device
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.networks import NETWORKS, weights_of
from ConformalSegLib.training.cache import Cache
from ConformalSegLib.training.loop import Learner, fit
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import PRESETS
from ConformalSegLib.training.run import held_out

PRESET = PRESETS["cardiac-cine"]
BUDGETS, SCANS, TARGET_DICE = (1000, 1500, 2000, 3000, 6000), 20, 0.9
row = partial(timing.row, width=3)


def to_bounds(model, scan):
    return model.bounds(model.predict(scan))


def predicting(scans, device):
    model, on_cpu = Model.load(device=device.type), Model.load(device="cpu")
    (warm,) = medians(timed(partial(to_bounds, model, scans[0])))
    first_times = [timed(partial(to_bounds, model, scan))() for scan in scans[1:]]
    row("One volume to bounds, warm", duration(warm), "13 ms")
    row("Another scan, for the first time", duration(statistics.median(first_times)), "")

    def figures(result):
        return np.array([[each.value, each.lower, each.upper] for each in result.measurements.values()], float)

    ratios = [figures(to_bounds(model, scan)) / figures(to_bounds(on_cpu, scan)) for scan in scans]
    assert model.predictor.device.type == device.type, "the GPU gave way to the CPU"
    farthest = np.nanmax(np.abs(np.array(ratios) - 1))
    row(f"Volumes and interval ends beside the CPU's, {len(scans)} scans", f"within {farthest:.2%}", "0.5%")


def stepping(network, patches, steps):
    learner = Learner(network, patches, replace(PRESET.recipe, batch=32))

    def run():
        for _ in range(steps):
            learner.step()
        learner.read_losses()  # which waits for the device

    row("A training step of 32 patches", duration(medians(timed(run), rounds=1)[0] / steps), "6 ms")


def training(new_network, patches, unseen, structures, device, budgets):
    """The first budget that reaches the target, or the last."""
    for steps in budgets:
        network = new_network()
        with tempfile.TemporaryDirectory() as work:
            seconds = timed(partial(fit, network, patches, replace(PRESET.recipe, steps=steps), Path(work)))()
        predictor = NetworkPredictor(weights_of(network), PRESET.settings(), structures, "", device)
        reached = np.mean([dice(predictor.predict(scan, unwatched).classes, true, structures) for scan, true in unseen])
        if reached >= TARGET_DICE:
            break
    shown = f"{duration(seconds)}, {steps} steps, Dice {reached:.3f}"
    row(f"Training to a Dice of {TARGET_DICE:.2f} on {len(unseen)} unseen scans", shown, "60 s")


def report(folder, device="cuda", scans=SCANS, budgets=BUDGETS):
    cache, device = Cache.load(folder), choose_device(device)
    fold, structures = held_out(cache.cases, 5, 1), len(cache.structures)
    unseen = [cache.read(case) for case in fold[:scans]]
    print(f"\n{torch.cuda.get_device_name() if device.type == 'cuda' else device}, torch {torch.__version__}")
    table("Work", "ConformalSeg", "Target")
    predicting([scan for scan, _ in unseen], device)

    def new_network():
        torch.manual_seed(0)
        return NETWORKS[PRESET.recipe.network](structures + 1).to(device)

    seen = (cache.read(case) for case in cache.cases if case not in fold)
    patches = Patches(seen, structures + 1, PRESET.recipe, device)
    stepping(new_network(), patches, min(budgets[0], 100))
    training(new_network, patches, unseen, structures, device, budgets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scans", type=int, default=SCANS, help="to predict; at least 2")
    parser.add_argument("--steps", type=int, nargs="+", default=BUDGETS, help="the budgets to try in turn")
    options = parser.parse_args()
    report(options.cache, options.device, options.scans, options.steps)
