"""Which files of a folder are one patient's, as far as their names tell."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ConformalSegLib.anatomy import known_phases

NUMBERED_SCANS = "frame|fr|phase|ses|session|visit|week|wk|month|day|timepoint|tp|run"
MOST_SCANS = 6  # of one patient, where nothing but their number suggests that they are one's


def patient_of(name: str) -> str:
    """The name without the parts that tell one patient's scans apart, such as a frame, a phase or a visit."""
    part = rf"(?:(?:{NUMBERED_SCANS})[-_ ]?\d+|{'|'.join(known_phases())}|baseline|follow-?up)"
    patient = re.sub(rf"(?i)(?:[-_ .]|(?<=\d)){part}(?=$|[-_ .])", "", name)
    return re.sub(rf"(?i)^(?:{'|'.join(known_phases())})[-_ .]", "", patient) or name


def possibly_one_patient(patients: Iterable[str]) -> tuple[str, str] | None:
    """Two names that differ only in their last part, as `p1_a` and `p1_b` do beside `p2_a`.

    Names that all begin alike, as `case_001` and `case_002`, are a plain numbering. So are a few long runs of them.
    """
    names = set(patients)
    groups: dict[str, list[str]] = defaultdict(list)
    for name in sorted(names):
        shorter = re.sub(r"[-_ .]+[^-_ .]+$|(?<=\d)[^\W\d_]$", "", name)
        groups[shorter].append(name)
    for stem in names & groups.keys():  # `p_1` beside `p_1_b`
        groups[stem] = sorted({stem, *groups[stem]})
    if len(groups) < 2:
        return None
    all_small = all(len(group) <= MOST_SCANS for group in groups.values())
    for stem, group in groups.items():
        if len(group) > 1 and (all_small or re.search(r"\d", stem)):
            return group[0], group[1]
    return None
