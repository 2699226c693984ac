"""The pixels of DICOM images."""

import hashlib
from contextlib import suppress

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import get_decoder
from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit, SecondaryCaptureImageStorage

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.files import File
from ConformalSegLib.io.dicom.headers import naming_damage
from ConformalSegLib.io.dicom.planes import Plane
from ConformalSegLib.io.images import read_dicom_pixels
from ConformalSegLib.io.itk_paths import scratch_folder
from ConformalSegLib.scan import check_size

PIXEL_FORMAT = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")


def stored_pixels(file: File) -> np.ndarray:
    """[frame, row, column], before any rescaling."""
    with naming_damage(file), file.open("rb") as stream:
        dataset = pydicom.dcmread(stream, force=True)
        syntax = dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
        shape = int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns
        check_size((shape[0], 1, *shape[1:]), str(file))
        if shape[0] > 1 and "PerFrameFunctionalGroupsSequence" not in dataset:
            raise InputError(f"{file} has several frames but one position and time. Export it as classic MR images.")
        try:
            pydicom_decodes = get_decoder(syntax).is_available and syntax != JPEGExtended12Bit
        except NotImplementedError as error:
            raise InputError(f"{file} is compressed as {syntax.name}. Export it uncompressed.") from error
        return (dataset.pixel_array if pydicom_decodes else _decoded_by_itk(dataset, shape[0], file)).reshape(shape)


def _decoded_by_itk(dataset: Dataset, frames: int, source: File) -> np.ndarray:
    """For lossless and 12-bit JPEG. ITK reads only from disk, so it is given the pixels alone, for a moment."""
    bare = Dataset()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    bare.SOPClassUID, bare.SOPInstanceUID = SecondaryCaptureImageStorage, "1.2"
    bare.PhotometricInterpretation, bare.NumberOfFrames = "MONOCHROME2", frames
    for keyword in (*PIXEL_FORMAT, "PixelData"):
        bare[keyword] = dataset[keyword]
    if bare.file_meta.TransferSyntaxUID == JPEGExtended12Bit and bare.BitsAllocated == 16:
        bare.BitsAllocated = 12  # or ITK tries its decoder for 16 bits first, and prints that it failed
    with scratch_folder() as folder:
        bare.save_as(folder / "pixels.dcm", enforce_file_format=True)
        return read_dicom_pixels(folder / "pixels.dcm", str(source))


class Digests:
    """Tells a copy of an image from another image with the same header. Each file is decoded once."""

    def __init__(self) -> None:
        self._by_file: dict[File, list[bytes]] = {}

    def of(self, plane: Plane) -> object:
        """An image that cannot be decoded equals no other; it is refused only if its stack is chosen."""
        if plane.file not in self._by_file:
            self._by_file[plane.file] = []
            with suppress(InputError):
                frames = stored_pixels(plane.file).astype(np.float32)
                self._by_file[plane.file] = [hashlib.sha256(frame.tobytes()).digest() for frame in frames]
        digests = self._by_file[plane.file]
        return digests[plane.timing.frame] if plane.timing.frame < len(digests) else plane
