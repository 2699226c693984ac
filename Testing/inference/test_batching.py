import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.errors import Cancelled
from ConformalSegLib.inference.batching import Batching
from ConformalSegLib.inference.engine import Engine
from ConformalSegLib.networks import load_network


@pytest.fixture(autouse=True)
def two_cores():
    cores = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(cores)


def test_two_lanes_run_at_once_on_a_core_each_and_give_the_cores_back():
    both = threading.Barrier(2, timeout=30)

    def work(span):
        both.wait()
        return span, torch.get_num_threads(), torch.is_inference_mode_enabled()

    told = []
    assert Batching(100, lanes=2).each(work, 7, 1, told.append) == [(slice(0, 3), 1, True), (slice(3, 7), 1, True)]
    assert told == [0.5, 1]
    with ThreadPoolExecutor() as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_cancelling_drops_the_batches_that_have_not_begun():
    begun, cancelled = [], threading.Event()

    def work(span):
        begun.append(span)
        if span.start:
            cancelled.wait(30)
            threading.Event().wait(0.05)

    def progress(_done):
        cancelled.set()
        raise Cancelled

    with pytest.raises(Cancelled):
        Batching(1, lanes=2).each(work, 100, 1, progress)
    assert len(begun) < 50
    assert torch.get_num_threads() == 2


def test_lanes_do_not_see_each_others_dropout(model, phantom):
    settings, cpu = model.description.network, torch.device("cpu")
    network = load_network(settings.network, 2, model.weights())
    alone, together = (
        Engine(network, settings, 2, cpu, torch.float32, Batching(1, lanes=lanes)).predict(phantom, "", unwatched)
        for lanes in (1, 2)
    )
    np.testing.assert_allclose(together.log_odds, alone.log_odds, atol=1e-4)
    np.testing.assert_allclose(together.uncertainty, alone.uncertainty, atol=1e-6)
