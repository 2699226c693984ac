import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from makers import LPS_RAS, reoriented, respaced, rotated

from ConformalSegLib import Grid, InputError, Review, Scan, reviewed, write_result
from ConformalSegLib.basics.files import staging
from ConformalSegLib.io.images import read_image, write_image
from ConformalSegLib.io.results import stored_result, withdraw_result

STORED = Path(__file__).parents[1] / "stored"
FILES = {
    "segmentation.nii.gz",
    "fluid_lower.nii.gz",
    "fluid_upper.nii.gz",
    "uncertainty.nii.gz",
    "report.html",
    "study.npz",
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
    status = subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode
    assert status == (-signal.SIGXFSZ if killed else 7)
    assert content(tmp_path / "out") == before
    write_result(model.bounds(prediction), tmp_path / "out", phantom)
    assert content(tmp_path / "out") != before


def edit(path):
    """As a user would: one voxel of an image, a note in a page or in JSON."""
    if path.suffix == ".gz":
        image = read_image(path)
        voxels = image.voxels.copy()
        voxels[0, 0, 0] = 1
        write_image(path, voxels, image.grid)
    elif path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"note": "mine"}))
    else:
        path.write_bytes(path.read_bytes() + b"<p>mine</p>")


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_file_that_was_changed_is_never_overwritten(tmp_path, model, phantom, prediction, name):
    write_result(model.bounds(prediction), tmp_path, phantom)
    edit(tmp_path / name)
    before = content(tmp_path)
    withdraw_result(tmp_path)
    with pytest.raises(InputError, match=f"{name} was changed"):
        write_result(model.bounds(prediction, 0.8), tmp_path, phantom)
    assert content(tmp_path) == before


def test_a_review_is_added_beside_an_edited_mask_and_is_never_replaced(tmp_path, model, phantom, prediction):
    write_result(model.bounds(prediction), tmp_path, phantom)
    edit(tmp_path / "segmentation.nii.gz")
    for reader in ("First Reader", "Second Reader"):
        write_result(reviewed(model.bounds(prediction), Review().signed(reader)), tmp_path, phantom)
    before = content(tmp_path)
    assert b"Second Reader" in before["report.html"]
    with pytest.raises(InputError, match="was changed"):
        write_result(reviewed(model.bounds(prediction, 0.8), Review().signed("Third Reader")), tmp_path, phantom)
    withdraw_result(tmp_path)
    with pytest.raises(InputError, match="review"):
        write_result(model.bounds(prediction), tmp_path, phantom)
    assert content(tmp_path) == before


def stored_copy(release, folder):
    shutil.copytree(STORED / release / "result", folder, dirs_exist_ok=True)
    for path in folder.iterdir():
        os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_untouched_result_of_an_earlier_release_is_replaced(tmp_path, model, phantom, prediction, release):
    stored_copy(release, tmp_path)
    write_result(model.bounds(prediction), tmp_path, phantom)
    assert stored_result(tmp_path)["model"]["name"] == "phantom"


@pytest.mark.parametrize(
    ("name", "copied"),
    [(name, False) for name in sorted(FILES - {"study.npz"})]
    + [(name, True) for name in ("segmentation.nii.gz", "fluid_lower.nii.gz", "report.html", "result.json")],
)
def test_a_changed_result_of_an_earlier_release_is_kept(tmp_path, model, phantom, prediction, name, copied):
    stored_copy("0.2.0", tmp_path)
    edit(tmp_path / name)
    if copied:  # a copy loses the time of the change, so the content must tell
        os.utime(tmp_path / name, (1e9, 1e9))
    before = content(tmp_path)
    with pytest.raises(InputError, match="was changed"):
        write_result(model.bounds(prediction), tmp_path, phantom)
    assert content(tmp_path) == before


def test_a_report_does_not_take_its_title_from_a_path(tmp_path, model, phantom, prediction):
    write_result(model.bounds(prediction), tmp_path, replace(phantom, source="/scans/Erika Mustermann"))
    assert not [name for name, data in content(tmp_path).items() if b"Mustermann" in data]


def test_files_are_staged_in_a_folder_that_colleagues_can_read(tmp_path, model, phantom, prediction):
    """On Windows, a folder made with mode 700 gives its files an access list that they keep when they are moved."""
    write_result(model.bounds(prediction), tmp_path / "out", phantom)
    with staging(tmp_path / "out/result.json") as stage:
        assert stage.stat().st_mode == (tmp_path / "out").stat().st_mode
