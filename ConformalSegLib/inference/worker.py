"""The child process that keeps a model warm for Slicer.

Requests come as folders in a private mailbox, because Slicer's Python launcher need not pass on
standard input. Deleting a request cancels it. Answers are JSON lines on standard output, marked
with the mailbox's name, and the worker ends when nobody reads them.
"""

import contextlib
import json
import os
import shutil
import sys
import time
import traceback
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ConformalSegLib.basics.files import write_json
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.basics.starting import loading_torch
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.model import Model
from ConformalSegLib.scan import Grid, Scan

REQUEST, SCAN, ANSWER = "request.json", "scan.npz", "answer.npz"
FIELDS = {"pid": int, "ready": bool, "id": str, "progress": float, "done": bool, "error": str, "restart": bool}
POLL_SECONDS, HEARTBEAT_SECONDS = 0.01, 1.0


class BrokenTorch(Exception):
    """torch is installed, and cannot be imported."""


def post(folder: Path, task: str, model: Model, scan: Scan | None = None) -> None:
    """Leave a request: "warm", "predict" or "track"."""
    folder.mkdir()
    if scan is not None:
        np.savez(folder / SCAN, voxels=scan.voxels, affine=scan.grid.affine, source=scan.source)
    request = {"task": task, "model": str(model.folder), "sha256": model.description.sha256, "device": model.device}
    write_json(folder / REQUEST, request)


def message_in(line: bytes, mailbox: Path) -> dict[str, Any] | None:
    """None for anything else: a launcher or a start-up script can print before the worker takes the channel over."""
    with contextlib.suppress(ValueError, RecursionError):
        message = json.loads(line.partition(mailbox.name.encode())[2])
        if isinstance(message, dict) and all(type(value) is FIELDS.get(key) for key, value in message.items()):
            return message if message.keys() - {"id", "restart"} and message.get("pid", 1) > 0 else None
    return None


class Server:
    TASK = "segmentation"

    def __init__(self, mailbox: Path, output: TextIO) -> None:
        self._mailbox, self._output = mailbox, output
        self._model: Model | None = None

    def say(self, **message: Any) -> None:
        print(self._mailbox.name, json.dumps(message), file=self._output, flush=True)

    def run(self) -> None:
        said_at = -HEARTBEAT_SECONDS
        while self._mailbox.exists():
            if time.monotonic() - said_at > HEARTBEAT_SECONDS:
                self.say(pid=os.getpid())
                said_at = time.monotonic()
            for request in sorted(self._mailbox.glob(f"*/{REQUEST}")):
                self.answer(request)
            time.sleep(POLL_SECONDS)

    def answer(self, request: Path) -> None:
        def tell(**message: Any) -> None:
            self.say(id=request.parent.name, **message)

        def progress(done: float) -> None:
            if not request.exists():
                raise Cancelled
            tell(progress=float(done))

        outcome: dict[str, Any] = {"done": True}
        try:
            self.work(request, progress)
        except (Cancelled, InputError) as error:
            outcome = {"error": str(error)}
        except BrokenTorch as error:
            traceback.print_exc()
            outcome = {"error": str(error), "restart": True}
        except Exception as error:
            traceback.print_exc()
            outcome = {"error": f"The {self.TASK} failed: {type(error).__name__}: {error}", "restart": True}
        request.unlink(missing_ok=True)
        tell(**outcome)

    def work(self, path: Path, progress: Progress) -> None:
        """Do what a request asks, and leave any answer beside it."""
        request = json.loads(path.read_bytes())
        model = self._loaded(request)
        if request["task"] == "warm":
            noise = np.random.default_rng(0).random((3, 32, 32))
            model.predictor.predict(Scan(noise, Grid.of(noise.shape, (5, 1, 1))), progress)
            return
        with np.load(path.with_name(SCAN)) as stored:
            voxels = stored["voxels"]
            scan = Scan(voxels, Grid(voxels.shape[-3:], stored["affine"]), str(stored["source"]))
        if request["task"] == "track":
            np.savez(path.with_name(ANSWER), classes=model.predictor.track(scan, progress))
        else:
            model.predictor.predict(scan, progress).save(path.with_name(ANSWER))

    def load_torch(self) -> None:
        """Import it, and say so: a death before that has other causes than one after."""
        _import_torch()
        self.say(pid=os.getpid(), ready=True)

    def _loaded(self, request: dict[str, Any]) -> Model:
        model = self._model
        if model is None or (model.description.sha256, model.device) != (request["sha256"], request["device"]):
            self.load_torch()
            model = self._model = Model.load(Path(request["model"]), request["device"], calibrated=False)
        return model


def _import_torch() -> None:
    try:
        with loading_torch():
            import torch  # noqa: F401
    except Exception as error:
        folder = Path(sys.path[0])  # Slicer's end puts the packages that it installed first
        if any(folder.glob("torch-*.dist-info")):
            remedy = f"If its files are damaged, delete {folder}, and Apply will install it afresh."
        else:
            remedy = "It is part of Slicer's Python. Uninstall it there, and Apply will install one for ConformalSeg."
        raise BrokenTorch(f"PyTorch could not be loaded ({error}). {remedy}") from error


def serve(mailbox: str, server: type[Server] = Server) -> None:
    # Whatever a library prints goes to standard error, away from the answers.
    output = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    try:
        server(Path(mailbox), output).run()
    except OSError:
        traceback.print_exc()
    finally:
        shutil.rmtree(mailbox, ignore_errors=True)
        os._exit(0)
