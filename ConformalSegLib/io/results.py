"""A result as a folder of files. It is whole exactly when its result.json exists."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json
from ConformalSegLib.basics.outputs import Output
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.earlier_releases import unchanged_in_result
from ConformalSegLib.io.result_json import FORMAT, result_json
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Grid, Scan

RESULT, REPORT, UNFINISHED = "result.json", "report.html", ".unfinished.json"
REVIEW = "review"  # a key of result.json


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
    """Write the masks, the report and result.json. An earlier result is replaced, and no other file is touched.

    Args:
        result: As `Model.bounds` gives it.
        out: A folder, which is made if need be.
        scans: The scan or the cine that was predicted, or the two scans of a pair.
        title: For the report. Without one it names no file and no patient.
        dicom: Adds a SEG for each volume and a structured report. They carry the patient's identity.
        inputs_sha256: Is stored, so that `batch` can see what is up to date.

    Raises:
        InputError: If a file of the user's is in the way, or the earlier result was changed or reviewed.
    """
    from ConformalSegLib.io.images import write_image
    from ConformalSegLib.reports.report import report_html

    out, shown = Path(out), shown_volumes(result, scans)
    _require_unreviewed(out)
    images = {name: (voxels, grid) for name, voxels, grid in _images(result)}
    exports = {}
    if dicom:
        from ConformalSegLib.io.dicom.export import dicom_files

        exports = dicom_files(result, shown)
    content = result_json(result) | {"inputs_sha256": inputs_sha256, "files": [*images, *exports, REPORT]}
    with _output(out).replacing(content) as stage:
        for name, (voxels, grid) in images.items():
            (stage / name).parent.mkdir(exist_ok=True)
            write_image(stage / name, voxels, grid)
        for name, dataset in exports.items():
            dataset.save_as(stage / name, enforce_file_format=True)
        (stage / REPORT).write_text(report_html(result, shown, title), "utf-8", "replace")


def require_room_for_result(
    out: Path, model: Description, phases: bool = False, dicom: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Refuse now what `write_result` would refuse after the wait. `phases` is true of a cine or a pair."""
    masks = [f"{name}_{side}" for name in model.structure_names for side in ("lower", "upper")]
    folders = [f"{phase}/" for phase in model.anatomy.phases] if phases else [""]
    names = [f"{folder}{stem}.nii.gz" for folder in folders for stem in ("segmentation", "uncertainty", *masks)]
    names += ["segmentation.nii.gz", REPORT]
    if dicom:
        endings = [f"_{phase}" for phase in model.anatomy.phases] if phases else [""]
        names += ["measurements.dcm", *(f"segmentation{ending}.dcm" for ending in endings)]
    _require_unreviewed(out)
    _output(out).require_free(names, inputs)


def adding_to_result(out: Path, content: dict[str, Any]) -> contextlib.AbstractContextManager[Path]:
    """Yields a folder whose files then join the result, with `content` as its result.json. The others stay."""
    return _output(out).adding(content)


def stored_result(out: Path) -> dict[str, Any] | None:
    """The content of result.json, in the format that it was written in, if the result is whole."""
    with contextlib.suppress(InputError, OSError), parsing(out):
        content = read_json(out / RESULT)
        if content["format"] <= FORMAT and all((out / name).is_file() for name in content["files"]):
            return content
    return None


def withdraw_result(out: Path) -> None:
    """Mark a result as no longer whole, unless it was changed or reviewed. Its files stay until the next one."""
    if stored_result(out):
        with contextlib.suppress(InputError):
            _require_unreviewed(out)
            _output(out).withdraw()


def _output(out: Path) -> Output:
    return Output(out, "result", RESULT, UNFINISHED, unchanged_in_result)


def _require_unreviewed(out: Path) -> None:
    reviewed = False
    with contextlib.suppress(InputError, OSError), parsing(out):  # Output names what is wrong with the file
        reviewed = bool(read_json(out / RESULT).get(REVIEW))
    if reviewed:
        raise InputError(f"{out} holds a reader's review, so it is not replaced. Write to another folder.")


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
