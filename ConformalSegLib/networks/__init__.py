"""Segmentation networks, one architecture a file."""

from collections.abc import Callable

import safetensors.torch

from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.networks.base import Network
from ConformalSegLib.networks.condense_unet import CondenseUNet
from ConformalSegLib.networks.fast_scnn import FastSCNN
from ConformalSegLib.networks.lean_unet import LeanUNet
from ConformalSegLib.networks.unet import UNet

NETWORKS: dict[str, Callable[[int], Network]] = {
    "lean-unet": lambda classes: LeanUNet(classes, widths=(32, 64, 128, 160)),
    "tiny-unet": lambda classes: LeanUNet(classes, widths=(16, 24, 32)),
    "unet": lambda classes: UNet(classes, down=(64, 128, 256, 512, 512), up=(256, 128, 64, 64)),
    "small-unet": lambda classes: UNet(classes, down=(32, 64, 128, 256), up=(128, 64, 32)),
    "fast-scnn": FastSCNN,
    "condenseunet": CondenseUNet,
}


def weights_of(network: Network) -> bytes:
    """The content of weights.safetensors. The network is left in its exported form."""
    network.export()
    tensors = {name: x.half() if x.is_floating_point() else x for name, x in network.state_dict().items()}
    return safetensors.torch.save({name: x.cpu().contiguous() for name, x in tensors.items()})


def load_network(name: str, classes: int, weights: bytes) -> Network:
    network = choose(NETWORKS, name, "network")(classes)
    network.export()
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"The model's weights do not fit its network, {name}. Copy it again.") from error
    return network
