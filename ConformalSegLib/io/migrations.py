"""The formats of stored files, and the steps from each older one to today's. No other code sees an older format."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ConformalSegLib.anatomy import anatomy_for
from ConformalSegLib.basics.files import check_format

Json = dict[str, Any]
MODEL_FORMAT = CALIBRATION_FORMAT = SITE_FORMAT = SCENE_FORMAT = 3


def current_description(content: Json, source: object, calibration: Json | None) -> Json:
    """The keys that name the predictor are never changed, since calibrations rest on their hash."""
    if check_format(content, MODEL_FORMAT, source) < 3:
        patients = calibration["patients"] if calibration else []
        phases = [record["phase"] for patient in patients for record in patient]
        content = content | {"anatomy": anatomy_for(list(content["structures"]), phases).name}
    return content


def current_calibration(content: Json, source: object) -> Json:
    version = check_format(content, CALIBRATION_FORMAT, source)
    if version < 2:
        content = content | {"methods": {"scale": content["scale"], "masks": "log-odds", "joint": []}}
    if version < 3:
        methods = content["methods"]
        content = content | {
            "methods": {"intervals": methods["scale"], "masks": methods["masks"], "joint": bool(methods["joint"])},
            "patients": [list(_current_records(patient)) for patient in content["patients"]],
            "known_as": content["sha256"],
        }
    return content


def current_site_set(content: Json, source: object) -> Json:
    if check_format(content, SITE_FORMAT, source) < 3:
        records = _current_records(entry["record"] for entry in content["entries"])
        entries = [entry | {"record": record} for entry, record in zip(content["entries"], records, strict=True)]
        content = content | {"entries": entries}
    return content


def current_scene_record(content: Json, source: object) -> Json:
    """The description and the calibration in it carry formats of their own."""
    check_format(content, SCENE_FORMAT, source)
    return content


def _current_records(records: Iterable[Json]) -> Iterable[Json]:
    """From format 1 or 2."""
    for record in records:
        if "scores" not in record:  # format 1 knew only the masks by log-odds
            lower, upper = (np.array(record[key]) for key in ("lower_scores", "upper_scores"))
            record = record | {"scores": {"log-odds": np.stack([lower, -upper], -1).tolist()}}
        yield record | {"outlier_score": record["strangeness"]}
