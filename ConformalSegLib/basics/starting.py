"""What a process settles, so that torch runs quickly in it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


def share_the_cores() -> None:
    """Let torch's threads sleep while they wait for each other, unless the user has set otherwise.

    By default they spin. Then one other busy program makes a prediction ten times as slow, since a thread spins on the
    core that its partner needs. OpenMP reads the setting once, when it is loaded.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def keep_freed_memory() -> None:
    """Let a network reuse its memory. Fetching it from the system anew for each layer takes a fifth of the time.

    glibc keeps twice as much as the largest block that has been freed, if that was under 32 MiB: see mallopt(3).
    """
    bytes(31 * 2**20)


@contextmanager
def loading_torch() -> Iterator[None]:
    """The import makes many objects and no garbage. Searching them for it would add a fifth to its time."""
    share_the_cores()
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which leaves them in the oldest generation, unsearched
        if was_collecting:
            gc.enable()
