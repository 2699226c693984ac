"""The poster's table of three networks by three losses, on the whole hippocampus, at an equal budget.

A killed run resumes. Several processes can share the work, each with its own --networks or --losses.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch

from ConformalSegLib import Grid, Scan, read_cases
from ConformalSegLib.anatomy.structures import structures_from
from ConformalSegLib.basics.files import read_json, write_json
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.description import Settings
from ConformalSegLib.inference.devices import choose_device
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.networks import NETWORKS, weights_of
from ConformalSegLib.training.loop import fit
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import Recipe


def as_one_structure(cases, chosen):
    """In coronal slices, which are small and nearly all hold some of it."""
    for _, scan, classes in read_labelled(chosen, structures_from(cases.labels), {}):
        voxels = scan.voxels.swapaxes(0, 1)
        yield Scan(voxels, Grid.of(voxels.shape, (1, 1, 1))), (classes.swapaxes(0, 1) > 0).astype(np.uint8)


def trained_dice(recipe, seen, unseen, work, device):
    """The poster does not sample, so the fewest samples serve."""
    if not (work / "dice.json").exists():
        torch.manual_seed(recipe.seed)
        network = NETWORKS[recipe.network](2).to(device)
        fit(network, Patches(seen, 2, recipe, device), recipe, work)
        settings = Settings(recipe.network, recipe.pixel_mm, samples=2, views=1)
        predictor = NetworkPredictor(weights_of(network), settings, 1, "", device)
        scores = [dice(predictor.predict(scan, unwatched).classes, truth, 1).item() for scan, truth in unseen]
        write_json(work / "dice.json", {"dice": scores})
    return read_json(work / "dice.json")["dice"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--tested", type=int, default=16, help="of the 78 held-back crops")
    parser.add_argument("--networks", nargs="+", default=["unet", "fast-scnn", "small-unet"])
    parser.add_argument("--losses", nargs="+", default=["soft-dice", "bce", "ac-bce"])
    parser.add_argument("--device", default="auto")
    options, cases = parser.parse_args(), read_cases(Path(os.environ["CONFORMALSEG_DATA"], "hippocampus"))
    seen = list(as_one_structure(cases, cases.labelled("train")))
    unseen = list(as_one_structure(cases, cases.labelled("calibration")[: options.tested]))
    print(f"{options.steps} steps of 8 patches of 32 x 32; {len(seen)} crops train and {len(unseen)} test\n")
    print(f"| | {' | '.join(options.losses)} |\n{'|---' * (len(options.losses) + 1)}|")
    for network in options.networks:
        cells = []
        for loss in options.losses:
            recipe = Recipe(1.0, 32, network, loss, options.steps, 8, learning_rate=3e-3, optimiser="adam")
            work = options.work / f"{network}-{loss}-{options.steps}-{options.tested}"
            scores = trained_dice(recipe, seen, unseen, work, choose_device(options.device))
            cells.append(f"{np.mean(scores):.3f} ({np.std(scores, ddof=1):.2f})")
        print(f"| `{network}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
