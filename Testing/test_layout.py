"""The rules of the layout that import-linter cannot hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ROOT / "ConformalSegLib", ROOT / "ConformalSeg/ConformalSegApp"


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
def test_at_most_ten_modules_lie_loose(package):
    assert len(list(package.glob("*.py"))) <= 10


def test_only_the_anatomy_and_the_options_help_know_the_heart():
    sources = [path for name in ("ConformalSegLib", "ConformalSeg") for path in (ROOT / name).rglob("*")]
    found = [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for path in sources
        if path.suffix in (".py", ".ui") and "anatomy" not in path.relative_to(ROOT).parts
        for line in path.read_text().splitlines()
        if re.search(r"(?<![A-Za-z])(ED|ES|LV|RV|MYO)(?![A-Za-z])", line)
        and not (path.parent.name == "cli" and re.search(r"help=|about = ", line))
    ]
    assert not found
