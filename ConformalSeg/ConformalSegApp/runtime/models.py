"""The models on offer: the bundled ones, and those that the user has added."""

import contextlib
import functools
import os
from dataclasses import replace
from pathlib import Path

from ConformalSegApp.runtime.folders import data_folder
from ConformalSegApp.runtime.worker import WorkerPredictor
from ConformalSegLib.description import DESCRIPTION
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import BUNDLED, DEFAULT_MODEL, Model, bundled_models


def added_folder() -> Path:
    return data_folder() / "models"


def available() -> dict[str, Path]:
    """Folders by name, the default first."""
    folders = {name: BUNDLED / name for name in sorted(bundled_models(), key=lambda name: name != DEFAULT_MODEL)}
    for folder in sorted(path.parent for path in added_folder().glob(f"[!.]*/{DESCRIPTION}")):
        folders[f"{folder.name} (added)" if folder.name in folders else folder.name] = folder
    return folders


def load(model: str | os.PathLike[str], device: str = "auto") -> Model:
    """A model whose network runs in the worker. It is read again when one of its files changes."""
    folder = available().get(str(model), Path(model))
    state = tuple((file.name, file.stat().st_mtime_ns, file.stat().st_size) for file in sorted(folder.glob("*.*")))
    return _load(folder, device, state)


def offered_as(folder: Path) -> str:
    return next(name for name, each in available().items() if each == folder)


def loadable_models() -> dict[str, Model]:
    """The models on offer that load. Choosing another one says what is wrong with it."""
    loaded = {}
    for name in available():
        with contextlib.suppress(InputError):
            loaded[name] = load(name)
    return loaded


def name_of(model: Model) -> str | None:
    """The name on offer for a result's model, which may have come with a scene."""
    wanted = model.require_calibration().sha256
    return next(
        (name for name, each in loadable_models().items() if each.calibration and each.calibration.sha256 == wanted),
        None,
    )


@functools.lru_cache(maxsize=64)
def _load(folder: Path, device: str, state: object) -> Model:
    return replace(Model.load(folder, device), make_predictor=WorkerPredictor)
