"""Paths that ITK can open. It is handed UTF-8, and opens the name in the system's own encoding."""

import ctypes
import locale
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.suffixes import image_suffix, printable

SYSTEM_ENCODING = locale.getencoding() if sys.platform == "win32" else sys.getfilesystemencoding()
DETACHED_HEADERS = (".mhd", ".nhdr")


def itk_can_open(path: Path) -> bool:
    try:
        return str(path).encode() == str(path).encode(SYSTEM_ENCODING)
    except UnicodeEncodeError:
        return False


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. On Windows it lies under the user's name, for which there is a short form in ASCII."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if sys.platform == "win32" and not itk_can_open(folder):
            short = ctypes.create_unicode_buffer(32_768)
            ctypes.windll.kernel32.GetShortPathNameW(name, short, len(short))
            folder = Path(short.value or name)
        if not itk_can_open(folder):
            raise InputError(
                f"The temporary folder {printable(folder.parent)} has letters in its path that ITK cannot open. "
                "Set the environment variable TMPDIR to a folder with a plain name."
            )
        yield folder


@contextmanager
def readable(path: Path) -> Iterator[Path]:
    """The image file itself, or else a copy with a plain name."""
    if itk_can_open(path):
        yield path
    else:
        with _stand_in(path) as copy:
            shutil.copyfile(path, copy)
            yield copy


@contextmanager
def writable(path: Path) -> Iterator[Path]:
    """The image file itself, or else a plain name whose content is then copied there."""
    if itk_can_open(path):
        yield path
    else:
        with _stand_in(path) as copy:
            yield copy
            shutil.copyfile(copy, path)


@contextmanager
def _stand_in(path: Path) -> Iterator[Path]:
    if image_suffix(path) in DETACHED_HEADERS:
        raise InputError(f"{printable(path)} has letters in its path that ITK cannot open. Rename or move it.")
    with scratch_folder() as folder:
        yield folder / f"image{image_suffix(path)}"
