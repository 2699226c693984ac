"""A network in this process, which steps down to what the machine can run."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.description import Settings
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.batching import ON_A_CPU, ON_A_GPU, Batching
from ConformalSegLib.inference.devices import inference_dtype
from ConformalSegLib.inference.engine import Engine
from ConformalSegLib.networks import load_network
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan

T = TypeVar("T")


class NetworkPredictor:
    def __init__(
        self,
        weights: bytes,
        settings: Settings,
        structures: int,
        model_sha256: str,
        device: torch.device,
        dtype: torch.dtype | None = None,
    ) -> None:
        self._network = load_network(settings.network, structures + 1, weights)
        self._settings, self._classes, self._model_sha256 = settings, structures + 1, model_sha256
        self._notes: tuple[str, ...] = ()
        self._turn = threading.Lock()  # stepping down replaces the engine, so callers take turns
        self._move_to(device, dtype)

    def predict(self, scan: Scan, progress: Progress) -> Prediction:
        with self._turn:
            prediction = self._attempt(lambda engine: engine.predict(scan, self._model_sha256, progress))
        return replace(prediction, notes=self._notes)

    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        with self._turn:
            return self._attempt(lambda engine: engine.track(scan, progress))

    def _move_to(self, device: torch.device, dtype: torch.dtype | None = None) -> None:
        self.device, self.dtype = device, dtype or inference_dtype(device)
        self._batching = ON_A_CPU if device.type == "cpu" else ON_A_GPU
        self._engine: Engine | None = None

    def _attempt(self, work: Callable[[Engine], T]) -> T:
        while True:
            try:
                self._engine = self._engine or Engine(
                    self._network, self._settings, self._classes, self.device, self.dtype, self._batching
                )
                return work(self._engine)
            except (FloatingPointError, RuntimeError, AssertionError) as error:
                self._engine = None
                self._step_down(error)

    def _step_down(self, error: Exception) -> None:
        """Full precision, a smaller batch, then the CPU."""
        if isinstance(error, FloatingPointError) and self.dtype != torch.float32:
            self.dtype = torch.float32
        elif isinstance(error, torch.cuda.OutOfMemoryError) and self._batching.pixels > ON_A_CPU.pixels:
            self._batching = Batching(self._batching.pixels // 4)
        elif self.device.type != "cpu":
            reason = str(error).partition("\n")[0][:200]
            self._notes = (f"The GPU could not run the model ({reason}), so the CPU did.",)
            self._move_to(torch.device("cpu"))
        elif isinstance(error, FloatingPointError):
            raise InputError(
                "The network gave NaN or infinite scores, even in full precision. Train it again."
            ) from error
        else:
            raise error
