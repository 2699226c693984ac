"""How much goes through a network at once."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ConformalSegLib.basics.progress import Progress, reporting


@dataclass(frozen=True)
class Batching:
    """The size of a batch changes the time and the memory, and no result.

    Attributes:
        pixels: About as many as a batch holds, unless one slice has more.
        slice_multiple: A batch is filled up to a multiple of this many slices. A GPU plans anew for each new shape.
    """

    pixels: int
    slice_multiple: int = 1

    def spans(self, count: int, pixels_each: int, progress: Progress) -> Iterator[slice]:
        """Equal parts of `count` items."""
        batches = min(math.ceil(count * pixels_each / self.pixels), count)
        ends = [count * number // batches for number in range(batches + 1)]
        return reporting(itertools.starmap(slice, itertools.pairwise(ends)), batches, progress)

    def filled(self, slices: Tensor) -> Tensor:
        missing = -len(slices) % self.slice_multiple
        return torch.cat([slices, slices[-1:].expand(missing, *slices.shape[1:])]) if missing else slices


ON_A_CPU = Batching(150_000)  # small batches stay in the cache
ON_A_GPU = Batching(4_000_000, slice_multiple=4)
