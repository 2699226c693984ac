"""Whether a file of 0.1.0 or 0.2.0, which stored no checksums, is still as it was written.

It must be no newer than the last file of its run, and agree with what that run stated.
"""

import contextlib
import re
import zipfile
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json, sha256_of_file
from ConformalSegLib.basics.outputs import WRITING_S, Checksums, Json, modified_after
from ConformalSegLib.description import DESCRIPTION, model_title
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.tables import cell, read_back

SAME_STEP_S = 2  # between two small files that were written one after the other
RESULT_KEYS = {
    *("format", "confidence", "leniency", "bounds", "applicable", "warnings", "quality", "model", "structures"),
    *("volumes", "measurements", "body_surface_m2", "normal_range", "conventions", "cine", "inputs_sha256", "files"),
}
EVALUATION_KEYS = {
    *("format", "model", "structures", "cases", "patients", "confidence", "leniency", "notes", "mean_dice"),
    *("accuracy", "own_calibration", "splits", "uncertainty"),
}
CASE_COLUMNS = ["patient", "phase", "folder", "status", "message"]
FIGURE_COLUMNS = ["quality", "model", "confidence", "bounds", "category", "normal_low_ml", "normal_high_ml"]
CARD_LINE = re.compile(
    r"|## (Figures|Limits)|\|.*\||.*Research software, not a medical device\..*|  the calibration patients, which .*"
    r"|- (Structures:|Training data:|Licence:|Trained on|It has no network|Calibrated on|Bounds:|\*\*Not calibrated"
    r"|Its scans had|Each bound holds|\d+ patients support|These bounds|The calibration's labels).*"
)


def unchanged_in_result(record: Path, content: Json) -> dict[str, bool]:
    """`record` is result.json, or what a killed or failed run left in its place."""
    paths = {name: record.parent / name for name in content["files"] if (record.parent / name).is_file()}
    # A killed run wrote its record after the new files, and the earlier ones are older still.
    whole = not (record.name.startswith(".") and content.keys() == {"files"})
    if whole and not content.keys() >= {"format", "measurements", "volumes", "structures"}:
        raise InputError(f"{record} is no result.")
    saved_again = whole and any(modified_after(record, path, WRITING_S) for path in paths.values())
    unchanged = {record.name: content.keys() <= RESULT_KEYS and not saved_again}
    for name, path in paths.items():
        unchanged[name] = not modified_after(path, record) and (not whole or _agrees(path, content))
    return unchanged


def _agrees(path: Path, content: Json) -> bool:
    from ConformalSegLib.io.images import read_image

    if path.suffix == ".html":
        page = path.read_bytes().rstrip()
        return not page or page.endswith(b"</footer></body></html>")
    structure, _, side = path.name.removesuffix(".nii.gz").rpartition("_")
    if side not in ("segmentation", "lower", "upper") or path.suffix != ".gz":
        return True
    try:
        image = read_image(path)
        if side == "segmentation":
            return _has_stated_volumes(image.voxels, image.grid.voxel_ml, path.parent.name, content)
        estimate = read_image(path.with_name("segmentation.nii.gz")).voxels == content["structures"][structure]
    except InputError:
        return False
    if image.voxels.dtype != np.uint8 or image.voxels.shape != estimate.shape:
        return False
    mask = image.voxels > 0
    return not (mask & ~estimate if side == "lower" else estimate & ~mask).any()


def _has_stated_volumes(labels: np.ndarray, voxel_ml: float, folder: str, content: Json) -> bool:
    volumes_ml = [(labels == value).sum(axis=(-3, -2, -1)) * voxel_ml for value in content["structures"].values()]
    if labels.ndim == 4:
        stated = list(content["cine"]["volumes_ml"].values())
    else:
        volumes = content["volumes"]
        stated = next((each for each in volumes if each["phase"] == folder), volumes[0])["volume_ml"]
    return np.shape(volumes_ml) == np.shape(stated) and np.allclose(volumes_ml, stated, rtol=1e-5, atol=voxel_ml / 2)


def unchanged_batch_tables(out: Path) -> Checksums:
    """results.csv, if every row is what its folder's result.json gives; and patients.csv, if it was written with it."""
    results, patients, unchanged = out / "results.csv", out / "patients.csv", {}
    with contextlib.suppress(InputError, OSError), parsing(out):
        rows = read_back(results)
        if rows and all(list(row)[:5] == CASE_COLUMNS and _row_agrees(row, out) for row in rows):
            unchanged[results.name] = sha256_of_file(results)
            pairs, names = read_back(patients), {row["patient"] for row in rows}
            same_run = not (
                modified_after(patients, results, SAME_STEP_S) or modified_after(results, patients, SAME_STEP_S)
            )
            if same_run and pairs and all(pair["patient"] in names and _has_only_our_columns(pair) for pair in pairs):
                unchanged[patients.name] = sha256_of_file(patients)
    return unchanged


def _row_agrees(row: dict[str, str], out: Path) -> bool:
    figures = {name: text for name, text in list(row.items())[3:] if text}
    if row["status"] == "failed":
        return figures.keys() <= {"status", "message"} and _has_only_our_columns(row)
    if not (out / row["folder"]).exists():  # deleted, to have it done again
        return _has_only_our_columns(row)
    result = read_json(out / row["folder"] / "result.json")
    stated = {name: result[name] for name in ("quality", "confidence", "bounds")} | {
        "status": "done" if result["applicable"] else "not applicable",
        "message": " ".join(result["warnings"]),
        "model": model_title(result["model"]["name"], result["model"]["synthetic"]),
    }
    if normal := result.get("normal_range"):
        stated |= {
            "category": normal["category"],
            "normal_low_ml": normal["low_ml"],
            "normal_high_ml": normal["high_ml"],
        }
    for name, each in result["measurements"].items():
        stated |= {name: each["value"], **{f"{name}_{key}": each[key] for key in ("lower", "upper", "unit")}}
    expected = {name: str(cell(value)) for name, value in stated.items() if value not in (None, "")}
    return figures == expected and _has_only_our_columns(row)


def _has_only_our_columns(row: dict[str, str]) -> bool:
    measurements = [name.removesuffix("_unit") for name in row if name.endswith("_unit")]
    columns = {f"{name}{ending}" for name in measurements for ending in ("", "_lower", "_upper", "_unit")}
    return "status" in row and row.keys() <= {*CASE_COLUMNS, *FIGURE_COLUMNS, *columns}


def unchanged_in_evaluation(record: Path, content: Json) -> dict[str, bool]:
    """`record` is metrics.json, which was written just before the table and the page."""
    if not content.keys() >= {"format", "own_calibration"}:
        raise InputError(f"{record} is no evaluation.")
    table, page = record.with_name("metrics.csv"), record.with_name("evaluation.html")
    unchanged = {path.name: not modified_after(path, record, SAME_STEP_S) for path in (table, page) if path.is_file()}
    if unchanged.get(table.name):
        unchanged[table.name] = len(read_back(table)) == content["cases"]
    if unchanged.get(page.name):
        unchanged[page.name] = page.read_bytes().rstrip().endswith(b"</body></html>")
    saved_again = any(modified_after(record, record.with_name(name), SAME_STEP_S) for name in unchanged)
    return unchanged | {record.name: content.keys() <= EVALUATION_KEYS and not saved_again}


def is_unchanged_card(card: Path) -> bool:
    """It was written with model.json, and has a title and then only lines of the kinds that we wrote."""
    title, *lines = card.read_text("utf-8", "replace").splitlines() or [""]
    ours = title.startswith("# ") and "## Limits" in lines and all(map(CARD_LINE.fullmatch, lines))
    return ours and not modified_after(card, card.with_name(DESCRIPTION), WRITING_S)


def is_unchanged_archive(path: Path) -> bool:
    """All of it lies in our one folder, and nothing in it is newer than the description that `package` made."""
    with contextlib.suppress(InputError), parsing(path), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        packed = max(member.date_time for member in members if member.filename.endswith("/ConformalSeg.s4ext"))
        ours = re.compile(r"ConformalSeg-0\.[12]\.0/(.*/)?(share|lib)/Slicer-")
        return all(ours.match(member.filename) and member.date_time <= packed for member in members)
    return False
