"""study.npz: all that a result needs to be opened again, without its scan, its model's folder or a network.

It is a zip of NumPy arrays and JSON. Of the image it holds only the square that the report shows.
"""

import functools
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.anatomy.normal_ranges import NormalRanges
from ConformalSegLib.basics.boxes import pasted
from ConformalSegLib.basics.files import check_format, parsing
from ConformalSegLib.bounds import bounds
from ConformalSegLib.conformal.calibration import Basis, Calibration
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.model_files import calibration_json, description_json, model_from_json
from ConformalSegLib.io.packed_scores import packed, unpacked
from ConformalSegLib.prediction import CinePrediction, Cycle, Prediction
from ConformalSegLib.reports.pictures import view_of, window_of, windowed
from ConformalSegLib.result import Normal, Result
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.reviewing.review import Review
from ConformalSegLib.scan import MAX_CINE_VOXELS, Grid, Scan

FORMAT = 1
STUDY = "study.npz"
RECORD, MODEL = "study.json", "model.json"  # its members, besides the arrays
MAX_UNPACKED_BYTES = 16 * MAX_CINE_VOXELS
PICTURE_MARGIN = 1.2  # room for a correction to reach beyond the estimate


@dataclass(frozen=True)
class Heading:
    """What a result's files say of their study.

    Attributes:
        fingerprints: Of the scan, of each scan of a pair, or of a cine's first frame.
        title, identity: For the report.
        dicom: Whether it is exported. Only then does study.npz hold the source images' headers.
        inputs_sha256: By which `batch` sees what is up to date.
    """

    fingerprints: Sequence[str]
    title: str = ""
    identity: Mapping[str, str] = field(default_factory=dict)
    dicom: bool = False
    inputs_sha256: str | None = None


@dataclass(frozen=True, eq=False)
class KeptHeader:
    """Stands for a DICOM file in `Scan.dicom_files`."""

    content: bytes

    def open(self, mode: Literal["rb"], /) -> IO[bytes]:
        return io.BytesIO(self.content)


def write_study(path: Path, result: Result, shown: Sequence[Scan], heading: Heading) -> None:
    """`shown` are the volumes behind `result.masks`."""
    arrays: dict[str, np.ndarray] = {}
    volumes = []
    for place, (masks, scan) in enumerate(zip(result.masks, shown, strict=True)):
        prediction, view = masks.prediction, view_of(result, place)
        box = view.box(PICTURE_MARGIN)
        own = {
            "classes": prediction.classes,
            **packed(prediction, result.calibration.scores_for(Basis.OTHER_HOSPITALS)),
            "slice_doubt_ml": prediction.slice_doubt_ml,
            "picture": np.rint(windowed(scan.voxels[box], window_of(scan, view), 255)).astype(np.uint8),
        }
        if result.review and place in result.review.actions.corrected:
            own["corrected"] = result.review.actions.corrected[place]
        headers = _headers(scan) if heading.dicom else []
        own |= {f"header{number}": np.frombuffer(header, np.uint8) for number, header in enumerate(headers)}
        arrays |= {f"{place}/{name}": array for name, array in own.items()}
        corner = [each.start for each in box]
        volumes.append(
            prediction.summary()
            | {"affine": prediction.grid.affine.tolist(), "corner": corner, "headers": len(headers)}
        )
    record: dict[str, Any] = {
        "format": FORMAT,
        "heading": asdict(heading),
        "confidence": result.confidence,
        "leniency": result.leniency,
        "same_site": is_same_site(result),
        "normal": normal_json(result.normal),
        "review": result.review and result.review.actions.to_json(),
        "volumes": volumes,
    }
    if isinstance(cine := result.prediction, CinePrediction):
        record["patient"] = {name: value for name, value in vars(cine).items() if name not in ("volumes", "cycle")}
    if cycle := result.cycle:
        arrays |= {"cycle/classes": cycle.classes, "cycle/volumes_ml": cycle.volumes_ml}
        record["cycle"] = {"frames": cycle.frames, "chosen_by": cycle.chosen_by, "times_ms": cycle.times_ms}
    members = {RECORD: json.dumps(record).encode(), MODEL: _model_bytes(result.model, result.calibration)}
    _write_archive(path, members, arrays)


def read_study(path: Path) -> tuple[Result, list[Scan], Heading]:
    """The result with its review, and what the report shows of each of its volumes."""
    with parsing(path), path.open("rb") as file, np.load(file) as stored:
        if sum(member.file_size for member in stored.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} is above the size limit of {MAX_UNPACKED_BYTES / 1e9:.1f} GB unpacked.")
        record = json.loads(stored[RECORD])
        check_format(record, FORMAT, path)
        description, calibration = _model_from(stored[MODEL])
        volumes, shown, corrected = [], [], {}
        for place, summary in enumerate(record["volumes"]):
            arrays = _arrays_of(stored, place)
            volumes.append(_volume(arrays, summary))
            shown.append(_picture(arrays, summary, volumes[place].grid))
            if "corrected" in arrays:
                corrected[place] = arrays["corrected"]
        prediction: Prediction | CinePrediction = volumes[0]
        if "patient" in record:
            prediction = CinePrediction(tuple(volumes), _cycle(stored, record.get("cycle")), **record["patient"])
        settings = {name: record[name] for name in ("confidence", "leniency", "same_site")}
        result = bounds(description, calibration, prediction, normal=normal_from_json(record["normal"]), **settings)
        if record["review"]:
            result = reviewed(result, Review.from_json(record["review"], corrected))
        return result, shown, Heading(**record["heading"])


def is_same_site(result: Result) -> bool:
    """Whether the user vouched for the hospital, and that made a difference."""
    return result.basis != result.calibration.basis((each.acquisition for each in result.summaries), same_site=False)


def read_heading(path: Path) -> Heading:
    with parsing(path), zipfile.ZipFile(path) as archive:
        return Heading(**json.loads(archive.read(RECORD))["heading"])


def _write_archive(path: Path, members: Mapping[str, bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """As `np.savez_compressed`, but several times faster, and the same for the same content."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            with archive.open(name, "w") as member:
                member.write(content)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


@functools.lru_cache(maxsize=1)  # a batch writes the same one for each case
def _model_bytes(description: Description, calibration: Calibration) -> bytes:
    return json.dumps([description_json(description), calibration_json(calibration)]).encode()


@functools.lru_cache(maxsize=1)  # and a worklist reads it for each
def _model_from(content: bytes) -> tuple[Description, Calibration]:
    described, calibrated = json.loads(content)
    description, calibration = model_from_json(described, calibrated, (f"The model in {STUDY}",) * 2)
    assert calibration is not None
    return description, calibration


def _headers(scan: Scan) -> list[bytes]:
    from ConformalSegLib.io.dicom.export import source_headers

    return source_headers(scan)


def _arrays_of(stored: Mapping[str, np.ndarray], place: int) -> dict[str, np.ndarray]:
    return {name.removeprefix(f"{place}/"): stored[name] for name in stored if name.startswith(f"{place}/")}


def _volume(arrays: Mapping[str, np.ndarray], summary: dict[str, Any]) -> Prediction:
    grid = Grid(arrays["classes"].shape, np.array(summary["affine"]))
    prediction = Prediction.assemble(summary, grid, arrays["classes"], *unpacked(arrays, grid))
    # Fill the cached property, so that the rounded log-odds leave the intervals exactly as they were.
    vars(prediction)["slice_doubt_ml"] = arrays["slice_doubt_ml"]
    return prediction


def _picture(arrays: Mapping[str, np.ndarray], summary: dict[str, Any], grid: Grid) -> Scan:
    voxels = pasted(arrays["picture"], summary["corner"], grid.shape)
    headers = tuple(KeptHeader(arrays[f"header{number}"].tobytes()) for number in range(summary["headers"]))
    return Scan(voxels, grid, f"The picture in {STUDY}", dicom_files=(headers,) if headers else ())


def _cycle(stored: Mapping[str, np.ndarray], record: dict[str, Any] | None) -> Cycle | None:
    if record is None:
        return None
    cycle = Cycle(stored["cycle/classes"], stored["cycle/volumes_ml"], **record)
    return replace(cycle, times_ms=cycle.times_ms and tuple(cycle.times_ms))


def normal_json(normal: Normal | None) -> dict[str, Any] | None:
    if isinstance(normal, NormalRanges):
        return normal.to_json()
    return asdict(normal) if normal else None


def normal_from_json(record: dict[str, Any] | None) -> Normal | None:
    if record is None:
        return None
    return NormalRange(**record) if "weeks" in record else NormalRanges.from_json(record)
