"""Whether a file of 0.1.0 or 0.2.0, which stored no checksums, is still as it was written.

It must be no newer than the last file of its run, and agree with what that run stated.
"""

from pathlib import Path

import numpy as np

from ConformalSegLib.basics.outputs import WRITING_S, Json, modified_after
from ConformalSegLib.errors import InputError

RESULT_KEYS = {
    *("format", "confidence", "leniency", "bounds", "applicable", "warnings", "quality", "model", "structures"),
    *("volumes", "measurements", "body_surface_m2", "normal_range", "conventions", "cine", "inputs_sha256", "files"),
}


def unchanged_in_result(record: Path, content: Json) -> dict[str, bool]:
    """`record` is result.json, or what a killed or failed run left in its place."""
    paths = {name: record.parent / name for name in content["files"] if (record.parent / name).is_file()}
    # A killed run wrote its record after the new files, and the earlier ones are older still.
    whole = not (record.name.startswith(".") and content.keys() == {"files"})
    if whole and not content.keys() >= {"format", "measurements", "volumes", "structures"}:
        raise InputError(f"{record} is no result.")
    saved_again = whole and any(modified_after(record, path, WRITING_S) for path in paths.values())
    unchanged = {record.name: content.keys() <= RESULT_KEYS and not saved_again}
    for name, path in paths.items():
        unchanged[name] = not modified_after(path, record) and (not whole or _agrees(path, content))
    return unchanged


def _agrees(path: Path, content: Json) -> bool:
    from ConformalSegLib.io.images import read_image

    if path.suffix == ".html":
        page = path.read_bytes().rstrip()
        return not page or page.endswith(b"</footer></body></html>")
    structure, _, side = path.name.removesuffix(".nii.gz").rpartition("_")
    if side not in ("segmentation", "lower", "upper") or path.suffix != ".gz":
        return True
    try:
        image = read_image(path)
        if side == "segmentation":
            return _has_stated_volumes(image.voxels, image.grid.voxel_ml, path.parent.name, content)
        estimate = read_image(path.with_name("segmentation.nii.gz")).voxels == content["structures"][structure]
    except InputError:
        return False
    if image.voxels.dtype != np.uint8 or image.voxels.shape != estimate.shape:
        return False
    mask = image.voxels > 0
    return not (mask & ~estimate if side == "lower" else estimate & ~mask).any()


def _has_stated_volumes(labels: np.ndarray, voxel_ml: float, folder: str, content: Json) -> bool:
    volumes_ml = [(labels == value).sum(axis=(-3, -2, -1)) * voxel_ml for value in content["structures"].values()]
    if labels.ndim == 4:
        stated = list(content["cine"]["volumes_ml"].values())
    else:
        volumes = content["volumes"]
        stated = next((each for each in volumes if each["phase"] == folder), volumes[0])["volume_ml"]
    return np.shape(volumes_ml) == np.shape(stated) and np.allclose(volumes_ml, stated, rtol=1e-5, atol=voxel_ml / 2)
