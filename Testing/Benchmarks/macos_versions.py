"""Compare the worker on torch 2.2.2 and NumPy 1.26, which Slicer on macOS is left with, to this environment.

VENV is an environment with `torch==2.2.2 numpy==1.26.4 scipy safetensors tqdm`. The script fails if a number differs by
more than the tolerance, or if training does not run there. On a CPU with bfloat16, which only the later torch uses,
expect it to fail.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import row, table

from ConformalSegLib import Model, Prediction, read_scan
from ConformalSegLib.cli import main as conformalseg
from ConformalSegLib.inference.worker import ANSWER, message_in, post
from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom, write_phantoms

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "Testing"))

from hearts import beating_heart, heart_cases  # noqa: E402

TOLERANCE = 0.001  # of a measurement or an end of its interval
NAMES = ROOT / "Testing/data/macos-names.txt"
LIST_NAMES = """
import importlib
for name in "numpy numpy.linalg torch torch.amp torch.cpu torch.cuda torch.linalg torch.nn torch.nn.functional \
torch.nn.utils torch.optim".split():
    print(name, *(member for member in dir(importlib.import_module(name)) if not member.startswith("_")))
"""


class OtherWorker:
    """A Predictor that runs in the module's worker, under another Python."""

    def __init__(self, python, mailbox):
        script = f"from ConformalSegLib.inference.worker import serve; serve({str(mailbox)!r})"
        self.process = subprocess.Popen([python, "-c", script], cwd=ROOT, stdout=subprocess.PIPE)
        self.mailbox, self.numbers = mailbox, itertools.count()

    def for_model(self, model):
        self.model = model
        return self

    def predict(self, scan, progress):
        return Prediction.load(self._answer("predict", scan))

    def track(self, scan, progress):
        return np.load(self._answer("track", scan))["classes"]

    def _answer(self, task, scan):
        folder = self.mailbox / str(next(self.numbers))
        post(folder, task, self.model, scan)
        for line in self.process.stdout:
            message = message_in(line, self.mailbox)
            if "done" in message:
                return folder / ANSWER
            if "error" in message:
                sys.exit(message["error"])
        sys.exit("The worker died.")


def scans(data):
    yield "Phantom", "phantom", make_phantom(SAMPLE_SEED)[0], None
    for phase, frame in (("ED", "01"), ("ES", "12")):
        path = data / f"acdc/patient001/patient001_frame{frame}.nii.gz"
        yield f"ACDC patient001, {phase}", "cardiac-cine", read_scan(path), phase
    yield "Beating phantom, a cine", "cardiac-cine", beating_heart(0)[0], None


def numbers(result):
    """Every value and every end of an interval, with NaN for one that is withheld."""
    return np.array([(each.value, each.lower, each.upper) for each in result.measurements.values()], float)


def compare(worker, data):
    table("Scan", "Voxels that differ", "Largest difference in log-odds", "In a measurement or a bound")
    for title, name, scan, phase in scans(data):
        model = Model.load(name, "cpu")
        here, there = model.predict(scan, phase), replace(model, make_predictor=worker.for_model).predict(scan, phase)
        pairs = list(zip(here.volumes, there.volumes, strict=True))
        voxels = sum(np.count_nonzero(ours.classes != theirs.classes) for ours, theirs in pairs)
        log_odds = max(np.abs(ours.log_odds - theirs.log_odds).max() for ours, theirs in pairs)
        expected, actual = numbers(model.bounds(here)), numbers(model.bounds(there))
        largest = np.nanmax(np.abs(actual - expected) / np.abs(expected).clip(1e-9))
        row(title, str(voxels), f"{log_odds:.0e}", f"{largest:.0e}", width=4)
        np.testing.assert_allclose(actual, expected, rtol=TOLERANCE)


def train(python, work):
    sets = {
        "phantom": write_phantoms(work / "phantoms", 4, 0),
        "cardiac-cine": heart_cases(work / "hearts", range(4), split=lambda seed: "train"),
    }
    for preset, cases in sets.items():
        cache = work / f"{preset}-cache"
        assert conformalseg(["prepare", str(cases), "--out", str(cache), "--preset", preset]) == 0
        options = ["--out", work / preset, "--steps", "5", "--device", "cpu"]
        subprocess.run([python, "-m", "ConformalSegLib", "train", cache, *options], cwd=ROOT, check=True)
        print(f"The preset {preset} trains.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, metavar="VENV")
    parser.add_argument("--write-names", action="store_true", help=f"only renew {NAMES.name}, which the tests read")
    options = parser.parse_args()
    python = options.venv.absolute() / "bin/python"
    if options.write_names:
        NAMES.write_bytes(subprocess.check_output([python, "-c", LIST_NAMES]))
        return
    subprocess.run([python, "-c", "import numpy, torch; print(torch.__version__, numpy.__version__)"], check=True)
    with tempfile.TemporaryDirectory() as work:
        (mailbox := Path(work, "mailbox")).mkdir()
        compare(OtherWorker(python, mailbox), Path(os.environ["CONFORMALSEG_DATA"]))
        train(python, Path(work))


if __name__ == "__main__":
    main()
