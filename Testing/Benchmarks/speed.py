"""Time ConformalSeg beside nnU-Net on the CPU, and the panel beside the library. See docs/benchmarks.md."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parents[1] / folder) for folder in (".", "ConformalSeg", "Testing/SlicerRuntime")]

from ConformalSegLib import Grid, Model, Scan, read_scan  # noqa: E402
from ConformalSegLib.io.images import write_image  # noqa: E402

ROUNDS = 5


def timed(action):
    def seconds():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return seconds


def medians(*timers, rounds=ROUNDS):
    """After one warm-up each, the timers take turns, so that a busy moment falls on all alike."""
    for timer in timers:
        timer()
    return [
        statistics.median(each) for each in zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)
    ]


def whole_process(*command):
    """Seconds, and the peak memory in GB of its largest process."""
    start = time.perf_counter()
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True)"
    report += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    peak_kb = int(subprocess.check_output([sys.executable, "-c", report, *map(str, command)]))
    return time.perf_counter() - start, peak_kb / 1e6


def predict_command(scan, out):
    return whole_process(sys.executable, "-m", "ConformalSegLib", "predict", scan, "--out", out, "--device", "cpu")


def row(work, ours, peer="", ratio=""):
    print(f"| {work} | {ours} | {peer} | {ratio} |", flush=True)


def beside_nnunet(environment, data, path, model, scratch):
    os.environ |= dict.fromkeys(("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"), str(scratch))
    scan, folder = read_scan(path), scratch / "Dataset027_ACDC/nnUNetTrainer__nnUNetPlans__2d"
    command = [environment / "bin/python", HERE / "nnunet_peer.py", data / "nnunet-acdc-2d-plans.json", folder, path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as peer:

        def theirs():
            print(file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        ours, nnunet = medians(timed(lambda: model.bounds(model.predict(scan, "ED"))), theirs)
    row(
        f"Array to bounds, warm, {model.predictor.dtype}",
        f"{ours:.2f} s",
        f"nnU-Net {nnunet:.1f} s",
        f"{nnunet / ours:.1f} times faster",
    )

    (scratch / "in").mkdir()
    shutil.copy(path, scratch / "in/case_0000.nii.gz")
    options = ["-i", scratch / "in", "-o", scratch / "nnunet", "-d", "27", "-c", "2d", "-f", "0", "-device", "cpu"]
    ours, theirs = predict_command(path, scratch / "out"), whole_process(environment / "bin/nnUNetv2_predict", *options)
    shown = ["{:.1f} s, {:.2f} GB".format(*each) for each in (ours, theirs)]
    row("`predict`, whole process", shown[0], f"nnU-Net {shown[1]}", f"{theirs[0] / ours[0]:.1f} times faster")
    return nnunet


def panel(path, model, scratch):
    import runtime

    widget, _view = runtime.start(scratch)
    ui, scan, volume = widget.ui, read_scan(path), runtime.load_with_slicer(path)
    ui.volumeSelector.setCurrentNodeID(volume.GetID())
    ui.deviceBox.currentIndex = 1
    library, apply, console, *sliders = medians(
        timed(lambda: model.bounds(model.predict(scan))),
        timed(ui.applyButton.click),
        timed(lambda: widget.logic.run(volume, device="cpu")),
        timed(lambda: ui.confidenceSlider.setValue(80)),
        timed(lambda: ui.leniencySlider.setValue(0)),
        rounds=3 * ROUNDS,
    )
    result = widget.panel.reading.result  # each run from the console put both sliders back
    assert result.masks[0].lower and (result.confidence, result.leniency) == (0.8, 0)
    for work, seconds in (("Apply, warm", apply), ("`ConformalSegLogic.run`", console)):
        row(work, f"{seconds:.2f} s", f"library {library:.2f} s", f"{seconds / library:.2f} times as long")
    row(
        "A slider's move, to the nodes",
        f"{1000 * max(sliders):.0f} ms",
        f"Apply {apply:.2f} s",
        f"{max(sliders) / apply:.3f} of it",
    )


def larger_inputs(data, path, model, scratch, nnunet):
    with tarfile.open(next(data.glob("sunnybrook/*.tar.xz"))) as archive:
        archive.extractall(scratch / "cine", filter="data")
    cine = read_scan(scratch / "cine")
    reading, ours = medians(
        timed(lambda: read_scan(scratch / "cine")), timed(lambda: model.bounds(model.predict(cine))), rounds=3
    )
    row("Reading 200 DICOM files", f"{reading:.2f} s")
    row(
        "A cine of 20 frames, warm",
        f"{ours:.1f} s",
        *([f"nnU-Net, one frame, {nnunet:.1f} s", f"{ours / nnunet:.2f} of it"] if nnunet else []),
    )

    from scipy import ndimage

    heart = read_scan(path)
    for shape in ((60, 512, 512), (300, 512, 512)):
        voxels = ndimage.zoom(
            heart.voxels, [new / old for new, old in zip(shape, heart.grid.shape, strict=True)], order=0
        )
        scan = Scan(
            voxels.astype("float32"), Grid.of(shape, (5, *(heart.grid.spacing_mm * heart.grid.shape / shape)[1:]))
        )
        write_image(scratch / "large.nii", scan.voxels, scan.grid)
        row(
            f"`predict`, whole process, 512 x 512 x {shape[0]}",
            "{:.1f} s, {:.2f} GB".format(*predict_command(scratch / "large.nii", scratch / "out")),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nnunet", type=Path, metavar="VENV", help="an environment with nnunetv2 2.8")
    parser.add_argument("--scan", default="acdc/patient001/patient001_frame01.nii.gz", help="within CONFORMALSEG_DATA")
    parser.add_argument("--quick", action="store_true", help="leave out the cine and the large scans")
    options, data = parser.parse_args(), Path(os.environ["CONFORMALSEG_DATA"])
    model, path = Model.load(device="cpu"), data / options.scan
    print(
        f"{read_scan(path).grid}, {os.cpu_count()} cores\n\n| Work | ConformalSeg | Beside | Ratio |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        nnunet = options.nnunet and beside_nnunet(options.nnunet, data, path, model, Path(folder))
        panel(path, model, Path(folder))
        if not options.quick:
            larger_inputs(data, path, model, Path(folder), nnunet)


if __name__ == "__main__":
    main()
