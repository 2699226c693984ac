"""Training in a worker of its own, while the reader carries on."""

import functools

from slicer.i18n import tr as _

from ConformalSegApp.runtime import models
from ConformalSegApp.runtime.worker import Worker
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.installing import install_model
from ConformalSegLib.training.job import Job
from ConformalSegLib.training.worker import post


@functools.cache
def trainer() -> Worker:
    """The one worker that trains."""
    return Worker("ConformalSegLib.training.worker")


def run(job: Job, device: str, progress: Progress) -> str:
    """Do what is left of a job, add its model, and return the name that it is offered by.

    Raises:
        Cancelled: The job stays, to be run again.
    """
    _require_idle()
    trainer().ask(lambda folder: post(folder, job, device), progress, lambda _answer: None)
    added = install_model(job.model_folder, models.added_folder())
    discard(job)
    return models.offered_as(added)


def discard(job: Job) -> None:
    """The worker is ended first, as one that was cancelled may still be writing its checkpoint."""
    _require_idle()
    trainer().stop()
    job.discard()


def _require_idle() -> None:
    if trainer().is_waiting:
        raise InputError(_("ConformalSeg is already training. Wait for it, or stop it."))
