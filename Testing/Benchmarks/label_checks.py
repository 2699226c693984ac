"""How often the label checks refuse honest labels, and each kind of slip.

The arguments are case lists of labelled hearts, whose `train` rows are used. The checks' limits were set on them.
"""

import sys
from collections import defaultdict

import numpy as np

from ConformalSegLib import InputError, Model, read_cases
from ConformalSegLib.calibrating import label_checks
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.prediction import volumes_ml


def slips(truth, prediction, random):
    """Labels by name, for one scan."""
    estimate, drawn = prediction.classes, np.flatnonzero(prediction.classes.any((1, 2)))
    noisy = prediction.log_odds + random.normal(0, 0.1, prediction.log_odds.shape)
    flipped = ((noisy > 0) != (prediction.log_odds > 0)).any(0)
    edited = estimate.copy()
    edited[drawn[:2]] = truth[drawn[:2]]
    return {
        "honest": truth,
        "the estimate": estimate,
        "the estimate, with noise of 0.1 in its log-odds": np.where(flipped, noisy.argmax(0) + 1, estimate).astype(
            "u1"
        ),
        "the estimate, with two slices redrawn": edited,
        "LV and RV swapped": np.array([0, 3, 2, 1], np.uint8)[truth],
    }


def refused(check, *arguments):
    try:
        check(*arguments)
    except InputError:
        return True
    return False


def count(model, labelled, predict):
    about, outcomes, random = model.description, defaultdict(list), np.random.default_rng(0)
    names, earlier = about.structure_names, {}
    for case, scan, truth in labelled:
        prediction = predict(case, scan)
        labels = slips(truth, prediction, random)
        if (other := earlier.pop(case.patient, None)) is not None and other.shape == truth.shape:
            labels["the ED contour at ES, alone"] = other
            wrong = dict.fromkeys(("ED", "ES"), volumes_ml(other, len(names), scan.grid))
            outcomes["the ED contour at ES, beside ED"].append(
                refused(label_checks.require_distinct_phases, about.anatomy, names, wrong)
            )
        elif case.phase == "ED":
            earlier[case.patient] = truth
        for name, label in labels.items():
            outcomes[name].append(
                refused(label_checks.require_sound_label, label, scan.grid, about.anatomy, names)
                or refused(label_checks.require_fitting_label, label, "independent", prediction, about)
            )
    return {name: f"{sum(each)} of {len(each)}" for name, each in outcomes.items()}


if __name__ == "__main__":
    cardiac = Model.load("cardiac-cine")
    for path in sys.argv[1:]:
        cases = read_labelled(read_cases(path).labelled("train"), cardiac.description.structures, {})
        print(path, count(cardiac, cases, lambda case, scan: cardiac.predict(scan, case.phase)))
