"""On macOS the worker has torch 2.2.2 and NumPy 1.26. Benchmarks/macos_versions.py runs it on the real ones."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LINES = (ROOT / "Testing/data/macos-names.txt").read_text().splitlines()
MEMBERS = {module: set(members) for module, *members in map(str.split, LINES)}
LATER_KEYWORDS = {
    "numpy.argsort": {"stable"},
    "numpy.asarray": {"copy"},
    "numpy.clip": {"min", "max"},
    "numpy.percentile": {"weights"},
    "numpy.quantile": {"weights"},
    "numpy.reshape": {"shape", "copy"},
    "numpy.sort": {"stable"},
    "numpy.unique": {"sorted"},
}


def too_new(source):
    """The names and keywords of NumPy and torch in `source` that those versions lack."""
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}

    def full_name(node):
        first, *rest = ast.unparse(node).split(".")
        return ".".join([imported.get(first, ""), *rest])

    for name in {*imported.values(), *(full_name(node) for node in nodes if isinstance(node, ast.Attribute))}:
        module, _, member = name.rpartition(".")
        if module in MEMBERS and member not in MEMBERS[module] and not member.startswith("__"):
            yield name
    for call in (node for node in nodes if isinstance(node, ast.Call) and node.keywords):
        name = full_name(call.func)
        yield from (f"{name}({each.arg}=)" for each in call.keywords if each.arg in LATER_KEYWORDS.get(name, ()))


def test_the_library_uses_nothing_that_those_versions_lack():
    """The worker imports most of the library, so all of it keeps to them."""
    paths = (ROOT / "ConformalSegLib").rglob("*.py")
    assert not [f"{path.name}: {name}" for path in paths for name in too_new(path.read_text("utf-8"))]


@pytest.mark.parametrize(
    "source",
    [
        "import torch; torch.OutOfMemoryError",
        "import torch; torch.cpu._is_avx512_bf16_supported()",
        "from torch.nn import functional; functional.rms_norm",
        "from torch.amp import GradScaler",
        "import numpy as np; np.trapezoid([])",
        "import numpy as np; np.sort([], stable=True)",
    ],
)
def test_a_later_name_is_noticed(source):
    assert list(too_new(source))
