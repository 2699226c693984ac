"""What a header says of the scanner, the study and the patient."""

import re
import statistics
from datetime import date
from typing import Any

from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.io.dicom.headers import Header
from ConformalSegLib.io.dicom.stacks import Stack
from ConformalSegLib.scan import BODY_LIMITS, MAX_AGE_YEARS, SEXES, Acquisition

DAYS_A_YEAR = 365.25
YEARS_IN = {"D": 1 / DAYS_A_YEAR, "W": 7 / DAYS_A_YEAR, "M": 1 / 12, "Y": 1}
HEART_RATES_BPM = 20, 250


def acquisition_of(stack: Stack, header: Header) -> Acquisition:
    serial, study = header.text("DeviceSerialNumber"), stack.reference.study
    # Where an anonymiser gave each file its own UID, the date stands in for it.
    return Acquisition(
        scanner=_scanner(header),
        scanner_sha256=sha256_of(serial) if serial else None,
        study_sha256=sha256_of([study.patient, study.uid or study.date]) if any(study) else None,
        contrast=stack.contrast,
    )


def patient_of(stack: Stack, header: Header) -> dict[str, Any]:
    """Fields of a Scan. Scanners and anonymisers leave placeholders, such as 0, which are taken for unknown."""
    sex, study_date = header.text("PatientSex").upper(), _date(header.text("StudyDate"))
    rates = [rate for take in stack.takes if (rate := _within(take.first.heart_rate_bpm, *HEART_RATES_BPM))]
    return {
        "height_cm": _within(100 * (header.number("PatientSize") or 0), *BODY_LIMITS["height_cm"]),
        "weight_kg": _within(header.number("PatientWeight"), *BODY_LIMITS["weight_kg"]),
        "sex": sex if sex in SEXES else None,
        "age_years": _within(_age_years(header, study_date), 0, MAX_AGE_YEARS),
        "heart_rate_bpm": round(statistics.median(rates), 1) if rates else None,
        "study_date": study_date.isoformat() if study_date else None,
    }


def _scanner(header: Header) -> str | None:
    name = f"{header.text('Manufacturer')} {header.text('ManufacturerModelName')}".strip()
    tesla = header.number("MagneticFieldStrength")
    if tesla and tesla > 100:  # older GE scanners give gauss
        tesla /= 10_000
    return f"{name}, {tesla:.2g} T" if name and tesla else name or None


def _age_years(header: Header, study_date: date | None) -> float | None:
    """The stated age comes first: anonymisers keep it, and move the dates."""
    if stated := re.fullmatch(r"(\d+)([DWMY]?)", header.text("PatientAge").upper()):
        return round(int(stated[1]) * YEARS_IN[stated[2] or "Y"], 2)
    born = _date(header.text("PatientBirthDate"))
    return round((study_date - born).days / DAYS_A_YEAR, 2) if born and study_date else None


def _date(text: str) -> date | None:
    try:
        day = date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None
    return day if day.year > 1901 else None  # 1900-01-01 and earlier days stand for a removed date


def _within(value: float | None, low: float, high: float) -> float | None:
    return value if value and low <= value <= high else None
