"""A result as DICOM objects in its scan's study."""

import io
from collections.abc import Sequence
from typing import Any

from ConformalSegLib.io.dicom import seg, structured_report
from ConformalSegLib.io.dicom.headers import quietly
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan


def dicom_files(result: Result, scans: Sequence[Scan]) -> dict[str, Any]:
    """Datasets by file name."""
    files: dict[str, Any] = {}
    with quietly():  # identifiers are copied from the source as they are, flaws and all
        sources = [seg.source_images(scan) for scan in scans]
        for number, (masks, scan, images) in enumerate(zip(result.masks, scans, sources, strict=True)):
            name = f"segmentation_{masks.prediction.phase}.dcm" if len(scans) > 1 else "segmentation.dcm"
            files[name] = seg.segmentation(result, number, scan, images)
        evidence = {image.SOPInstanceUID: image for images in sources for image in images}
        files["measurements.dcm"] = structured_report.report(result, list(files.values()), list(evidence.values()))
    for dataset in files.values():
        dataset.SpecificCharacterSet = "ISO_IR 192"
        dataset.PatientName = str(dataset.PatientName or "")  # or it would keep the source's encoding
    return files


def source_headers(scan: Scan) -> list[bytes]:
    """Files without pixels or private attributes, from which the same export can be made again."""
    headers = []
    with quietly():
        for image in seg.source_images(scan):
            image.remove_private_tags()
            image.save_as(encoded := io.BytesIO())
            headers.append(encoded.getvalue())
    return headers
