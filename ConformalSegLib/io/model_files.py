"""The content of `model.json` and `calibration.json`, in a model's folder or in a saved scene."""

import operator

import numpy as np

from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.basics.files import check_format, parsing, sha256_of
from ConformalSegLib.basics.outputs import is_intact
from ConformalSegLib.conformal.admission import Admission
from ConformalSegLib.conformal.allowance import Allowance
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.migrations import (
    CALIBRATION_FORMAT,
    MODEL_FORMAT,
    Json,
    current_calibration,
    current_description,
)


def description_json(description: Description) -> Json:
    return {"format": MODEL_FORMAT, **description.content()}


def calibration_json(calibration: Calibration) -> Json:
    content = {"format": CALIBRATION_FORMAT, **calibration.content(), "known_as": calibration.sha256}
    return content | {"sha256": sha256_of(content)}


def model_from_json(
    described: Json, calibrated: Json | None, sources: tuple[object, object]
) -> tuple[Description, Calibration | None]:
    """From any format. `sources` name the two in messages."""
    if calibrated is not None:
        with parsing(sources[1]):
            _verify(calibrated, sources[1])
            calibrated = current_calibration(calibrated, sources[1])
    with parsing(sources[0]):
        description = Description.from_content(current_description(described, sources[0], calibrated))
    with parsing(sources[1]):
        return description, None if calibrated is None else _calibration(calibrated, description, sources[1])


def _verify(content: Json, source: object) -> None:
    check_format(content, CALIBRATION_FORMAT, source)
    if not is_intact(content):
        raise InputError(
            f"{source} does not match its own checksum: it was changed. Copy it again, or remove it and calibrate."
        )


def _calibration(content: Json, model: Description, source: object) -> Calibration:
    if content["model_sha256"] != model.sha256:
        raise InputError(
            f"{source} was made for other weights or settings than this model's, so its bounds would not hold. "
            "Calibrate the model again."
        )
    patients = tuple(tuple(map(Record.from_json, patient)) for patient in content["patients"])
    if not (patients or model.takes_clicks):
        raise ValueError("it lacks patients")
    try:
        methods = Methods(**content["methods"])
        for phase in {record.phase for patient in patients for record in patient}:
            phase_named(phase, model.anatomy)
    except InputError as error:
        raise InputError(
            f"{source} cannot be used. {error} If a later release made it, update ConformalSeg."
        ) from error
    scores = ScoreTable(
        patients,
        model.anatomy,
        model.structure_names,
        np.array(content["typical_ml"], float),
        methods,
        tuple(map(operator.index, content["leniencies_per_mille"])),
    )
    return Calibration(
        model.sha256,
        scores,
        Admission.from_json(content["admission"]),
        origin=content["origin"],
        scans=frozenset(content["scans"]),
        allowance=Allowance.from_json(content["allowance"]) if content["allowance"] else None,
        is_sites_own=bool(content["is_sites_own"]),
        stored_sha256=str(content["known_as"]),
    )
