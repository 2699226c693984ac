"""Choosing a device, and the precision that it is good at."""

import torch

from ConformalSegLib.errors import InputError


def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device("cuda" if available["cuda"] else "cpu")
    if not available.get(name):
        usable = ", ".join(["auto", *(device for device, works in available.items() if works)])
        raise InputError(f"The device {name!r} is not available to torch here. Choose one of: {usable}.")
    return torch.device(name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Unlike float16, it cannot overflow."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # torch 2.2, the last for Slicer on macOS, cannot tell; and no Mac has the instructions.
        has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        native = device.type == "cpu" and has_instructions()
    return torch.bfloat16 if native else torch.float32


def inference_dtype(device: torch.device) -> torch.dtype:
    """On a GPU, float16: its three more bits keep the answer closer to the CPU's."""
    return torch.float16 if device.type == "cuda" else fast_dtype(device)
