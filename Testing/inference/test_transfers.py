"""What leaves the device. torch's `meta` device stands in for a GPU: it holds no values, so any read of it fails."""

from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode

from ConformalSegLib import Scan
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.inference.batching import ON_A_GPU, Batching
from ConformalSegLib.inference.engine import Engine
from ConformalSegLib.networks import load_network
from ConformalSegLib.phantom import make_phantom


class Transfers(TorchFunctionMode):
    """Keeps what each `.cpu()` gives on the CPU, and gives the same, in turn, for the tensors of the meta device."""

    def __init__(self):
        super().__init__()
        self.kept, self.made = [], 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is not torch.Tensor.cpu:
            return function(*arguments, **keywords or {})
        if not arguments[0].is_meta:
            self.kept.append(arguments[0].clone())
            return arguments[0]
        self.made += 1
        assert arguments[0].shape == self.kept[0].shape
        return self.kept.pop(0)


def transfers(model, work, batching, **changes):
    settings = replace(model.description.network, samples=2, views=2, **changes)
    network, counted = load_network(settings.network, 2, model.weights()), Transfers()
    for device in ("cpu", "meta"):
        engine = Engine(network, settings, 2, torch.device(device), torch.float32, batching)
        with counted:
            work(engine)
    return counted.made


def fluid(slices):
    return make_phantom(9000, (slices, 64, 64), (180 / slices, 4, 4))[0]


@pytest.mark.parametrize(("slices", "batching"), [(6, ON_A_GPU), (30, ON_A_GPU), (30, Batching(100_000))])
def test_a_prediction_makes_five_transfers_whatever_the_slices_and_batches(model, slices, batching):
    assert transfers(model, lambda engine: engine.predict(fluid(slices), "", unwatched), batching) == 5


def test_a_glance_that_is_confirmed_adds_none(model):
    glance = {"locating_zoom": 1.2, "locating_step": 2}
    assert transfers(model, lambda engine: engine.predict(fluid(12), "", unwatched), ON_A_GPU, **glance) == 5


@pytest.mark.parametrize("frames", [2, 6])
def test_tracking_a_cine_makes_four_transfers_whatever_the_frames(model, frames):
    frame = fluid(6)
    cine = Scan(frame.voxels[None].repeat(frames, 0), frame.grid)
    assert transfers(model, lambda engine: engine.track(cine, unwatched), Batching(100_000)) == 4
