"""The optimisation loop, which resumes from its checkpoint."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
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


def fit(network: Network, patches: Patches, recipe: Recipe, work: Path, progress: Progress = unwatched) -> None:
    """Train in place on the network's device, keeping a checkpoint and the learning curve in `work`.

    Each step seeds itself, so a resumed run equals an unbroken one. A run that `progress` cancels loses no step.
    """
    device = next(network.parameters()).device
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers = OPTIMISERS[recipe.optimiser](network, recipe.learning_rate)
    checkpoint, title = work / CHECKPOINT, f"Training {work.name} on {device}"
    losses: list[float] = []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(saved["network"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        losses = saved["losses"]

    # Each process draws its share of the batch. The first one reports and writes.
    rank, share = processes.rank(), math.ceil(recipe.batch / processes.count())
    shared = DistributedDataParallel(network) if processes.count() > 1 else network
    dtype, criterion = fast_dtype(device), LOSSES[recipe.loss]
    saved_at = time.monotonic()
    bar = tqdm(
        range(len(losses), recipe.steps), title, recipe.steps, initial=len(losses), mininterval=2, disable=rank > 0
    )
    for step in bar:
        random = np.random.default_rng([recipe.seed, step, rank])
        torch.manual_seed(int(random.integers(2**62)))
        images, targets = patches.draw(share, random)
        images = vary_appearance(images).contiguous(memory_format=torch.channels_last)
        penalty = network.regularise(step / recipe.steps)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            logits = shared(images, criterion.samples)
        loss = criterion.function(logits.float().contiguous(), targets) + penalty
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * SCHEDULES[recipe.schedule](step / recipe.steps)
            optimiser.step()
        losses.append(loss.item())
        if not np.isfinite(losses[-1]):
            raise InputError(
                f"The loss became {losses[-1]} at step {step + 1}. Train again with a lower learning rate."
            )
        bar.set_postfix_str(f"loss {np.mean(losses[-50:]):.3f}", refresh=False)

        milestone = (recipe.steps - len(losses)) % max(recipe.steps // CHECKPOINTS_AT_LEAST, 1) == 0
        if rank == 0 and (milestone or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
            _save(network, optimisers, losses, work)
            saved_at = time.monotonic()
        try:
            progress(len(losses) / recipe.steps)
        except Cancelled:
            _save(network, optimisers, losses, work)
            raise


def _save(network: Network, optimisers: Sequence[torch.optim.Optimizer], losses: list[float], work: Path) -> None:
    states = [optimiser.state_dict() for optimiser in optimisers]
    with replacing(work / CHECKPOINT) as temporary:
        torch.save({"network": network.state_dict(), "optimisers": states, "losses": losses}, temporary)
    write_curve(work, losses)
