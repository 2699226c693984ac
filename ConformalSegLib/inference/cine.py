"""ED and ES from a cine or from two volumes."""

from dataclasses import replace

import numpy as np

from ConformalSegLib.basics.progress import Progress, part
from ConformalSegLib.calibrating.cases import PHASES
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import CinePrediction, Cycle, Predictor, volumes_ml
from ConformalSegLib.scan import Grid, Scan


def predict_cine(
    predictor: Predictor, structures: list[str], scan: Scan, given: dict[str, int | None], progress: Progress
) -> CinePrediction:
    """One pass over every frame finds the largest and the smallest LV; those two frames are then sampled."""
    count = len(scan.voxels)
    _require_ventricle(structures, f"{scan.source} has {count} frames")
    for phase, frame in given.items():
        if frame is not None and not 1 <= frame <= count:
            raise InputError(f"The {phase} frame is {frame}, but the frames of {scan.source} are 1 to {count}.")

    classes = predictor.track(scan, part(progress, 0, 0.7))
    curve = np.array([volumes_ml(frame, len(structures), scan.grid) for frame in classes])
    lv = curve[:, structures.index("LV")]
    # A frame in which the LV was not found is a failure, not a systole.
    found = {"ED": int(lv.argmax()) + 1, "ES": int(np.where(lv > 0, lv, np.inf).argmin()) + 1}
    frames = {phase: given[phase] or found[phase] for phase in PHASES}
    pair = predict_pair(
        predictor, structures, *(scan.frame(frames[phase] - 1) for phase in PHASES), progress=part(progress, 0.7, 1)
    )
    for frame, prediction in zip(frames.values(), pair.volumes, strict=True):
        classes[frame - 1], curve[frame - 1] = prediction.classes, prediction.volume_ml
    chosen_by = {phase: "user" if given[phase] else "model" for phase in PHASES}
    return replace(pair, cycle=Cycle(classes, curve, frames, chosen_by, scan.frame_times_ms))


def predict_pair(predictor: Predictor, structures: list[str], *scans: Scan, progress: Progress) -> CinePrediction:
    _require_ventricle(structures, "An ED and an ES volume were given")
    if cine := next((scan for scan in scans if scan.is_cine), None):
        raise InputError(f"{cine.source} is a whole cine. Give it alone, or give two single volumes.")
    require_one_cine(scans[0].grid, scans[1].grid)
    ed, es = (
        replace(predictor.predict(scan, part(progress, index / 2, (index + 1) / 2)), phase=phase)
        for index, (phase, scan) in enumerate(zip(PHASES, scans, strict=True))
    )
    return CinePrediction(ed, es, None, scans[0].height_cm, scans[0].weight_kg)


def require_one_cine(ed: Grid, es: Grid) -> None:
    if sorted(ed.shape) != sorted(es.shape) or not np.allclose(
        np.sort(ed.spacing_mm), np.sort(es.spacing_mm), rtol=1e-3
    ):
        raise InputError(f"ED is {ed} and ES is {es}. Give two frames of one cine.")


def confirmed(prediction: CinePrediction) -> CinePrediction:
    """Record that a reader has looked at the model's choice of frames and accepts it."""
    assert prediction.cycle is not None
    chosen_by = {
        p: "model, confirmed by the user" if who == "model" else who for p, who in prediction.cycle.chosen_by.items()
    }
    return replace(prediction, cycle=replace(prediction.cycle, chosen_by=chosen_by))


def _require_ventricle(structures: list[str], situation: str) -> None:
    if "LV" not in structures:
        raise InputError(f"{situation}, but this model has no structure named LV. Give it one volume at a time.")
