"""The archive for Slicer's "Install from file". Pure Python needs no Slicer build tree."""

import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from ConformalSegLib import __version__
from ConformalSegLib.basics.outputs import SEAL_BYTES, require_replaceable, write_sealed
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.earlier_releases import is_unchanged_archive

NAME = "ConformalSeg"
LIBRARY = Path(__file__).parents[1]
SHIPPED = (".py", ".ui", ".png", ".json", ".safetensors", ".md")


def extension_root() -> Path:
    """A wheel carries the Slicer module inside the library; in a checkout it lies beside it."""
    return LIBRARY / "extension" if (LIBRARY / "extension").is_dir() else LIBRARY.parent


def shipped_files() -> dict[str, Path]:
    """By their place in Slicer's folder of scripted modules."""
    files = {}
    for folder, prefix in ((extension_root() / NAME, ""), (LIBRARY, f"{LIBRARY.name}/")):
        for path in sorted(folder.rglob("*")):
            relative = path.relative_to(folder)
            if path.suffix in SHIPPED and relative.parts[0] != "extension":
                files[prefix + relative.as_posix()] = path
    return files


def write_archive(out: Path, slicer_versions: Sequence[str], macos_revision: int | None = None) -> None:
    if wrong := [version for version in slicer_versions if not re.fullmatch(r"\d+\.\d+", version)]:
        raise InputError(f"The Slicer version {wrong[0]!r} must have two numbers, such as 5.12.")
    top, files = f"{NAME}-{__version__}", shipped_files()
    if macos_revision:
        top += f"/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}"
    require_replaceable(out, "package", is_unchanged_archive)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.comment = bytes(SEAL_BYTES)  # the place of the seal
        for version in dict.fromkeys(slicer_versions):
            share = f"{top}/share/Slicer-{version}"
            archive.writestr(f"{share}/{NAME}.s4ext", _description())
            archive.write(extension_root() / "LICENSE.txt", f"{share}/{NAME}-LICENSE.txt")
            for name, path in files.items():
                archive.write(path, f"{top}/lib/Slicer-{version}/qt-scripted-modules/{name}")
    write_sealed(out, content.getvalue()[:-SEAL_BYTES], "package", is_unchanged_archive)


def _description() -> str:
    """The .s4ext, from the catalog entry and CMake's metadata."""
    entry = json.loads((extension_root() / f"{NAME}.json").read_bytes())
    cmake = (extension_root() / "CMakeLists.txt").read_text("utf-8")
    fields = {
        "scm": "git",
        "scmurl": entry["scm_url"],
        "scmrevision": __version__,
        "build_subdirectory": ".",
        "category": entry["category"],
        "status": "Research software",
        "enabled": 1,
        **{key.lower(): value for key, value in re.findall(r'set\(EXTENSION_(\w+)\s+"([^"]*)"\)', cmake)},
    }
    return "".join(f"{key} {value}\n" for key, value in fields.items())
