import os
import subprocess
import sys

import pytest

WAYS_IN = {
    "library": "from ConformalSegLib import Model; Model.load('phantom').predictor",
    "command line": "from ConformalSegLib.cli import main; main(['train', 'none.csv', '--out', 'none']); import torch",
    "worker": "import pathlib, sys; from ConformalSegLib.inference.worker import Server; "
    "Server(pathlib.Path(), sys.stdout).load_torch()",
}


def openmp_settings(script, folder, **given):
    """As OpenMP itself prints them when torch loads it."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    environment |= {"OMP_DISPLAY_ENV": "VERBOSE", **given}
    script += "; import gc; assert gc.isenabled() and not gc.get_freeze_count()"
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize("way", WAYS_IN)
def test_torchs_threads_do_not_spin_while_they_wait(tmp_path, way):
    assert "GOMP_SPINCOUNT = '0'" in openmp_settings(WAYS_IN[way], tmp_path)


def test_the_users_own_wait_policy_stands(tmp_path):
    assert "OMP_WAIT_POLICY = 'ACTIVE'" in openmp_settings(WAYS_IN["library"], tmp_path, OMP_WAIT_POLICY="ACTIVE")
