"""The archive, unpacked far from the checkout, in a Python that has only what Slicer would have."""

import importlib.metadata
import os
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ConformalSegLib.io.extension_archive import write_archive

RUNTIME = Path(__file__).parents[1] / "SlicerRuntime"
BUNDLED_BY_SLICER = ["numpy", "scipy", "SimpleITK", "vtk", "slicer-core", "pydicom", "pillow", "packaging"]


def with_dependencies(requirement):
    name = Requirement(requirement).name
    yield name
    for each in map(Requirement, importlib.metadata.requires(name) or ()):
        if each.marker is None or each.marker.evaluate({"extra": ""}):
            yield from with_dependencies(each.name)


@pytest.fixture
def in_slicer(tmp_path):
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
import runtime, stand_ins
widget, view = runtime.start(pathlib.Path.cwd())
import ConformalSeg, ConformalSegLib
assert ConformalSegLib.__file__.startswith(sys.path[0])
"""
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(
            [tmp_path / "python/bin/python", "-c", start + script], cwd=tmp_path, env=environment
        ).returncode

    return run


def test_the_unpacked_archive_segments_the_sample(in_slicer, application):
    from ConformalSegApp.runtime.requirements import REQUIREMENTS

    script = """
ConformalSeg.ConformalSegTest().runTest()
assert "torch" not in sys.modules
"""
    assert in_slicer({name for each in REQUIREMENTS for name in with_dependencies(each)}, script) == 0


def test_without_torch_the_module_opens_explains_and_asks_before_installing(in_slicer):
    script = """
import numpy, types
from ConformalSegApp.scene import sample
assert "will ask to install torch" in widget.ui.statusLabel.text and not stand_ins.calls
sample.load()
widget.ui.applyButton.click()
((_, missing, pins, asked),) = stand_ins.calls
assert asked and len(missing) == 2 and f"numpy==={numpy.__version__}" in pins
assert "needs torch" in widget.ui.errorLabel.text and widget.ui.applyButton.enabled

pathlib.Path("PyTorchUtils.py").write_text('''
import os, stand_ins, urllib.request
class PyTorchUtilsLogic:
    def installTorch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        stand_ins.calls.append((askConfirmation, urllib.request.urlopen(os.environ["PIP_CONSTRAINT"]).read().decode()))
''')
import importlib; importlib.invalidate_caches()
widget.ui.applyButton.click()
assert stand_ins.calls[1:] == [(True, pins)] and "needs torch" in widget.ui.errorLabel.text
"""
    assert in_slicer(set(), script) == 0
