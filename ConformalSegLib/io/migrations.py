"""The formats of stored files, and the steps from each older one to today's. No other code sees an older format."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from ConformalSegLib.anatomy import anatomy_for
from ConformalSegLib.basics.files import check_format
from ConformalSegLib.conformal.ranks import conformal_rank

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
            "admission": _admission_of_format_2(content),
            "allowance": None,
            "is_sites_own": False,
            "known_as": content["sha256"],
        }
    return content


def current_site_set(content: Json, source: object) -> Json:
    if check_format(content, SITE_FORMAT, source) < 3:
        records = _current_records(entry["record"] for entry in content["entries"])
        entries = [
            entry | {"record": record, "acquisition": {}}
            for entry, record in zip(content["entries"], records, strict=True)
        ]
        content = content | {"entries": entries}
    return content


def current_scene_record(content: Json, source: object) -> Json:
    """The description and the calibration in it carry formats of their own."""
    check_format(content, SCENE_FORMAT, source)
    facts = {name: content.get(name) for name in ("height_cm", "weight_kg")}  # all that formats 1 and 2 knew
    return {"facts": facts, "frame_sums": None} | content


def _admission_of_format_2(content: Json) -> Json:
    """It admitted 1.4 times its median geometry, and outlier scores up to 5% above their conformal 29/30 quantile."""
    scores = sorted(max(record["strangeness"] for record in patient) for patient in content["patients"])
    limit = 1.05 * scores[min(conformal_rank(len(scores), Fraction(29, 30)), len(scores)) - 1]
    return {
        "geometry": {name: [median / 1.4, median * 1.4] for name, median in content["typical_geometry"].items()},
        "outlier_limits": {"unproven": limit, "phase_stated": limit, "moving": limit},
        "acquisitions": [],
    }


def _current_records(records: Iterable[Json]) -> Iterable[Json]:
    """From format 1 or 2."""
    for record in records:
        if "scores" not in record:  # format 1 knew only the masks by log-odds
            lower, upper = (np.array(record[key]) for key in ("lower_scores", "upper_scores"))
            record = record | {"scores": {"log-odds": np.stack([lower, -upper], -1).tolist()}}
        yield record | {"outlier_score": record["strangeness"]}
