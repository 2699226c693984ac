"""The estimate and its lower and upper masks as one DICOM Segmentation."""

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
from ConformalSegLib.result import Masks, Result
from ConformalSegLib.scan import Scan

EQUIPMENT: dict[str, Any] = {
    "manufacturer": "ConformalSeg",
    "manufacturer_model_name": "ConformalSeg",
    "software_versions": __version__,
}
# They must be present in what we write, if only empty, and anonymisers delete or garble them.
COPIED = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime".split()  # noqa: SIM905
FIRST_SERIES = 9001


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
    return images


def segmentation(result: Result, masks: Masks, scan: Scan, images: list[Dataset], number: int) -> hd.seg.Segmentation:
    """Structure n's estimate is segment n. The bounds follow, as segments of their own, since they overlap."""
    names, phase = result.model.structure_names, masks.prediction.phase or ""
    marked = "estimate" if result.applicable else "estimate, NOT APPLICABLE"
    layers = [(name, marked, masks.prediction.classes == n + 1, palette.colour_of(n)) for n, name in enumerate(names)]
    for name in masks.lower:
        layers += [(name, "lower", masks.lower[name], palette.LOWER), (name, "upper", masks.upper[name], palette.UPPER)]

    algorithm = hd.AlgorithmIdentificationSequence("ConformalSeg", codes.cid7162.ArtificialIntelligence, __version__)
    segments = []
    for index, (name, kind, _voxels, colour) in enumerate(layers, 1):
        category, type_ = structure_codes(result.model.anatomy, name)
        display = hd.color.CIELabColor.from_rgb(*colour)
        segment = hd.seg.SegmentDescription(
            index, f"{name[:36]} {kind}", category, type_, "AUTOMATIC", algorithm, display_color=display
        )
        promise = f"{wording.bounds_name(result)} at leniency {percent(result.leniency)}"
        segment.SegmentDescription = (
            promise if kind in ("lower", "upper") else (wording.verdict(result) or "Estimate")[:1024]
        )
        segments.append(segment)

    grid = scan.grid
    geometry: dict[str, Any] = {}
    homes = {(image.SeriesInstanceUID, image.FrameOfReferenceUID) for image in images}
    # highdicom ties frames to their source images only within one series of single-frame files.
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
        np.stack([layer[2] for layer in layers], -1),
        "BINARY",
        segments,
        series_instance_uid=hd.UID(),
        series_number=FIRST_SERIES + number,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        device_serial_number=result.model.sha256[:16],
        series_description=" ".join(
            f"ConformalSeg {phase} {'masks' if result.applicable else 'NOT APPLICABLE'}".split()
        ),
        content_description="Research software, not a medical device",
        content_label="CONFORMALSEG",
        pixel_measures=hd.PixelMeasuresSequence(pixel_mm, step_mm, step_mm),
        omit_empty_frames=False,
        **EQUIPMENT,
        **geometry,
    )
