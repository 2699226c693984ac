"""A cine's frames follow at even steps, so a longer step shows that some were lost."""

from collections.abc import Sequence

import numpy as np

FEWEST_FRAMES = 5  # fewer may be phases that somebody picked
GAP_RATIO = 1.75  # over the usual step; one lost frame doubles it


def frame_before_gap(times: Sequence[float]) -> int | None:
    """Counted from 1, given the frames' rising times or numbers. None if they leave no gap."""
    if len(times) < FEWEST_FRAMES:
        return None
    steps = np.diff(times)
    return int(steps.argmax()) + 1 if steps.max() > GAP_RATIO * np.median(steps) else None
