"""One case of a batch, in three steps that can overlap: read, infer, write."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from ConformalSegLib.anatomy.centiles import Centiles, NormalRange
from ConformalSegLib.basics.files import sha256_of, sha256_of_file
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.calibrating.cases import GESTATIONAL_AGE, Case
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.result_json import FORMAT, result_json
from ConformalSegLib.io.results import require_room_for_result, stored_result, withdraw_result, write_result
from ConformalSegLib.io.tables import given
from ConformalSegLib.model import Model
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)

Outcome = dict[str, Any] | str  # the content of result.json, or why there is none
SCAN, KEPT = "scan_sha256", "kept"  # what a job adds to that content: its scan, and whether the result was up to date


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
        age = given(self.case.columns, GESTATIONAL_AGE)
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

    def require_room(self, model: Model, read: Callable[[Case], Scan]) -> None:
        """Refuse if the job would have to replace a file of the user's. It need not, if its result is up to date."""
        if self.folder is None or not os.path.lexists(self.folder):
            return
        inputs = [path for path in (self.case.image, self.case.prediction) if path]
        try:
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
        return model.bounds(prediction, self.confidence, self.leniency, self.normal, same_site=self.same_site)

    def write(self, loaded: Loaded, result: Result | None) -> Outcome:
        if result is None:
            assert loaded.stored is not None
            return loaded.stored | {SCAN: loaded.scan.sha256, KEPT: True}
        if self.folder:
            title = "" if self.case.named_by_path else str(self.case)
            write_result(result, self.folder, loaded.scan, title=title, inputs_sha256=loaded.inputs_sha256)
        return result_json(result) | {SCAN: loaded.scan.sha256, KEPT: False}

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
    return sha256_of_file(path)
