"""Calibrate nnU-Net's own files, as probabilities and as hard masks, and count coverage over repeated splits.

Arguments: an environment with nnunetv2 2.8, and a work folder.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from ConformalSegLib import read_cases
from ConformalSegLib.calibrating.calibrate import external_model, methods_for, predicted
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.evaluation.measuring import measure
from ConformalSegLib.evaluation.splits import Cohort

CONFIDENCE, LENIENCY, CALIBRATED = 0.9, 0.05, 59


def study(cases, about):
    cohort, methods = Cohort.of(cases, about), methods_for(about)
    statements = *cohort.volumes(methods), *cohort.masks(methods, LENIENCY)
    return [statement.study(CONFIDENCE, CALIBRATED).coverage for statement in statements]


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
        model = external_model(cases, {"Anterior": 1, "Posterior": 2}, None, None)
        labelled = read_labelled(cases.cases, model.description.structures, {})
        measured = [measure(*each, model.description) for each in predicted(model, labelled)]
        figures = [np.mean([each.dice for each in measured]), *study(measured, model.description)]
        print(f"| {len(measured)} {kind} | {' | '.join(f'{each:.3f}' for each in figures)} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
