"""What the default model makes of spoilt scans, and of the same scans untouched.

Arguments: the split of hearts.csv, which is `calibration` unless given, and how many of its patients to take.
Limits are set on `train`. Each patient gives one scan to each kind of spoiling: ED and ES take turns, and so do three
middle slices. Intervals are the narrow ones, without the allowance for other hospitals.
"""

import itertools
import os
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1]))
from spoiling import spoilt, stored_twice, with_slices

from ConformalSegLib import Model, read_cases
from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, texts
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.inference.external import from_classes
from ConformalSegLib.prediction import volumes_ml

DATA = Path(os.environ["CONFORMALSEG_DATA"])


def patients_of(case_list, split, model):
    """For each patient, the scan and the true classes of ED and of ES."""
    cases = read_labelled(read_cases(DATA / case_list).labelled(split), model.description.structures, {})
    rows = ((scan, truth) for _, scan, truth in cases)
    return zip(rows, rows, strict=True)


def spoilt_scans(scan, middle):
    for kind in ("dark", "blank", "noisy", "blurred", "ghosted", "displaced"):
        yield f"One slice {kind}", spoilt(scan, kind, middle)
    yield "A slice stored twice", stored_twice(scan, middle)
    yield "Three basal slices missing", with_slices(scan, slice(3, None))


def outcome(model, prediction, true_ml):
    """Whether it got no bounds; bounds with a warning; an interval that misses with no warning, for the LV and any."""
    result = model.bounds(prediction, same_site=True)
    if result.warnings:
        return not result.applicable, result.applicable, False, False
    misses = {
        name: not each.lower <= each.quantity.value(true_ml) <= each.upper for name, each in result.measurements.items()
    }
    return False, False, misses.get("LV_volume", misses.get("LV_EF")), any(misses.values())


def by_the_checks(model, volumes):
    """Whether the checks alone turn these volumes away, and whether they only caution."""
    about, sizes = model.description, np.array([each.volume_ml for each in volumes])
    flaws = about.anatomy.checks.flaws_together(about.structure_names, sizes, [each.inspection for each in volumes])
    return bool(texts(flaws, OBJECTION)), bool(texts(flaws, CAUTION) and not texts(flaws, OBJECTION))


def another_tools(model, prediction, scan, emptied):
    """The estimate as a label map with some slices emptied. Only the checks judge it."""
    about, classes = model.description, prediction.classes.copy()
    classes[emptied] = 0
    mask = from_classes(classes, len(about.structures), scan.grid, about.sha256)
    refused, cautioned = by_the_checks(
        model, [mask.of_scan(scan, prediction.phase, about.anatomy.checks, about.structure_names)]
    )
    return refused, cautioned, *[not (refused or cautioned)] * 2


def print_table(title, columns, rows):
    print(f"\n| {title} | Cases | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for name, outcomes in rows.items():
        print(f"| {name} | {len(outcomes)} | {' | '.join(map(str, np.sum(outcomes, 0)))} |")


def main(split="calibration", count=None):
    model, rows, whole, ranks, previous = Model.load(device="cpu"), defaultdict(list), defaultdict(list), [], None
    phases = model.description.anatomy.phases
    for number, patient in enumerate(itertools.islice(patients_of("hearts.csv", split, model), count and int(count))):
        scans, true_ml = [scan for scan, _ in patient], np.array([volumes_ml(t, 3, s.grid) for s, t in patient])
        pair = model.predict_pair(*scans)
        whole["ACDC, single scans"] += [by_the_checks(model, [each]) for each in pair.volumes]
        whole["ACDC, pairs"].append(by_the_checks(model, pair.volumes))
        result = model.bounds(pair)
        error = abs(result.measurements["LV_EF"].value - result.measurements["LV_EF"].quantity.value(true_ml))
        ranks.append((error, min(each.agreement for each in pair.volumes), result.quality))

        turn = number % 2
        scan, prediction = scans[turn], pair.volumes[turn]
        holding = np.flatnonzero((patient[turn][1] == 3).any((1, 2)))
        middle = holding[len(holding) // 2] + (0, -1, 1)[number % 3]
        rows["Untouched"].append(outcome(model, prediction, true_ml[[turn]]))
        for kind, other in spoilt_scans(scan, middle):
            rows[kind].append(outcome(model, model.predict(other, phases[turn]), true_ml[[turn]]))
        cut = model.predict_pair(*(with_slices(each, slice(2, None)) for each in scans))
        alone = [outcome(model, volume, true_ml[[index]]) for index, volume in enumerate(cut.volumes)]
        rows["Two basal slices missing"] += alone
        rows[f"Those with slices {'of 8 mm or more' if scan.grid.spacing_mm[0] > 7.5 else 'under 8 mm'}"] += alone
        rows["Two basal slices missing, as a pair"].append(outcome(model, cut, true_ml))
        for name, emptied in (("three middle", slice(middle - 1, middle + 2)), ("one middle", middle)):
            rows[f"Another tool's mask, {name} empty"].append(another_tools(model, prediction, scan, emptied))
        if previous:
            strangers = replace(pair, volumes=(previous.volumes[0], pair.volumes[1]))
            rows["ED of one patient with ES of the next"].append(outcome(model, strangers, true_ml))
        previous = pair

    for patient in patients_of("sunnybrook-labelled/cases.csv", split, model):
        volumes = [model.predict(scan, phase) for (scan, _), phase in zip(patient, phases, strict=True)]
        whole["Sunnybrook, single scans"] += [by_the_checks(model, [each]) for each in volumes]
        whole["Sunnybrook, pairs"].append(by_the_checks(model, volumes))

    print_table("Untouched", ["Turned away", "Cautioned"], whole)
    print_table("Input", ["No bounds", "Bounds and a warning", "LV missed, no warning", "Any missed, no warning"], rows)
    errors, agreements, qualities = np.transpose(ranks)
    for name, scores in (("samples' agreement", agreements), ("quality score", qualities)):
        print(f"Spearman's rho of the {name} with the LV EF's error: {stats.spearmanr(scores, errors).statistic:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
