"""The archive, unpacked far from the checkout, in a Python that has only what Slicer would have."""

import importlib.metadata
import os
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from wheels import repack

from ConformalSegLib.io.extension_archive import write_archive

RUNTIME = Path(__file__).parents[2] / "SlicerRuntime"
BUNDLED_BY_SLICER = ["numpy", "scipy", "SimpleITK", "vtk", "slicer-core", "pydicom", "pillow", "packaging", "pip"]


def with_dependencies(requirement):
    name = Requirement(requirement).name
    yield name
    for each in map(Requirement, importlib.metadata.requires(name) or ()):
        if each.marker is None or each.marker.evaluate({"extra": ""}):
            yield from with_dependencies(each.name)


@pytest.fixture
def in_slicer(tmp_path, wheels):
    def run(packages, script):
        home = tmp_path / "Slicer é 心 with spaces"
        write_archive(tmp_path / "extension.zip", ["5.12"])
        zipfile.ZipFile(tmp_path / "extension.zip").extractall(home)
        venv.create(tmp_path / "python", symlinks=True)
        (site,) = (tmp_path / "python").glob("lib/*/site-packages")
        for distribution in map(importlib.metadata.distribution, {*BUNDLED_BY_SLICER, *packages}):
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(distribution.locate_file(top))
        (modules,) = home.glob("*/lib/Slicer-5.12/qt-scripted-modules")
        start = f"""
import sys, pathlib
sys.path[:0] = {[str(modules), str(RUNTIME)]!r}
import installers, runtime, slicer
widget, view = runtime.start(pathlib.Path.cwd())
import ConformalSeg, ConformalSegLib
assert ConformalSegLib.__file__.startswith(sys.path[0])
"""
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(
            [tmp_path / "python/bin/python", "-c", start + script], cwd=tmp_path, env=environment
        ).returncode

    return run


def test_the_extension_factorys_self_test_installs_what_slicer_lacks_and_segments(in_slicer, wheels):
    """This Slicer has a torch, as after the PyTorch extension has installed one."""
    for name in ("safetensors", "tqdm"):
        repack(name, wheels)
    script = """
from ConformalSegApp.runtime.folders import packages_folder
slicer.app.testingEnabled = lambda: True
ConformalSeg.ConformalSegTest().runTest()
assert not installers.user.saw
assert {path.name.partition("-")[0] for path in packages_folder().glob("*.dist-info")} == {"safetensors", "tqdm"}
assert "torch" not in sys.modules
"""
    assert in_slicer(set(with_dependencies("torch")), script) == 0


def test_without_torch_the_module_opens_explains_and_asks_before_installing(in_slicer):
    script = """
from ConformalSegApp.runtime.folders import packages_folder
from ConformalSegApp.scene import sample
assert "will ask to install torch" in widget.ui.statusLabel.text
assert not installers.user.saw
sample.load()
widget.ui.applyButton.click()
(question,) = installers.user.saw
assert "PyTorch 2." in question
assert widget.ui.statusLabel.text == "Cancelled."
assert widget.ui.applyButton.enabled
assert not packages_folder().parent.exists()
"""
    assert in_slicer(set(), script) == 0
