"""Every figure for tightness, accuracy and speed, beside its peer or baseline. See docs/benchmarks.md.

The first run trains the folds in WORK, which takes two CPU cores about an hour. Later runs reuse them.
"""

import argparse
import contextlib
import os
import sys
from pathlib import Path

import speed
import tightness

from ConformalSegLib.cli import main as conformalseg

SETS = {
    "acdc": (["--preset", "cardiac-cine"], ["--steps", 3000]),
    "hippocampus": ([], ["--steps", 1200, "--batch", 8]),
}
FOLDS = 2


def run(*arguments):
    with contextlib.redirect_stdout(sys.stderr):
        if status := conformalseg(list(map(str, arguments))):
            sys.exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--nnunet", type=Path, metavar="VENV", help="an environment with nnunetv2 2.8")
    parser.add_argument("--release", type=Path, metavar="DIR", help="a checkout of release 0.2.0")
    options, data = parser.parse_args(), Path(os.environ["CONFORMALSEG_DATA"])
    for name, (preset, budget) in SETS.items():
        cache = options.work / f"{name}-cache"
        if not cache.exists():
            run("prepare", data / name, "--out", cache, *preset)
        for fold in range(1, FOLDS + 1):
            run("train", cache, "--out", options.work / name, "--folds", FOLDS, "--fold", fold, *budget)
        print(f"\n## {name}")
        tightness.report(cache, options.work / f"{name}.training")
    print("\n## Speed")
    speed.report(data, options.nnunet, options.work / "acdc-cache", release=options.release)


if __name__ == "__main__":
    main()
