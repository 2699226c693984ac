"""From a result and a reader's review to the reader's measurements."""

from dataclasses import replace

import numpy as np

from ConformalSegLib.bounds import measurements_of
from ConformalSegLib.conformal import extent
from ConformalSegLib.conformal.ranks import exact
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.prediction import Prediction, volumes_ml
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.review import Review, Reviewed


def reviewed(result: Result, review: Review) -> Result:
    """The result with the reader's masks and measurements beside the model's, which stay as they are.

    The reader's have no interval, unless they have only chosen slices and have confirmed their choice.

    Raises:
        InputError: If a correction does not fit the result's volumes and structures, or if the
            question is about a measurement that it lacks.
    """
    if review.is_empty:
        return replace(result, review=None)
    predictions, structures = [masks.prediction for masks in result.masks], len(result.model.structures)
    _require_fit(review, predictions, structures)
    if review.question:
        choose(result.measurements, review.question.measurement, "measurement")
    final = tuple(review.corrected.get(place, each.classes) for place, each in enumerate(predictions))
    changed = [
        (prediction, classes)
        for prediction, classes in zip(predictions, final, strict=True)
        if not np.array_equal(classes, prediction.classes)
    ]
    redrawn = any(_is_redrawn(result, prediction, classes) for prediction, classes in changed)
    sizes = [
        replace(summary.sizes, volume_ml=volumes_ml(classes, structures, summary.grid))
        for summary, classes in zip(result.summaries, final, strict=True)
    ]
    scores, level = result.scores, None
    obstacle = _obstacle(result, sizes, redrawn) if review.extent_confirmed else ""
    if review.extent_confirmed and not obstacle and scores.held:
        scores, level = scores.held, exact(result.confidence)
        sizes = [
            extent.held_sizes(each, _extents(result, each, classes))
            for each, classes in zip(predictions, final, strict=True)
        ]
    return replace(
        result,
        review=Reviewed(
            actions=review,
            classes=final,
            sizes=tuple(sizes),
            measurements=measurements_of(scores, sizes, level, result.body_surface_m2),
            changed=bool(changed),
            redrawn=redrawn,
            unbounded_because=obstacle and f"Confirming the slices earns no interval here: {obstacle}",
        ),
    )


def _require_fit(review: Review, predictions: list[Prediction], structures: int) -> None:
    for place, classes in review.corrected.items():
        if place not in range(len(predictions)) or classes.shape != predictions[place].grid.shape:
            raise InputError("The correction is not on this result's grid. Correct this result's own segmentation.")
        if classes.max() > structures:
            raise InputError(f"The correction holds the class {classes.max()}, but there are {structures} structures.")


def _is_redrawn(result: Result, prediction: Prediction, classes: np.ndarray) -> bool:
    """Whether the classes differ from the estimate by more than a choice of slices."""
    return not np.array_equal(classes, extent.held_to(prediction, _extents(result, prediction, classes)))


def _extents(result: Result, prediction: Prediction, classes: np.ndarray) -> extent.Extents:
    return extent.extents_of(classes, result.chambers, prediction.grid.slice_axis)


def _obstacle(result: Result, sizes: list[Sizes], redrawn: bool) -> str:
    """Why a confirmed extent cannot have intervals; empty if it can."""
    model, volumes = result.model, np.array([each.volume_ml for each in sizes])
    if not result.chambers:
        return "this model has no structure whose end slices are calibrated."
    if redrawn:
        return "that is only for the model's own outlines."
    if not result.applicable:
        return "the guarantee does not reach this scan."
    if result.scores.held is None:
        return "the calibration's patients were not all scored for it. Calibrate again from their scans."
    if not volumes[:, [chamber.cavity for chamber in result.chambers]].all():
        return "a chamber is left with no slice."
    if len(sizes) > 1 and (objections := model.anatomy.pair_objections(model.structure_names, volumes)):
        return objections[0]
    return ""
