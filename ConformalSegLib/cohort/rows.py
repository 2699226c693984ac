"""results.csv, with a row a case, and patients.csv, with a row for each visit that has both phases."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ConformalSegLib.anatomy import known_phases
from ConformalSegLib.bounds import body_surface_m2, findings_of
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.cohort.jobs import PATIENT, Job, Outcome
from ConformalSegLib.description import model_title
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.cine import require_one_cine
from ConformalSegLib.io.result_json import findings_json, normal_ranges_json, summary_from_json
from ConformalSegLib.model import Model

Row = dict[str, Any]

RESULTS, PATIENTS = "results.csv", "patients.csv"
FAILED = "failed"
# Our own columns, in a row that has figures. One of the case list's with such a name gets a prefix.
OWN_COLUMNS = {
    *("folder", "frame", "status", "message", "quality", "model", "confidence", "bounds", "basis"),
    *("category", "normal_low_ml", "normal_high_ml"),
}


class Rows:
    """Makes each case's row, and a pair's as soon as both of its cases are done."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._halves: dict[tuple[str, str], dict[str | None, tuple[Job, Outcome]]] = defaultdict(dict)
        about = model.description
        self._phases = about.anatomy.phases if about.anatomy.pair_quantities(about.structure_names) else ()

    def will_pair(self, cases: Sequence[Case]) -> bool:
        scans = Counter((case.patient, case.visit) for case in cases if case.phase in self._phases)
        return any(count >= len(self._phases) for count in scans.values())

    def of_case(self, job: Job, outcome: Outcome) -> Row:
        case = job.case
        row: Row = {"patient": case.patient, "phase": job.phase, "folder": job.folder and job.folder.name}
        inputs: Row = {"image": case.image, "frame": case.frame, "prediction": case.prediction, "clicks": case.clicks}
        inputs |= {"label": case.label, "split": case.split}
        row |= figures_of(outcome) | {name: str(each) for name, each in inputs.items() if each is not None}
        return row | self._listed(case.columns)

    def of_pair(self, job: Job, outcome: Outcome) -> Row | None:
        """If this case completes one."""
        if job.case.phase not in self._phases:
            return None
        halves = self._halves[job.case.patient, job.case.visit]
        halves[job.phase] = job, outcome
        if len(halves) < len(self._phases):
            return None
        del self._halves[job.case.patient, job.case.visit]
        jobs, outcomes = zip(*(halves[phase] for phase in self._phases), strict=True)
        row = {"patient": job.case.patient} | figures_of(self._paired(jobs[0], outcomes))
        for half in jobs:
            row |= {
                f"{half.phase}_folder": half.folder and half.folder.name,
                f"{half.phase}_image": str(half.case.image),
            }
        return row | self._listed({name: _joined(name, jobs) for half in jobs for name in half.case.columns})

    def _listed(self, columns: Mapping[str, str]) -> Row:
        """The case list's other columns."""
        measured = tuple(f"{name}_volume" for name in self._model.description.structure_names)
        return {
            f"listed_{name}" if name in OWN_COLUMNS or name.startswith(measured) else name: text
            for name, text in columns.items()
        }

    def _paired(self, job: Job, outcomes: Sequence[Outcome]) -> Outcome:
        """What `predict` gives for the two scans together. What is known of the patient is the first one's."""
        summaries, patient = [], dict[str, Any]()
        for outcome in outcomes:
            if isinstance(outcome, str):
                return outcome
            summaries.append(summary_from_json(outcome["volumes"][0]))
            patient = patient or outcome[PATIENT]
        model, area_m2 = self._model, body_surface_m2(patient["height_cm"], patient["weight_kg"])
        try:
            model.check(job.confidence, job.leniency, cine=True)
            require_one_cine(model.description.anatomy, summaries[0], summaries[1])
        except InputError as error:
            return str(error)
        findings = findings_of(
            model.description, model.require_calibration(), summaries, job.confidence, area_m2, job.same_site
        )
        normal = job.normal_ranges(patient)
        return findings_json(findings) | {"normal_ranges": normal and normal_ranges_json(normal, findings)}


def folders_of(pair: Row) -> list[str]:
    """Of the cases that a row of patients.csv was made from."""
    return [pair[column] for phase in known_phases() if pair.get(column := f"{phase}_folder")]


def _joined(column: str, jobs: Sequence[Job]) -> str:
    return "; ".join(dict.fromkeys(text for job in jobs if (text := job.case.columns.get(column))))


def figures_of(outcome: Outcome) -> Row:
    if isinstance(outcome, str):
        return {"status": FAILED, "message": outcome}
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
    ranges = (outcome.get("normal_ranges") or {}).get("measurements", {})
    for name, each in outcome["measurements"].items():
        row |= {name: each["value"], **{f"{name}_{key}": each[key] for key in ("lower", "upper", "unit")}}
        if name in ranges:
            row[f"{name}_category"] = ranges[name]["category"]
    return row
