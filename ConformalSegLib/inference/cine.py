"""An anatomy's two phases, from a cine or from two volumes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from ConformalSegLib.anatomy.checks.beat import Beat, beat_flaws
from ConformalSegLib.anatomy.plain import Anatomy
from ConformalSegLib.basics.progress import Progress, part
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.alignment import coincide
from ConformalSegLib.prediction import CinePrediction, Cycle, Predictor, volumes_ml
from ConformalSegLib.scan import Acquisition, Grid, Scan


class Acquired(Protocol):
    """A scan, or the summary of one."""

    @property
    def grid(self) -> Grid: ...

    @property
    def acquisition(self) -> Acquisition: ...


def frame_option(phase: str) -> str:
    """The keyword by which a caller chooses this phase's frame."""
    return f"{phase.lower()}_frame"


def predict_cine(
    predictor: Predictor, model: Description, scan: Scan, options: Mapping[str, int], progress: Progress
) -> CinePrediction:
    """One pass over every frame gives the curve, and its sound frames give the two phases. Those are then sampled."""
    anatomy, structures, count = model.anatomy, model.structure_names, len(scan.voxels)
    anatomy.require_pairs(structures, f"{scan.source} has {count} frames")
    given = _given_frames(anatomy, options, scan)
    classes = predictor.track(scan, part(progress, 0, 0.7))
    curve = np.array([volumes_ml(frame, len(structures), scan.grid) for frame in classes])
    beat = Beat.of(scan, classes, structures.index(anatomy.main_structure(structures)) + 1)
    frames = dict(zip(anatomy.phases, beat.fullest_and_emptiest(), strict=True)) | given
    pair = predict_pair(predictor, model, [scan.frame(n - 1) for n in frames.values()], part(progress, 0.7, 1))
    for frame, prediction in zip(frames.values(), pair.volumes, strict=True):
        classes[frame - 1], curve[frame - 1] = prediction.classes, prediction.volume_ml
    chosen_by = {phase: "user" if phase in given else "model" for phase in frames}
    # Each phase carries the cine's flaws, so that neither gets bounds when taken alone.
    flaws = list(beat_flaws(beat, user_chose_the_frames=given == frames))
    volumes = tuple(replace(each, inspection=each.inspection.with_flaws(flaws)) for each in pair.volumes)
    return replace(pair, volumes=volumes, cycle=Cycle(classes, curve, frames, chosen_by, scan.frame_times_ms))


def predict_pair(predictor: Predictor, model: Description, scans: Sequence[Scan], progress: Progress) -> CinePrediction:
    anatomy = model.anatomy
    anatomy.require_pairs(model.structure_names, "Two volumes were given")
    if cine := next((scan for scan in scans if scan.is_cine), None):
        raise InputError(f"{cine.source} is a whole cine. Give it alone, or give two single volumes.")
    require_one_cine(anatomy, scans[0], scans[1])
    volumes = []
    for index, (phase, scan) in enumerate(zip(anatomy.phases, scans, strict=True)):
        prediction = predictor.predict(scan, part(progress, index / 2, (index + 1) / 2))
        volumes.append(prediction.of_scan(scan, phase, anatomy.checks, model.structure_names))
    return CinePrediction(
        tuple(volumes),
        height_cm=scans[0].height_cm,
        weight_kg=scans[0].weight_kg,
        sex=scans[0].sex,
        age_years=scans[0].age_years,
        heart_rate_bpm=scans[0].heart_rate_bpm,
    )


def require_one_cine(anatomy: Anatomy, first: Acquired, second: Acquired) -> None:
    """The one rule for a pair: it is of one study, and its voxels lie at the same places, in whatever order."""
    if len({first.acquisition.study_sha256, second.acquisition.study_sha256} - {None}) > 1:
        raise InputError(f"{anatomy.pair_title} are of different patients or studies. Give two frames of one cine.")
    if not coincide(first.grid, second.grid):
        sizes = str(first.grid), str(second.grid)
        places = " and ".join(sizes) if sizes[0] != sizes[1] else "of one size, but in two places"
        raise InputError(f"{anatomy.pair_title} lie on different grids ({places}). Give two frames of one cine.")


def confirmed(prediction: CinePrediction) -> CinePrediction:
    """Record that a reader has looked at the model's choice of frames and accepts it."""
    assert prediction.cycle is not None
    chosen_by = {
        phase: "model, confirmed by the user" if who == "model" else who
        for phase, who in prediction.cycle.chosen_by.items()
    }
    return replace(prediction, cycle=replace(prediction.cycle, chosen_by=chosen_by))


def _given_frames(anatomy: Anatomy, options: Mapping[str, int], scan: Scan) -> dict[str, int]:
    phases, count = {frame_option(phase): phase for phase in anatomy.phases}, len(scan.voxels)
    for option, frame in options.items():
        if option not in phases:
            raise InputError(f"This model has no {option}. Its frames are chosen by {' and '.join(phases)}.")
        if not 1 <= frame <= count:
            raise InputError(
                f"The {phases[option]} frame is {frame}, but the frames of {scan.source} are 1 to {count}."
            )
    return {phases[option]: frame for option, frame in options.items()}
