"""A reader's clicks as a Slicer point list (.mrk.json). Each point's label begins with "fluid" or "leave out"."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json, write_json
from ConformalSegLib.drafting.clicks import Clicks, Point
from ConformalSegLib.errors import InputError

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
FLUID, LEAVE_OUT = "fluid", "leave out"
TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}


def read_clicks(path: str | os.PathLike[str]) -> Clicks:
    """The placed points of every list in the file.

    Raises:
        InputError: The file is no point list, or a point's label does not say which kind of click it is.
    """
    labelled, content = [], read_json(Path(path))
    if not (isinstance(content, dict) and "markups" in content):
        raise InputError(f"{path} is not a point list. Save the clicks from Slicer, as .mrk.json.")
    with parsing(path):
        for markup in content["markups"]:
            if markup.get("coordinateUnits", "mm") != "mm":
                raise InputError(f"{path} gives its points in {markup['coordinateUnits']}. Save them in mm.")
            signs = TO_LPS[markup.get("coordinateSystem", "LPS")]
            for point in markup.get("controlPoints", []):
                if point.get("positionStatus", "defined") == "defined":
                    labelled.append((point.get("label") or "", np.array(point["position"], float) * signs))
        return labelled_clicks(labelled, path)


def labelled_clicks(labelled: Iterable[tuple[str, np.ndarray]], source: object) -> Clicks:
    """From each point's label and position in LPS. `source` names their list in messages."""
    points: dict[str, list[Point]] = {FLUID: [], LEAVE_OUT: []}
    for label, position in labelled:
        points[_kind(label, source)].append(tuple(position))
    try:
        return Clicks(tuple(points[FLUID]), tuple(points[LEAVE_OUT]))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def write_clicks(path: Path, clicks: Clicks) -> None:
    """As one point list, which Slicer opens."""
    points = [
        {"label": f"{kind}-{number}", "position": point}
        for kind, listed in ((FLUID, clicks.fluid), (LEAVE_OUT, clicks.leave_out))
        for number, point in enumerate(listed, 1)
    ]
    write_json(
        path, {"@schema": SCHEMA, "markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}]}
    )


def _kind(label: str, source: object) -> str:
    words = re.sub(r"[\W_]+", " ", label.casefold()).strip()
    for kind in (FLUID, LEAVE_OUT):
        if words.startswith(kind):
            return kind
    raise InputError(f"{source} has a point labelled {label!r}. Begin each label with {FLUID!r} or {LEAVE_OUT!r}.")
