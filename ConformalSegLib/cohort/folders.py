"""Which folder each case of a batch gets. A case keeps its folder, whatever other cases come and go."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.calibrating.cases import VISIT, Case
from ConformalSegLib.io.suffixes import image_stem
from ConformalSegLib.io.tables import cell


@dataclass(frozen=True)
class Owner:
    """Whose a folder is, as checksums.

    Attributes:
        case: Of the patient, the visit and the phase.
        path: Of the image's path. Earlier releases stored none.
        scan: Of the voxels of its last result. A case that has always failed has none.
    """

    case: str
    path: str | None = None
    scan: str | None = None

    @classmethod
    def of(cls, case: Case, scan: str | None = None) -> "Owner":
        return cls(case_sha256(case.patient, case.phase, case.columns.get(VISIT)), sha256_of(str(case.image)), scan)


def case_sha256(patient: str, phase: str | None, visit: str | None = None) -> str:
    return sha256_of([cell(patient), phase or "", visit or ""])


def folder_names(
    cases: Sequence[Case],
    owners: Mapping[str, Owner] | None = None,
    scan_of: Callable[[Case], str | None] = lambda case: None,
    reserved: Collection[str] = (),
) -> list[str]:
    """For each case, one harmless path component that no other has, even where letter case is ignored.

    A new case gets `<patient>_<phase>`, or its file's name as well if that does not tell it from another.
    `scan_of` gives a case's checksum, by which a scan that was moved finds its folder again.
    """
    owners = owners or {}
    names = _earlier_folders(cases, owners, scan_of)
    taken = {name.casefold() for name in (*owners, *reserved, "results.csv", "patients.csv")}
    sharing = Counter(_plain_name(case).casefold() for case in cases)
    for index, case in enumerate(cases):
        if index not in names:
            name = _plain_name(case)
            if sharing[name.casefold()] > 1 or name.casefold() in taken:
                name = _with_file_name(case)
            unique, number = name, 1
            while unique.casefold() in taken:
                number += 1
                unique = f"{name} ({number})"
            taken.add(unique.casefold())
            names[index] = unique
    return [names[index] for index in range(len(cases))]


def _earlier_folders(
    cases: Sequence[Case], owners: Mapping[str, Owner], scan_of: Callable[[Case], str | None]
) -> dict[int, str]:
    """By the case's index. Among a patient's folders it takes that of its path, else of its voxels, else of none."""
    unclaimed: dict[str, dict[str, Owner]] = defaultdict(dict)
    for name, owner in owners.items():
        unclaimed[owner.case][name] = owner
    names: dict[int, str] = {}

    def claim(column: str, value_of: Callable[[Case], str | None]) -> None:
        for index, case in enumerate(cases):
            if index not in names and (own := unclaimed.get(Owner.of(case).case)):
                value = value_of(case)
                if name := next((name for name, owner in own.items() if getattr(owner, column) == value), None):
                    names[index] = name
                    del own[name]

    claim("path", lambda case: Owner.of(case).path)
    claim("scan", lambda case: scan_of(case) or "unreadable")
    claim("scan", lambda case: None)
    return names


def holding_inputs(out: Path, cases: Sequence[Case]) -> set[str]:
    """What lies directly in `out` and is or holds a scan. No result is put there."""
    top, images = out.resolve(), (case.image.resolve() for case in cases)
    return {image.relative_to(top).parts[0] for image in images if top in image.parents}


def _plain_name(case: Case) -> str:
    return _harmless(case.patient, case.columns.get(VISIT), case.phase)


def _with_file_name(case: Case) -> str:
    stem = image_stem(case.image)
    if stem == case.patient:
        return _harmless(stem, case.phase, "result")
    return _harmless(stem) if stem.startswith(case.patient) else _harmless(case.patient, case.phase, stem)


def _harmless(*parts: str | None) -> str:
    wanted = "_".join(filter(None, parts))
    name = re.sub(r"[^\w. -]", "_", wanted)[:60].strip(". ")
    if name != wanted or re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name):
        name = f"{name.replace('.', '_')}-{hashlib.sha256(os.fsencode(wanted)).hexdigest()[:6]}"
    return name
