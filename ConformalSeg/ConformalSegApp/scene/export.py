"""A reading as DICOM, tied to the files that its scan came from."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.io.results import write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.scan import Grid, Scan


def export_dicom(reading: Reading, out: str | os.PathLike[str], source: str | os.PathLike[str]) -> None:
    """Only files with the very voxels that were measured are referred to, so no other patient can get the result."""
    stored = reading.stored
    if not np.isclose(stored.grid.voxel_ml, stored.scans[0].grid.voxel_ml, rtol=1e-4):
        raise InputError(_("This scan was measured under a transform that scales it, unlike its DICOM files."))
    frames = [
        frame
        for scan in _stacks(source)
        for frame in (map(scan.frame, range(len(scan.voxels))) if scan.is_cine else [scan])
    ]
    scans = []
    for measured in stored.scans:
        same = (
            each
            for each in frames
            if np.array_equal(_moved(measured.voxels.astype(np.float32), stored.grid, each.grid), each.voxels)
        )
        if (scan := next(same, None)) is None:
            raise InputError(
                _("{source} does not hold this scan. Choose the DICOM folder that it came from.").format(source=source)
            )
        scans.append(scan)

    volumes = [_on(scan.grid, each, stored.grid) for scan, each in zip(scans, stored.prediction.volumes, strict=True)]
    prediction: Prediction | CinePrediction = volumes[0]
    if isinstance(stored.prediction, CinePrediction):
        cycle = stored.cycle and replace(stored.cycle, classes=_moved(stored.cycle.classes, stored.grid, scans[0].grid))
        prediction = replace(stored.prediction, volumes=tuple(volumes), cycle=cycle)
    result = stored.model.bounds(prediction, reading.result.confidence, reading.result.leniency)
    write_result(result, out, *scans, title=reading.title, dicom=True)


def _stacks(source: str | os.PathLike[str]) -> Iterator[Scan]:
    try:
        yield read_scan(source)
    except SeveralStacks as several:
        for number in range(1, len(several.choices) + 1):
            with contextlib.suppress(InputError):
                yield read_scan(source, number)


def _moved(array: np.ndarray, own: Grid, grid: Grid) -> np.ndarray:
    """A volume, or several, in the other grid's axis order; empty if the grids differ."""
    if array.ndim > 3:
        return np.array([_moved(each, own, grid) for each in array])
    return np.empty(0) if (moved := placed(array, own, grid)) is None else moved


def _on(grid: Grid, prediction: Prediction, own: Grid) -> Prediction:
    arrays = (_moved(each, own, grid) for each in (prediction.classes, prediction.log_odds, prediction.uncertainty))
    return Prediction.assemble(prediction.summary(), grid, *arrays)
