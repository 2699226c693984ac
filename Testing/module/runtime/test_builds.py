import json

import pytest
from wheels import pip_on

from ConformalSegApp.runtime.builds import BUILDS, pip_arguments


@pytest.mark.parametrize(("system", "expected"), [("win32", {}), ("darwin", {"numpy": "1.26.4"})])
def test_pip_resolves_the_builds_that_the_package_index_holds(tmp_path, system, expected):
    """Testing/Benchmarks/installation.py resolves the others, which are large or on PyTorch's own index."""
    build, report = BUILDS[system, "cpu"], tmp_path / "report.json"
    arguments = pip_arguments(build, ["safetensors", "tqdm"])
    pip_on(system, ["install", *arguments, "--target", tmp_path, "--dry-run", "--report", report])
    chosen = {
        each["metadata"]["name"]: each["metadata"]["version"] for each in json.loads(report.read_bytes())["install"]
    }
    assert chosen.items() >= {"torch": build.version, **expected}.items()
    assert not [name for name in chosen if name.startswith("nvidia")]
