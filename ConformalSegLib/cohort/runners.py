"""Where a batch's jobs run. Each runner yields (the job's index, its outcome)."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ConformalSegLib.basics.progress import Progress, part, unwatched
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.cohort.jobs import Job, Outcome
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.model import Model
from ConformalSegLib.scan import Scan

Outcomes = Generator[tuple[int, Outcome], None, None]

DASK_WINDOW = 1000  # jobs handed to the scheduler at a time


def overlapped(model: Model, jobs: Sequence[Job], read: Callable[[Case], Scan], progress: Progress) -> Outcomes:
    """The next case is read, and the last one written, while this one is in the network."""
    writing: deque[tuple[int, Future[Outcome]]] = deque()

    def written(keep: int) -> Outcomes:
        while len(writing) > keep:
            index, future = writing.popleft()
            yield index, jobs[index].failed(error) if (error := future.exception()) else future.result()

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        loads = (reader.submit(job.load, model, read) for job in jobs)
        try:
            for index, (loading, _next) in enumerate(itertools.pairwise(itertools.chain(loads, [None]))):
                assert loading is not None
                job, share = jobs[index], part(progress, index / len(jobs), (index + 1) / len(jobs))
                try:
                    loaded = loading.result()
                    writing.append((index, writer.submit(job.write, loaded, job.infer(model, loaded, share))))
                except Cancelled:
                    raise
                except Exception as error:
                    yield index, job.failed(error)
                yield from written(keep=1)
                share(1)
        except (Cancelled, KeyboardInterrupt):
            yield from written(keep=0)
            raise
        yield from written(keep=0)


def on_dask(model: Model, jobs: Sequence[Job], scheduler: str) -> Outcomes:
    """Only paths and figures travel. The job of a worker that dies goes to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError('A scheduler needs Dask. In a clone, run: pip install ".[dask]"') from error

    run = functools.partial(_run, model.folder, model.device, model.require_calibration().sha256)
    with Client(scheduler) as client:
        waiting, indices, futures = enumerate(jobs), {}, as_completed()

        def submit(count: int) -> None:
            for index, job in itertools.islice(waiting, count):
                future = client.submit(run, job, pure=False)
                indices[future.key] = index
                futures.add(future)

        submit(DASK_WINDOW)
        for future in futures:
            index = indices.pop(future.key)
            try:
                outcome = future.result()
            except Exception as error:
                outcome = jobs[index].failed(error)
            yield index, outcome
            submit(1)


def _run(folder: Path, device: str, calibration_sha256: str, job: Job) -> Outcome:
    try:
        model = _model(folder, device, calibration_sha256)
        loaded = job.load(model, read_case)
        return job.write(loaded, job.infer(model, loaded, unwatched))
    except Exception as error:
        return job.failed(error)


@functools.lru_cache(maxsize=1)
def _model(folder: Path, device: str, calibration_sha256: str) -> Model:
    model = Model.load(folder, device)
    if model.require_calibration().sha256 != calibration_sha256:
        raise InputError(f"A worker finds another model in {folder}. All machines must share the same files.")
    return model
