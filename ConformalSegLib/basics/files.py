"""Writes that leave either the old content or the new, never half; and versioned JSON."""

import csv
import glob
import hashlib
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from ConformalSegLib.errors import InputError

MAX_JSON_BYTES = 200_000_000
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    EOFError,
    RecursionError,
    BadZipFile,
    csv.Error,
    zlib.error,
)


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """Yield a temporary folder beside `target`, for files that will be moved into place.

    It is made as any folder is. On Windows, files from a TemporaryDirectory would stay private to their writer.
    """
    stage = _beside(target)
    stage.mkdir()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def remove_abandoned_stages(target: Path) -> None:
    """Those that a killed run left."""
    for stage in target.parent.glob(f".{'[0-9a-f]' * 8}-{glob.escape(target.name)}"):
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` once the block has succeeded."""
    temporary = _beside(path)
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def require_folder(folder: Path) -> None:
    """Refuse unless it is a folder, or can become one."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is a file. Give a folder.")


def require_vacant(folder: Path) -> None:
    require_folder(folder.parent)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty. Choose another place, or delete it.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `folder` once the block has succeeded."""
    folder = folder.resolve()
    require_vacant(folder)
    with staging(folder) as stage:
        yield stage
        if folder.exists():
            folder.rmdir()
        stage.rename(folder)


def write_json(path: Path, content: dict[str, Any], indent: int | None = 2) -> None:
    with replacing(path) as temporary:
        text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False)
        temporary.write_text(f"{text}\n", "utf-8", "backslashreplace")  # for file names that are not UTF-8


@contextmanager
def parsing(source: object) -> Iterator[None]:
    """Report a stored file that is missing, damaged or of the wrong shape by its name."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{source} is missing.") from error
    except _DAMAGE as error:
        raise InputError(f"{source} is damaged ({type(error).__name__}: {error}). Copy or make it again.") from error


def check_format(content: dict[str, Any], newest: int, source: object) -> int:
    """The version of `content`, which must be one that this release reads."""
    if content["format"] > newest:
        raise InputError(
            f"{source} has format {content['format']}, newer than this release reads. Update ConformalSeg."
        )
    return content["format"]


def read_json(path: Path) -> Any:
    with parsing(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_JSON_BYTES // 10**6} MB.")
        return json.loads(path.read_bytes())


def sha256_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def sha256_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
