"""The attributes of a DICOM image, wherever its file keeps them."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pydicom
from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException
from pydicom.values import convert_value

from ConformalSegLib.errors import InputError
from ConformalSegLib.scan import StoredFile

PRIVATE_BLOCKS = range(0x10, 0x14)


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom both warns of and logs each harmless flaw, such as a UID with a leading zero."""
    logger, nothing = logging.getLogger("pydicom"), logging.Filter("no such logger")
    logger.addFilter(nothing)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.removeFilter(nothing)


@contextmanager
def naming_damage(file: StoredFile) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # pydicom raises many kinds on a broken file
        raise InputError(f"{file} is damaged or cut short ({error}). Copy it again.") from error


def read_header(file: StoredFile) -> Dataset:
    """All but the pixels of one of a Scan's `dicom_files`."""
    with file.open("rb") as stream:
        return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


@dataclass(frozen=True)
class Header:
    """One image's attributes. A value that is absent, empty or garbled is None.

    Decoding a value costs pydicom more than finding it, and a study repeats most of them in every file.
    So its headers share `decoded`.
    """

    elements: dict[int, Any]
    encodings: tuple[str, ...]
    decoded: dict[Any, Any]

    @classmethod
    def of(cls, dataset: Dataset, decoded: dict[Any, Any]) -> Header:
        header = cls(_elements(dataset), (), decoded)
        return replace(header, encodings=tuple(convert_encodings(header.get("SpecificCharacterSet"))))

    def with_groups(self, item: Dataset) -> Header:
        """With an item's functional groups laid over it. Private ones repeat the keywords with other meanings."""
        elements = dict(self.elements)
        for group in (item[tag] for tag in list(item.keys()) if not tag.is_private):
            if group.VR == "SQ" and group.value:
                elements.update(_elements(group.value[0]))
        return Header(elements, self.encodings, self.decoded)

    def get(self, *keywords: str) -> Any:
        """The value of the first of these attributes that has one."""
        for keyword in keywords:
            element = self.elements.get(keyword_dict[keyword])
            if element is not None and (value := self._value(element)) is not None:
                return value
        return None

    def private(self, creator: str, group: int, offset: int, vr: str) -> Any:
        for block in PRIVATE_BLOCKS:
            owner = self.elements.get(group << 16 | block)
            element = self.elements.get(group << 16 | block << 8 | offset)
            if owner is not None and element is not None and str(self._value(owner, "LO")).upper() == creator.upper():
                return self._value(element, vr)
        return None

    def text(self, *keywords: str) -> str:
        value = self.get(*keywords)
        return "" if value is None else str(value).strip()

    def words(self, *keywords: str) -> tuple[str, ...]:
        return tuple(str(word).strip().upper() for word in _several(self.get(*keywords)))

    def numbers(self, *keywords: str) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, _several(self.get(*keywords))))
        except (TypeError, ValueError):
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def number(self, *keywords: str) -> float | None:
        return next(iter(self.numbers(*keywords)), None)

    def count(self, *keywords: str) -> int:
        """A whole number, or 0."""
        return int(self.number(*keywords) or 0)

    def _value(self, element: Any, vr: str | None = None) -> Any:
        if not isinstance(element, RawDataElement):
            return None if element.is_empty else element.value
        key = int(element.tag), element.VR, element.value, element.is_little_endian, self.encodings
        if key not in self.decoded:
            self.decoded[key] = self._decode(element, vr)
        return self.decoded[key]

    def _decode(self, element: RawDataElement, vr: str | None) -> Any:
        stated = None if element.VR == "UN" else element.VR
        try:
            value = convert_value(stated or vr or dictionary_VR(element.tag), element, list(self.encodings))
        except (ValueError, OverflowError, BytesLengthException):
            return None
        return None if value is None or value == "" else value


def _elements(dataset: Dataset) -> dict[int, Any]:
    return {int(tag): element for tag, element in dataset.items()}


def _several(value: Any) -> Any:
    if value is None:
        return ()
    return value if isinstance(value, MutableSequence) else (value,)
