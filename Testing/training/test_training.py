import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from makers import coarse_cases, nifti

from ConformalSegLib import Model, Prediction, read_cases, read_scan
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.cli import main
from ConformalSegLib.io.images import read_image
from ConformalSegLib.phantom import make_phantom

QUICK = ["--preset", "phantom", "--steps", "40", "--device", "cpu"]


@pytest.fixture(scope="module")
def cache(phantom_cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "cache"
    assert main(["prepare", str(phantom_cases), "--out", str(folder), "--preset", "phantom"]) == 0
    return folder


@pytest.fixture(scope="module")
def trained(cache):
    assert main(["train", str(cache), "--out", str(cache.parent / "model"), *QUICK, "--folds", "2"]) == 0
    return cache.parent / "model"


def test_the_cache_holds_only_training_patients(cache, phantom_cases):
    cached = [case["patient"] for case in json.loads((cache / "cache.json").read_text())["cases"]]
    assert cached == [case.patient for case in read_cases(phantom_cases).labelled("train")]


def test_each_patient_is_predicted_once_by_a_network_that_never_saw_them(trained, cache):
    cases = {case["file"]: case for case in json.loads((cache / "cache.json").read_text())["cases"]}
    predicted = []
    for fold in trained.with_suffix(".training").glob("fold-*"):
        for row in csv.DictReader((fold / "out-of-fold.csv").read_text().splitlines()):
            predicted.append(row["file"])
            assert cases[row["file"]]["fingerprint"] not in Model.load(fold / "model").description.data.scans
            assert Prediction.load(fold / "predictions" / row["file"]).volume_ml == pytest.approx(
                float(row["fluid_volume_ml"])
            )
        assert (fold / "learning-curve.svg").read_text().startswith("<svg")
    assert sorted(predicted) == sorted(cases)


def test_train_calibrate_predict_and_the_model_names_nobody(trained, phantom_cases, tmp_path, cli):
    model, scan = shutil.copytree(trained, tmp_path / "model"), phantom_cases.with_name("synthetic5013.nii.gz")
    status, message = cli("predict", scan, "--model", model, "--out", tmp_path / "out")
    assert status == 2 and "not calibrated" in message
    assert cli("calibrate", phantom_cases, "--out", model)[0] == 0
    assert cli("predict", scan, "--model", model, "--out", tmp_path / "out", "--confidence", 0.8)[0] == 0
    assert json.loads((tmp_path / "out/result.json").read_text())["model"]["calibration_patients"] == 10
    assert {path.name for path in model.iterdir()} == {
        "model.json",
        "weights.safetensors",
        "calibration.json",
        "README.md",
    }
    for path in model.iterdir():
        assert b"synthetic50" not in path.read_bytes() and os.fsencode(tmp_path.parent) not in path.read_bytes()


def test_a_killed_run_resumes_to_the_same_weights_without_simpleitk(trained, cache, tmp_path):
    script = "import sys; sys.modules['SimpleITK'] = sys.modules['pydicom'] = None; import ConformalSegLib.__main__"
    command = [sys.executable, "-c", script, "train", cache, "--out", tmp_path / "model", *QUICK]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "model.training/final/checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "model").exists()
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert " 0/40" not in log and "40/40" in log
    assert (tmp_path / "model/weights.safetensors").read_bytes() == (trained / "weights.safetensors").read_bytes()


def test_another_run_never_replaces_a_model(trained, cache, tmp_path, cli):
    copy = shutil.copytree(trained, tmp_path / "copy")
    for out, reason in ((trained, "other cases or settings"), (copy, "already exists")):
        status, message = cli("train", cache, "--out", out, *QUICK, "--seed", 1)
        assert status == 2 and reason in message


def test_a_model_that_starts_from_another_inherits_what_it_has_seen(cache, phantom_cases, model, tmp_path, cli):
    assert cli("train", phantom_cases, "--out", tmp_path / "tuned", "--from", "phantom", "--steps", 2)[0] == 0
    tuned = Model.load(tmp_path / "tuned")
    assert "BSD-3-Clause" in tuned.description.licence
    assert tuned.description.data.scans > model.description.data.scans
    scan, fluid = make_phantom(9000)
    assert tuned.predict(scan).volume_ml == pytest.approx(fluid.sum() * scan.grid.voxel_ml, rel=0.3)
    status, message = cli("train", cache, "--out", tmp_path / "again", "--from", tmp_path / "tuned", "--folds", 2)
    assert status == 2 and "not unseen" in message


def test_a_plan_is_made_for_any_set_of_structures(tmp_path, cli):
    rows = ["patient,image,label,split"]
    for seed in range(6):
        scan, fluid = make_phantom(seed, (10, 32, 30), (18, 9, 9))
        nifti(tmp_path / f"{seed}.nii", scan.voxels, scan.grid)
        nifti(tmp_path / f"{seed}_gt.nii", np.where(fluid, 300, 4 * (scan.voxels > 220)).astype(np.int16), scan.grid)
        rows.append(f"{seed},{seed}.nii,{seed}_gt.nii,{'train' if seed < 3 else 'calibration'}")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    options = ["--network", "tiny-unet", "--steps", 120, "--labels", "soft tissue=4,fluid=300"]
    assert cli("train", tmp_path / "cases.csv", "--out", tmp_path / "model", *options)[0] == 0
    assert cli("calibrate", tmp_path / "cases.csv", "--out", tmp_path / "model")[0] == 0
    scan = tmp_path / "0.nii"  # a training scan: the oddest of three calibration scans may fail the outlier test
    assert cli("predict", scan, "--model", tmp_path / "model", "--out", tmp_path / "out", "--confidence", 0.5)[0] == 0
    assert Model.load(tmp_path / "model").description.settings.pixel_mm == 9
    assert np.unique(read_image(tmp_path / "out/segmentation.nii.gz").voxels).tolist() == [0, 4, 300]
    assert (tmp_path / "out/soft_tissue_upper.nii.gz").exists() and read_scan(tmp_path / "5.nii").grid.slice_axis == 0


def test_two_torchrun_processes_train_one_model(cache, trained, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    command = [
        *launcher,
        "--master-port",
        str(port),
        "-m",
        "ConformalSegLib",
        "train",
        cache,
        "--out",
        tmp_path / "model",
    ]
    subprocess.run([*command, *QUICK], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=300)
    together, (scan, fluid) = Model.load(tmp_path / "model"), make_phantom(9000)
    assert together.weights() != Model.load(trained).weights()
    assert dice(together.predict(scan).classes, fluid, 1) > 0.7


def test_a_negative_seed_is_refused_before_anything_is_written(tmp_path, cli):
    status, message = cli("train", coarse_cases(tmp_path, [7400]), "--out", tmp_path / "m", "--seed", -1)
    assert status == 2 and "The seed is -1" in message
    assert not list(tmp_path.glob("m*"))
