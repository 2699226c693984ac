"""Where ConformalSeg keeps things for a user."""

import platform
import sys
from pathlib import Path

import qt


def data_folder() -> Path:
    """Outside the extension, so that an update or a removal leaves what is in it."""
    return Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.GenericDataLocation), "ConformalSeg")


def packages_folder() -> Path:
    """The Python packages that only the worker sees. Releases of Slicer with the same Python share them."""
    return data_folder() / "packages" / f"{sys.implementation.cache_tag}-{platform.machine()}"
