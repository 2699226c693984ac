"""The one way from a path to a Scan."""

import os
from pathlib import Path

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.suffixes import image_suffix
from ConformalSegLib.scan import Scan


def read_scan(path: str | os.PathLike[str], series: int | None = None) -> Scan:
    """Read a NIfTI, NRRD or MetaImage file, or DICOM from a folder or a multi-frame file.

    Where a DICOM folder holds several stacks, the error lists them and `series` picks one by its number there.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir() or image_suffix(path) is None:
        from ConformalSegLib.io.dicom.reading import read_dicom

        return read_dicom(path, series)

    from ConformalSegLib.io.images import read_image

    image = read_image(path)
    if "Segment0_ID" in image.metadata:
        raise InputError(f"{path} is a segmentation. Give the MR image itself.")
    return Scan(image.voxels, image.grid, str(path))
