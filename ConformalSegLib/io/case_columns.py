"""The columns of a case list. One that is meant as a known one is never passed over: it is understood, or refused."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from ConformalSegLib.anatomy import known_phases
from ConformalSegLib.calibrating.cases import GESTATIONAL_AGE, SITE, SPLITS, VISIT
from ConformalSegLib.conformal.records import ORIGINS
from ConformalSegLib.errors import InputError

REQUIRED = ("patient", "image")
ABOUT_THE_SCAN = ("phase", "label", "split", "prediction", "origin", "labelled", "clicks")
ABOUT_THE_PATIENT = ("height_cm", "weight_kg", GESTATIONAL_AGE, SITE, VISIT)
KNOWN = REQUIRED + ABOUT_THE_SCAN + ABOUT_THE_PATIENT

_FILE = ("file", "path", "filename")
# Words that a heading may add to a known name, with no change of meaning
HARMLESS_WORDS = {
    "patient": ("id",),
    "image": _FILE,
    "label": _FILE,
    "prediction": _FILE,
    "clicks": _FILE,
    "phase": ("cardiac", "heart"),
    "split": ("data", "dataset", "set"),
    "origin": ("label", "labels", "contour", "segmentation", "mask", "of", "the"),
    "labelled": ("structures",),
    "height_cm": ("body", "patient", "in"),
    "weight_kg": ("body", "patient", "in"),
    GESTATIONAL_AGE: ("weeks", "in"),
    SITE: ("name",),
    VISIT: ("id", "number"),
}
# Headings that may mean a known column, or something else
DOUBTFUL = {
    "height_cm": ("height", "height_m", "height_mm", "height_in"),
    "weight_kg": ("weight", "weight_g", "weight_lb", "weight_lbs"),
    "origin": ("corrected", "independent", "label_source", "provenance"),
}
OTHER = "other_"  # begins the name of a column that only looks like a known one
MISSPELT = 0.8  # difflib's ratio


def understood(header: list[str]) -> list[str]:
    """The header, in which a plain variant of a known name has that name, such as `label_origin` or `patient_id`."""
    header = list(header)
    for known in KNOWN:
        variants = [name for name in header if name not in KNOWN and _is_variant(name, known)]
        if known not in header and variants:
            header = [known if name in variants else name for name in header]
    return header


def require_no_near_miss(rows: Sequence[Mapping[str, str]]) -> None:
    """Refuse another column that resembles a missing known one, by its name or by what it holds."""
    words = {"origin": ORIGINS, "split": SPLITS, "phase": [phase.casefold() for phase in known_phases()]}
    header = dict.fromkeys(name for row in rows for name in row)
    missing = [known for known in KNOWN if known not in header]
    for name in (name for name in header if name and name not in KNOWN and not name.startswith(OTHER)):
        cells = {row.get(name, "").casefold() for row in rows} - {""}
        by_cells = [known for known in words if cells and cells <= set(words[known])]
        by_name = [known for known, headings in DOUBTFUL.items() if name in headings]
        by_spelling = [known for each in _spellings(name) for known in get_close_matches(each, missing, 1, MISSPELT)]
        if meant := next((known for known in (*by_cells, *by_name, *by_spelling) if known in missing), None):
            raise InputError(
                f"The column {name!r} looks like {meant!r}, but would be passed over. "
                f"Name it {meant!r} if it is that, and else '{OTHER}{name}'."
            )


def _is_variant(name: str, known: str) -> bool:
    words = name.replace("labeled", "labelled").split("_")
    rest = "".join(word for word in words if word not in HARMLESS_WORDS.get(known, ()))
    return rest.removesuffix("s") == known.replace("_", "").removesuffix("s")


def _spellings(name: str) -> list[str]:
    """The name, and the name without the words that may come with `origin`, as in `label_orgin`."""
    return [name, "_".join(word for word in name.split("_") if word not in HARMLESS_WORDS["origin"])]
