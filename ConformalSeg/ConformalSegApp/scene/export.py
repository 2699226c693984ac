"""A reading as DICOM, tied to the files that its scan came from."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from ConformalSegApp.scene import dicom_database
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.scans import dicom_folder
from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.io.results import write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.scan import Grid, Scan


def knows_files(reading: Reading) -> bool:
    return bool(_readers(reading, None))


def export_dicom(reading: Reading, out: str | os.PathLike[str], source: str | os.PathLike[str] | None) -> None:
    """Only files with the very voxels that were measured are referred to, so no other patient can get the result."""
    reading.require_current()
    stored, readers = reading.stored, _readers(reading, source)
    if not readers:
        raise InputError(_("Give the DICOM folder that this scan came from."))
    if not np.isclose(stored.grid.voxel_ml, stored.scans[0].grid.voxel_ml, rtol=1e-4):
        raise InputError(_("This scan was measured under a transform that scales it, unlike its DICOM files."))
    scans = []
    for measured, frames in zip(stored.scans, itertools.tee(_frames(readers), len(stored.scans)), strict=True):
        same = (
            each
            for each in frames
            if np.array_equal(_moved(measured.voxels.astype(np.float32), stored.grid, each.grid), each.voxels)
        )
        if (scan := next(same, None)) is None:
            text = _("{source} does not hold this scan. Choose the DICOM folder that it came from.")
            raise InputError(text.format(source=source or _("Its DICOM study")))
        scans.append(scan)

    volumes = [_on(scan.grid, each, stored.grid) for scan, each in zip(scans, stored.prediction.volumes, strict=True)]
    prediction: Prediction | CinePrediction = volumes[0]
    if isinstance(stored.prediction, CinePrediction):
        cycle = stored.cycle and replace(stored.cycle, classes=_moved(stored.cycle.classes, stored.grid, scans[0].grid))
        prediction = replace(stored.prediction, volumes=tuple(volumes), cycle=cycle)
    write_result(reading.controls.bounds(stored.model, prediction), out, *scans, dicom=True)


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


def _moved(array: np.ndarray, own: Grid, grid: Grid) -> np.ndarray:
    """A volume, or several, in the other grid's axis order; empty if the grids differ."""
    if array.ndim > 3:
        return np.array([_moved(each, own, grid) for each in array])
    return np.empty(0) if (moved := placed(array, own, grid)) is None else moved


def _on(grid: Grid, prediction: Prediction, own: Grid) -> Prediction:
    arrays = (_moved(each, own, grid) for each in (prediction.classes, prediction.log_odds, prediction.uncertainty))
    return Prediction.assemble(prediction.summary(), grid, *arrays)
