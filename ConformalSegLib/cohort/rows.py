"""results.csv, with a row a case, and patients.csv, with a row for each pair of ED and ES."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ConformalSegLib.bounds import body_surface_m2, measure, pair_objections
from ConformalSegLib.calibrating.cases import PHASES
from ConformalSegLib.cohort.jobs import PATIENTS, RESULTS, Job, Outcome
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.description import model_title
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.cine import require_one_cine
from ConformalSegLib.io.tables import write_table
from ConformalSegLib.model import Model
from ConformalSegLib.scan import Grid

Row = dict[str, Any]


class Tables:
    def __init__(self, model: Model, jobs: Sequence[Job]) -> None:
        self._model, self._jobs = model, jobs
        self._rows: dict[int, Row] = {}
        self._pairs: dict[int, Row] = {}
        self._halves: dict[str, dict[str | None, tuple[Job, Outcome]]] = defaultdict(dict)

    def add(self, index: int, outcome: Outcome) -> None:
        job = self._jobs[index]
        case = {"patient": job.case.patient, "phase": job.phase, "folder": job.folder and job.folder.name}
        self._rows[index] = case | _figures(outcome)
        if job.case.phase and "LV" in self._model.description.structure_names:
            halves = self._halves[job.case.patient]
            halves[job.phase] = job, outcome
            if len(halves) == len(PHASES):
                del self._halves[job.case.patient]
                self._pairs[index] = {"patient": job.case.patient} | _figures(
                    self._paired(*halves["ED"], halves["ES"][1])
                )

    def rows(self) -> list[Row]:
        return [self._rows[index] for index in sorted(self._rows)]

    def write(self, out: Path) -> None:
        if self._rows:
            write_table(out / RESULTS, self.rows())
            if self._pairs:
                write_table(out / PATIENTS, sorted(self._pairs.values(), key=lambda row: row["patient"]))
            else:
                (out / PATIENTS).unlink(missing_ok=True)

    def _paired(self, job: Job, ed: Outcome, es: Outcome) -> Outcome:
        """What `predict ED ES` gives, from the two stored results and the ED case's height and weight."""
        if isinstance(ed, str) or isinstance(es, str):
            return ed if isinstance(ed, str) else es
        volumes, names = [each["volumes"][0] for each in (ed, es)], self._model.description.structure_names
        try:
            self._model.check(job.confidence, job.leniency, cine=True)
            require_one_cine(*(Grid.of(each["shape"], each["spacing_mm"]) for each in volumes))
        except InputError as error:
            return str(error)
        sizes = list(map(Sizes.from_json, volumes))
        objections = pair_objections(sizes, names)
        applicable = ed["applicable"] and es["applicable"] and not objections
        level, area_m2 = (
            exact(job.confidence) if applicable else None,
            body_surface_m2(job.case.height_cm, job.case.weight_kg),
        )
        measurements = measure(self._model.require_calibration(), names, sizes, level, area_m2)
        return ed | {
            "applicable": applicable,
            "warnings": list(dict.fromkeys(objections + ed["warnings"] + es["warnings"])),
            "quality": ed["quality"] and min(ed["quality"], es["quality"]),
            "measurements": {name: asdict(each) for name, each in measurements.items()},
        }


def _figures(outcome: Outcome) -> Row:
    if isinstance(outcome, str):
        return {"status": "failed", "message": outcome}
    model = outcome["model"]
    row: Row = {
        "status": "done" if outcome["applicable"] else "not applicable",
        "message": " ".join(outcome["warnings"]),
        "quality": outcome["quality"],
        "model": model_title(model["name"], model["synthetic"]),
        "confidence": outcome["confidence"],
        "bounds": outcome["bounds"],
    }
    if normal := outcome.get("normal_range"):
        row |= {"category": normal["category"], "normal_low_ml": normal["low_ml"], "normal_high_ml": normal["high_ml"]}
    for name, each in outcome["measurements"].items():
        row |= {name: each["value"], **{f"{name}_{key}": each[key] for key in ("lower", "upper", "unit")}}
    return row
