"""The folders of the M&Ms and M&Ms-2 challenges, as they are downloaded."""

from pathlib import Path

from ConformalSegLib.anatomy.heart import ACDC_LABELS, HEART
from ConformalSegLib.calibrating.cases import SITE, Case, CaseList
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.tables import read_table

MNMS_LABELS = {name: value for value, name in enumerate(reversed(ACDC_LABELS), 1)}  # ACDC's order, turned round
PATIENT_FOLDERS = ("*", "*/*", "Training/Labeled/*")
UNLABELLED = "unlabeled"  # a folder of M&Ms' training set
CODE, SECOND_CODE = "external_code", "subject_code"


def read_mnms(folder: Path) -> CaseList | None:
    """The whole set or any folder of its patients. None if it is neither set."""
    if cines := _files(folder, "_sa.nii.gz"):
        if table := _table_near(folder, "*M&Ms*nformation*.csv", "*nformation*opendataset.csv"):
            return CaseList(folder, tuple(_first_challenge(cines, table)), MNMS_LABELS)
        if _files(folder, "_sa_gt.nii.gz"):
            raise InputError(
                f"{folder} is laid out as M&Ms, but lacks its table of labelled frames. "
                "Put the set's file ..._M&Ms_Dataset_information_diagnosis_opendataset.csv in it."
            )
    if scans := _files(folder, f"_SA_{HEART.phases[0]}.nii.gz"):
        table = _table_near(folder, "dataset_information.csv")
        cases = _second_challenge([scan.parent for scan in scans], table)
        return CaseList(folder, tuple(cases), MNMS_LABELS, is_pooled=True)
    return None


def _files(folder: Path, ending: str) -> list[Path]:
    """Those that are named after their patient's folder."""
    found = {path for pattern in PATIENT_FOLDERS for path in folder.glob(f"{pattern}/*{ending}")}
    return sorted(
        path
        for path in found
        if path.name == path.parent.name + ending and path.parent.parent.name.casefold() != UNLABELLED
    )


def _table_near(folder: Path, *patterns: str) -> Path | None:
    """The set's table lies at its top. The names of its editions begin with their date, so the last is the newest."""
    for place in (folder, *folder.parents[:2]):
        if tables := sorted(path for each in patterns for path in place.glob(each) if not path.name.startswith(".")):
            return tables[-1]
    return None


def _first_challenge(cines: list[Path], table: Path) -> list[Case]:
    """A label has every frame, and two are drawn. The table counts them from 0."""
    frame_columns = [phase.casefold() for phase in HEART.phases]
    rows = {row[CODE]: row for row in read_table(table, (CODE, *frame_columns), dict)}
    cases = []
    for cine in cines:
        patient = cine.parent.name
        if (row := rows.get(patient)) is None:
            raise InputError(f"{table} has no row for {patient}, so its labelled frames are unknown.")
        columns = {SITE: row.get("centre", ""), "vendor": row.get("vendorname") or row.get("vendor", "")}
        columns |= {name: row[name] for name in ("pathology", "age", "sex") if name in row}
        label = _if_there(cine.with_name(f"{patient}_sa_gt.nii.gz"))
        for phase, column in zip(HEART.phases, frame_columns, strict=True):
            if not row[column].isdecimal():
                raise InputError(f"{table} gives {row[column]!r} as the {phase} frame of {patient}. Give its number.")
            cases.append(Case(patient, cine, phase, label, columns=columns, frame=int(row[column]) + 1))
    return cases


def _second_challenge(folders: list[Path], table: Path | None) -> list[Case]:
    """Each phase has files of its own. The table names no centre, and writes the patients without leading zeros."""
    rows = {row.pop(SECOND_CODE).lstrip("0"): row for row in read_table(table, [SECOND_CODE], dict)} if table else {}
    return [
        Case(
            folder.name,
            folder / f"{folder.name}_SA_{phase}.nii.gz",
            phase,
            _if_there(folder / f"{folder.name}_SA_{phase}_gt.nii.gz"),
            columns=rows.get(folder.name.lstrip("0"), {}),
        )
        for folder in folders
        for phase in HEART.phases
    ]


def _if_there(path: Path) -> Path | None:
    return path if path.is_file() else None
