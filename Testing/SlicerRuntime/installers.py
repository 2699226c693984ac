"""Stand-ins for `slicer.packaging` and Slicer's message box. pip is real, and Slicer's own `util.py` starts it."""

import importlib.metadata
import subprocess
import sys
from types import ModuleType, SimpleNamespace

import qt
import slicer
from packaging.requirements import Requirement

# What the user clicks in a message box, and the text of each box that they saw. Nobody accepts unless a test says so.
user = SimpleNamespace(accepts=False, saw=[])


def pip_check(req):
    requirement = Requirement(req)
    try:
        return importlib.metadata.version(requirement.name) in requirement.specifier
    except importlib.metadata.PackageNotFoundError:
        return False


def pip_install(requirements, *, requester=None):
    try:
        slicer.util.executePythonModule("pip", ["install", *requirements])
    except subprocess.CalledProcessError as error:
        if not slicer.app.testingEnabled():
            slicer.util.errorDisplay("Package installation failed.", windowTitle=f"{requester} - Installation Failed")
        raise subprocess.CalledProcessError(error.returncode, "pip install") from None  # with none of pip's output


def message_box(text, parent=None, **properties):
    user.saw.append(text)
    return qt.QMessageBox.Ok if user.accepts else qt.QMessageBox.Cancel


def install():
    """Call after `headless.start`."""
    slicer.packaging = sys.modules["slicer.packaging"] = ModuleType("slicer.packaging")
    vars(slicer.packaging).update(pip_check=pip_check, pip_install=pip_install)
    slicer.util.messageBox = message_box
    slicer.app.testingEnabled = lambda: False
    slicer.app.processEvents = qt.QApplication.processEvents
