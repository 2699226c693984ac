"""Time ConformalSeg beside nnU-Net and MAPIE, and each way of using it. See docs/benchmarks.md."""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import gpu
import numpy as np
import torch
from scipy import ndimage, special
from timing import (
    ROUNDS,
    conformalseg,
    duration,
    medians,
    row,
    table,
    timed,
    typical_runs,
    users_environment,
    whole_process,
)

from ConformalSegLib import Grid, Model, Prediction, Scan, read_cases, read_scan
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.description import Settings
from ConformalSegLib.inference import engine
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.io.images import write_image
from ConformalSegLib.networks import NETWORKS, weights_of
from ConformalSegLib.reports.report import report_html

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parents[1] / folder) for folder in ("ConformalSeg", "Testing", "Testing/SlicerRuntime")]
SCAN = "acdc/patient001/patient001_frame01.nii.gz"
PARTS = "targets", "others", "features"
TARGETS = {("cpu", torch.float32): "25", ("cpu", torch.bfloat16): "35", ("cuda", torch.float16): "20"}


def predict_command(scan, out, release=None):
    shutil.rmtree(out, ignore_errors=True)
    return conformalseg("predict", scan, "--out", out, "--device", "cpu", folder=release)


def time_and_memory(run):
    return "{:.1f} s, {:.2f} GB".format(*run)


def at_each_precision(model, device):
    """Our default one, and float32 if that is another."""
    return {
        each.predictor.dtype: each for each in (running_on(model, device, dtype) for dtype in (None, torch.float32))
    }


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def running_on(model, device, dtype=None):
    about = model.description
    predictor = NetworkPredictor(
        model.weights(), about.network, len(about.structures), about.sha256, torch.device(device), dtype
    )
    return replace(model, make_predictor=lambda _: predictor)


def warm_beside_nnunet(environment, data, path, model, scratch, device):
    scan, folder = read_scan(path), scratch / "Dataset027_ACDC/nnUNetTrainer__nnUNetPlans__2d"
    models = at_each_precision(model, device)
    command = [environment / "bin/python", HERE / "nnunet_peer.py", data / "nnunet-acdc-2d-plans.json", folder, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, device], **pipes, env=users_environment(), text=True) as peer:

        def theirs():
            print(file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        timers = (timed(lambda each=each: each.bounds(each.predict(scan, "ED"))) for each in models.values())
        nnunet, *ours = medians(theirs, *timers)
    for (dtype, each), seconds in zip(models.items(), ours, strict=True):
        work = f"Array to bounds, warm, {each.predictor.device.type.upper()}, {name_of(dtype)}"
        ratio = f"{nnunet / seconds:.1f} times faster"
        row(work, duration(seconds), f"nnU-Net {duration(nnunet)}", ratio, TARGETS.get((device, dtype), ""))
    return nnunet


def process_beside_nnunet(environment, path, scratch):
    (scratch / "in").mkdir()
    shutil.copy(path, scratch / "in/case_0000.nii.gz")
    options = ["-i", scratch / "in", "-o", scratch / "nnunet", "-d", "27", "-c", "2d", "-f", "0", "-device", "cpu"]
    ours, theirs = typical_runs(
        partial(predict_command, path, scratch / "out"),
        partial(whole_process, environment / "bin/nnUNetv2_predict", *options),
    )
    ratio = f"{theirs[0] / ours[0]:.1f} times faster"
    row("`predict`, whole process", time_and_memory(ours), f"nnU-Net {time_and_memory(theirs)}", ratio, "10")


def beside_a_busy_program(path, model):
    scan = read_scan(path)
    timer = timed(lambda: model.bounds(model.predict(scan, "ED")))
    (alone,) = medians(timer)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            (shared,) = medians(timer)
        finally:
            busy.kill()
    ratio = f"{shared / alone:.1f} times as long"
    row("Array to bounds, with one core taken", duration(shared), f"alone {duration(alone)}", ratio)


def calibrating_beside_mapie(data, model, scratch, count=10):
    """Each reads the same stored predictions, one at a time. MAPIE controls recall, on its default 100 thresholds."""
    from mapie.risk_control import SemanticSegmentationController

    chosen = [case for case in read_cases(data / "hearts.csv").labelled("calibration") if case.phase == "ED"][:count]
    for number, (_, scan, truth) in enumerate(read_labelled(chosen, model.description.structures, {})):
        model.predict(scan).save(scratch / f"{number}.npz")
        np.save(scratch / f"{number}.npy", truth)

    def stored(cases):
        for number in range(cases):
            yield Prediction.load(scratch / f"{number % count}.npz"), np.load(scratch / f"{number % count}.npy")

    def ours(cases):
        methods = Methods()
        scores = np.array([methods.mask_method.score(*each) for each in stored(cases)])
        methods.mask_method.limits(scores, exact(0.9))

    def theirs():
        controller = SemanticSegmentationController(lambda probabilities: probabilities, "recall", "crc", 0.9)
        for prediction, truth in stored(count):
            shape = 1, len(prediction.log_odds), -1, truth.shape[-1]
            true = np.array([truth == number for number in range(1, shape[1] + 1)], np.uint8)
            controller.compute_risks(special.expit(prediction.log_odds).reshape(shape), true.reshape(shape))
        controller.compute_best_predict_param()

    def peak_mb(cases):
        tracemalloc.start()
        ours(cases)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    (seconds,), mapie = medians(timed(partial(ours, count)), rounds=3), timed(theirs)()
    shown = f"{seconds:.2f} s; {peak_mb(count):.0f} MB, and {peak_mb(10 * count):.0f} MB for {10 * count}"
    row(
        f"Calibrating from {count} stored predictions",
        shown,
        f"MAPIE {mapie:.0f} s",
        f"{mapie / seconds:.0f} times faster",
        "100",
    )


def panel(widget, path, model):
    import runtime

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
        row(work, duration(seconds), f"library {duration(library)}", f"{seconds / library:.2f} times as long")
    row(
        "A slider's move, to the nodes",
        duration(max(sliders)),
        f"Apply {duration(apply)}",
        f"{max(sliders) / apply:.3f} of it",
    )


def a_cine(study, model, nnunet):
    cine = read_scan(study)
    for dtype, each in at_each_precision(model, "cpu").items():
        (ours,) = medians(timed(lambda each=each: each.bounds(each.predict(cine))), rounds=3)
        peer = [f"nnU-Net, one frame, {duration(nnunet)}", f"{ours / nnunet:.2f} of it", "0.2"] if nnunet else []
        row(f"A cine of 20 frames, warm, {name_of(dtype)}", duration(ours), *peer)


def large_volumes(path, scratch, release):
    heart = read_scan(path)
    for shape in ((60, 512, 512), (300, 512, 512)):
        voxels = ndimage.zoom(
            heart.voxels, [new / old for new, old in zip(shape, heart.grid.shape, strict=True)], order=0
        )
        scan = Scan(
            voxels.astype("float32"), Grid.of(shape, (5, *(heart.grid.spacing_mm * heart.grid.shape / shape)[1:]))
        )
        write_image(scratch / "large.nii", scan.voxels, scan.grid)
        work = f"`predict`, whole process, 512 x 512 x {shape[0]}"
        command = partial(predict_command, scratch / "large.nii", scratch / "out")
        if release and shape[0] == 60:
            ours, theirs = typical_runs(command, partial(command, release), rounds=5)
            peer = f"release 0.2.0, {time_and_memory(theirs)}"
            row(work, time_and_memory(ours), peer, f"{ours[0] / theirs[0]:.2f} of it", "0.5")
        else:
            row(work, time_and_memory(command()))


def the_rest(data, path, model, scratch):
    scan, about = read_scan(path), model.description
    with mock.patch.object(engine, "box_around", wraps=engine.box_around) as locating:
        result = model.bounds(model.predict(scan))
    row("The report", duration(medians(timed(partial(report_html, result, [scan], "")))[0]))
    seconds, memory = conformalseg("evaluate", data / "hearts.csv", "--out", scratch / "evaluation", "--device", "cpu")
    scans = len(read_cases(data / "hearts.csv").labelled("calibration"))
    row(f"`evaluate`, whole process, {scans} scans", f"{seconds:.0f} s, {memory:.2f} GB")
    box = engine.box_around(*locating.call_args.args)
    for name in ("fast-scnn", "condenseunet", "small-unet", "unet"):
        settings = Settings(name, about.network.pixel_mm, one_component=True)
        predictor = NetworkPredictor(weights_of(NETWORKS[name](4)), settings, 3, "", torch.device("cpu"))
        with mock.patch.object(engine, "box_around", return_value=box):  # random weights find no heart
            (seconds,) = medians(timed(partial(predictor.predict, scan, unwatched)), rounds=1)
        row(f"One volume with `{name}`, warm", duration(seconds))


def report(data, environment, cache=None, scan=SCAN, parts=PARTS, release=None):
    import features
    import runtime

    for checkout in filter(None, (HERE.parents[1], release)):
        compileall.compile_dir(checkout / "ConformalSegLib", quiet=1)  # as an installation does
    model, path, nnunet = Model.load(device="cpu"), data / scan, None
    print(f"\n{read_scan(path).grid}, {os.cpu_count()} cores, torch {torch.__version__}")
    table("Work", "ConformalSeg", "Beside", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with tarfile.open(next(data.glob("sunnybrook/*.tar.xz"))) as archive:
            archive.extractall(scratch / "study", filter="data")
        if "targets" in parts:
            if environment:
                os.environ |= dict.fromkeys(("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"), folder)
                nnunet = warm_beside_nnunet(environment, data, path, model, scratch, "cpu")
                if torch.cuda.is_available():
                    warm_beside_nnunet(environment, data, path, model, scratch, "cuda")
                process_beside_nnunet(environment, path, scratch)
            a_cine(scratch / "study", model, nnunet)
            large_volumes(path, scratch, release)
            beside_a_busy_program(path, model)
        if "others" in parts:
            calibrating_beside_mapie(data, model, scratch)
            the_rest(data, path, model, scratch)
        if "features" in parts:
            widget, _view = runtime.start(scratch)
            panel(widget, path, model)
            features.report(widget, model, scratch / "study", scratch)
    if cache and torch.cuda.is_available():
        gpu.report(cache)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nnunet", type=Path, metavar="VENV", help="an environment with nnunetv2 2.8")
    parser.add_argument("--cache", type=Path, help="ACDC's prepared cache, to run gpu.py too where there is a GPU")
    parser.add_argument("--release", type=Path, metavar="DIR", help="a checkout of release 0.2.0")
    parser.add_argument("--scan", default=SCAN, help="within CONFORMALSEG_DATA")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    data = Path(os.environ["CONFORMALSEG_DATA"]).resolve()
    report(data, options.nnunet, options.cache, options.scan, options.parts, options.release)
