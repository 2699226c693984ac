"""Who a scan is of, as a report prints it when asked to."""

import re

from pydicom.dataset import Dataset

from ConformalSegLib.io.dicom.headers import Header, quietly, read_header
from ConformalSegLib.scan import Scan

MAX_CHARACTERS = 80


def identity_of(scan: Scan) -> dict[str, str]:
    """By label. A scan that is not DICOM has only the name of its file."""
    with quietly():
        header = Header.of(read_header(scan.dicom_files[0][0]) if scan.dicom_files else Dataset(), {})
        return _fields(header, scan)


def _fields(header: Header, scan: Scan) -> dict[str, str]:
    fields = {
        "Patient": ", ".join(filter(None, header.text("PatientName").split("=")[0].split("^"))),
        "ID": header.text("PatientID"),
        "Born": re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", header.text("PatientBirthDate").lstrip("0")),
        "Sex": scan.sex,
        "Age": None if scan.age_years is None else f"{int(scan.age_years)}",
        "Study date": scan.study_date,
        "Study": header.text("StudyDescription"),
        "Accession": header.text("AccessionNumber"),
        "Institution": header.text("InstitutionName"),
        "Scanner": scan.acquisition.scanner,
        "Scan": None if scan.dicom_files else re.split(r"[/\\]", scan.source)[-1],
    }
    return {label: text[:MAX_CHARACTERS] for label, text in fields.items() if text}
