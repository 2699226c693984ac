"""A result as a folder of files. It is whole exactly when its result.json exists."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json, sha256_of
from ConformalSegLib.basics.outputs import Json, Output
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.earlier_releases import unchanged_in_result
from ConformalSegLib.io.packed_scores import rounded_uncertainty
from ConformalSegLib.io.result_json import FORMAT, result_json
from ConformalSegLib.io.study_file import STUDY, Heading, write_study
from ConformalSegLib.result import Masks, Result
from ConformalSegLib.scan import Grid, Scan

RESULT, REPORT, UNFINISHED = "result.json", "report.html", ".unfinished.json"
REVIEW = "review"  # a key of result.json
MODELS_FIGURES = "measurements", "outputs", "volumes"  # others, which a review leaves as they are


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
    identity: bool = False,
    inputs_sha256: str | None = None,
) -> None:
    """Write the masks, the report and result.json. An earlier result is replaced, and no other file is touched.

    A review is replaced only by another review of the same study, and its signature stays on record.

    Args:
        result: As `Model.bounds` or `reviewed` gives it.
        out: A folder, which is made if need be.
        scans: The scan or the cine that was predicted, or the two scans of a pair.
        title: For the report. Without one it names no file and no patient.
        dicom: Adds a SEG for each volume and a structured report. They carry the patient's identity.
        identity: Prints the patient, the study and the scanner in the report. `dicom` does so too.
        inputs_sha256: Is stored, so that `batch` can see what is up to date.

    Raises:
        InputError: If a file of the user's is in the way, or the earlier result was changed or reviewed.
    """
    printed = {}
    if identity or dicom:
        from ConformalSegLib.io.dicom.identity import identity_of

        printed = identity_of(scans[0])
    heading = Heading(fingerprints_of(scans), title, printed, dicom, inputs_sha256)
    store_result(result, Path(out), scans, heading, joining=result.review is not None)


def fingerprints_of(scans: Sequence[Scan]) -> list[str]:
    return [(scan.frame(0) if scan.is_cine else scan).fingerprint for scan in scans]


def store_result(result: Result, out: Path, scans: Sequence[Scan], heading: Heading, joining: bool = True) -> None:
    """If `joining` a stored result of the same study, its result.json is never missing, even for a moment."""
    from ConformalSegLib.reports.report import report_html

    shown, exports = shown_volumes(result, scans), {}
    content: Json = result_json(result) | {
        "fingerprints": list(heading.fingerprints),
        "inputs_sha256": heading.inputs_sha256,
    }
    earlier = _same_study(out, content) if joining else None
    if earlier is None:
        _require_unreviewed(out)
    if heading.dicom:
        from ConformalSegLib.io.dicom.export import dicom_files

        exports = dicom_files(result, shown)
    images, readers_images = dict(_images(result)), dict(_readers_images(result))
    content["files"] = [*images, *readers_images, *exports, REPORT, STUDY]
    if earlier is None:
        writing = _output(out).replacing(content)
    else:
        content = _joined(earlier, content, out)
        if _is_same_estimate(earlier, content):
            images, content = {}, content | {key: earlier[key] for key in MODELS_FIGURES}
        writing = _output(out).adding(content, removed=set(earlier["files"]) - set(content["files"]))
    with writing as stage, ThreadPoolExecutor() as threads:  # compressing leaves Python free for the report
        compressing = (
            threads.submit(_write_images, stage, images | readers_images),
            threads.submit(write_study, stage / STUDY, result, shown, heading),
        )
        for name, dataset in exports.items():
            dataset.save_as(stage / name, enforce_file_format=True)
        (stage / REPORT).write_text(report_html(result, shown, heading.title, heading.identity), "utf-8", "replace")
        for each in compressing:
            each.result()


def _write_images(folder: Path, images: Mapping[str, tuple[np.ndarray, Grid]]) -> None:
    from ConformalSegLib.io.images import write_image

    for name, (voxels, grid) in images.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_image(folder / name, voxels, grid)


def _same_study(out: Path, content: Json) -> Json | None:
    """The result.json in `out`, if that is of the same scans."""
    with contextlib.suppress(InputError, OSError), parsing(out):
        earlier = read_json(out / RESULT)
        if earlier["fingerprints"] == content["fingerprints"]:
            return earlier
    return None


def _joined(earlier: Json, content: Json, out: Path) -> Json:
    """With the signed reviews that came before."""
    history, before, now = earlier.get("earlier_reviews", []), earlier.get(REVIEW), content.get(REVIEW)
    if before and before["reader"] and before != now:
        if not (now and now["reader"]):
            raise InputError(f"{out} was signed by {before['reader']}. Sign your changes, or write to another folder.")
        history = [*history, before]
    return content | {"earlier_reviews": history, "inputs_sha256": content["inputs_sha256"] or earlier["inputs_sha256"]}


def _is_same_estimate(earlier: Json, content: Json) -> bool:
    """Whether only the review is new, so that the model's masks and figures can stay as they are."""

    def settings(each: Json) -> list[Any]:
        keys = "confidence", "leniency", "basis", "model", "applicable", "body_surface_m2", "heart_rate_bpm", "clicks"
        return [each[key] for key in keys] + [volume["volume_ml"] for volume in each["volumes"]]

    return sha256_of(settings(earlier)) == sha256_of(settings(content))


def require_room_for_result(
    out: Path, model: Description, phases: bool = False, dicom: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Refuse now what `write_result` would refuse after the wait. `phases` is true of a cine or a pair."""
    masks = [f"{name}_{side}" for name in model.structure_names for side in ("lower", "upper")]
    folders = [f"{phase}/" for phase in model.anatomy.phases] if phases else [""]
    names = [f"{folder}{stem}.nii.gz" for folder in folders for stem in ("segmentation", "uncertainty", *masks)]
    names += ["segmentation.nii.gz", REPORT, STUDY]
    if dicom:
        endings = [f"_{phase}" for phase in model.anatomy.phases] if phases else [""]
        names += ["measurements.dcm", *(f"segmentation{ending}.dcm" for ending in endings)]
    _require_unreviewed(out)
    _output(out).require_free(names, inputs)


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


def _images(result: Result) -> Iterator[tuple[str, tuple[np.ndarray, Grid]]]:
    if result.cycle:
        yield "segmentation.nii.gz", (result.model.labels_of(result.cycle.classes), result.masks[0].prediction.grid)
    for masks in result.masks:
        folder, grid = _folder_of(masks, result), masks.prediction.grid
        yield f"{folder}segmentation.nii.gz", (masks.segmentation, grid)
        for name in masks.lower:
            yield f"{folder}{name}_lower.nii.gz", (masks.lower[name].view(np.uint8), grid)
            yield f"{folder}{name}_upper.nii.gz", (masks.upper[name].view(np.uint8), grid)
        if masks.prediction.agreement is not None:
            yield f"{folder}uncertainty.nii.gz", (rounded_uncertainty(masks.prediction.uncertainty), grid)


def _readers_images(result: Result) -> Iterator[tuple[str, tuple[np.ndarray, Grid]]]:
    if result.review:
        for masks, classes in zip(result.masks, result.final_classes, strict=True):
            yield (
                f"{_folder_of(masks, result)}reviewed.nii.gz",
                (result.model.labels_of(classes), masks.prediction.grid),
            )


def _folder_of(masks: Masks, result: Result) -> str:
    return f"{masks.prediction.phase}/" if len(result.masks) > 1 else ""
