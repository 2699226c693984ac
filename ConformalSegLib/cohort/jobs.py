"""One case of a batch, in three steps that can overlap: read, infer, write."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from ConformalSegLib.anatomy.centiles import Centiles
from ConformalSegLib.anatomy.normal_ranges import NormalRanges, NormalTable
from ConformalSegLib.basics.files import sha256_of, sha256_of_file
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.calibrating.cases import AGE, GESTATIONAL_AGE, Case
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.result_json import FORMAT, result_json
from ConformalSegLib.io.results import require_room_for_result, stored_result, withdraw_result, write_result
from ConformalSegLib.io.study_file import normal_json
from ConformalSegLib.io.suffixes import images_in
from ConformalSegLib.io.tables import given, number, sex
from ConformalSegLib.model import Model
from ConformalSegLib.result import Normal, Result
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)

Outcome = dict[str, Any] | str  # the content of result.json, or why there is none
SCAN, KEPT = "scan_sha256", "kept"  # what a job adds to that content: its scan, and whether the result was up to date
PATIENT = "patient"  # and the PATIENT_FACTS of its scan, which a pair needs
PATIENT_FACTS = "height_cm", "weight_kg", "sex", "age_years", "heart_rate_bpm"


@dataclass(frozen=True)
class Loaded:
    scan: Scan
    inputs_sha256: str
    stored: dict[str, Any] | None  # an earlier result from the same inputs

    @property
    def facts(self) -> dict[str, Any]:
        return {SCAN: self.scan.sha256, PATIENT: {name: getattr(self.scan, name) for name in PATIENT_FACTS}}


@dataclass(frozen=True)
class Job:
    case: Case
    phase: str | None
    folder: Path | None
    confidence: float
    leniency: float
    centiles: Centiles | None = None
    same_site: bool = False
    normal_table: NormalTable | None = None
    reviewed_pair: Path | None = None  # the folder of a review that its result is a half of

    def normal(self, scan: Scan) -> Normal | None:
        """Ranges by sex and age are for what a cine or a pair gives."""
        age = given(self.case.columns, GESTATIONAL_AGE)
        if self.centiles and age:
            return self.centiles.at(age)
        return self.normal_ranges(vars(scan)) if scan.is_cine else None

    def normal_ranges(self, patient: Mapping[str, Any]) -> NormalRanges | None:
        table = self.normal_table
        return table.for_patient(patient.get("sex"), patient.get("age_years")) if table else None

    def load(self, model: Model, read: Callable[[Case], Scan]) -> Loaded:
        case, external = self.case, self.case.prediction
        scan = read(case).with_body(case.height_cm, case.weight_kg)
        try:
            scan = scan.with_body(None, None, sex(case.columns), number(case.columns, AGE))
        except InputError:
            if self.normal_table:  # without one, such columns are the user's own business
                raise
        if external and not external.exists():
            raise InputError(f"{external} does not exist. Check the path.")
        inputs: list[object] = [
            scan.sha256,
            scan.height_cm,
            scan.weight_kg,
            external and _sha256_of_prediction(external),
        ]
        inputs += [astuple(scan.clicks)] if scan.clicks else []
        settings = [
            FORMAT,
            model.description.name,
            model.require_calibration().sha256,
            self.phase,
            self.confidence,
            self.leniency,
            self.same_site,
            *([normal_json(normal)] if (normal := self.normal(scan)) else []),
        ]
        sha256, stored = sha256_of(inputs + settings), self.folder and stored_result(self.folder)
        return Loaded(scan, sha256, stored if stored and stored.get("inputs_sha256") == sha256 else None)

    def require_room(self, model: Model, read: Callable[[Case], Scan]) -> None:
        """Refuse if the job would have to replace a file of the user's. It need not, if its result is up to date."""
        if self.folder is None or not os.path.lexists(self.folder):
            return
        inputs = [path for path in (self.case.image, self.case.prediction) if path]
        try:
            if self.reviewed_pair:
                raise InputError(
                    f"{self.reviewed_pair} holds a reader's review of {self.case}. Write to another folder."
                )
            for phases in (False, True):
                require_room_for_result(self.folder, model.description, phases, inputs=inputs)
        except InputError:
            try:
                up_to_date = self.load(model, read).stored
            except (InputError, OSError):
                return  # the case will fail by itself, and write nothing
            if not up_to_date:
                raise

    def infer(self, model: Model, loaded: Loaded, progress: Progress) -> Result | None:
        if loaded.stored:
            return None
        prediction = model.predict(loaded.scan, self.phase, outside=self.case.prediction, progress=progress)
        return model.bounds(
            prediction, self.confidence, self.leniency, self.normal(loaded.scan), same_site=self.same_site
        )

    def write(self, loaded: Loaded, result: Result | None) -> Outcome:
        if result is None:
            assert loaded.stored is not None
            return loaded.stored | loaded.facts | {KEPT: True}
        if self.folder:
            title = "" if self.case.named_by_path else str(self.case)
            write_result(result, self.folder, loaded.scan, title=title, inputs_sha256=loaded.inputs_sha256)
        return result_json(result) | loaded.facts | {KEPT: False}

    def failed(self, error: BaseException) -> Outcome:
        """An earlier result stays on disk, but no longer counts as one."""
        if self.folder and not self.reviewed_pair:
            with contextlib.suppress(OSError):
                withdraw_result(self.folder)
        if isinstance(error, InputError | OSError):
            return str(error)
        log.error("%s failed", self.case, exc_info=error)
        return f"{type(error).__name__}: {error}"


def _sha256_of_prediction(path: Path) -> str:
    if path.is_dir():
        return sha256_of([(each.name, _sha256_of_prediction(each)) for each in images_in(path)])
    if path.suffix.lower() in (".mhd", ".nhdr"):  # the voxels are in another file
        from ConformalSegLib.io.images import read_image

        return hashlib.sha256(path.read_bytes() + read_image(path, vectors=True).voxels.tobytes()).hexdigest()
    return sha256_of_file(path)
