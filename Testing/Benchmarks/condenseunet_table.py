"""The CondenseUNet paper's Table I, on ACDC's calibration patients, whom the network never sees.

Usage: condenseunet_table.py WORK [options of `conformalseg train`]. Without options it runs the paper's whole recipe.
"""

import json
import os
import sys
from pathlib import Path

from ConformalSegLib.cli import main

COLUMNS = [(phase, name) for phase in ("ED", "ES") for name in ("LV", "MYO", "RV")]
PAPER = {"dice": (0.968, 0.895, 0.935, 0.951, 0.903, 0.883), "hausdorff_mm": (7.9, 8.9, 11.2, 6.4, 9.1, 11.9)}


def table(work, *options):
    cases, model = Path(os.environ["CONFORMALSEG_DATA"], "hearts.csv"), Path(work, "condenseunet").resolve()
    for command in (
        ["train", cases, "--preset", "condenseunet-acdc", "--out", model, *options],
        ["evaluate", cases, "--model", model, "--out", Path(work, "evaluation")],
    ):
        if status := main(list(map(str, command))):
            sys.exit(status)
    rows = json.loads(Path(work, "evaluation/metrics.json").read_text())["accuracy"]
    rows = {(row["phase"], row["structure"]): row for row in rows}
    print(f"| | {' | '.join(f'{name} {phase}' for phase, name in COLUMNS)} | Mean |\n{'|---' * 8}|")
    for key, title, digits in (("dice", "Dice", 3), ("hausdorff_mm", "Hausdorff (mm)", 1)):
        ours = [rows[column][key] for column in COLUMNS]
        cells = [f"{each['mean']:.{digits}f} ({each['sd']:.{digits - digits // 3}f})" for each in ours]
        print(f"| {title}, ours | {' | '.join(cells)} | {sum(each['mean'] for each in ours) / 6:.{digits}f} |")
        print(f"| {title}, paper | {' | '.join(map(str, PAPER[key]))} | {sum(PAPER[key]) / 6:.{digits}f} |")


if __name__ == "__main__":
    table(*sys.argv[1:])
