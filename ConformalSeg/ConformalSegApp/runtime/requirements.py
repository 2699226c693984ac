"""Installing what the worker needs, at first use and after asking."""

import importlib.metadata
import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import slicer.packaging
from slicer.i18n import tr as _

from ConformalSegLib.errors import InputError

TORCH_VERSION = ">=2.6"
REQUIREMENTS = (f"torch{TORCH_VERSION}", "safetensors>=0.4")


def missing() -> list[str]:
    return [requirement for requirement in REQUIREMENTS if not slicer.packaging.pip_check(requirement)]


def ensure() -> None:
    if not (needed := missing()):
        return
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "constraints.txt")
        pins.write_text(_pins(), "utf-8")
        try:
            _install(needed, pins)
        except (RuntimeError, subprocess.CalledProcessError) as error:
            raise InputError(_not_installed(error)) from error
    if missing():
        raise InputError(_not_installed(_("declined")))


def _install(needed: list[str], pins: Path) -> None:
    """The PyTorch extension picks the build that fits the GPU. Without it, pip's default build serves."""
    if REQUIREMENTS[0] in needed and importlib.util.find_spec("PyTorchUtils"):
        import PyTorchUtils

        with patch.dict(os.environ, PIP_CONSTRAINT=pins.as_uri()):
            if not PyTorchUtils.PyTorchUtilsLogic().installTorch(
                askConfirmation=True, torchVersionRequirement=TORCH_VERSION
            ):
                return
    slicer.packaging.pip_ensure(list(REQUIREMENTS), constraints=pins, requester="ConformalSeg", prompt_restart=False)


def _pins() -> str:
    """Every installed package at its present version, so that pip replaces none of Slicer's."""
    installed = {each.name: each.version for each in reversed(list(importlib.metadata.distributions())) if each.name}
    ours = ("torch", "torchvision", "safetensors")
    return "".join(f"{name}==={version}\n" for name, version in installed.items() if name.lower() not in ours)


def _not_installed(reason: object) -> str:
    return _("ConformalSeg needs {packages}, which was not installed ({reason}). Click Apply to try again.").format(
        packages=", ".join(missing()), reason=reason
    )
