"""The attributes of a DICOM image, wherever its file keeps them."""

from dataclasses import dataclass
from typing import Any

import pydicom
from pydicom.dataset import Dataset

from ConformalSegLib.scan import StoredFile


def read_header(file: StoredFile) -> Dataset:
    """All but the pixels of one of a Scan's `dicom_files`."""
    with file.open("rb") as stream:
        return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


@dataclass(frozen=True)
class Header:
    places: list[Dataset]

    def get(self, *keywords: str) -> Any:
        values = (place.get(keyword) for keyword in keywords for place in self.places)
        return next((value for value in values if value is not None and value != ""), None)

    def text(self, *keywords: str) -> str:
        return str(self.get(*keywords) or "").strip()

    def number(self, *keywords: str) -> float | None:
        try:
            return float(self.get(*keywords))
        except (TypeError, ValueError):
            return None
