"""A simulated reader, who clicks on phantoms."""

import functools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ConformalSegLib.calibrating.entries import Entry, calibration_from
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.drafting.fluid import draft_fluid
from ConformalSegLib.io.click_files import write_clicks
from ConformalSegLib.io.images import write_image
from ConformalSegLib.phantom import make_phantom

NOTICED_MM = 6  # a mistake is clicked on if a disc of this radius fits into it
PREGNANCY = (14, 56, 52), (14, 5, 5)  # shape and spacing of a phantom that is drafted quickly


def depth_mm(mask, grid):
    """How far each voxel lies inside a mask, within its slice."""
    return np.array(
        [ndimage.distance_transform_edt(each, grid.spacing_mm[1:]) if each.any() else each for each in mask]
    )


def simulated_clicks(scan, fluid, seed, most=5):
    """One click well inside the fluid, then one well inside the worst mistake, for as long as there is a plain one."""
    random, fluid = np.random.default_rng(seed), fluid > 0
    draft, inside, outside = np.zeros_like(fluid), [], []
    while True:
        missed, excess = depth_mm(fluid & ~draft, scan.grid), depth_mm(draft & ~fluid, scan.grid)
        worst, chosen = (missed, inside) if missed.max() >= excess.max() else (excess, outside)
        if inside and worst.max() < NOTICED_MM:
            return Clicks.at_voxels(scan.grid, inside, outside)
        chosen.append(random.choice(np.argwhere(worst >= 0.7 * worst.max())))
        clicks = Clicks.at_voxels(scan.grid, inside, outside)
        if len(clicks) == most:
            return clicks
        draft = draft_fluid(scan, clicks).log_odds > 0


@functools.cache
def clicked_phantom(seed):
    """A coarse, lifelike phantom with one click on it, and its true fluid."""
    scan, fluid = make_phantom(seed, *PREGNANCY, lifelike=True)
    return scan.with_clicks(simulated_clicks(scan, fluid, seed, most=1)), fluid


def clicked_cases(folder, seeds):
    """A case list of such phantoms."""
    rows = ["patient,image,label,clicks"]
    for seed in seeds:
        scan, fluid = clicked_phantom(seed)
        write_image(folder / f"{seed}.nii", scan.voxels, scan.grid)
        write_image(folder / f"{seed}_label.nii", fluid, scan.grid)
        write_clicks(folder / f"{seed}.mrk.json", scan.clicks)
        rows.append(f"{seed},{seed}.nii,{seed}_label.nii,{seed}.mrk.json")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder / "cases.csv"


def calibrated_on(draft, entries):
    return replace(draft, calibration=calibration_from(entries, draft.description, Methods()))


def entries_of(draft, pregnancies):
    """From each one's scan, true fluid and prediction."""
    return [
        Entry.of(scan.source, "independent", scan, prediction, fluid, draft.description)
        for scan, fluid, prediction in pregnancies
    ]


def coverage_over_splits(draft, pregnancies, patients, confidence, splits, tested, leniency=0.05):
    """Calibrate on some, and judge what a reader would be shown for others. Each figure is a mean."""
    random, entries = np.random.default_rng(0), entries_of(draft, pregnancies)
    outcomes = {"intervals": [], "masks": [], "width": [], "refused": []}
    for _ in range(splits):
        order = random.permutation(len(entries))
        model = calibrated_on(draft, [entries[number] for number in order[:patients]])
        for scan, fluid, prediction in (pregnancies[number] for number in order[patients : patients + tested]):
            result = model.bounds(prediction, confidence, leniency)
            outcomes["refused"].append(not result.applicable)
            if result.applicable:
                truth, (volume,) = fluid > 0, result.measurements.values()
                (lower,), (upper,) = result.masks[0].lower.values(), result.masks[0].upper.values()
                beyond = max(np.count_nonzero(truth & ~upper), np.count_nonzero(lower & ~truth))
                true_ml = np.count_nonzero(truth) * scan.grid.voxel_ml
                outcomes["intervals"].append(volume.lower <= true_ml <= volume.upper)
                outcomes["masks"].append(beyond <= leniency * np.count_nonzero(truth))
                outcomes["width"].append((volume.upper - volume.lower) / true_ml)
    return {name: np.mean(values) for name, values in outcomes.items()}
