"""The images in DICOM files, by their headers: one Plane for each classic file or enhanced frame."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom.misc
from pydicom.dataset import Dataset
from pydicom.pixels import get_decoder
from pydicom.uid import ImplicitVRLittleEndian

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.images import read_dicom_pixels

UNDEFINED_LENGTH = 0xFFFFFFFF
TIME_KEYWORDS = ("TriggerTime", "NominalCardiacTriggerDelayTime")
ORDER_KEYWORDS = ("TemporalPositionIdentifier", "TemporalPositionIndex")


@dataclass(frozen=True, eq=False)
class Plane:
    path: Path
    frame: int  # within the file
    study: tuple[str, str]
    series: str
    series_number: int
    description: str
    kind: tuple[Any, ...]  # planes of one stack agree on it
    orientation: np.ndarray  # unit vectors along a row and down a column
    position: np.ndarray
    shape: tuple[int, int]
    pixel_mm: tuple[float, float]  # between rows, between columns
    thickness_mm: float
    time_ms: float | None
    order: int | None  # in time, where there is no time
    instance: int
    is_cardiac: bool
    is_scout: bool
    height_cm: float | None
    weight_kg: float | None
    rescale: tuple[float, float]  # slope and intercept

    @property
    def centre(self) -> np.ndarray:
        return self.position + (np.multiply(self.shape, self.pixel_mm)[::-1] / 2) @ self.orientation


def planes_in(path: Path) -> list[Plane]:
    """Empty for a file that is not a DICOM image with a place in the patient."""
    with _reading(path):
        if not (pydicom.misc.is_dicom(path) or _lacks_preamble(path)):
            return []
        return list(_planes(path, pydicom.dcmread(path, defer_size="2 KB", force=True)))


def pixels_of(planes: list[Plane]) -> list[np.ndarray]:
    """Rescaled, for planes of one file."""
    path = planes[0].path
    with _reading(path):
        file = pydicom.dcmread(path, force=True)
        syntax = file.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
        if int(file.get("NumberOfFrames") or 1) > 1 and "PerFrameFunctionalGroupsSequence" not in file:
            raise InputError(f"{path} has several frames but one position and time. Export it as classic MR images.")
        if not get_decoder(syntax).is_available:  # lossless JPEG, which ITK decodes
            return list(read_dicom_pixels(path).reshape(-1, *planes[0].shape)[[plane.frame for plane in planes]])
        frames = file.pixel_array.reshape(-1, *planes[0].shape)
        return [frames[plane.frame] * plane.rescale[0] + plane.rescale[1] for plane in planes]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (InputError, PermissionError):
            raise
        except Exception as error:  # pydicom raises many kinds on a broken file
            raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def _lacks_preamble(path: Path) -> bool:
    """Old exports begin straight with the elements of group 8."""
    with path.open("rb") as file:
        return file.read(2) == b"\x08\x00"


def _planes(path: Path, file: Dataset) -> Iterator[Plane]:
    pixels = file.get_item("PixelData", keep_deferred=True)
    if pixels is None:
        if "MR Image" in getattr(getattr(file, "file_meta", Dataset()).get("MediaStorageSOPClassUID"), "name", ""):
            raise EOFError("it has no pixel data")
        return
    deflated = "Deflated" in getattr(file.file_meta.get("TransferSyntaxUID"), "name", "")
    length, start = getattr(pixels, "length", UNDEFINED_LENGTH), getattr(pixels, "value_tell", 0)
    if length != UNDEFINED_LENGTH and not deflated and start + length > os.path.getsize(path):
        raise EOFError("it ends before its last pixel")
    if file.get("SamplesPerPixel", 1) != 1:
        return

    shared = _groups(next(iter(file.get("SharedFunctionalGroupsSequence") or ()), Dataset()))
    for index, frame in enumerate(file.get("PerFrameFunctionalGroupsSequence") or [Dataset()]):
        places = [*_groups(frame), *shared, file]

        def find(*keywords: str, places: list[Dataset] = places) -> Any:
            values = (place.get(keyword) for keyword in keywords for place in places)
            return next((value for value in values if value is not None and value != ""), None)

        orientation, position, spacing = map(find, ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing"))
        if not (orientation and position and spacing):
            continue
        image_type = {str(word).upper() for word in find("FrameType", "ImageType") or ()}
        description = str(find("SeriesDescription", "ProtocolName") or "")
        is_phase = (
            bool(image_type & {"P", "PHASE", "PHASE MAP", "VELOCITY MAP"}) or find("ComplexImageComponent") == "PHASE"
        )
        time_ms, order, height_m, weight_kg = (
            find(*TIME_KEYWORDS),
            find(*ORDER_KEYWORDS),
            find("PatientSize"),
            find("PatientWeight"),
        )
        shape, pixel_mm = (int(file.Rows), int(file.Columns)), (float(spacing[0]), float(spacing[1]))
        yield Plane(
            path,
            index,
            (str(find("PatientID")), str(find("StudyInstanceUID"))),
            str(find("SeriesInstanceUID")),
            int(find("SeriesNumber") or 0),
            description,
            (shape, tuple(round(mm, 3) for mm in pixel_mm), is_phase, str(find("Modality"))),
            np.array(orientation, float).reshape(2, 3),
            np.array(position, float).reshape(3),
            shape,
            pixel_mm,
            abs(float(find("SpacingBetweenSlices", "SliceThickness") or 0)),
            None if time_ms is None else float(time_ms),
            None if order is None else int(order),
            int(find("InstanceNumber") or 0),
            int(find("CardiacNumberOfImages") or 0) > 1,
            "LOCALIZER" in image_type or any(word in description.lower() for word in ("scout", "localiz", "survey")),
            100 * float(height_m) if height_m else None,
            float(weight_kg) if weight_kg else None,
            (float(find("RescaleSlope") or 1), float(find("RescaleIntercept") or 0)),
        )


def _groups(item: Dataset) -> list[Dataset]:
    """The standard's functional groups. Private ones repeat its keywords with other meanings."""
    return [element.value[0] for element in item if element.VR == "SQ" and not element.is_private and element.value]
