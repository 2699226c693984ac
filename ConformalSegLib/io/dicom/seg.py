"""The estimate, its lower and upper masks and a reader's corrections as one DICOM Segmentation."""

import re
from dataclasses import dataclass
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.valuerep import DA, TM

from ConformalSegLib import __version__
from ConformalSegLib.anatomy.codes import structure_codes
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.headers import read_header
from ConformalSegLib.reports import palette, wording
from ConformalSegLib.reports.wording import percent
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan

EQUIPMENT: dict[str, Any] = {
    "manufacturer": "ConformalSeg",
    "manufacturer_model_name": "ConformalSeg",
    "software_versions": __version__,
}
# They must be present in what we write, if only empty, and anonymisers delete or garble them.
COPIED = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime".split()  # noqa: SIM905
SHARED_BY_SOURCES = "SeriesInstanceUID", "FrameOfReferenceUID", "Rows", "Columns", "ImageOrientationPatient"
FIRST_SERIES = 9001
NOT_APPLICABLE = "NOT APPLICABLE"


def _is_valid(keyword: str, value: Any) -> bool:
    parsers: dict[str, Any] = {
        "PatientBirthDate": DA,
        "StudyDate": DA,
        "StudyTime": TM,
        "PatientSex": hd.PatientSexValues,
    }
    try:
        return bool(value and parsers.get(keyword, str)(value))
    except ValueError:
        return False


def source_images(scan: Scan) -> list[Dataset]:
    """The headers of a volume's files, in the order of its slices."""
    if not scan.dicom_files:
        raise InputError(f"{scan.source} is not DICOM, so there is no study to export into.")
    images: list[Dataset] = [read_header(path) for path in dict.fromkeys(scan.dicom_files[0])]
    for image in images:
        for keyword in COPIED:
            if not _is_valid(keyword, image.get(keyword)):
                setattr(image, keyword, None)
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"):
            if not image.get(keyword):
                raise InputError(f"{scan.source} has no {keyword}, which an export must refer to.")
    if len({image.StudyInstanceUID for image in images}) > 1:
        raise InputError(
            f"{scan.source} has another StudyInstanceUID in each file, so there is no study to export into. "
            "Anonymise it again with the UIDs kept consistent, or leave out the DICOM export."
        )
    return images


@dataclass(frozen=True, eq=False)
class Layer:
    """One segment: a structure's estimate, one of its bounds, or the reader's mask of it."""

    structure: str
    kind: str
    voxels: np.ndarray
    colour: palette.Colour
    description: str
    algorithm_type: str = "AUTOMATIC"


def mark_of(result: Result) -> str:
    """What labels must say if the final numbers are not to be relied on."""
    if result.review and result.review.status == "rejected":
        return "REJECTED"
    return "" if result.applicable or (result.review and result.review.changed) else NOT_APPLICABLE


def person_name(result: Result) -> str | None:
    """Of whoever signed. It is all one family name, since its parts are not known."""
    reader = result.review and result.review.actions.reader
    return re.sub(r"[\\^=]", " ", reader)[:63] + "^" if reader else None


def layers_of(result: Result, volume: int) -> list[Layer]:
    """Structure n's final mask is segment n. If that is the reader's, the estimates follow. Bounds come last."""
    masks, names, layers = result.masks[volume], result.model.structure_names, []
    if result.review and result.review.changed:
        kind, final = f"by the reader, {mark_of(result)}".strip(", "), result.final_classes[volume]
        layers += [
            Layer(name, kind, final == n + 1, palette.colour_of(n), wording.whose(result), "SEMIAUTOMATIC")
            for n, name in enumerate(names)
        ]
    kind = f"estimate, {mark_of(result) if result.applicable else NOT_APPLICABLE}".strip(", ")
    about = "The model's estimate, before the reader's changes" if layers else result.review and wording.whose(result)
    for n, name in enumerate(names):
        colour = palette.ESTIMATE if len(layers) >= len(names) else palette.colour_of(n)
        description = wording.verdict(result) or about or "Estimate"
        layers.append(Layer(name, kind, masks.prediction.classes == n + 1, colour, description))
    promise = f"{wording.bounds_name(result)} at leniency {percent(result.leniency)}"
    for name in masks.lower:
        layers.append(Layer(name, "lower", masks.lower[name], palette.LOWER, promise))
        layers.append(Layer(name, "upper", masks.upper[name], palette.UPPER, promise))
    return layers


def segmentation(result: Result, volume: int, scan: Scan, images: list[Dataset]) -> hd.seg.Segmentation:
    """Of the result's volume at this place. The bounds are segments of their own, since they overlap."""
    layers, phase = layers_of(result, volume), result.masks[volume].prediction.phase or ""
    algorithm = hd.AlgorithmIdentificationSequence("ConformalSeg", codes.cid7162.ArtificialIntelligence, __version__)
    segments = []
    for index, layer in enumerate(layers, 1):
        category, type_ = structure_codes(result.model.anatomy, layer.structure)
        label, display = f"{layer.structure[:36]} {layer.kind}", hd.color.CIELabColor.from_rgb(*layer.colour)
        segment = hd.seg.SegmentDescription(
            index, label, category, type_, layer.algorithm_type, algorithm, display_color=display
        )
        segment.SegmentDescription = layer.description[:1024]
        segments.append(segment)

    grid = scan.grid
    geometry: dict[str, Any] = {}
    homes = {tuple(str(image.get(keyword)) for keyword in SHARED_BY_SOURCES) for image in images}
    # highdicom ties frames to their source images only within one series of single-frame files on one grid.
    if len(images) != grid.shape[0] or "NumberOfFrames" in images[0] or len(homes) > 1:
        geometry = {
            "plane_positions": [
                hd.PlanePositionSequence("PATIENT", (grid.affine @ (0, 0, k, 1))[:3].tolist())
                for k in range(grid.shape[0])
            ],
            "plane_orientation": hd.PlaneOrientationSequence("PATIENT", grid.direction[:, :2].T.ravel().tolist()),
            "further_source_images": images[1:] or None,
        }
    step_mm, *pixel_mm = grid.spacing_mm.tolist()
    return hd.seg.Segmentation(
        images[:1] if geometry else images,
        np.stack([layer.voxels for layer in layers], -1),
        "BINARY",
        segments,
        series_instance_uid=hd.UID(),
        series_number=FIRST_SERIES + volume,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        device_serial_number=result.model.sha256[:16],
        series_description=" ".join(f"ConformalSeg {phase} {mark_of(result) or 'masks'}".split()),
        content_description="Research software, not a medical device",
        content_creator_name=person_name(result),
        content_label="CONFORMALSEG",
        pixel_measures=hd.PixelMeasuresSequence(pixel_mm, step_mm, step_mm),
        omit_empty_frames=False,
        **EQUIPMENT,
        **geometry,
    )
