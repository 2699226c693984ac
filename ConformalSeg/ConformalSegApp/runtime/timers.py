"""Work that waits for the event loop."""

from collections.abc import Callable
from typing import Any

import qt


def single_shot(action: Callable[[], None]) -> Any:
    """A timer to `start`. Starting it again before it fires runs the action once."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", action)
    return timer
