"""The draft on lifelike phantoms with a simulated reader: its Dice, its coverage over repeated splits, and its speed.

Usage: draft.py. It takes about three minutes.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from clicking import coverage_over_splits, simulated_clicks

from ConformalSegLib import Model
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.phantom import make_phantom

SEEDS = range(1000, 1120)  # the draft's constants were chosen on seeds under 24
SPLITS, TESTED = 300, 10
STACKS = [
    ((22, 320, 320), (3.3, 1.125, 1.125)),
    ((60, 320, 320), (3.3, 1.125, 1.125)),
    ((120, 512, 512), (1.6, 0.7, 0.7)),
]


def main():
    draft, pregnancies, after_one = Model.load("fluid-draft"), [], []
    for seed in SEEDS:
        scan, fluid = make_phantom(seed, lifelike=True)
        scan = scan.with_clicks(simulated_clicks(scan, fluid, seed))
        pregnancies.append((scan, fluid, draft.predict(scan)))
        first_click = replace(scan.clicks, fluid=scan.clicks.fluid[:1], leave_out=())
        after_one.append(dice(draft.predict(scan.with_clicks(first_click)).classes, fluid, 1)[0])
    after_all = [dice(prediction.classes, fluid, 1)[0] for _, fluid, prediction in pregnancies]
    print(f"Mean clicks {np.mean([len(scan.clicks) for scan, _, _ in pregnancies]):.1f}")
    for title, scores in (("one click", after_one), ("up to five", after_all)):
        share = np.mean(np.array(scores) >= 0.9)
        print(f"Dice after {title}: mean {np.mean(scores):.3f}, lowest {min(scores):.3f}, {share:.0%} at 0.9 or more")

    for patients, confidence in ((9, 0.9), (30, 0.9), (30, 0.8)):
        figures = coverage_over_splits(draft, pregnancies, patients, confidence, SPLITS, TESTED)
        print(f"{patients} patients at {confidence:.0%}:", ", ".join(f"{k} {v:.3f}" for k, v in figures.items()))

    for shape, spacing_mm in STACKS:
        scan, fluid = make_phantom(SEEDS[0], shape, spacing_mm, lifelike=True)
        scan = scan.with_clicks(simulated_clicks(scan, fluid, 0, most=1))
        started = time.process_time()
        draft.predict(scan)
        print(f"{scan.grid}: {time.process_time() - started:.2f} s of CPU time")


if __name__ == "__main__":
    main()
