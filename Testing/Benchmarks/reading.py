"""How often the confirmed-extent, one-sided and change bounds hold, and how wide they are.

At home, the bundled cardiac model's calibration patients are split at random, again and again. At another hospital,
the model is used as it ships. Usage: reading.py [CASES SPLIT...], with that hospital's labelled case list.
"""

import itertools
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ConformalSegLib import Model, read_cases
from ConformalSegLib.calibrating.calibrate import scored
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.conformal.calibration import Basis
from ConformalSegLib.conformal.one_sided import one_sided_bounds
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.reviewing.comparison import change_interval
from ConformalSegLib.reviewing.evidence import Evidence

CONFIDENCE = exact(0.9)
SPLITS, CALIBRATION_PATIENTS = 300, 39
COLUMNS = {
    "plain": "Plain: held",
    "plain width": "width",
    "confirmed": "Confirmed: held",
    "confirmed width": "width",
    "ratio": "ratio",
    "lower": "Lower bound: held",
    "upper": "Upper bound: held",
    "one-sided reach": "reach, as a share of the interval's",
    "change": "Change: held",
    "change width": "width",
}


def observe(scores, patients, seen):
    """Add what happens to new patients to `seen`, by measurement and column.

    No patient here was scanned twice, so two patients stand for two studies with unrelated errors.
    """
    phases = scores.anatomy.phases
    pairs = [pair for patient in patients for pair in scores.examples_of(patient, phases)]
    for quantity in scores.quantities(phases):
        truths = [quantity.value(np.array([record.true_ml for record in pair])) for pair in pairs]
        labelled = [(pair, truth) for pair, truth in zip(pairs, truths, strict=True) if not np.isnan(truth)]
        for pair, truth in labelled:
            plain = scores.interval(quantity, pair, CONFIDENCE)
            confirmed = scores.held.interval(quantity, [record.held for record in pair], CONFIDENCE)
            lower, upper = one_sided_bounds(scores, quantity, pair, CONFIDENCE)
            found = {
                "plain": plain[0] <= truth <= plain[1],
                "plain width": plain[1] - plain[0],
                "confirmed": confirmed[0] <= truth <= confirmed[1],
                "confirmed width": confirmed[1] - confirmed[0],
                "lower": lower <= truth,
                "upper": truth <= upper,
                "one-sided reach": (upper - lower) / (plain[1] - plain[0]),
            }
            for column, value in found.items():
                seen[quantity.name][column].append(value)
        for (first, before), (second, after) in itertools.pairwise(labelled):
            studies = [Evidence(scores, first), Evidence(scores, second)]
            lower, upper = change_interval(studies, (quantity, quantity), (1 + CONFIDENCE) / 2)
            seen[quantity.name]["change"].append(lower <= after - before <= upper)
            seen[quantity.name]["change width"].append(upper - lower)
    return seen


def tally():
    return defaultdict(lambda: defaultdict(list))


def over_splits(scores, random, splits=SPLITS):
    seen = tally()
    for _ in range(splits):
        shuffled = [scores.patients[index] for index in random.permutation(len(scores.patients))]
        calibration = replace(scores, patients=tuple(shuffled[:CALIBRATION_PATIENTS]))
        observe(calibration, shuffled[CALIBRATION_PATIENTS:], seen)
    return seen


def print_table(title, seen):
    means = {name: {column: np.mean(values) for column, values in columns.items()} for name, columns in seen.items()}
    print(f"\n{title}\n\n| | {' | '.join(COLUMNS.values())} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for name, row in means.items():
        row["ratio"] = row["confirmed width"] / row["plain width"]
        print(
            f"| {name} | {' | '.join(f'{row[key]:.0f}' if 'width' in key else f'{row[key]:.2f}' for key in COLUMNS)} |"
        )
    overall = ("" if "width" in key else f"{np.mean([row[key] for row in means.values()]):.3f}" for key in COLUMNS)
    print(f"| Mean | {' | '.join(overall)} |")


def main(cases=None, *splits):
    model = Model.load("cardiac-cine")
    home, widened = model.calibration.scores, model.calibration.scores_for(Basis.OTHER_HOSPITALS)
    print_table("At home, without the allowance", over_splits(home, np.random.default_rng(0)))
    print_table("The same with the allowance", over_splits(widened, np.random.default_rng(0), SPLITS // 10))
    for split in splits:
        patients = defaultdict(list)
        labelled = read_labelled(read_cases(cases).labelled(split), model.description.structures, {})
        for entry in scored(model, labelled):
            patients[entry.patient].append(entry.record)
        print_table(
            f"The other hospital's {split} patients, with the allowance", observe(widened, patients.values(), tally())
        )
        print_table("The same without it", observe(home, patients.values(), tally()))


if __name__ == "__main__":
    main(*sys.argv[1:])
