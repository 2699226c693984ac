"""How much goes through a network at once, and how many such batches side by side."""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from ConformalSegLib.basics.progress import Progress, reporting

T = TypeVar("T")


@dataclass(frozen=True)
class Batching:
    """It changes the time and the memory, and no result.

    Attributes:
        pixels: About as many as a batch holds, unless one slice has more.
        slice_multiple: A batch is filled up to a multiple of this many slices. A GPU plans anew for each new shape.
        lanes: So many batches run side by side, each on its share of the cores.
    """

    pixels: int
    slice_multiple: int = 1
    lanes: int = 1

    def each(self, work: Callable[[slice], T], count: int, pixels_each: int, progress: Progress) -> list[T]:
        """What `work` gives for equal parts of `count` items, in their order."""
        batches = min(self.lanes * math.ceil(count * pixels_each / self.pixels / self.lanes), count)
        ends = [count * number // batches for number in range(batches + 1)]
        spans, work = itertools.starmap(slice, itertools.pairwise(ends)), torch.inference_mode()(work)
        if min(self.lanes, batches, torch.get_num_threads()) == 1:
            return list(reporting(map(work, spans), batches, progress))
        with _sharing_the_cores(self.lanes) as threads:
            return list(reporting(threads.map(work, spans), batches, progress))

    def filled(self, slices: Tensor) -> Tensor:
        missing = -len(slices) % self.slice_multiple
        return torch.cat([slices, slices[-1:].expand(missing, *slices.shape[1:])]) if missing else slices


@contextmanager
def _sharing_the_cores(lanes: int) -> Iterator[ThreadPoolExecutor]:
    cores = torch.get_num_threads()
    threads = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(cores // lanes,))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # a lane's own number has also become that of any later thread


# Small batches stay in the cache. Their steps are too short to share out well, so two run side by side.
ON_A_CPU = Batching(150_000, lanes=2)
ON_A_GPU = Batching(4_000_000, slice_multiple=4)
