"""A batch's studies: a cine, a pair of volumes or a single one. `.worklist.json` lists them and their scans."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ConformalSegLib.basics.files import check_format, parsing, read_json, write_json
from ConformalSegLib.calibrating.cases import VISIT, Case
from ConformalSegLib.cohort.jobs import PATIENT, Job, Outcome
from ConformalSegLib.cohort.rows import FAILED, Row, folders_of
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.results import RESULT, REVIEW
from ConformalSegLib.io.study_file import normal_json

FORMAT = 1
RECORD = ".worklist.json"
PAIRS = "reviewed-pairs"  # a folder; a pair has no result of its own until it is reviewed
PENDING, REJECTED = "pending", "rejected"

Json = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """Where one case's scan lies, and what is known of its patient.

    Attributes:
        paths: As it was read, and relative to the batch's folder, in case both have been moved.
        patient: The fields of a `CinePrediction`, such as the height.
        normal: The patient's `NormalRanges`, as JSON.
    """

    paths: Sequence[str]
    frame: int | None
    patient: Json
    normal: Json | None
    model_folder: str

    @classmethod
    def of(cls, job: Job, outcome: Outcome, model_folder: Path) -> "Source":
        assert job.folder is not None
        image, patient = job.case.image.absolute(), {} if isinstance(outcome, str) else outcome[PATIENT]
        beside = [os.path.relpath(image, job.folder.parent)] if image.drive == job.folder.drive else []
        ranges = normal_json(job.normal_ranges(patient))
        return cls([str(image), *beside], job.case.frame, patient, ranges, str(model_folder))

    def case(self, out: Path) -> Case:
        found = next((path for path in (out / each for each in self.paths) if path.exists()), None)
        if found is None:
            raise InputError(f"The scan {self.paths[0]} is no longer there. Put it back, or run the batch again.")
        return Case("", found, frame=self.frame)


@dataclass(frozen=True, eq=False)
class Study:
    """One row of a worklist.

    Attributes:
        out: The batch's folder.
        folders, sources: Of its case, or of a pair's two.
        row: As the batch made it, with the model's figures.
    """

    out: Path
    folders: Sequence[str]
    sources: Sequence[Source]
    row: Row

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.row.get(column) for column in ("patient", VISIT, "phase"))))

    @property
    def folder(self) -> Path:
        """Where its review is, or will be."""
        return self.out / self.folders[0] if len(self.folders) == 1 else self.out / PAIRS / "+".join(self.folders)

    @property
    def stored(self) -> Json | None:
        """The result.json in that folder, as it is now."""
        return stored_json(self.folder)

    @property
    def review(self) -> Json | None:
        """As in result.json. A pair that has none of its own is rejected as soon as one of its phases is."""
        if own := (self.stored or {}).get(REVIEW):
            return own
        if self.row["status"] == FAILED:
            return None
        reviews = ((stored_json(self.out / name) or {}).get(REVIEW) for name in self.folders)
        return next((review for review in reviews if review and review["status"] == REJECTED), None)

    @property
    def status(self) -> str:
        """Pending, approved, corrected or rejected; or failed, if the batch could not measure it."""
        if review := self.review:
            return review["status"]
        return FAILED if self.row["status"] == FAILED else PENDING

    @property
    def is_decided(self) -> bool:
        return self.status not in (PENDING, FAILED)

    @property
    def reason(self) -> str:
        """Why it needs a close look; empty if nothing stands out."""
        return self.row["message"] or ""

    @property
    def trust(self) -> tuple[bool, bool, float]:
        """Lowest for those without bounds, then for those with a warning, and then by the quality score."""
        return self.row["status"] == "done", not self.reason, float(self.row.get("quality") or 0)


def stored_json(folder: Path) -> Json | None:
    try:
        facts = (folder / RESULT).stat()
    except FileNotFoundError:
        return None
    return _read_once(folder / RESULT, (facts.st_ino, facts.st_mtime_ns, facts.st_size))


@functools.lru_cache(maxsize=10_000)
def _read_once(path: Path, version: tuple[int, ...]) -> Json:
    """The table is written after each decision, and only one result has changed by then."""
    with parsing(path):
        content = read_json(path)
        return {key: value for key, value in content.items() if key not in ("volumes", "cine", "checksums", "files")}


def read_studies(out: Path) -> list[Study]:
    """In the order of the batch's tables; none if no batch has written here."""
    if not (out / RECORD).exists():
        return []
    with parsing(out / RECORD):
        record = read_json(out / RECORD)
        check_format(record, FORMAT, out / RECORD)
        studies = [
            Study(out, each["folders"], [Source(**source) for source in each["sources"]], each["row"])
            for each in record["studies"]
        ]
    if stray := next(
        (name for study in studies for name in study.folders if Path(name).name != name or name == ".."), None
    ):
        raise InputError(f"{out / RECORD} is damaged: {stray!r} is not one of the batch's folders.")
    return studies


def record_studies(out: Path, rows: Iterable[Row], pairs: Mapping[str, Row], new: Mapping[str, Source]) -> list[Study]:
    """From a batch's rows, its pairs' rows by folder, and this run's sources. A reviewed study never drops out."""
    earlier = read_studies(out)
    sources = {name: source for study in earlier for name, source in zip(study.folders, study.sources, strict=True)}
    sources |= new
    decided = {name: study for study in earlier if study.is_decided for name in study.folders}
    studies: dict[tuple[str, ...], Study] = {}
    for row in rows:
        name = row["folder"]
        folders = folders_of(pairs[name]) if name in pairs else [name]
        if not sources.keys() >= set(folders):
            continue  # an earlier release made it, and kept nothing to open
        study = Study(out, folders, [sources[each] for each in folders], pairs.get(name, row))
        if name in decided and (len(folders) < len(decided[name].folders) or study.row["status"] == FAILED):
            study = decided[name]
        studies[tuple(study.folders)] = study
    listed = {name for folders in studies for name in folders}
    studies |= {tuple(study.folders): study for name, study in decided.items() if name not in listed}
    content = [
        {"folders": study.folders, "sources": list(map(asdict, study.sources)), "row": study.row}
        for study in studies.values()
    ]
    write_json(out / RECORD, {"format": FORMAT, "studies": content}, indent=None)
    return list(studies.values())
