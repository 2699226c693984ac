"""results.csv, with a row a case, and patients.csv, with a row for each patient who has both phases."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ConformalSegLib.bounds import body_surface_m2, findings_of
from ConformalSegLib.cohort.jobs import PATIENTS, RESULTS, Job, Outcome
from ConformalSegLib.description import model_title
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.cine import require_one_cine
from ConformalSegLib.io.result_json import findings_json, summary_from_json
from ConformalSegLib.io.tables import write_table
from ConformalSegLib.model import Model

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
        about = self._model.description
        if job.case.phase in about.anatomy.phases and about.anatomy.pair_quantities(about.structure_names):
            halves = self._halves[job.case.patient]
            halves[job.phase] = job, outcome
            if len(halves) == len(about.anatomy.phases):
                del self._halves[job.case.patient]
                jobs, outcomes = zip(*(halves[phase] for phase in about.anatomy.phases), strict=True)
                self._pairs[index] = {"patient": job.case.patient} | _figures(self._paired(jobs[0], outcomes))

    def rows(self) -> list[Row]:
        return [self._rows[index] for index in sorted(self._rows)]

    def write(self, out: Path) -> None:
        if self._rows:
            write_table(out / RESULTS, self.rows())
            if self._pairs:
                write_table(out / PATIENTS, sorted(self._pairs.values(), key=lambda row: row["patient"]))
            else:
                (out / PATIENTS).unlink(missing_ok=True)

    def _paired(self, job: Job, outcomes: Sequence[Outcome]) -> Outcome:
        """What `predict` gives for the two scans together. Height and weight are those of the first one's `job`."""
        summaries = []
        for outcome in outcomes:
            if isinstance(outcome, str):
                return outcome
            summaries.append(summary_from_json(outcome["volumes"][0]))
        model, area_m2 = self._model, body_surface_m2(job.case.height_cm, job.case.weight_kg)
        try:
            model.check(job.confidence, job.leniency, cine=True)
            require_one_cine(model.description.anatomy, summaries[0].grid, summaries[1].grid)
        except InputError as error:
            return str(error)
        findings = findings_of(
            model.description, model.require_calibration(), summaries, job.confidence, area_m2, job.same_site
        )
        return findings_json(findings)


def _figures(outcome: Outcome) -> Row:
    if isinstance(outcome, str):
        return {"status": "failed", "message": outcome}
    model = outcome["model"]
    row: Row = {
        "status": "done" if outcome["applicable"] else "draft" if outcome.get("draft") else "not applicable",
        "message": " ".join(outcome["warnings"]),
        "quality": outcome["quality"],
        "model": model_title(model["name"], model["synthetic"]),
        "confidence": outcome["confidence"],
        "bounds": outcome["bounds"],
        "basis": outcome["basis"],
    }
    if normal := outcome.get("normal_range"):
        row |= {"category": normal["category"], "normal_low_ml": normal["low_ml"], "normal_high_ml": normal["high_ml"]}
    for name, each in outcome["measurements"].items():
        row |= {name: each["value"], **{f"{name}_{key}": each[key] for key in ("lower", "upper", "unit")}}
    return row
