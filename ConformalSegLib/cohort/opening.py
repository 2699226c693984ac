"""A study's result, from what the batch stored. No network runs."""

from dataclasses import replace
from pathlib import Path

from ConformalSegLib.cohort.rows import FAILED
from ConformalSegLib.cohort.studies import Study
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.reopening import Opened, reopen
from ConformalSegLib.io.study_file import Heading, is_same_site, normal_from_json
from ConformalSegLib.prediction import CinePrediction
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.reviewing.review import Review


def open_study(study: Study) -> Opened:
    """With its review. Its scans are only what the report shows of them."""
    if study.status == FAILED:
        raise InputError(f"{study.title} has no result: {study.reason}")
    if len(study.folders) == 1 or study.stored:
        opened = reopen(study.folder)
    else:
        opened = paired(study, [reopen(study.out / name) for name in study.folders])
    model_folder = Path(study.sources[0].model_folder)
    return replace(opened, model_folder=model_folder) if model_folder.is_dir() else opened


def paired(study: Study, halves: list[Opened]) -> Opened:
    """The two phases as one result, with whatever a reader corrected in either."""
    first, source = halves[0], study.sources[0]
    prediction = CinePrediction(tuple(half.prediction.volumes[0] for half in halves), **source.patient)
    normal = normal_from_json(source.normal)
    settings = first.result.confidence, first.result.leniency, normal
    result = first.model.bounds(prediction, *settings, same_site=is_same_site(first.result))
    corrected = {place: half.review.corrected[0] for place, half in enumerate(halves) if half.review.corrected}
    heading = pair_heading(study, [half.heading for half in halves])
    return Opened(reviewed(result, Review(corrected)), [half.scans[0] for half in halves], heading, first.model_folder)


def pair_heading(study: Study, halves: list[Heading]) -> Heading:
    return Heading([half.fingerprints[0] for half in halves], study.title if halves[0].title else "")
