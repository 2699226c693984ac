"""Segmentation networks, one architecture a file."""

from collections.abc import Callable

from ConformalSegLib.networks.base import Network
from ConformalSegLib.networks.lean_unet import LeanUNet

NETWORKS: dict[str, Callable[[int], Network]] = {
    "lean-unet": lambda classes: LeanUNet(classes, widths=(32, 64, 128, 160)),
    "tiny-unet": lambda classes: LeanUNet(classes, widths=(16, 24, 32)),
}
