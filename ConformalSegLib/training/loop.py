"""The optimisation loop, which resumes from its checkpoint."""

import contextlib
import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from ConformalSegLib.basics.files import replacing
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.inference.devices import fast_dtype
from ConformalSegLib.networks import Network
from ConformalSegLib.training import processes
from ConformalSegLib.training.augmentation import vary_appearance
from ConformalSegLib.training.curve import write_curve
from ConformalSegLib.training.losses import LOSSES
from ConformalSegLib.training.optimiser import OPTIMISERS, SCHEDULES
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import Recipe

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_SECONDS = 30
CHECKPOINTS_AT_LEAST = 10


class Learner:
    """A network with its optimisers and its losses so far. A step reads nothing back, so it never waits for a GPU."""

    def __init__(self, network: Network, patches: Patches, recipe: Recipe) -> None:
        self.device = next(network.parameters()).device
        network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._network, self._patches, self._recipe = network, patches, recipe
        self._shared = DistributedDataParallel(network) if processes.count() > 1 else network
        self._optimisers = OPTIMISERS[recipe.optimiser](network, recipe.learning_rate)
        self._losses: list[float] = []
        self._unread: list[Tensor] = []
        dtype = fast_dtype(self.device)
        self._precision = (
            contextlib.nullcontext() if dtype == torch.float32 else torch.autocast(self.device.type, dtype)
        )

    @property
    def steps_done(self) -> int:
        return len(self._losses) + len(self._unread)

    def step(self) -> None:
        """It seeds itself, so a resumed run equals an unbroken one. Each process draws its share of the batch."""
        recipe, criterion = self._recipe, LOSSES[self._recipe.loss]
        done = self.steps_done / recipe.steps
        torch.manual_seed(int(np.random.default_rng([recipe.seed, self.steps_done, processes.rank()]).integers(2**62)))
        images, targets = self._patches.draw(math.ceil(recipe.batch / processes.count()))
        images = vary_appearance(images).contiguous(memory_format=torch.channels_last)
        penalty = self._network.regularise(done)
        with self._precision:
            logits = self._shared(images, criterion.samples)
        loss = criterion.function(logits.float().contiguous(), targets) + penalty
        self._network.zero_grad()
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * SCHEDULES[recipe.schedule](done)
            optimiser.step()
        self._unread.append(loss.detach())

    def read_losses(self) -> list[float]:
        """Every step's. This waits for the device.

        Raises:
            InputError: If one is not finite.
        """
        if self._unread:
            self._losses += torch.stack(self._unread).cpu().tolist()
            self._unread = []
        for step, loss in enumerate(self._losses, 1):
            if not math.isfinite(loss):
                raise InputError(f"The loss became {loss} at step {step}. Train again with a lower learning rate.")
        return self._losses

    def save(self, work: Path) -> None:
        losses, states = self.read_losses(), [optimiser.state_dict() for optimiser in self._optimisers]
        with replacing(work / CHECKPOINT) as temporary:
            torch.save({"network": self._network.state_dict(), "optimisers": states, "losses": losses}, temporary)
        write_curve(work, losses)

    def resume(self, work: Path) -> None:
        # Read to the host: an optimiser moves its state to the weights, but for its count of steps, which it reads.
        saved = torch.load(work / CHECKPOINT, map_location="cpu", weights_only=True)
        self._network.load_state_dict(saved["network"])
        for optimiser, state in zip(self._optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        self._losses = saved["losses"]


def fit(network: Network, patches: Patches, recipe: Recipe, work: Path, progress: Progress = unwatched) -> None:
    """Train in place on the network's device, keeping a checkpoint and the learning curve in `work`.

    A run that `progress` cancels loses no step. Of several processes, the first one reports and writes.
    """
    learner, is_first = Learner(network, patches, recipe), processes.rank() == 0
    if (work / CHECKPOINT).exists():
        learner.resume(work)
    title, start, saved_at = f"Training {work.name} on {learner.device}", learner.steps_done, time.monotonic()
    bar = tqdm(range(start, recipe.steps), title, recipe.steps, initial=start, mininterval=2, disable=not is_first)
    for _ in bar:
        learner.step()
        milestone = (recipe.steps - learner.steps_done) % max(recipe.steps // CHECKPOINTS_AT_LEAST, 1) == 0
        if milestone or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            bar.set_postfix_str(f"loss {np.mean(learner.read_losses()[-50:]):.3f}", refresh=False)
            if is_first:
                learner.save(work)
            saved_at = time.monotonic()
        try:
            progress(learner.steps_done / recipe.steps)
        except Cancelled:
            learner.save(work)
            raise
