"""A result as a folder of files. It is whole exactly when its result.json exists."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.files import parsing, read_json, write_json
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Grid, Scan

RESULT, REPORT, UNFINISHED = "result.json", "report.html", ".unfinished.json"


def shown_volumes(result: Result, scans: Sequence[Scan]) -> list[Scan]:
    """The volume behind each of `result.masks`, from the scan, the pair or the cine that was predicted."""
    if result.cycle and scans[0].is_cine:
        return [scans[0].frame(frame - 1) for frame in result.cycle.frames.values()]
    return list(scans)


def write_result(result: Result, out: str | os.PathLike[str], *scans: Scan, title: str = "") -> None:
    """Replace an earlier result in `out`, with the masks that this one lacks, and touch no other file."""
    from ConformalSegLib.io.images import write_image
    from ConformalSegLib.report import report_html

    out, images = Path(out), {name: (voxels, grid) for name, voxels, grid in _images(result)}
    names = [*images, REPORT]
    earlier = _earlier_files(out)
    if foreign := [name for name in names if name not in earlier and (out / name).exists()]:
        raise InputError(f"{out / foreign[0]} exists and is not part of an earlier result. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=out) as temporary:
        stage = Path(temporary)
        for name, (voxels, grid) in images.items():
            (stage / name).parent.mkdir(exist_ok=True)
            write_image(stage / name, voxels, grid)
        page = report_html(result, shown_volumes(result, scans), title or Path(scans[0].source).name)
        (stage / REPORT).write_text(page, "utf-8")
        write_json(stage / RESULT, result.to_json() | {"files": names})

        write_json(out / UNFINISHED, {"files": sorted({*earlier, *names})})
        for name in (RESULT, *earlier):
            (out / name).unlink(missing_ok=True)
        for name in (*names, RESULT):
            (out / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(out / name)
        (out / UNFINISHED).unlink()


def remove_result(out: Path) -> None:
    for name in (RESULT, *_earlier_files(out), UNFINISHED):
        (out / name).unlink(missing_ok=True)


def _earlier_files(out: Path) -> list[str]:
    for record in (out / UNFINISHED, out / RESULT):
        if record.exists():
            try:
                with parsing(record):
                    return [
                        name for name in read_json(record)["files"] if out.resolve() in (out / name).resolve().parents
                    ]
            except InputError as error:
                raise InputError(f"{record} exists and is not a ConformalSeg result. Choose another folder.") from error
    return []


def _images(result: Result) -> Iterator[tuple[str, np.ndarray, Grid]]:
    if result.cycle:
        yield "segmentation.nii.gz", result.model.labels_of(result.cycle.classes), result.masks[0].prediction.grid
    for masks in result.masks:
        folder, grid = f"{masks.prediction.phase}/" if len(result.masks) > 1 else "", masks.prediction.grid
        yield f"{folder}segmentation.nii.gz", masks.segmentation, grid
        for name in masks.lower:
            yield f"{folder}{name}_lower.nii.gz", masks.lower[name].view(np.uint8), grid
            yield f"{folder}{name}_upper.nii.gz", masks.upper[name].view(np.uint8), grid
        yield f"{folder}uncertainty.nii.gz", masks.prediction.uncertainty, grid
