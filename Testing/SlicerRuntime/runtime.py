"""Start Slicer's libraries, Qt and the module, as the tests, the benchmark and the screenshots need them."""

import os
import shlex
import sys
import time
from pathlib import Path

import headless
import installers
import qt
import slicer
import stand_ins


def start(scratch: Path, python: str = sys.executable):
    """The module's widget, and the Red view."""
    # Like Slicer's launcher, this one outlives a kill of its own process and passes on no input.
    launcher = scratch / "bin/PythonSlicer"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\n{shlex.quote(python)} "$@" </dev/null\nexit $?\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["XDG_DATA_HOME"] = str(scratch / "data")
    qt.QSettings.setPath(qt.QSettings.NativeFormat, qt.QSettings.UserScope, str(scratch / "settings"))
    qt.QApplication.setFont(qt.QFont("DejaVu Sans", 9))
    headless.start(scratch)
    installers.install()
    view = headless.SliceView(560)
    return stand_ins.open_module(stand_ins.install()), view


def spin(milliseconds=0):
    """Let Qt's event loop run."""
    stand_ins.fold_all()
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(milliseconds, loop.quit)
    loop.exec_()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        spin(10)


def load_with_slicer(path):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), Path(path).name.split(".")[0], 0)


def save_panel(widget, path):
    for _ in range(2):
        spin(20)
        widget.parent.resize(440, widget.parent.heightForWidth(440))
    assert widget.parent.grab().save(str(path))
