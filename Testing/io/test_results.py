import json
import resource
import signal
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from makers import LPS_RAS, reoriented, respaced, rotated

from ConformalSegLib import Grid, InputError, Scan, write_result

FILES = {
    "segmentation.nii.gz",
    "fluid_lower.nii.gz",
    "fluid_upper.nii.gz",
    "uncertainty.nii.gz",
    "report.html",
    "result.json",
}


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_files_lie_on_the_scans_own_odd_oblique_grid(tmp_path, model, phantom):
    voxels = phantom.voxels[:23, :111, :101]
    grid = rotated(Grid.of(voxels.shape, (7.5, 2.4, 2.6)), (10, 70, -30))
    grid.affine[:3, 3] = 100, -3.5, 17
    scan = Scan(*reoriented(voxels, grid, (2, 0, 1), (True, False, False)))
    write_result(model.bounds(model.predict(scan), leniency=0), tmp_path, scan)
    assert set(content(tmp_path)) == FILES
    images = {name: nibabel.load(tmp_path / name) for name in FILES if name.endswith(".gz")}
    for image in images.values():
        assert image.shape == scan.voxels.shape[::-1]
        np.testing.assert_allclose(image.affine, LPS_RAS @ scan.grid.affine, atol=1e-4)
    lower, estimate, upper = (
        images[f"{name}.nii.gz"].get_fdata() for name in ("fluid_lower", "segmentation", "fluid_upper")
    )
    assert (lower <= estimate).all() and (estimate <= upper).all() and lower.sum() < estimate.sum() < upper.sum()
    stored = json.loads((tmp_path / "result.json").read_text())
    assert stored["measurements"]["fluid_volume"]["value"] == pytest.approx(estimate.sum() * 7.5 * 2.4 * 2.6 / 1000)


def test_a_result_without_bounds_leaves_none_of_the_earlier_ones(tmp_path, model, phantom, prediction):
    (tmp_path / "notes.txt").write_text("mine")
    write_result(model.bounds(prediction), tmp_path, phantom)
    lost = respaced(phantom, (1, 1, 1))
    write_result(model.bounds(model.predict(lost)), tmp_path, lost)
    assert set(content(tmp_path)) == FILES - {"fluid_lower.nii.gz", "fluid_upper.nii.gz"} | {"notes.txt"}
    stored = json.loads((tmp_path / "result.json").read_text())
    assert stored["applicable"] is False and "calibrate the model on your own site's cases" in stored["warnings"][0]
    assert stored["measurements"]["fluid_volume"]["lower"] is stored["measurements"]["fluid_volume"]["upper"] is None
    assert "Not applicable" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["segmentation.nii.gz", "result.json"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, model, phantom, prediction, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} exists"):
        write_result(model.bounds(prediction), tmp_path, phantom)
    assert content(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("limit", [2_000, 60_000])
def test_a_full_disk_or_a_kill_leaves_the_earlier_result_whole(tmp_path, model, phantom, prediction, killed, limit):
    """A limit on file size fails a write as a full disk does, or kills the process in the middle of one."""
    write_result(model.bounds(prediction, 0.8), tmp_path / "out", phantom)
    before = content(tmp_path / "out")
    prediction.save(tmp_path / "prediction.npz")
    script = f"""
import resource, signal, sys
from ConformalSegLib import Model
from ConformalSegLib import Prediction
from ConformalSegLib import phantom
from ConformalSegLib.reports import report
from ConformalSegLib import write_result
from ConformalSegLib.io import images
result = Model.load("phantom").bounds(Prediction.load("prediction.npz"))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit({resource.RLIMIT_CORE}, (0, 0))
resource.setrlimit({resource.RLIMIT_FSIZE}, ({limit}, {limit}))
try:
    write_result(result, "out", phantom.make_phantom(0)[0])
except OSError:
    sys.exit(7)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == (-signal.SIGXFSZ if killed else 7)
    assert content(tmp_path / "out") == before
    write_result(model.bounds(prediction), tmp_path / "out", phantom)
    assert content(tmp_path / "out") != before
