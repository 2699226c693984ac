"""Which files are images, by name alone."""

import os
import sys
from pathlib import Path

IMAGE_READERS = {
    ".nii.gz": "NiftiImageIO",
    ".nii": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}


def image_suffix(path: Path) -> str | None:
    return next((suffix for suffix in IMAGE_READERS if path.name.lower().endswith(suffix)), None)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def image_stem(path: Path) -> str:
    """A scan's name, without the suffix of an image or a zip."""
    suffix = path.suffix if is_zip(path) else image_suffix(path) or ""
    return printable(path.name[: len(path.name) - len(suffix)])


def printable(name: Path | str) -> str:
    """With any bytes that are not UTF-8 spelt out, since they can be neither printed nor stored."""
    return os.fsencode(name).decode(sys.getfilesystemencoding(), "backslashreplace")


def images_in(folder: Path) -> list[Path]:
    """Hidden files are left out: macOS adds a `._name` beside each file of an archive."""
    return sorted(path for path in folder.glob("[!.]*") if image_suffix(path) and path.is_file())


def scans_in(folder: Path) -> list[Path]:
    """Its image files, and its zips of DICOM."""
    return sorted([*images_in(folder), *(path for path in folder.glob("[!.]*") if is_zip(path) and path.is_file())])
