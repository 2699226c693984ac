"""A job's work: train on a labelled set, and calibrate on the patients that were held back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.progress import Progress, part, reporting, unwatched
from ConformalSegLib.calibrating.calibrate import methods_for, require_unseen, scored, write_calibrated
from ConformalSegLib.calibrating.cases import Case, require_whole_labels
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import Model
from ConformalSegLib.scan import Scan
from ConformalSegLib.training.cache import INDEX, Cache, prepare
from ConformalSegLib.training.job import DESCRIBED, PREPARED, TRAINED, Job
from ConformalSegLib.training.recipes import PRESETS, Preset, chosen_preset
from ConformalSegLib.training.run import Training, inherited_licence


def make_model(job: Job, device: str = "auto", progress: Progress = unwatched) -> Model:
    """Do whatever is left of the job, and return the calibrated model in `job.model_folder`.

    Raises:
        Cancelled: `progress` raised it. The steps so far are kept, and the next call carries on.
    """
    base = Model.load(Path(job.base), calibrated=False)
    start = base if base.description.has_network else None
    held_back = [case for case in job.labelled.cases() if case.patient in job.held_back and case.origin == job.origin]
    if gone := sorted(set(job.held_back) - {case.patient for case in held_back}):
        raise InputError(
            f"{gone[0]} was held back to calibrate, and no longer has its {job.origin} label in the set. "
            "Add the case again, or discard this training."
        )
    # A scan that cannot calibrate is found now, and not after an hour.
    require_whole_labels(held_back, base.description.structure_names)
    for _, scan, _ in _read(job, held_back, part(progress, 0, PREPARED / 2)):
        require_unseen(scan, base.description)
    cache = _training_cases(job, part(progress, PREPARED / 2, PREPARED))

    Training(
        cache,
        _preset(cache, base, job),
        job.model_folder,
        device,
        start,
        licence=inherited_licence("not stated", start),
        credit="the site's own labelled set",
        anatomy=base.description.anatomy.name,
        step_progress=part(progress, PREPARED, TRAINED),
        scan_progress=part(progress, TRAINED, DESCRIBED),
    ).final()
    model = Model.load(job.model_folder, device, calibrated=False)
    entries = scored(model, _read(job, held_back, part(progress, DESCRIBED, 1)))
    return write_calibrated(model, entries, job.model_folder, methods_for(model.description))


def _read(job: Job, cases: Sequence[Case], progress: Progress) -> Iterator[tuple[Case, Scan, np.ndarray]]:
    return reporting(read_labelled(cases, job.labelled.structures, {}), len(cases), progress)


def _training_cases(job: Job, progress: Progress) -> Cache:
    """They are copied once, so that a change to the set does not change a training that resumes."""
    folder, listed = job.folder / "cache", job.labelled.case_list()
    if (folder / INDEX).exists():
        return Cache.load(folder)
    cases = tuple(replace(case, split="train") for case in listed.cases if case.patient in job.training)
    return prepare(replace(listed, cases=cases), folder, progress=progress)


def _preset(cache: Cache, base: Model, job: Job) -> Preset:
    """With the base's own pixels, or else with those that suit the scans."""
    about, grids = base.description, (cache.read(case)[0].grid for case in cache.cases)
    changes = {"network": job.network, "steps": job.steps}
    preset = chosen_preset(None, grids, about.network if about.has_network else None, changes)
    if about.takes_clicks:  # fluid is told from the bladder by what lies around it, so a patch must span the uterus
        pixel_mm = max(preset.recipe.pixel_mm, PRESETS["amniotic-fluid"].recipe.pixel_mm)
        return replace(preset, recipe=replace(preset.recipe, pixel_mm=pixel_mm))
    return preset
