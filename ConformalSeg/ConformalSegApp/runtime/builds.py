"""Which build of torch fits a computer, and what pip is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

PYTORCH_WHEELS = "https://download.pytorch.org/whl"

# The builds for a GPU use CUDA 13, which needs Turing or later.
OLDEST_COMPUTE_CAPABILITY, OLDEST_DRIVER = 7.5, 580
GPU_QUERY = ("--query-gpu=compute_cap,driver_version", "--format=csv,noheader")


@dataclass(frozen=True)
class Build:
    """One release of torch for one system. It is pinned, so that its size is known before the download.

    Attributes:
        version: The version of torch.
        download_mb: The download, with all that the worker needs.
        pytorch_index: The part of PyTorch's own index that holds it; None if PyPI does.
        companions: Packages of which it cannot use Slicer's versions.
    """

    version: str
    download_mb: int
    pytorch_index: str | None = None
    companions: tuple[str, ...] = ()


# By `sys.platform` and device.
BUILDS = {
    ("linux", "cpu"): Build("2.13.0+cpu", 200, "cpu"),
    ("linux", "cuda"): Build("2.13.0", 2700),
    # The licence files of torch 2.13 have paths that are too long for Windows.
    ("win32", "cpu"): Build("2.12.1", 140),
    ("win32", "cuda"): Build("2.12.1+cu130", 1900, "cu130"),
    # Slicer for macOS is x86-64, on Apple silicon too. There torch ends at 2.2.2, which cannot use NumPy 2.
    ("darwin", "cpu"): Build("2.2.2", 210, companions=("numpy==1.26.4", "scipy>=1.13,<1.18")),
}


def runs_cuda(gpu: str) -> bool:
    """Whether a line of nvidia-smi's answer to GPU_QUERY, such as "8.6, 580.65.06", can run the CUDA builds."""
    try:
        capability, driver = gpu.split(",")
        return float(capability) >= OLDEST_COMPUTE_CAPABILITY and int(driver.split(".")[0]) >= OLDEST_DRIVER
    except ValueError:  # an error message, such as that of a driver too old for the query
        return False


def pip_arguments(build: Build | None, others: Sequence[str]) -> list[str]:
    """What pip is to fetch, and from where. Slicer has no compiler, so it takes only wheels."""
    arguments = ["--only-binary", ":all:", *others]
    if build:
        arguments += [f"torch=={build.version}", *build.companions]
    if build and build.pytorch_index:
        # Only torch comes from there. The rest comes from the index that pip is set up to use.
        arguments += ["--find-links", f"{PYTORCH_WHEELS}/{build.pytorch_index}/torch/"]
    return arguments
