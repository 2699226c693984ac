"""Slicer's end of the worker: calls that wait for their answer while the window stays alive."""

import contextlib
import functools
import itertools
import logging
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import qt
from slicer.i18n import tr as _

import ConformalSegLib
from ConformalSegApp.runtime import failures
from ConformalSegApp.runtime.folders import packages_folder
from ConformalSegApp.runtime.timers import single_shot
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.inference.worker import ANSWER, message_in, post
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan

T = TypeVar("T")

# The arguments are the mailbox, then the folders that come before Slicer's own packages.
START = "import sys; sys.path[:1] = sys.argv[2:]; from {module} import serve; serve(sys.argv[1])"
LOG_BYTES = 50_000  # of the end of the worker's standard error, enough for a crash's whole stack
PATIENCE_MS = 5000  # for a cancelled worker to show life, before it is replaced


class WorkerError(Exception):
    """The worker failed or died. The next call starts a new one."""


class Worker:
    def __init__(self, module: str = "ConformalSegLib.inference.worker") -> None:
        """The process runs this module's `serve`."""
        self._script = START.format(module=module)
        self.pid: int | None = None  # of the interpreter; the QProcess may be a launcher around it
        self._process: Any = None
        self._mailbox = Path()
        self._numbers = itertools.count()
        self._messages: list[dict[str, Any]] = []
        self._unread = self._log = b""
        self._loop: Any = None
        self._cancelled = False
        self._launched = False  # whether the system could run the program at all
        self._ready = False  # whether the process has loaded torch
        self._watchdog = single_shot(self._give_up)
        qt.QApplication.instance().connect("aboutToQuit()", self.stop)

    def warm(self, model: Model) -> None:
        """Start the process and load the model, without waiting."""
        post(self._next_request(), "warm", model)

    @property
    def is_waiting(self) -> bool:
        return self._loop is not None

    def call(self, task: str, model: Model, scan: Scan, progress: Progress, read: Callable[[Path], T]) -> T:
        return self.ask(lambda folder: post(folder, task, model, scan), progress, read)

    def ask(self, write: Callable[[Path], None], progress: Progress, read: Callable[[Path], T]) -> T:
        """`write` leaves a request in a new folder, and `read` takes the answer's file."""
        write(folder := self._next_request())
        self._loop, self._cancelled = qt.QEventLoop(), False
        try:
            self._wait(folder.name, progress)
            return read(folder / ANSWER)
        except Cancelled:
            self._watchdog.start(PATIENCE_MS)
            raise
        except WorkerError:
            self.stop()
            raise
        finally:
            self._loop = None
            shutil.rmtree(folder, ignore_errors=True)

    def cancel(self) -> None:
        self._cancelled = True
        self._wake()

    def stop(self) -> None:
        self.cancel()
        if self._process is None:
            return
        if self.pid and self._running():
            with contextlib.suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        process, self._process, self.pid = self._process, None, None
        process.kill()
        process.waitForFinished(1000)
        process.deleteLater()
        shutil.rmtree(self._mailbox, ignore_errors=True)

    def _give_up(self) -> None:
        """A call that waits behind a stuck one gets an error, not silence."""
        waiting = self._loop is not None and not self._cancelled
        self.stop()
        self._cancelled = not waiting

    def _running(self) -> bool:
        return self._process is not None and self._process.state() != qt.QProcess.NotRunning

    def _next_request(self) -> Path:
        if not self._running():
            self._start()
        return self._mailbox / f"{next(self._numbers):09d}"

    def _start(self) -> None:
        self.stop()
        self._watchdog.stop()
        self._mailbox = Path(tempfile.mkdtemp(prefix="conformalseg-"))
        self._unread = self._log = b""
        self._launched = self._ready = False
        self._process = qt.QProcess()
        self._process.connect("started()", self._note_launch)
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("readyReadStandardError()", self._read_log)
        self._process.connect("stateChanged(QProcess::ProcessState)", lambda _state: self._wake())
        library = Path(ConformalSegLib.__file__).parents[1]
        # With faulthandler, a crash in compiled code leaves its kind and its place in the log.
        arguments = ["-X", "faulthandler", "-c", self._script, str(self._mailbox), str(packages_folder()), str(library)]
        self._process.start(shutil.which("PythonSlicer") or sys.executable, arguments)

    def _note_launch(self) -> None:
        self._launched = True

    def _wake(self) -> None:
        if self._loop is not None:
            self._loop.quit()

    def _read_log(self) -> None:
        if self._process is not None:
            self._log = (self._log + self._process.readAllStandardError().data())[-LOG_BYTES:]

    def _read(self) -> None:
        if self._process is None:
            return
        *lines, self._unread = (self._unread + self._process.readAllStandardOutput().data()).split(b"\n")
        for line in lines:
            if message := message_in(line, self._mailbox):
                self._watchdog.stop()
                self.pid = message.get("pid", self.pid)
                self._ready = message.get("ready", self._ready)
                if self._loop is not None:
                    self._messages.append(message)
                elif message.get("restart"):
                    self.stop()
        self._wake()

    def _wait(self, request: str, progress: Progress) -> None:
        while True:
            while self._messages and not self._cancelled:
                message = self._messages.pop(0)
                if message.get("id") != request:
                    continue
                if "done" in message:
                    return
                if "error" in message:
                    raise self._failure(message["error"]) if message.get("restart") else InputError(message["error"])
                progress(message["progress"])
            if self._cancelled:
                raise Cancelled
            if not self._running():
                raise self._failure(self._cause_of_death())
            if self._loop.exec_() != 0:  # the application is closing
                raise Cancelled

    def _cause_of_death(self) -> str:
        if self._process is None:
            return _("The background process stopped answering, and was ended. Try again.")
        if not self._launched:
            text = _("Slicer's Python, {program}, could not be started: {cause}")
            return text.format(program=self._process.program(), cause=self._process.errorString())
        self._read_log()
        return failures.of_worker(self._log.decode(errors="replace"), self._process.exitCode(), self._ready)

    def _failure(self, text: str) -> WorkerError:
        logging.error("%s\n%s", text, self._log.decode(errors="replace"))
        return WorkerError(text)


@functools.cache
def worker() -> Worker:
    """The one worker, which the panel and the console share."""
    return Worker()


@dataclass(frozen=True)
class WorkerPredictor:
    """The library's Predictor, run in the worker."""

    model: Model

    def predict(self, scan: Scan, progress: Progress) -> Prediction:
        return worker().call("predict", self.model, scan, progress, Prediction.load)

    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        def read(path: Path) -> np.ndarray:
            with np.load(path) as answer:
                return answer["classes"]

        return worker().call("track", self.model, scan, progress, read)
