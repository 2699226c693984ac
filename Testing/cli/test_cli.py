import json
import subprocess
import sys

import pytest
from makers import written


def conformalseg(*arguments, cwd):
    return subprocess.run(
        [sys.executable, "-m", "ConformalSegLib", *arguments], cwd=cwd, capture_output=True, text=True
    )


def test_the_demo_says_that_it_is_synthetic(tmp_path):
    finished = conformalseg("demo", cwd=tmp_path)
    assert finished.returncode == 0 and "90% interval" in finished.stdout and "synthetic" in finished.stdout
    stored = json.loads((tmp_path / "conformalseg-demo/result.json").read_text())
    assert (stored["format"], stored["confidence"], stored["leniency"], stored["warnings"]) == (2, 0.9, 0.05, [])
    assert stored["applicable"] and stored["model"]["synthetic"]
    assert "synthetic" in (tmp_path / "conformalseg-demo/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["gone.nii"], "gone.nii does not exist"),
        (["scan.nii", "--model", "liver"], "cardiac-cine, fluid-draft, phantom"),
        (["scan.nii", "--confidence", "0.99"], "needs 99 calibration patients, and this model has 49"),
        (["scan.nii", "--confidence", "90"], "such as 0.9"),
        (["scan.nii", "--leniency", "5"], "such as 0.05"),
        (["scan.nii", "scan.nii", "--phase", "ed"], "Leave out the phase"),
    ],
)
def test_refused_input_gives_status_2_and_one_message(tmp_path, phantom, arguments, reason):
    written(tmp_path / "scan.nii", phantom)
    finished = conformalseg("predict", *arguments, "--out", "out", cwd=tmp_path)
    assert finished.returncode == 2 and reason in finished.stderr and finished.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()
