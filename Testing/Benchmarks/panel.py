"""Time what a reader does in the panel, beside an Apply. Usage: panel.py DATA. It needs Linux.

The clock is the CPU time of the panel's process and its worker, so a busy machine changes little.
"""

import itertools
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parents[1] / folder) for folder in (".", "ConformalSeg", "Testing", "Testing/SlicerRuntime")]

import numpy as np  # noqa: E402
import probes  # noqa: E402
import runtime  # noqa: E402
from hearts import LV, redrawn  # noqa: E402
from timing import medians, row, table  # noqa: E402

ROUNDS = 3


def cpu_seconds():
    from ConformalSegApp.runtime.worker import worker

    ticks = Path(f"/proc/{worker().pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return time.process_time() + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def cost(action):
    def seconds():
        start = cpu_seconds()
        action()
        runtime.spin()
        return cpu_seconds() - start

    return medians(seconds, rounds=ROUNDS)[0]


def measure(widget, rows, folder):
    """`rows` are a study's lines of a case list. It is listed twice, so that there is always a next one."""
    ui, slices = widget.ui, widget.panel.slices
    folder.mkdir()
    listed = [f"{patient},{line}" for patient in ("first", "second") for line in rows]
    (folder / "cases.csv").write_text("\n".join(["patient,phase,image", *listed]))
    widget.logic.batch(folder / "cases.csv", folder / "results", device="cpu", progress=lambda done: None)
    _timer = probes.answer_dialogs(folder / "results")
    ui.openWorklistButton.click()
    seconds = {"Apply": cost(ui.applyButton.click), "The next study": cost(ui.nextStudyButton.click)}

    reading, levels = widget.panel.reading, itertools.cycle((80, 90))
    seconds["A slider's move"] = cost(lambda: ui.confidenceSlider.setValue(next(levels)))
    phases = itertools.cycle((ui.showSecondButton, ui.showFirstButton))
    seconds["The other phase"] = cost(lambda: next(phases).click())
    seconds["An end slice's switch"] = cost(
        next(each for each in slices.switches.values() if each.checked and each.enabled).click
    )
    ui.editButton.click()
    classes, erasing = reading.result.final_classes[0], itertools.cycle((False, True))
    stroke = np.logical_xor(redrawn(classes) == LV, classes == LV)
    seconds["A stroke in the Segment Editor"] = cost(lambda: probes.paint("LV", stroke, next(erasing)))
    ui.doneButton.click()
    assert reading.result.review.redrawn
    ui.readerEdit.text = "A. Reader"
    seconds["Signing and storing"] = cost(ui.signButton.click)
    assert not ui.errorLabel.text, ui.errorLabel.text
    return seconds


def main(data, scratch):
    widget, _view = runtime.start(scratch)
    widget.ui.deviceBox.currentIndex = 1
    with tarfile.open(next(data.glob("sunnybrook/*.tar.xz"))) as archive:
        archive.extractall(scratch / "sunnybrook", filter="data")
    ed, es = sorted(data.glob("acdc/patient001/*_frame??.nii.gz"))
    cine = measure(widget, [f",{scratch / 'sunnybrook'}"], scratch / "cine")
    pair = measure(widget, [f"ED,{ed}", f"ES,{es}"], scratch / "pair")
    table("Work", "Sunnybrook cine", "Of an Apply", "ACDC pair", "Of an Apply")
    for work in cine:
        row(
            work,
            *(text for each in (cine, pair) for text in (f"{each[work]:.2f} s", f"{each[work] / each['Apply']:.2f}")),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
