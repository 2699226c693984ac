"""A reading as files, tied to the DICOM files that its scan came from."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from ConformalSegApp.scene import dicom_database
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.regrid import moved, regridded
from ConformalSegApp.scene.scans import TYPED_FACTS, dicom_folder
from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.results import write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.scan import Scan


def knows_files(reading: Reading) -> bool:
    return bool(_readers(reading, None))


def export_dicom(reading: Reading, out: str | os.PathLike[str], source: str | os.PathLike[str] | None) -> None:
    scans = _dicom_scans(reading, source)
    write_result(result_on(reading, scans), out, *scans, dicom=True)


def save(reading: Reading, out: str | os.PathLike[str], with_identity: bool) -> None:
    scans = _dicom_scans(reading, None) if with_identity and knows_files(reading) else reading.stored.scans
    reading.require_current()
    result = reading.result if scans is reading.stored.scans else result_on(reading, scans)
    write_result(result, out, *scans, identity=with_identity)


def identity(reading: Reading) -> dict[str, str]:
    """The patient, the study and the scanner, as a report prints them."""
    from ConformalSegLib.io.dicom.identity import identity_of

    scan = reading.stored.scans[0]
    files = _dicom_scans(reading, None)[0].dicom_files if knows_files(reading) else ()
    return identity_of(replace(scan, dicom_files=files))


def result_on(reading: Reading, scans: Sequence[Scan]) -> Result:
    """The result with its review, on the grids of the scans as their files have them."""
    stored = reading.stored
    if not np.isclose(stored.grid.voxel_ml, stored.scans[0].grid.voxel_ml, rtol=1e-4):
        raise InputError(_("This scan was measured under a transform that scales it, unlike its files."))
    own, grids = [stored.grid] * len(scans), [scan.grid for scan in scans]
    prediction, review = regridded(stored.prediction, reading.review, own, grids)
    return reviewed(reading.controls.bounds(stored.model, prediction), review)


def is_measured(reading: Reading, place: int, scan: Scan) -> bool:
    """Whether a volume from a file has the very voxels that were measured at this place of the result."""
    stored = reading.stored
    measured = moved(stored.scans[place].voxels.astype(np.float32), stored.grid, scan.grid)
    return np.array_equal(measured, scan.voxels.astype(np.float32))


def with_facts_of(reading: Reading, scan: Scan) -> Scan:
    """With what the reader may have typed of the patient."""
    return replace(scan, **{name: getattr(reading.stored.scans[0], name) for name in TYPED_FACTS})


def _dicom_scans(reading: Reading, source: str | os.PathLike[str] | None) -> list[Scan]:
    """Only files with the very voxels that were measured are referred to, so no other patient can get the result."""
    reading.require_current()
    stored, readers = reading.stored, _readers(reading, source)
    if not readers:
        raise InputError(_("Give the DICOM folder that this scan came from."))
    scans = []
    for place, frames in enumerate(itertools.tee(_frames(readers), len(stored.scans))):
        same = (each for each in frames if is_measured(reading, place, each))
        if (scan := next(same, None)) is None:
            text = _("{source} does not hold this scan. Choose the DICOM folder that it came from.")
            raise InputError(text.format(source=source or _("Its DICOM study")))
        scans.append(with_facts_of(reading, scan))
    return scans


def _readers(reading: Reading, source: str | os.PathLike[str] | None) -> list[Callable[[int | None], Scan]]:
    """For each place that the scan may have come from, a function from a stack's number to the stack."""
    if source:
        return [functools.partial(read_scan, source)]
    readers: list[Callable[[int | None], Scan]] = []
    for volume in filter(None, reading.sources):
        if folder := dicom_folder(volume):
            readers.append(functools.partial(read_scan, folder))
        elif files := dicom_database.source_files(volume):
            readers.append(functools.partial(dicom_database.read_stack, files))
    return readers


def _frames(readers: list[Callable[[int | None], Scan]]) -> Iterator[Scan]:
    for read in readers:
        for scan in _stacks(read):
            yield from map(scan.frame, range(len(scan.voxels))) if scan.is_cine else [scan]


def _stacks(read: Callable[[int | None], Scan]) -> Iterator[Scan]:
    """The likeliest first. No stack has the number 0, so asking for it lists them all."""
    try:
        yield read(0)
    except SeveralStacks as several:
        for number in range(1, len(several.choices) + 1):
            with contextlib.suppress(InputError):
                yield read(number)
