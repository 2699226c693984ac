"""A result as a folder of files. It is whole exactly when its result.json exists."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json, write_json
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.result_json import FORMAT, result_json
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Grid, Scan

RESULT, REPORT, UNFINISHED = "result.json", "report.html", ".unfinished.json"
STAGE = ".writing-"


def shown_volumes(result: Result, scans: Sequence[Scan]) -> list[Scan]:
    """The volume behind each of `result.masks`, from the scan, the pair or the cine that was predicted."""
    if result.cycle and scans[0].is_cine:
        return [scans[0].frame(frame - 1) for frame in result.cycle.frames.values()]
    return list(scans)


def write_result(
    result: Result,
    out: str | os.PathLike[str],
    *scans: Scan,
    title: str = "",
    dicom: bool = False,
    inputs_sha256: str | None = None,
) -> None:
    """Replace an earlier result in `out`, with the masks that this one lacks, and touch no other file.

    With `dicom`, a SEG for each volume and a structured report are added. They carry the patient's identity.
    """
    from ConformalSegLib.io.images import write_image
    from ConformalSegLib.reports.report import report_html

    out, shown = Path(out), shown_volumes(result, scans)
    images = {name: (voxels, grid) for name, voxels, grid in _images(result)}
    exports = {}
    if dicom:
        from ConformalSegLib.io.dicom.export import dicom_files

        exports = dicom_files(result, shown)
    names, earlier = [*images, *exports, REPORT], _earlier_files(out)
    if foreign := [name for name in names if name not in earlier and (out / name).exists()]:
        raise InputError(f"{out / foreign[0]} exists and is not part of an earlier result. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    for abandoned in out.glob(f"{STAGE}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=STAGE, dir=out) as temporary:
        stage = Path(temporary)
        for name, (voxels, grid) in images.items():
            (stage / name).parent.mkdir(exist_ok=True)
            write_image(stage / name, voxels, grid)
        for name, dataset in exports.items():
            dataset.save_as(stage / name, enforce_file_format=True)
        (stage / REPORT).write_text(report_html(result, shown, title or Path(scans[0].source).name), "utf-8")
        write_json(stage / RESULT, result_json(result) | {"inputs_sha256": inputs_sha256, "files": names})
        write_json(stage / UNFINISHED, {"files": sorted({*earlier, *names})})

        (stage / UNFINISHED).replace(out / UNFINISHED)
        for name in (RESULT, *earlier):
            (out / name).unlink(missing_ok=True)
        for name in (*names, RESULT):
            (out / name).parent.mkdir(exist_ok=True)
            (stage / name).replace(out / name)
        (out / UNFINISHED).unlink()


def stored_result(out: Path) -> dict[str, Any] | None:
    """The content of result.json, in the format that it was written in, if the result is whole."""
    with contextlib.suppress(InputError), parsing(out):
        content = read_json(out / RESULT)
        if content["format"] <= FORMAT and all((out / name).is_file() for name in content["files"]):
            return content
    return None


def withdraw_result(out: Path) -> None:
    """Mark a result as no longer whole. Its files stay until a new one replaces them."""
    if stored_result(out):
        (out / RESULT).replace(out / UNFINISHED)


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
        if masks.prediction.agreement is not None:
            yield f"{folder}uncertainty.nii.gz", masks.prediction.uncertainty, grid
