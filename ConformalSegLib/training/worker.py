"""The worker that trains for Slicer. It is a process of its own, so that scans can be segmented meanwhile."""

import json
from pathlib import Path

from ConformalSegLib.basics.files import write_json
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference import worker
from ConformalSegLib.training.job import Job


def post(folder: Path, job: Job, device: str) -> None:
    """Leave a request to do what is left of a job."""
    write_json(folder / worker.REQUEST, {"labelled": str(job.labelled.folder.absolute()), "device": device})


class TrainingServer(worker.Server):
    TASK = "training"

    def work(self, path: Path, progress: Progress) -> None:
        request = json.loads(path.read_bytes())
        self.load_torch()
        from ConformalSegLib.training.site_model import make_model

        if (job := Job.unfinished(LabelledSet(Path(request["labelled"])))) is None:
            raise InputError(f"{request['labelled']} has no training to carry on.")
        make_model(job, request["device"], progress)


def serve(mailbox: str) -> None:
    worker.serve(mailbox, TrainingServer)
