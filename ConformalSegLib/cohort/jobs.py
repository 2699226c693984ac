"""One case of a batch, in three steps that can overlap: read, infer, write."""

import contextlib
import hashlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from ConformalSegLib.anatomy.centiles import Centiles, NormalRange
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.calibrating.cases import GESTATIONAL_AGE, Case
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.click_files import read_clicks
from ConformalSegLib.io.result_json import FORMAT, result_json
from ConformalSegLib.io.results import stored_result, withdraw_result, write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.model import Model
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)

RESULTS, PATIENTS = "results.csv", "patients.csv"

Outcome = dict[str, Any] | str  # the content of result.json, or why there is none


def read_case(case: Case) -> Scan:
    return read_scan(case.image).with_clicks(read_clicks(case.clicks) if case.clicks else None)


@dataclass(frozen=True)
class Loaded:
    scan: Scan
    inputs_sha256: str
    stored: dict[str, Any] | None  # an earlier result from the same inputs


@dataclass(frozen=True)
class Job:
    case: Case
    phase: str | None
    folder: Path | None
    confidence: float
    leniency: float
    centiles: Centiles | None = None
    same_site: bool = False

    @property
    def normal(self) -> NormalRange | None:
        age = self.case.columns.get(GESTATIONAL_AGE)
        return self.centiles.at(age) if self.centiles and age else None

    def load(self, model: Model, read: Callable[[Case], Scan]) -> Loaded:
        scan, external = read(self.case).with_body(self.case.height_cm, self.case.weight_kg), self.case.prediction
        if external and not external.is_file():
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
            *([astuple(normal)] if (normal := self.normal) else []),
        ]
        sha256, stored = sha256_of(inputs + settings), self.folder and stored_result(self.folder)
        return Loaded(scan, sha256, stored if stored and stored.get("inputs_sha256") == sha256 else None)

    def infer(self, model: Model, loaded: Loaded, progress: Progress) -> Result | None:
        if loaded.stored:
            return None
        prediction = model.predict(loaded.scan, self.phase, outside=self.case.prediction, progress=progress)
        return model.bounds(prediction, self.confidence, self.leniency, self.normal, same_site=self.same_site)

    def write(self, loaded: Loaded, result: Result | None) -> Outcome:
        if result is None:
            assert loaded.stored is not None
            return loaded.stored
        if self.folder:
            write_result(result, self.folder, loaded.scan, title=str(self.case), inputs_sha256=loaded.inputs_sha256)
        return result_json(result)

    def failed(self, error: BaseException) -> Outcome:
        """An earlier result stays on disk, but no longer counts as one."""
        if self.folder:
            with contextlib.suppress(OSError):
                withdraw_result(self.folder)
        if isinstance(error, InputError | OSError):
            return str(error)
        log.error("%s failed", self.case, exc_info=error)
        return f"{type(error).__name__}: {error}"


def _sha256_of_prediction(path: Path) -> str:
    if path.suffix.lower() in (".mhd", ".nhdr"):  # the voxels are in another file
        from ConformalSegLib.io.images import read_image

        return hashlib.sha256(path.read_bytes() + read_image(path, vectors=True).voxels.tobytes()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_names(cases: Sequence[Case]) -> list[str]:
    """`<patient>_<phase>`, as one harmless path component that no other case has, even where letter case is ignored."""
    names, taken = [], Counter([RESULTS, PATIENTS])
    for case in cases:
        wanted = "_".join(filter(None, (case.patient, case.phase)))
        name = re.sub(r"[^\w. -]", "_", wanted)[:60].strip(". ")
        if name != wanted or re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name):
            name = f"{name.replace('.', '_')}-{hashlib.sha256(wanted.encode()).hexdigest()[:6]}"
        taken[name.casefold()] += 1
        names.append(name if taken[name.casefold()] == 1 else f"{name} ({taken[name.casefold()]})")
    return names
