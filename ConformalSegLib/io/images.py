"""NIfTI, NRRD and MetaImage files, with the checks that SimpleITK leaves out."""

import gzip
import math
import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.itk_paths import readable, scratch_folder, writable
from ConformalSegLib.io.nifti2 import NIFTI2_BYTES, as_nifti1, is_nifti2
from ConformalSegLib.io.suffixes import IMAGE_READERS, image_suffix
from ConformalSegLib.scan import Grid, check_size

_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_SETTINGS = threading.RLock()  # both settings belong to the whole process
_NIFTI_HEADER_BYTES = 352
_NIFTI_FLOATS = {"16": "f4", "64": "f8"}
_NIFTI_MATRICES = ("1004", "1005")  # intent codes
_MOST_CHANNELS = 4  # of a colour, a complex number or a vector in space; more components are frames


@dataclass(frozen=True, eq=False)
class Image:
    """A file's content, not yet judged as a scan or as labels. A fourth axis comes first."""

    voxels: np.ndarray
    grid: Grid
    metadata: dict[str, str]


def read_image(path: Path, vectors: bool = False) -> Image:
    """With `vectors`, the parts of each voxel become a fourth axis instead of being refused."""
    suffix = image_suffix(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    if suffix is None:
        raise InputError(
            f"{path} is not NIfTI, NRRD or MetaImage. Give a file that ends in {', '.join(IMAGE_READERS)}."
        )
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Copy it again.")
    with _reading(path):
        if suffix.startswith(".nii"):
            return _read_nifti(path, suffix.endswith(".gz"), vectors)
        if suffix == ".nrrd" and (header := _nrrd_header_as_list(path)):
            with scratch_folder() as folder, path.open("rb") as source:
                copy = folder / "image.nrrd"
                source.seek(header[1])
                with copy.open("wb") as target:
                    target.write(header[0])
                    shutil.copyfileobj(source, target)
                return _read(_header(copy, IMAGE_READERS[suffix], path, vectors))
        with readable(path) as file:
            return _read(_header(file, IMAGE_READERS[suffix], path, vectors))


def read_dicom_pixels(path: Path, source: str) -> np.ndarray:
    """[frame, row, column]. ITK decodes the JPEG kinds for which pydicom needs plug-ins."""
    with _reading(source):
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def write_image(path: Path, voxels: np.ndarray, grid: Grid) -> None:
    """Write a volume, or frames of one."""
    image = sitk.GetImageFromArray(voxels, isVector=False)
    direction = np.eye(voxels.ndim)
    direction[:3, :3] = grid.direction
    image.SetDirection(direction.ravel().tolist())
    image.SetSpacing([*grid.spacing_mm[::-1], 1.0][: voxels.ndim])
    image.SetOrigin([*grid.affine[:3, 3], 0.0][: voxels.ndim])
    with writable(path) as file:
        try:
            sitk.WriteImage(image, str(file), useCompression=True, compressionLevel=1)
            _check_written(file, voxels)
        except (RuntimeError, EOFError, FileNotFoundError, InputError) as error:
            file.unlink(missing_ok=True)
            raise OSError(f"{path} could not be written whole. Is the disk full?") from error


def _check_written(path: Path, voxels: np.ndarray) -> None:
    """ITK does not raise after a short write. Where its length tells, a file is spared a second reading."""
    suffix, size = image_suffix(path), path.stat().st_size
    if suffix in (".nii.gz", ".nrrd"):  # a gzip stream ends with the length of its content
        with path.open("rb") as file:
            file.seek(max(size - 4, 0))
            length = int.from_bytes(file.read(), "little")
        is_whole = length == (voxels.nbytes + (_NIFTI_HEADER_BYTES if suffix == ".nii.gz" else 0)) % 2**32
    elif suffix == ".nii":
        is_whole = size == _NIFTI_HEADER_BYTES + voxels.nbytes
    else:
        is_whole = np.array_equal(read_image(path).voxels.ravel(), voxels.ravel(), equal_nan=True)
    if not is_whole:
        raise EOFError("it ends before its last voxel")


@contextmanager
def _reading(path: Path | str) -> Iterator[None]:
    """Accept slightly skewed axes, and keep quiet about header faults that are judged here."""
    _SETTINGS.acquire()
    warnings, permissive = sitk.ProcessObject.GetGlobalWarningDisplay(), os.environ.get(_PERMISSIVE)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    os.environ[_PERMISSIVE] = "1"
    try:
        yield
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        reason = re.sub(r"\w+\(0x\w+\): ", "", str(error).strip().splitlines()[-1])
        raise InputError(f"{path} is damaged or cut short ({reason}). Copy it again.") from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(warnings)
        if permissive is None:
            del os.environ[_PERMISSIVE]
        else:
            os.environ[_PERMISSIVE] = permissive
        _SETTINGS.release()


def _header(path: Path, image_io: str, source: Path, vectors: bool = False) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, components = reader.GetSize()[::-1], reader.GetNumberOfComponents()
    check_size((components, *size) if components > 1 else size, str(source))
    if len(size) > 4 or (components > 1 and not (len(size) == 3 and (vectors or _are_frames(reader, path)))):
        raise InputError(f"{source} holds colour, vector or complex voxels. Give a greyscale magnitude image.")
    return reader


def _nrrd_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(65536).partition(b"\n\n")[0]


def _are_frames(reader: sitk.ImageFileReader, path: Path) -> bool:
    """ITK reads and writes the frames of a sequence, and the layers of a segmentation, as it does a vector's parts."""
    kinds = re.search(rb"\nkinds:.*", _nrrd_header(path)) if reader.GetImageIO() == "NrrdImageIO" else None
    if kinds and re.search(rb"\blist\b", kinds[0]):
        return True
    intent = reader.GetMetaData("intent_code") if reader.HasMetaDataKey("intent_code") else None
    is_tensor = intent in _NIFTI_MATRICES or bool(kinds and b"matrix" in kinds[0])
    return reader.GetNumberOfComponents() > _MOST_CHANNELS and not is_tensor


def _nrrd_header_as_list(path: Path) -> tuple[bytes, int] | None:
    """ITK takes frames only along an axis of kind "list". For "time" or none: such a header, and the old length."""
    header = _nrrd_header(path)
    kinds, directions = re.search(rb"\nkinds:.*", header), re.search(rb"\nspace directions:(.*none.*)", header)
    if not directions or (kinds and b"time" not in kinds[0]):
        return None
    axes = (b"list" if axis == b"none" else b"domain" for axis in re.findall(rb"none|\(", directions[1]))
    return re.sub(rb"\nkinds:.*", b"", header) + b"\nkinds: " + b" ".join(axes), len(header)


def _read(reader: sitk.ImageFileReader) -> Image:
    image = reader.Execute()
    voxels = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    dimension = image.GetDimension()
    axes = min(dimension, 3)
    affine = np.eye(4)
    affine[:axes, :axes] = (np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing())[:3, :3]
    affine[:axes, 3] = image.GetOrigin()[:3]
    voxels = voxels[None] if dimension == 2 else voxels
    metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
    return Image(voxels, Grid(voxels.shape[-3:], affine), metadata)


def _read_nifti(path: Path, compressed: bool, vectors: bool) -> Image:
    """ITK fills a short file with zeros and turns NaN into 0, so the bytes are checked on their way to it."""
    with scratch_folder() as folder, gzip.open(path) if compressed else path.open("rb") as source:
        copy = folder / "image.nii"
        header = source.read(_NIFTI_HEADER_BYTES)
        if is_nifti2(header):
            header, start = as_nifti1(header + source.read(NIFTI2_BYTES - len(header)), str(path))
            source.seek(max(start, NIFTI2_BYTES))
        copy.write_bytes(header)
        reader = _header(copy, "NiftiImageIO", path, vectors)
        _check_nifti_geometry(reader, header, str(path))
        offset = max(int(float(reader.GetMetaData("vox_offset"))), _NIFTI_HEADER_BYTES)
        floats = _NIFTI_FLOATS.get(reader.GetMetaData("datatype"))
        missing = math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * int(reader.GetMetaData("bitpix")) // 8
        with copy.open("ab") as target:
            target.write(source.read(min(offset - _NIFTI_HEADER_BYTES, 1 << 26)))
            while missing:
                wanted = min(missing, 1 << 24)
                if len(chunk := source.read(wanted)) < wanted:
                    raise EOFError("it ends before its last voxel")
                if floats and not np.isfinite(np.frombuffer(chunk, _byte_order(header) + floats)).all():
                    raise InputError(f"{path} holds NaN or infinite voxels. Export it again without them.")
                missing -= target.write(chunk)
        source.read(1)  # gzip verifies its checksum on reaching the end
        return _read(reader)


def _byte_order(header: bytes) -> str:
    return "<" if int.from_bytes(header[:4], "little") == 348 else ">"


def _check_nifti_geometry(reader: sitk.ImageFileReader, header: bytes, source: str) -> None:
    """ITK takes a spacing of 0 for 1, squares a sheared sform, and prefers pixdim to the sform's scale."""
    axes = min(reader.GetDimension(), 3)
    pixdim = np.abs(np.frombuffer(header, _byte_order(header) + "f4", axes, 80))
    Grid.of((1, 1, 1), [*pixdim, 1.0][:3]).check(source)
    if int(reader.GetMetaData("sform_code")) > 0:
        sform = Grid((1, 1, 1), np.frombuffer(header, _byte_order(header) + "f4", 12, 280).reshape(3, 4).astype(float))
        sform.check(source)
        scale = sform.spacing_mm[::-1][:axes]
        if not np.allclose(scale, pixdim, rtol=2e-3) and not np.allclose(scale, 1, rtol=2e-3):
            raise InputError(
                f"{source} gives two voxel spacings, {pixdim.round(3)} in pixdim and {scale.round(3)} in its sform. "
                "Correct the one that is wrong."
            )
