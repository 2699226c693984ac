"""Approved scans and their labels in a folder, with a case list that every command reads."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalSegLib.anatomy.structures import Structure, structures_from
from ConformalSegLib.basics.files import check_format, parsing, read_json, replacing, write_json
from ConformalSegLib.calibrating.cases import Case, CaseList
from ConformalSegLib.conformal.records import INDEPENDENT, ORIGINS
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.io.case_columns import REQUIRED, understood
from ConformalSegLib.io.case_table import read_case_table
from ConformalSegLib.io.click_files import write_clicks
from ConformalSegLib.io.tables import cell, read_table, write_table
from ConformalSegLib.scan import Scan

FORMAT = 1
ABOUT, CASES = "labelled-set.json", "cases.csv"
OWN_FILES = {"image": "images/{}.nii.gz", "label": "labels/{}.nii.gz", "clicks": "clicks/{}.mrk.json"}


@dataclass(frozen=True)
class LabelledSet:
    """A set begins with its first case, in a folder that has no case list yet.

    Files are named by their scan's fingerprint, so only the case list names patients. Users may edit that list: rows
    and columns that they add are kept.
    """

    folder: Path

    @property
    def exists(self) -> bool:
        """Whether the folder has been made a set."""
        return (self.folder / ABOUT).exists()

    @property
    def structures(self) -> tuple[Structure, ...]:
        """What its labels draw; nothing, before the first case.

        Raises:
            InputError: The folder holds a case list of another kind, which must not be written to.
        """
        if not self.exists:
            if (self.folder / CASES).exists():
                raise InputError(f"{self.folder} has a {CASES} that is not a labelled set's. Choose another folder.")
            return ()
        with parsing(self.folder / ABOUT):
            about = read_json(self.folder / ABOUT)
            check_format(about, FORMAT, self.folder / ABOUT)
            return structures_from(about["structures"])

    def cases(self) -> tuple[Case, ...]:
        """In the order in which they were added."""
        return self.case_list().cases if self._rows() else ()

    def case_list(self) -> CaseList:
        """The cases, with what their label values mean."""
        labels = {structure.name: structure.label for structure in self.structures}
        return replace(read_case_table(self.folder / CASES), labels=labels)

    def require_structures(self, structures: Sequence[Structure]) -> None:
        """Refuse a model whose structures are not the set's."""
        if self.structures not in ((), tuple(structures)):
            held, given = (", ".join(each.name for each in listed) for listed in (self.structures, structures))
            raise InputError(f"{self.folder} holds labels of {held}, not of {given}. Choose another folder or model.")

    def add(
        self,
        patient: str,
        origin: str,
        scan: Scan,
        phase: str | None,
        truth: np.ndarray,
        structures: Sequence[Structure],
    ) -> None:
        """Keep one volume, its label and any clicks. The same patient's same scan replaces its earlier label.

        Args:
            patient: The same for all of a person's scans.
            origin: "independent", or "corrected" from a model's estimate.
            scan: A single volume.
            phase: Which of the anatomy's phases it shows, if that is known.
            truth: Class numbers on the scan's grid: n for the n-th of `structures`.
            structures: The same for every case.

        Raises:
            InputError: The scan is there under another name, or the patient already has another scan of this phase.
        """
        from ConformalSegLib.io.images import write_image

        choose(dict.fromkeys(ORIGINS), origin, "origin")
        self.require_structures(structures)
        if not (patient := cell(" ".join(patient.split()))):
            raise InputError("Give the patient's name or number, so that each patient counts once.")
        files = {column: name.format(scan.fingerprint) for column, name in OWN_FILES.items()}
        rows, earlier = [], {}
        for row, case in zip(self._rows(), self.cases(), strict=True):
            same_patient, same_scan = case.patient.casefold() == patient.casefold(), row["image"] == files["image"]
            if same_scan and not same_patient:
                raise InputError(f"This scan is already in the labelled set, as {case}. Remove that case first.")
            if same_patient and phase and case.phase == phase and not same_scan:
                raise InputError(f"The labelled set has another scan as {case}. Check the name, or remove that case.")
            if same_patient:
                patient = case.patient
            if same_scan:
                earlier = row
            else:
                rows.append(row)

        self.begin(structures)
        values = np.array([0, *(structure.label for structure in structures)], np.uint16)
        for column, voxels in (("image", scan.voxels), ("label", values[truth])):
            with replacing(self.folder / files[column]) as temporary:
                write_image(temporary, voxels, scan.grid)
        if scan.clicks:
            write_clicks(self.folder / files["clicks"], scan.clicks)
        else:
            files["clicks"] = earlier.get("clicks", "")
        added = earlier | {"patient": patient, "phase": phase or "", "origin": origin, **files}
        self._write([*rows, added])

    def remove(self, case: Case) -> None:
        """Take a case off the list, and delete the files that `add` wrote for it."""
        rows = [row for row, listed in zip(self._rows(), self.cases(), strict=True) if listed != case]
        if rows:
            self._write(rows)
        else:
            (self.folder / CASES).unlink(missing_ok=True)
        if fingerprint := self.fingerprint_of(case):
            for name in OWN_FILES.values():
                (self.folder / name.format(fingerprint)).unlink(missing_ok=True)

    def take_over(self, other: "LabelledSet") -> None:
        """Move another set's cases here. Nothing is deleted before all of them have arrived.

        Raises:
            InputError: The two lists contradict each other, or the other has rows whose files are not its own.
        """
        self.require_structures(other.structures or self.structures)
        if foreign := [case for case in other.cases() if not other.fingerprint_of(case)]:
            raise InputError(f"{other.folder} lists {foreign[0]}, whose files are not the set's own to move.")
        held = set(map(self.fingerprint_of, self.cases()))
        if both := [case for case in other.cases() if other.fingerprint_of(case) in held]:
            raise InputError(f"{self.folder} already holds the scan of {both[0]}. Remove your own case first.")
        if not other.cases():
            return
        joined = tuple(replace(case, split=None) for case in (*self.cases(), *other.cases()))
        CaseList(self.folder, joined)  # refuses a patient's phase that is listed twice
        own = (name.format(other.fingerprint_of(case)) for case in other.cases() for name in OWN_FILES.values())
        names = [name for name in own if (other.folder / name).exists()]
        for name in names:
            with replacing(self.folder / name) as temporary:
                shutil.copyfile(other.folder / name, temporary)
        rows = [*self._rows(), *other._rows()]
        self.begin(other.structures)
        self._write(rows)
        for name in (CASES, *names):
            (other.folder / name).unlink()

    def begin(self, structures: Sequence[Structure]) -> None:
        """Make the folder a set of these structures, unless it is one."""
        self.require_structures(structures)
        write_json(self.folder / ABOUT, {"format": FORMAT, "structures": {s.name: s.label for s in structures}})

    def fingerprint_of(self, case: Case) -> str | None:
        """Of a case's scan, without reading it. A row that the user added has none."""
        name = case.image.name.partition(".")[0]
        is_ours = re.fullmatch(r"[0-9a-f]{24}", name) and case.image == self.folder / OWN_FILES["image"].format(name)
        return name if is_ours else None

    def _write(self, rows: Sequence[dict[str, str]]) -> None:
        """Where some rows have an origin or a split, all need one. A new patient then trains."""
        splits = {row["patient"]: row["split"] for row in rows if row.get("split")}
        completed = [row | {"origin": row.get("origin", INDEPENDENT)} for row in rows]
        if splits:
            completed = [row | {"split": splits.get(row["patient"], "train")} for row in completed]
        write_table(self.folder / CASES, completed)

    def _rows(self) -> list[dict[str, str]]:
        if not (self.structures and (self.folder / CASES).exists()):
            return []
        return read_table(self.folder / CASES, REQUIRED, dict, rename=understood)
