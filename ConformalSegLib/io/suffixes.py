"""Which files are images, by name alone."""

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


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path) or "")]


def images_in(folder: Path) -> list[Path]:
    """Hidden files are left out: macOS adds a `._name` beside each file of an archive."""
    return sorted(path for path in folder.glob("[!.]*") if image_suffix(path) and path.is_file())
