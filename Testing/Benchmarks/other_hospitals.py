"""The bundled cardiac model on Sunnybrook's 30 calibration patients, and on imitations of other contrasts.

It prints how often the bounds hold with each allowance, and how many scans are turned away. Nothing is chosen by it.
"""

import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import row, table

sys.path.insert(0, str(Path(__file__).parents[1]))
from contrasts import imitations

from ConformalSegLib import Model, read_cases
from ConformalSegLib.calibrating.calibrate import entry_of, predicted, scored
from ConformalSegLib.calibrating.coverage import coverage
from ConformalSegLib.calibrating.elsewhere import read_allowance
from ConformalSegLib.calibrating.entries import by_patient
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.conformal.ranks import exact

IMITATED = 10


def labelled(model, cases):
    return read_labelled(cases, model.description.structures, {})


def print_coverage(model, entries):
    """Of the pairs' intervals by each patient's two scans, and of the masks by the monitor's count."""
    home = model.calibration.scores
    mms = read_allowance(Path(__file__).with_name("mms-allowance.json"), home)
    allowances = {"No allowance": None, "M&Ms' alone": mms, "The shipped one": model.calibration.allowance}
    phases, level = home.anatomy.phases, exact(0.9)
    pairs = [pair for patient in by_patient(entries) for pair in home.examples_of([e.record for e in patient], phases)]
    table(f"Held at 90%, of {len(pairs)} (median width)", *allowances)
    for quantity in (each for each in home.quantities(phases) if each.subject == "LV"):
        cells = []
        for scores in (replace(home, allowance=allowance) for allowance in allowances.values()):
            held = sum(scores.covers(quantity, pair, level) for pair in pairs)
            width = np.median([np.ptp(scores.interval(quantity, pair, level)) for pair in pairs])
            cells.append(f"{held} ({width:.0f} {quantity.unit.replace('%', 'points')})")
        row(quantity.title, *cells)
    models = (replace(model, calibration=replace(model.calibration, allowance=each)) for each in allowances.values())
    for tallies in zip(*(coverage(each, entries, 0.9, 0.05) for each in models), strict=True):
        if "masks" in tallies[0].name:
            row(f"{tallies[0].name}, leniency 5%", *(f"{each.covered} of {each.patients}" for each in tallies))


def print_refusals(model, name, entries):
    def is_refused(scans):
        return bool(model.description.domain.objections(scans, model.calibration))

    def without_phase(scan):
        return replace(scan, sizes=replace(scan.sizes, phase=None))

    patients = [[entry.traits for entry in sorted(each, key=lambda e: e.record.phase)] for each in by_patient(entries)]
    counts = [
        sum(map(is_refused, patients)),
        sum(any(is_refused([scan]) for scan in patient) for patient in patients),
        sum(any(is_refused([without_phase(scan)]) for scan in patient) for patient in patients),
    ]
    row(f"{name}, of {len(patients)}", *map(str, counts))


def main():
    model, data = Model.load(device="cpu"), Path(os.environ["CONFORMALSEG_DATA"])
    sunnybrook = scored(model, labelled(model, read_cases(data / "sunnybrook-labelled").labelled("calibration")))
    print_coverage(model, sunnybrook)

    home, refused = [], Counter()
    hearts = predicted(model, labelled(model, read_cases(data / "hearts.csv").labelled("calibration")))
    for number, (case, scan, prediction, truth) in enumerate(hearts):
        home.append(entry_of(case, scan, prediction, truth, model.description))
        if case.phase == "ED" and number < 2 * IMITATED:
            for name, other in imitations(scan, truth, number).items():
                refused[name] += not model.bounds(model.predict(other)).applicable
    table("Patients refused as unlike the calibration", "As a pair", "A scan with its phase", "A scan without")
    print_refusals(model, "ACDC", home)
    print_refusals(model, "Sunnybrook", sunnybrook)
    table("Imitation", f"Without bounds, of {IMITATED}")
    for name, count in refused.items():
        row(name, str(count))


if __name__ == "__main__":
    main()
