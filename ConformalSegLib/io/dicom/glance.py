"""What a folder or a zip is of, by the header of one image."""

from contextlib import suppress
from pathlib import Path

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.files import study_files
from ConformalSegLib.io.dicom.headers import quietly
from ConformalSegLib.io.dicom.planes import Plane, planes_as_stated


def first_image(path: Path) -> Plane | None:
    """None if it holds no DICOM image, or cannot be read: reading the scan will say why."""
    with suppress(InputError, OSError), quietly(), study_files(path) as files:
        return next((plane for file in files for plane in planes_as_stated([file])[0]), None)
    return None
