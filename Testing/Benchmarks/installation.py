"""Run pip's resolver for each build of torch that the Slicer module installs, as Slicer's Python would on its system.

Run it with the pip that Slicer has (26.1.1 in 5.12); it needs no other package. pip downloads each wheel, 5 GB in all.
"""

import argparse
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "ConformalSeg"), str(ROOT / "Testing/SlicerRuntime")]

from timing import row, table  # noqa: E402
from wheels import PYTHON_VERSION, pip_on  # noqa: E402

from ConformalSegApp.runtime import builds  # noqa: E402


def download(system, build, python_version):
    """The size in MB of each wheel that pip chooses, by its file's name."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = builds.pip_arguments(build, ["safetensors", "tqdm"])
        pip_on(system, ["download", *arguments, "--dest", folder], python_version)
        return {wheel.name: wheel.stat().st_size / 1e6 for wheel in Path(folder).iterdir()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pytorch-wheels", default=builds.PYTORCH_WHEELS, help="a mirror of PyTorch's own index")
    parser.add_argument("--python-version", default=PYTHON_VERSION)
    parser.add_argument("--only", nargs="+", metavar="SYSTEM-DEVICE", help="such as win32-cpu")
    options = parser.parse_args()
    builds.PYTORCH_WHEELS = options.pytorch_wheels

    table("Build", "torch", "Packages", "Downloaded, MB", "Announced, MB")
    for (system, device), build in builds.BUILDS.items():
        if not options.only or f"{system}-{device}" in options.only:
            wheels = download(system, build, options.python_version)
            (torch,) = (name for name in wheels if name.startswith("torch-"))
            row(f"{system}-{device}", torch, str(len(wheels)), f"{sum(wheels.values()):.0f}", str(build.download_mb))


if __name__ == "__main__":
    main()
