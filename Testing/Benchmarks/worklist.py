"""Kill a reader's process halfway through 20 studies, and time an edit and the next study against a prediction.

Usage: worklist.py CASES FOLDER, with a case list that has ED and ES of 20 patients in its calibration split.
"""

import csv
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from ConformalSegLib import Model, Worklist, batch, read_cases, read_scan, reviewed
from ConformalSegLib.reviewing.slices import slice_rows

STUDIES = 20


def read(folder):
    """Switch a slice off in every other study. Print each decision once it is stored, with the CPU times."""
    worklist = Worklist.open(folder)
    while study := worklist.next():
        times = [time.process_time()]
        opened = worklist.load(study)
        times.append(time.process_time())
        review = opened.review
        if worklist.studies.index(study) % 2:
            end = next(row.index for row in slice_rows(opened.result, 0) if row.included["RV"])
            review = review.with_slice(opened.result, 0, "RV", end, on=False)
        result = reviewed(opened.result, review.confirming().signed("Benchmark"))
        times.append(time.process_time())
        worklist.decide(study, result, opened.scans)
        times.append(time.process_time())
        print(study.title, result.final_measurements["RV_EDV"].value, *np.diff(times), sep="\t", flush=True)


def main(listed, folder):
    model, cases = Model.load("cardiac-cine", "cpu"), read_cases(listed).labelled("calibration")[: 2 * STUDIES]
    batch(model, cases, folder)
    pair = [read_scan(case.image) for case in cases[:2]]
    start = time.process_time()
    model.bounds(model.predict_pair(*pair))
    print(f"Predicting a pair: {time.process_time() - start:.2f} s of CPU")

    decisions, chance = [], random.Random(0)
    for killed_after in (5, 5, 5, None):
        with subprocess.Popen([sys.executable, __file__, folder], stdout=subprocess.PIPE, text=True) as reader:
            if killed_after:
                decisions += [reader.stdout.readline().split("\t") for _ in range(killed_after)]
                time.sleep(chance.uniform(0, 1))
                reader.kill()
            decisions += [line.split("\t") for line in reader.stdout]
        batch(model, cases, folder)
        with Path(folder, "studies.csv").open(encoding="utf-8") as file:
            rows = {row["patient"]: row for row in csv.DictReader(file) if row["reader"]}
        kept = sum(
            title in rows and abs(float(rows[title]["RV_EDV"]) - float(ml)) < 1e-5 for title, ml, *_ in decisions
        )
        ending = "Killed" if killed_after else "Finished"
        print(f"{ending}, and the batch run again: {kept} of {len(decisions)} decisions kept")
    opening, editing, deciding = np.median([list(map(float, each[2:])) for each in decisions], 0)
    print(f"Median s of CPU: opening {opening:.2f}, an edit {editing:.2f}, storing a decision {deciding:.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        main(*sys.argv[1:])
    else:  # as the process that is killed
        read(sys.argv[1])
