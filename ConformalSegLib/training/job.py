"""A model in the making from a labelled set: what was decided at its start, and how far it is. It needs no torch."""

import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from ConformalSegLib.basics.files import check_format, parsing, read_json, write_json
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import Model
from ConformalSegLib.training.curve import Curve, read_curve
from ConformalSegLib.training.plan import Plan
from ConformalSegLib.training.recipes import Recipe, work_folder

FORMAT = 1
WORK, JOB = "training-in-progress", "job.json"
NEW_NETWORK = Recipe.network
STEPS_FROM_NOTHING, STEPS_TO_ADAPT = Recipe.steps, 2000
PREPARED, TRAINED, DESCRIBED = 0.02, 0.94, 0.97  # the share of the work that is done after each stage


@dataclass(frozen=True)
class Job:
    """It is kept in a folder of the set, so that a training that was cancelled or killed resumes as it began.

    Attributes:
        name: Of the model to make.
        base: The folder of the model whose anatomy and structures it takes, and whose weights if it has any.
        network: The base's own, or else one that trains on a CPU.
        training, held_back: The patients who train, and those who calibrate.
        origin: Of the labels that calibrate.
    """

    labelled: LabelledSet
    name: str
    base: str
    network: str
    steps: int
    training: list[str]
    held_back: list[str]
    origin: str

    @classmethod
    def begin(cls, labelled: LabelledSet, base: Model, confidence: float, steps: int | None = None) -> "Job":
        """Divide the patients, and record the job.

        Raises:
            InputError: The set is too small for the confidence, is not the model's kind, or has an unfinished job.
        """
        about, plan = base.description, Plan.of(labelled, base.description, confidence)
        labelled.require_structures(about.structures)
        if not plan.held_back:
            raise InputError(str(plan))
        if cls.unfinished(labelled):
            raise InputError(f"{labelled.folder} has an unfinished training. Resume it, or discard it.")
        stem = about.name.partition("-site")[0].partition("-own")[0].removesuffix("-draft")
        job = cls(
            labelled,
            name=f"{stem}-own",
            base=str(base.folder),
            network=about.network.network if about.has_network else NEW_NETWORK,
            steps=usual_steps(base) if steps is None else steps,
            training=sorted(plan.training),
            held_back=sorted(plan.held_back),
            origin=plan.origin,
        )
        job.discard()
        decided = {key: value for key, value in asdict(job).items() if key != "labelled"}
        write_json(job.folder / JOB, {"format": FORMAT, **decided})
        return job

    @classmethod
    def unfinished(cls, labelled: LabelledSet) -> "Job | None":
        """The set's job, if it has one."""
        path = labelled.folder / WORK / JOB
        if not path.exists():
            return None
        with parsing(path):
            stored = read_json(path)
            check_format(stored, FORMAT, path)
            del stored["format"]
            return cls(labelled, **stored)

    @property
    def folder(self) -> Path:
        return self.labelled.folder / WORK

    @property
    def model_folder(self) -> Path:
        """Where the model appears. It is whole once it is calibrated."""
        return self.folder / self.name

    def curve(self) -> Curve:
        """The learning curve up to the last checkpoint."""
        return read_curve(work_folder(self.model_folder) / "final")

    def discard(self) -> None:
        """Delete all that the job has made. The set stays as it is."""
        if self.folder.exists():
            shutil.rmtree(self.folder)


def usual_steps(base: Model) -> int:
    """How long to train, unless the user says."""
    return STEPS_TO_ADAPT if base.description.has_network else STEPS_FROM_NOTHING


class TimeLeft:
    """Estimates the time left from the pace of this sitting's training steps. Earlier sittings' steps do not count."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def seconds(self, done: float, now: float | None = None) -> float | None:
        """For a job's progress. There is no estimate before two steps have been seen, or after the last."""
        now = time.monotonic() if now is None else now
        if not PREPARED < done < TRAINED:
            return None
        started_at, done_then = self._first = self._first or (now, done)
        return (now - started_at) * (1 - done) / (done - done_then) if done > done_then else None
