import numpy as np
import pytest
import torch
from makers import small_scan

from ConformalSegLib import InputError
from ConformalSegLib.networks import NETWORKS
from ConformalSegLib.training.loop import CHECKPOINT, Learner, fit
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import Recipe


def parts(recipe, device):
    scan, device = small_scan((3, 40, 40)), torch.device(device)
    patches = Patches([(scan, (scan.voxels > scan.voxels.mean()).astype(np.uint8))], 2, recipe, device)
    return NETWORKS[recipe.network](2).to(device), patches, recipe


@pytest.mark.parametrize(
    ("network", "loss", "optimiser"),
    [("tiny-unet", "ce-dice", "muon"), ("small-unet", "ac-bce", "adam"), ("condenseunet", "brier-variance", "muon")],
)
def test_a_step_makes_no_transfer_to_the_host(network, loss, optimiser):
    """torch's `meta` device stands in for a GPU: it holds no values, so any read of it fails."""
    learner = Learner(*parts(Recipe(1.0, 32, network, loss, steps=10, batch=2, optimiser=optimiser), "meta"))
    learner.step()
    assert learner.steps_done == 1
    with pytest.raises(NotImplementedError, match="meta"):
        learner.read_losses()


def test_a_loss_that_is_not_finite_names_its_step_and_reaches_no_checkpoint(tmp_path):
    network, patches, recipe = parts(Recipe(1.0, 32, "tiny-unet", steps=50, batch=2), "cpu")

    def spoil(done):
        if done == 7 / 50:
            network.head.bias.data.fill_(float("nan"))

    with pytest.raises(InputError, match="nan at step 8"):
        fit(network, patches, recipe, tmp_path, spoil)
    assert len(torch.load(tmp_path / CHECKPOINT, weights_only=True)["losses"]) == 5
