"""Calibrate nnU-Net's own files, as probabilities and as hard masks, and count coverage over repeated splits.

Arguments: an environment with nnunetv2 2.8, and a work folder.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from ConformalSegLib import read_cases
from ConformalSegLib.calibrating import outside_model, scored
from ConformalSegLib.conformal.quantities import volume_quantities
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.labelled import read_labelled
from ConformalSegLib.overlap import dice_of
from ConformalSegLib.scoring import calibration_from

LEVEL, LENIENCY, CALIBRATED, SPLITS = exact(0.9), 0.05, 59, 200


def study(entries, about):
    random, outcomes = np.random.default_rng(0), []
    for _ in range(SPLITS):
        order = random.permutation(entries)
        calibration = calibration_from(order[:CALIBRATED], about, "variance")
        column, (lower, upper) = (
            calibration.leniency_index(LENIENCY),
            calibration.mask_thresholds(None, LEVEL, LENIENCY),
        )
        for record in (entry.record for entry in order[CALIBRATED:]):
            volumes = [calibration.covers(each, record, LEVEL) for each in volume_quantities(about.structure_names)]
            outcomes.append(
                [*volumes, *(record.lower_scores[:, column] <= lower) & (record.upper_scores[:, column] >= upper)]
            )
    return np.mean(outcomes, 0)


def main(environment, work):
    data = Path(os.environ["CONFORMALSEG_DATA"]).resolve() / "hippocampus"
    if not (work / "predicted").exists():
        script = Path(__file__).with_name("nnunet_hippocampus.py")
        subprocess.run([environment / "bin/python", script, data, work], check=True, stdout=sys.stderr)
    names = sorted(path.stem for path in work.glob("predicted/*.npz"))
    print("| nnU-Net's files | Dice | Anterior volume | Posterior volume | Anterior masks | Posterior masks |")
    print("|---" * 6 + "|")
    for kind, suffix in (("probabilities", ".npz"), ("hard masks", ".nii.gz")):
        rows = (f"{n},{data}/imagesTr/{n}.nii.gz,{data}/labelsTr/{n}.nii.gz,predicted/{n}{suffix}\n" for n in names)
        (work / f"{kind}.csv").write_text("patient,image,label,prediction\n" + "".join(rows))
        cases = read_cases(work / f"{kind}.csv")
        model = outside_model(cases, {"Anterior": 1, "Posterior": 2}, None, None)
        entries = scored(model, read_labelled(cases.cases, model.description.structures, {}))
        figures = [np.mean([dice_of(entry.confusion) for entry in entries]), *study(entries, model.description)]
        print(f"| {len(entries)} {kind} | {' | '.join(f'{each:.3f}' for each in figures)} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
