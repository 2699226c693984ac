"""Installing what the worker needs, at first use and after asking.

Packages that Slicer's Python already has are used as they are. The others go into a folder that only the worker sees,
so no package of Slicer's can change. The PyTorch extension's installer is not called: it replaces Slicer's pip, and on
macOS its NumPy, and it loads torch into Slicer's process.
"""

import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from ConformalSegApp.runtime import builds, failures
from ConformalSegApp.runtime.folders import packages_folder
from ConformalSegApp.runtime.worker import worker
from ConformalSegLib.errors import Cancelled, InputError

# What a package of Slicer's Python must be, to be used.
REQUIREMENTS = {"torch": "torch>=2.6", "safetensors": "safetensors>=0.4", "tqdm": "tqdm>=4.66"}
ONLY_FOR_TRAINING = {"tqdm"}


def missing(for_training: bool = False) -> list[str]:
    """The names of the packages that the worker needs and does not have."""
    ours = {each.name for each in importlib.metadata.distributions(path=[str(packages_folder())])}
    lacking = [name for name in _not_in_slicer() if name not in ours]
    return [name for name in lacking if for_training or name not in ONLY_FOR_TRAINING]


def ensure(for_training: bool = False) -> None:
    """If the worker lacks a package, ask, and then install all that it needs to segment and to train.

    Raises:
        Cancelled: The user declined.
        InputError: The installation failed, for the cause that the message names.
    """
    if not missing(for_training):
        return
    needed = _not_in_slicer()
    others = [name for name in needed if name != "torch"]
    build, question = _offer(others, with_torch="torch" in needed)
    # In testing mode, as in the extension factory, nobody is there to ask, and Slicer's box would answer no.
    if not (slicer.app.testingEnabled() or slicer.util.confirmOkCancelDisplay(question, _("Install packages"))):
        raise Cancelled(_("Nothing was installed, and ConformalSeg needs {names}.").format(names=", ".join(needed)))
    worker().stop()  # one that is running would not see a new folder, and on Windows locks the old one
    _install(build, [REQUIREMENTS[name] for name in others])


def _not_in_slicer() -> list[str]:
    return [name for name, requirement in REQUIREMENTS.items() if not slicer.packaging.pip_check(requirement)]


def _offer(others: list[str], with_torch: bool) -> tuple[builds.Build | None, str]:
    """The build of torch to install, if any, and the question that says what is downloaded and how large it is."""
    build, download_mb, packages, notes = None, 1, others, []
    if with_torch:
        gpus = _nvidia_gpus()
        has_cuda = (sys.platform, "cuda") in builds.BUILDS and any(map(builds.runs_cuda, gpus))
        build = builds.BUILDS[sys.platform, "cuda" if has_cuda else "cpu"]
        torch = _("PyTorch {version} for your NVIDIA GPU") if has_cuda else _("PyTorch {version} for the CPU")
        packages = [torch.format(version=build.version.partition("+")[0]), *others]
        download_mb = build.download_mb
        if gpus and not has_cuda:
            notes.append(_gpu_left_out())
    question = _(
        "ConformalSeg needs to download {packages}, and the packages that they need: about {size} from {source}.\n\n"
        "They go into {folder}. Slicer's own packages stay as they are."
    ).format(
        packages=", ".join(packages),
        size=f"{download_mb} MB" if download_mb < 1000 else f"{download_mb / 1000:.1f} GB",
        source=_("PyPI and pytorch.org") if build and build.pytorch_index else "PyPI",
        folder=packages_folder(),
    )
    return build, "\n\n".join([question, *notes])


def _gpu_left_out() -> str:
    return _(
        "Your NVIDIA GPU will not be used: that takes driver {driver} or later, and compute capability {capability}. "
        "To use it, cancel, and either update the driver or install PyTorch with Slicer's PyTorch extension."
    ).format(driver=builds.OLDEST_DRIVER, capability=builds.OLDEST_COMPUTE_CAPABILITY)


def _nvidia_gpus() -> list[str]:
    """nvidia-smi's line for each GPU. The program comes with NVIDIA's driver."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    process = slicer.util.launchConsoleProcess([program, *builds.GPU_QUERY], useStartupEnvironment=False)
    lines = process.communicate()[0].splitlines()
    return lines if process.returncode == 0 else []


def _install(build: builds.Build | None, others: list[str]) -> None:
    """The folder appears whole or not at all, so an installation that was cut short leaves nothing broken."""
    folder = packages_folder()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as staging:
        target, log = Path(staging, "new"), Path(staging, "pip.log")
        log.touch()
        arguments = builds.pip_arguments(build, others)
        arguments += ["--target", str(target), "--no-warn-conflicts"]  # pip then leaves Slicer's packages out of it
        arguments += ["--log", str(log)]  # Slicer's exception holds nothing of what pip said
        try:
            slicer.packaging.pip_install(arguments, requester="ConformalSeg")
        except subprocess.CalledProcessError as error:
            raise InputError(failures.of_pip(log.read_text("utf-8", "replace"), error.returncode)) from error
        if folder.exists():
            folder.rename(Path(staging, "old"))
        target.rename(folder)
