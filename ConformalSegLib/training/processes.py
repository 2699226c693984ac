"""This process's place under `torchrun`. Run alone, it is the first of one."""

import datetime
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from ConformalSegLib.inference.devices import choose_device

PATIENCE = datetime.timedelta(days=1)  # the others wait while the first process predicts and writes


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def wait_for_all() -> None:
    if count() > 1:
        distributed.barrier()


@contextmanager
def joined(device_name: str) -> Iterator[None]:
    """Join the other processes, if there are any, and take this one's GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    on_gpu = choose_device(device_name).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpu and distributed.is_nccl_available() else "gloo", timeout=PATIENCE)
    try:
        yield
    finally:
        distributed.destroy_process_group()
