"""The cardiac model on ACDC's calibration patients, each judged by a calibration on the other 29.

It counts how many scans are not applicable, as they are and as imitations of other contrasts. Then it
makes up a site that draws one pixel wider, lets the monitor look, and calibrates on that site's labels.
Nothing is chosen by these figures.
"""

import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

sys.path.insert(0, str(Path(__file__).parents[1]))
from contrasts import imitations

from ConformalSegLib import Model, read_cases
from ConformalSegLib.calibrating.coverage import coverage
from ConformalSegLib.calibrating.entries import Entry, calibration_from
from ConformalSegLib.calibrating.labelled import read_labelled

IMITATED, CALIBRATED, SPLITS = 10, 15, 200


def calibrated(model, entries):
    return replace(model, calibration=calibration_from(entries, model.description, model.calibration.methods))


def of(patients, entries):
    return [entry for entry in entries if entry.patient in patients]


def main():
    model, cases = Model.load(device="cpu"), read_cases(Path(os.environ["CONFORMALSEG_DATA"], "acdc/cases.csv"))
    about, usual, wider, foreign, cut = model.description, [], [], Counter(), 0
    for number, (case, scan, truth) in enumerate(read_labelled(cases.labelled("calibration"), about.structures, {})):
        prediction = model.predict(scan, case.phase)
        cut += bool(about.domain.cautions(prediction))
        usual.append(Entry.of(case.patient, "independent", scan, prediction, truth, about))
        wider.append(
            Entry.of(case.patient, "independent", scan, prediction, ndimage.grey_dilation(truth, (1, 3, 3)), about)
        )
        if number % (60 // IMITATED) == 0:
            for name, other in imitations(scan, truth, number).items():
                foreign[name] += not model.bounds(model.predict(other)).applicable
    patients = sorted({entry.patient for entry in usual})
    refused = 0
    for entry in usual:
        others = calibrated(model, of(set(patients) - {entry.patient}, usual)).calibration
        record = entry.record
        refused += bool(about.domain.objections(entry.geometry, record.volume_ml, record.outlier_score, others))
    print(f"Not applicable: {refused} of {len(usual)} scans. Warned as cut short: {cut}.")
    print(f"Imitations not applicable, of {IMITATED} each: {dict(foreign)}")

    random, outcomes = np.random.default_rng(0), []
    for _ in range(SPLITS):
        seen, new = map(set, np.split(random.permutation(patients), [CALIBRATED]))
        runs = (
            coverage(calibrated(model, of(seen, a)), of(new, b), 0.8)
            for a, b in ((usual, usual), (usual, wider), (wider, wider))
        )
        outcomes.append(
            [[np.mean([t.covered / t.patients for t in run]), any(t.shortfall for t in run)] for run in runs]
        )
    print(f"\n| At 80%, {CALIBRATED} calibrating | Coverage | Flagged |\n|---|---|---|")
    for name, figures in zip(
        ("No shift", "Shifted", "Shifted, calibrated on the site"), np.mean(outcomes, 0), strict=True
    ):
        print(f"| {name} | {figures[0]:.3f} | {figures[1]:.1%} |")


if __name__ == "__main__":
    main()
