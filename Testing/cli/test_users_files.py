"""Every command replaces only what an earlier run wrote and nobody has changed, and refuses before its work."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import pytest
from makers import QUICK_TRAINING, STORED, coarse_cases

from ConformalSegLib import Model

MODEL = STORED / "0.2.0/model"
NOTES = ["notes.txt", ".hidden", "sub/more.txt", ".writing-mine/draft.txt"]
RESULT = ["segmentation.nii.gz", "fluid_lower.nii.gz", "fluid_upper.nii.gz", "uncertainty.nii.gz", "report.html"]
RESULT += ["study.npz", "result.json"]
MODEL_FILES = ["model.json", "calibration.json", "README.md", "weights.safetensors"]
# The names that each command writes under --out
WRITTEN = {
    "demo": RESULT,
    "predict": RESULT,
    "batch": ["results.csv", "studies.csv", "7500", *(f"7500/{name}" for name in RESULT)],
    "evaluate": ["metrics.json", "metrics.csv", "evaluation.html"],
    "calibrate": MODEL_FILES,
    "train": [*MODEL_FILES, "../out.training/final/checkpoint.pt", "../out.training/final/run.json"],
    "prepare": ["cache.json", "00000.npz"],
    "phantoms": ["cases.csv"],
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return coarse_cases(tmp_path_factory.mktemp("cases"), range(7500, 7502))


@pytest.fixture
def run(cli, cases, tmp_path):
    arguments = {
        "predict": [cases.with_name("7500.nii"), "--model", MODEL],
        "batch": [cases, "--model", MODEL],
        "evaluate": [cases, "--model", MODEL],
        "calibrate": [cases, "--model", MODEL],
        "train": [cases, *QUICK_TRAINING, "--steps", 1],
        "prepare": [cases],
        "phantoms": ["--train", 1, "--calibration", 0],
        "package": ["--slicer", "5.12"],
    }
    return lambda command, *more: cli(command, *arguments.get(command, []), "--out", tmp_path / "out", *more)


@pytest.fixture
def no_work(monkeypatch):
    """Call it, and any later prediction fails the test."""
    return lambda: monkeypatch.setattr(Model, "predict", lambda *_, **__: pytest.fail("the work was started"))


def fill(folder, names):
    for name in names:
        path = folder.joinpath(name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"files": ["notes.txt"]}' if name.endswith(".json") else f"my own {name}")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("command", "name"), [(command, name) for command in WRITTEN for name in WRITTEN[command]])
def test_a_file_of_the_users_in_the_way_is_refused_before_the_work(tmp_path, run, no_work, command, name):
    fill(tmp_path / "out", [name] if name.startswith("..") else [name, *NOTES])
    before = files_in(tmp_path)
    no_work()
    status, message = run(command)
    assert status == 2
    assert str(tmp_path / "out") in message
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("command", [*WRITTEN, "package"])
def test_a_file_given_as_out_is_left_alone(tmp_path, run, no_work, command):
    fill(tmp_path, ["out"])
    no_work()
    assert run(command)[0] == 2
    assert files_in(tmp_path) == {tmp_path / "out": b"my own out"}


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("demo", "report.html"),
        ("predict", "segmentation.nii.gz"),
        ("batch", "results.csv"),
        ("evaluate", "metrics.csv"),
    ],
)
def test_a_command_replaces_its_own_files_until_one_is_changed(tmp_path, run, no_work, command, edited):
    fill(tmp_path / "out", NOTES)
    notes = files_in(tmp_path)
    assert run(command)[0] == run(command)[0] == 0
    assert files_in(tmp_path).items() >= notes.items()
    with (tmp_path / "out" / edited).open("ab") as file:
        file.write(b"checked\n")
    before = files_in(tmp_path)
    no_work()
    assert f"{edited} was changed" in run(command)[1]
    assert files_in(tmp_path) == before


def test_an_earlier_results_mask_is_not_replaced_by_the_run_that_reads_it(tmp_path, run, cli, cases):
    run("predict")
    mask = tmp_path / "out/segmentation.nii.gz"
    options = "--prediction", mask, "--model", STORED / "0.2.0/outside-model", "--out", tmp_path / "out"
    assert "is an input" in cli("predict", cases.with_name("7500.nii"), *options)[1]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_calibrating_in_place_keeps_the_earlier_calibration_and_says_so(tmp_path, cli, cases, caplog, release):
    shutil.copytree(STORED / release / "model", model := tmp_path / "model")
    earlier = {name: (model / name).read_bytes() for name in MODEL_FILES[:3]}
    assert cli("calibrate", cases, "--out", model)[0] == 0
    (kept,) = model.glob("earlier-calibrations/*")
    assert {name: (kept / name).read_bytes() for name in earlier} == earlier
    assert str(kept) in caplog.text
    assert len(Model.load(model).calibration.patients) == 2
    assert cli("calibrate", cases, "--out", model)[0] == 0


@pytest.mark.parametrize("calibrated_by", ["0.2.0", "this release"])
@pytest.mark.parametrize("name", ["README.md", "calibration.json"])
def test_calibrating_in_place_refuses_a_file_with_notes(tmp_path, cli, cases, no_work, name, calibrated_by):
    shutil.copytree(MODEL, model := tmp_path / "model")
    if calibrated_by == "this release":
        cli("calibrate", cases, "--out", model)
    text = (model / name).read_text()
    noted = text.replace("## Limits", "## Limits\nOurs") if name == "README.md" else text.replace("{", '{"n": 1,', 1)
    (model / name).write_text(noted)
    before = files_in(tmp_path)
    no_work()
    status, message = cli("calibrate", cases, "--out", model)
    assert status == 2
    assert name in message
    assert files_in(tmp_path) == before


def test_an_evaluation_of_an_earlier_release_is_replaced_unless_it_was_saved_again(tmp_path, run):
    def as_earlier_release():
        metrics = json.loads((tmp_path / "out/metrics.json").read_text())
        del metrics["checksums"], metrics["sha256"]
        (tmp_path / "out/metrics.json").write_text(json.dumps(metrics))
        for path in (tmp_path / "out").iterdir():
            os.utime(path, (1e9, 1e9))

    run("evaluate")
    as_earlier_release()
    assert run("evaluate")[0] == 0
    as_earlier_release()
    (tmp_path / "out/metrics.csv").touch()
    assert "metrics.csv was changed" in run("evaluate")[1]


def test_package_replaces_only_its_own_unchanged_archive(tmp_path, run):
    assert run("package")[0] == run("package")[0] == 0
    with zipfile.ZipFile(tmp_path / "out", "a") as archive:
        assert archive.testzip() is None
        archive.writestr("my-model.json", "mine")
    assert "was changed" in run("package")[1]
    with zipfile.ZipFile(tmp_path / "out", "w") as archive:
        archive.writestr("ConformalSeg-0.2.0/share/Slicer-5.12/ConformalSeg.s4ext", "scm git")
    assert run("package")[0] == 0


def test_a_training_that_is_told_to_end_leaves_no_copy_of_the_scans(tmp_path, cases):
    (scratch := tmp_path / "scratch").mkdir()
    command = ["-m", "ConformalSegLib", "train", cases, "--out", tmp_path / "out", *QUICK_TRAINING, "--steps", 10**6]
    with subprocess.Popen([sys.executable, *map(str, command)], env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while process.poll() is None and not list(scratch.glob("*/cache/cache.json")):
            time.sleep(0.05)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not [path for path in scratch.rglob("*") if path.suffix in (".npz", ".json")]
