"""Files that other segmenters write, on their scan's grid."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ConformalSegLib.anatomy.structures import Structure
from ConformalSegLib.basics.files import parsing
from ConformalSegLib.description import ExternalSettings
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.suffixes import IMAGE_READERS
from ConformalSegLib.scan import MAX_CINE_VOXELS, Grid

# A file; or class numbers that already lie on the scan's grid, as from a segmentation node.
ExternalSource = str | os.PathLike[str] | np.ndarray

LOWEST_LOG = -80.0  # stands for a probability of 0, so that every score is finite


def read_external(
    source: ExternalSource, grid: Grid, structures: Sequence[Structure], settings: ExternalSettings
) -> np.ndarray:
    """Class numbers if the model takes labels; else log-probabilities [class, k, j, i], background first."""
    from scipy.special import log_softmax, logsumexp

    from ConformalSegLib.io.labels import read_label

    if isinstance(source, np.ndarray):
        if (
            settings.kind != "labels"
            or source.shape != grid.shape
            or not np.isin(source, range(len(structures) + 1)).all()
        ):
            raise InputError(f"This model takes {settings.kind} on its scan's grid, as it was calibrated with.")
        return source.astype(np.uint8)
    path = Path(source)
    if settings.kind == "labels":
        if path.suffix.lower() == ".npz":
            raise InputError(f"{path} holds probabilities, but this model takes label maps. Give the label map.")
        values = dict(zip((structure.name for structure in structures), settings.values, strict=True))
        return read_label(path, grid, structures, values, settings.other_labels)

    channels = _channels(path, grid).astype(np.float32, copy=False)
    if not np.isfinite(channels).all():
        raise InputError(f"{path} holds NaN or infinite values. Export it again without them.")
    if not any(np.any(channel % 1) for channel in channels) and channels.any():
        raise InputError(f"{path} holds only whole numbers, like a label map, but this model takes {settings.kind}.")
    is_probability = channels.min() >= -1e-3 and channels.max() <= 1.001
    if is_probability != (settings.kind == "probabilities"):
        raise InputError(
            f"{path} holds values from {channels.min():.3g} to {channels.max():.3g}, which are no {settings.kind}. "
            "Say which kind they are when calibrating, with --prediction-kind."
        )
    wanted = list(settings.values)
    if len(channels) == len(structures) == 1:
        channels, wanted = np.concatenate([1 - channels if is_probability else 0 * channels, channels]), [1]
    if len(channels) <= max(wanted) or (len(channels) > len(wanted) + 1 and not settings.other_labels):
        raise InputError(
            f"{path} has {len(channels)} channels, but the structures are channels {wanted}, after the background's 0. "
            "Say which are which when calibrating, with --prediction-labels NAME=CHANNEL,..."
        )
    if is_probability and not np.allclose(channels.sum(0), 1, atol=0.02):
        raise InputError(f"The channels of {path} do not add up to 1. Give one for each class, the background first.")
    logs = np.log(channels.clip(np.exp(LOWEST_LOG), 1)) if is_probability else log_softmax(channels, 0)
    return np.concatenate([logsumexp(np.delete(logs, wanted, 0), 0, keepdims=True), logs[wanted]])


def _channels(path: Path, grid: Grid) -> np.ndarray:
    from ConformalSegLib.io.images import read_image
    from ConformalSegLib.io.labels import on_grid

    if path.suffix.lower() != ".npz":
        image = read_image(path, vectors=True)
        voxels, own = image.voxels.reshape(-1, *image.grid.shape), image.grid
    else:
        voxels, own = _nnunet(path, grid)
    return np.array([on_grid(channel, own, grid, path) for channel in voxels])


def _nnunet(path: Path, grid: Grid) -> tuple[np.ndarray, Grid]:
    """nnU-Net's array is [class, k, j, i] and has no geometry. The label map beside it has, and shows the order."""
    from ConformalSegLib.io.images import read_image

    with parsing(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_CINE_VOXELS:
                raise InputError(f"{path} is above the size limit of {4 * MAX_CINE_VOXELS / 1e9:.1f} GB unpacked.")
        with np.load(path) as stored:
            voxels = stored["probabilities"]
    beside = next(filter(Path.is_file, (path.with_name(path.stem + suffix) for suffix in IMAGE_READERS)), None)
    labels = read_image(beside) if beside else None
    own = labels.grid if labels else grid
    agrees = voxels.shape[1:] == own.shape
    if agrees and labels:
        marked = labels.voxels > 0
        agrees = np.count_nonzero(voxels.argmax(0) != labels.voxels) <= 0.02 * marked.sum()
    if not agrees:
        raise InputError(
            f"The array in {path}, of shape {voxels.shape}, does not match {beside or 'its scan'} {own.shape}. "
            "It must be in SimpleITK's axis order, which nnU-Net's reorienting readers change: use the label maps."
        )
    return voxels, own
