"""The images in DICOM files, by their headers: one Plane for each classic file or enhanced frame."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import UID

from ConformalSegLib.io.dicom.files import File, is_broken_link
from ConformalSegLib.io.dicom.headers import Header, naming_damage
from ConformalSegLib.io.dicom.technique import PHILIPS, Technique, technique_of

PREAMBLE_BYTES = 128
PRIVATE_KIND = "private DICOM"
SHORT_WORD = 3  # letters


class Study(NamedTuple):
    patient: str
    uid: str
    date: str


class Series(NamedTuple):
    number: int
    name: str  # its description, without the patient's name, number or date of birth
    uid: str


class Timing(NamedTuple):
    """What may tell a slice's frames apart."""

    trigger_ms: float | None
    percent: float | None
    position: float | None
    content_time: str
    instance: int
    frame: int  # within the file


class Promise(NamedTuple):
    """What a header says that its series holds; 0 where it does not say."""

    frames: int
    slices: int
    images: int


@dataclass(frozen=True)
class Lattice:
    """The directions and distances between an image's pixels."""

    orientation: tuple[float, ...]  # along a row, then down a column
    pixel_mm: tuple[float, ...]  # between rows, between columns

    @cached_property
    def steps_mm(self) -> np.ndarray:
        """From a pixel to the next row, and to the next column."""
        return np.reshape(self.orientation, (2, 3))[::-1] * np.reshape(self.pixel_mm, (2, 1))

    @cached_property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return normal / (np.linalg.norm(normal) or 1)

    def in_pixels(self, vectors_mm: np.ndarray) -> np.ndarray:
        """As rows and columns."""
        return vectors_mm @ self.steps_mm.T / np.square(self.pixel_mm)

    def degrees_to(self, direction: np.ndarray) -> float:
        """Between the normal and a unit vector, whichever way each points."""
        return float(np.degrees(np.arccos(min(abs(self.normal @ direction), 1))))


@dataclass(frozen=True, eq=False)
class Plane:
    file: File
    study: Study
    series: Series
    technique: Technique
    lattice: Lattice
    position: np.ndarray
    shape: tuple[int, int]
    thickness_mm: float
    spacing_mm: float  # between slices, as stated
    timing: Timing
    acquired: str  # date and time, which sort as text
    acquisition: int
    promise: Promise
    heart_rate_bpm: float | None
    rescale: tuple[float, float]  # slope and intercept
    is_inverted: bool

    @property
    def centre(self) -> np.ndarray:
        return self.position + (np.subtract(self.shape, 1) / 2) @ self.lattice.steps_mm


def planes_in(files: Iterable[File]) -> tuple[list[Plane], Counter[str]]:
    """The greyscale images that have a place in the patient, and the other files counted by their kind."""
    planes, others = planes_as_stated(files)
    return _without_random_uids(planes), others


def planes_as_stated(files: Iterable[File]) -> tuple[list[Plane], Counter[str]]:
    """With the UIDs that their headers give."""
    planes: list[Plane] = []
    others: Counter[str] = Counter()
    decoded: dict[Any, Any] = {}
    for file in sorted(files, key=str):
        if is_broken_link(file):
            others["broken link"] += 1
            continue
        with naming_damage(file), file.open("rb") as stream:
            if not _is_dicom(stream):
                others[_kind_by_name(file)] += 1
                continue
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            found = _planes(file, dataset, Header.of(dataset, decoded))
            planes += found
            if not found:
                others[_kind_by_class(dataset)] += 1
    return planes, others


def _is_dicom(stream: IO[bytes]) -> bool:
    """Old exports have no preamble, and begin straight with the elements of group 2 or 8."""
    start = stream.read(PREAMBLE_BYTES + 4)
    stream.seek(0)
    return start[PREAMBLE_BYTES:] == b"DICM" or start[:2] == b"\x08\x00" or start[:6] == b"\x02\x00\x00\x00UL"


def _kind_by_name(file: File) -> str:
    """Only the suffix is told, as a name may be the patient's."""
    suffix = PurePosixPath(file.name.lower().removesuffix(".gz")).suffix
    return suffix if re.fullmatch(r"\.[a-z]{2,4}", suffix) else "not DICOM"


def _kind_by_class(dataset: Dataset) -> str:
    kind = UID(str(dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID") or ""))
    return kind.name.removesuffix(" Storage") if kind.keyword else PRIVATE_KIND


def _planes(file: File, dataset: Dataset, header: Header) -> list[Plane]:
    kind = _kind_by_class(dataset)
    if "Image" not in kind and kind != PRIVATE_KIND:
        return []
    if not header.count("Columns"):
        if "MR Image" in kind or not dataset:
            raise EOFError("it has no pixel data")
        return []
    if header.count("SamplesPerPixel") > 1 or header.text("PhotometricInterpretation") == "PALETTE COLOR":
        return []
    for shared in dataset.get("SharedFunctionalGroupsSequence") or ():
        header = header.with_groups(shared)
    frames = [header.with_groups(item) for item in dataset.get("PerFrameFunctionalGroupsSequence") or ()]
    if frames and len(frames) < header.count("NumberOfFrames"):
        raise EOFError("it describes fewer frames than it holds")
    planes = (_plane(file, index, frame) for index, frame in enumerate(frames or [header]))
    return [plane for plane in planes if plane]


def _plane(file: File, frame: int, header: Header) -> Plane | None:
    orientation, position = header.numbers("ImageOrientationPatient"), header.numbers("ImagePositionPatient")
    pixel_mm = header.numbers("PixelSpacing")
    if (len(orientation), len(position), len(pixel_mm)) != (6, 3, 2) or min(pixel_mm) <= 0:
        return None
    beat_ms = header.number("NominalInterval", "RRIntervalTimeNominal", "CardiacRRIntervalSpecified")
    return Plane(
        file=file,
        study=Study(header.text("PatientID", "PatientName"), header.text("StudyInstanceUID"), header.text("StudyDate")),
        series=Series(header.count("SeriesNumber"), _series_name(header), header.text("SeriesInstanceUID")),
        technique=technique_of(header),
        lattice=Lattice(orientation, pixel_mm),
        position=np.array(position),
        shape=(header.count("Rows"), header.count("Columns")),
        thickness_mm=abs(header.number("SliceThickness") or 0),
        spacing_mm=abs(header.number("SpacingBetweenSlices", "SliceThickness") or 0),
        timing=Timing(
            trigger_ms=header.number("NominalCardiacTriggerDelayTime", "TriggerTime", "ActualCardiacTriggerDelayTime"),
            percent=header.number("NominalPercentageOfCardiacPhase"),
            position=header.number("TemporalPositionIndex", "TemporalPositionIdentifier"),
            content_time=header.text("FrameReferenceDateTime", "ContentTime"),
            instance=header.count("InstanceNumber"),
            frame=frame,
        ),
        acquired=_acquired(header),
        acquisition=header.count("AcquisitionNumber"),
        promise=_promise(header),
        heart_rate_bpm=header.number("HeartRate") or (60_000 / beat_ms if beat_ms else None),
        rescale=(header.number("RescaleSlope") or 1, header.number("RescaleIntercept") or 0),
        is_inverted=header.text("PhotometricInterpretation") == "MONOCHROME1",
    )


def _series_name(header: Header) -> str:
    """A short word is removed only where it stands alone, since it may be part of another by chance."""
    name = header.text("SeriesDescription", "ProtocolName")
    person, number = header.text("PatientName"), header.text("PatientID")
    words = {*re.split(r"[\^=,\s]+", person), *re.findall(r"[^\W\d_]+", person), header.text("PatientBirthDate")}
    words |= {number, *re.findall(r"[1-9]\d{3,}", number)}
    for word in sorted(words, key=lambda word: (-len(word), word)):
        if len(word) > 1 and word.casefold() in name.casefold():
            alone = rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])"
            name = re.sub(alone if len(word) <= SHORT_WORD else re.escape(word), "*", name, flags=re.IGNORECASE)
    return name


def _acquired(header: Header) -> str:
    if moment := header.text("FrameAcquisitionDateTime", "AcquisitionDateTime"):
        return moment
    day = header.text("AcquisitionDate", "SeriesDate", "ContentDate", "StudyDate")
    time = header.text("AcquisitionTime", "SeriesTime", "ContentTime").replace(":", "")
    return f"{day:0>8}{time}" if time else ""


def _promise(header: Header) -> Promise:
    philips_frames, philips_slices = (header.private(PHILIPS, 0x2001, offset, "SL") for offset in (0x17, 0x18))
    return Promise(
        frames=header.count("CardiacNumberOfImages") or _whole(philips_frames),
        slices=_whole(philips_slices) or header.count("NumberOfSlices", "InStackPositionNumber"),
        images=header.count("ImagesInAcquisition"),
    )


def _whole(value: Any) -> int:
    return value if isinstance(value, int) else 0


def _without_random_uids(planes: list[Plane]) -> list[Plane]:
    """Some anonymisers make new UIDs for each file. One that a single slice or image has to itself tells nothing."""
    places, images = defaultdict(set), defaultdict(set)
    for plane in planes:
        places[plane.study].add(plane.position.tobytes())
        images[plane.series].add((plane.position.tobytes(), plane.timing))
    for index, plane in enumerate(planes):
        study = plane.study if len(places[plane.study]) > 1 else plane.study._replace(uid="")
        series = plane.series if len(images[plane.series]) > 1 else plane.series._replace(uid="")
        if (study, series) != (plane.study, plane.series):
            planes[index] = replace(plane, study=study, series=series)
    return planes
