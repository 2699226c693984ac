"""Stand-ins for the parts of Slicer that install packages."""

import importlib.metadata
import sys
from pathlib import Path
from types import ModuleType

import slicer
from packaging.requirements import Requirement
from stand_ins import calls


def pip_check(req):
    requirement = Requirement(req)
    try:
        return requirement.specifier.contains(importlib.metadata.version(requirement.name), prereleases=True)
    except importlib.metadata.PackageNotFoundError:
        return False


def pip_ensure(
    requirements, constraints=None, skip_packages=None, prompt_install=True, prompt_restart=True, requester=None
):
    """As when the user declines."""
    if missing := [each for each in requirements if not slicer.packaging.pip_check(each)]:
        calls.append(("pip_ensure", missing, Path(constraints).read_text(), prompt_install))
        raise RuntimeError("User declined package installation")


def install():
    slicer.packaging = sys.modules["slicer.packaging"] = ModuleType("slicer.packaging")
    vars(slicer.packaging).update(pip_check=pip_check, pip_ensure=pip_ensure)
