"""Coverage and width of the intervals over repeated patient splits of out-of-fold predictions.

Arguments: the out-of-fold.csv files that `conformalseg train --folds` wrote for ED and ES scans.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.quantities import cine_quantities
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.volumes import SCALES

NAMES = ["RV", "MYO", "LV"]
QUANTITIES = cine_quantities(NAMES)


def patients_in(*tables):
    patients = defaultdict(list)
    for row in (row for table in tables for row in csv.DictReader(Path(table).read_text().splitlines())):
        sizes = (
            np.array([float(row[f"{name}_{key}"]) for name in NAMES]) for key in ("volume_ml", "variance_ml", "true_ml")
        )
        patients[row["patient"]].append(Record(row["phase"], *sizes, 0, np.empty(0), np.empty(0)))
    return [tuple(sorted(records, key=lambda record: record.phase)) for records in patients.values()]


def study(patients, calibrated, confidence, scale="variance", splits=300):
    """Mean coverage, its standard error over the splits, and mean width; each by quantity."""
    random, typical_ml = np.random.default_rng(0), np.median([r.true_ml for patient in patients for r in patient], 0)
    outcomes = []
    for _ in range(splits):
        order = [patients[index] for index in random.permutation(len(patients))]
        calibration = Calibration("", tuple(order[:calibrated]), typical_ml, {}, scale)
        new = order[calibrated:]
        lower, upper = np.array(
            [[calibration.interval(q, p, exact(confidence)) for q in QUANTITIES] for p in new]
        ).transpose(2, 0, 1)
        truth = np.array([[q.value(np.array([record.true_ml for record in p])) for q in QUANTITIES] for p in new])
        outcomes.append([((lower <= truth) & (truth <= upper)).mean(0), (upper - lower).mean(0)])
    coverage, width = np.array(outcomes).transpose(1, 0, 2)
    return coverage.mean(0), coverage.std(0) / np.sqrt(splits), width.mean(0)


if __name__ == "__main__":
    everyone = patients_in(*sys.argv[1:])
    seen = (len(everyone) - 1) // 10 * 10 - 1  # at 9, 19, ... the promise at 90% is exact
    print(f"{len(everyone)} patients, {seen} calibrating, 90%\n\n| | {' | '.join(q.name for q in QUANTITIES)} |")
    print("|---" * (len(QUANTITIES) + 1) + "|")
    for name in SCALES:
        covered, _error, widths = study(everyone, seen, 0.9, name, splits=1000)
        print(f"| Coverage, {name} | {' | '.join(f'{x:.3f}' for x in covered)} |")
        print(f"| Width, {name} | {' | '.join(f'{x:.1f}' for x in widths)} |")
