"""All that the evaluation keeps of one labelled scan."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ConformalSegLib.basics.boxes import extent_or_all
from ConformalSegLib.basics.overlap import dice_of
from ConformalSegLib.calibrating.calibrate import entry_of
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.conformal.methods import MASK_METHODS
from ConformalSegLib.conformal.thresholded import THRESHOLDED
from ConformalSegLib.description import Description
from ConformalSegLib.evaluation.distances import hausdorff_mm
from ConformalSegLib.evaluation.reach import reach_ml
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.result import Masks, Measurement, Result
from ConformalSegLib.scan import Scan

PROBABILITY_BINS = 10
MOST_PICTURED, PICTURE_PIXELS = 3, 128
MARGIN_VOXELS = 4


@dataclass(frozen=True, eq=False)
class Picture:
    """One structure, in the slice where its estimate is most wrong."""

    slice_number: int
    aspect: float
    grey: np.ndarray
    truth: np.ndarray
    masks: dict[str, np.ndarray]  # by title
    doubt: np.ndarray


@dataclass(frozen=True, eq=False)
class Measured:
    case: Case
    entry: Entry
    hausdorff_mm: np.ndarray  # [structure, (largest, 95th percentile)]
    reach_ml: dict[str, np.ndarray]  # by method
    quality: float | None
    heat_map_ml: float  # its variance, summed
    wrong_ml: float
    reliability: np.ndarray  # [(voxels, summed probability, true voxels), bin]
    brier: float
    pictures: list[Picture]
    intervals: list[Measurement]  # none if the model is not calibrated

    @property
    def dice(self) -> np.ndarray:
        """NaN for a structure that the label does not draw."""
        return np.where(np.isnan(self.entry.record.true_ml), np.nan, dice_of(self.entry.confusion))

    @property
    def mean_dice(self) -> float:
        return float(np.nanmean(self.dice))


def measure(
    case: Case, scan: Scan, prediction: Prediction, truth: np.ndarray, model: Description, result: Result | None = None
) -> Measured:
    """Probabilities are judged in a box around the truth and the estimate; the far background would drown them."""
    grid, numbers = scan.grid, range(1, len(model.structures) + 1)
    either = (truth | prediction.classes) > 0
    spans = extent_or_all(either)
    box = tuple(slice(max(span.start - MARGIN_VOXELS, 0), span.stop + MARGIN_VOXELS) for span in spans)
    drawn = np.array([True, *case.draws(model.structure_names)])
    true, estimate = truth[box], prediction.classes[box] * drawn[prediction.classes[box]]

    reliability, brier, background = np.zeros((3, PROBABILITY_BINS)), 0.0, (true > 0).astype(np.float32)
    for number in (each for each in numbers if drawn[each]):
        probability, inside = special.expit(prediction.log_odds[number - 1][box]).ravel(), (true == number).ravel()
        bins = np.minimum(probability * PROBABILITY_BINS, PROBABILITY_BINS - 1).astype(np.intp)
        reliability += [np.bincount(bins, weights, PROBABILITY_BINS) for weights in (None, probability, inside)]
        brier += float(np.square(probability - inside).mean())
        background -= probability.reshape(true.shape)
    masks = result.masks[0] if result else None
    return Measured(
        case,
        entry_of(case, scan, prediction, truth, model),
        np.array([hausdorff_mm(true == number, estimate == number, grid.spacing_mm) for number in numbers]),
        {method: reach_ml(prediction, method) for method in (*MASK_METHODS, THRESHOLDED)},
        prediction.quality,
        float(prediction.uncertainty.sum() * grid.voxel_ml),
        np.count_nonzero(true != estimate) * grid.voxel_ml,
        reliability,
        brier + float(np.square(background).mean()),
        [
            _picture(scan, prediction, truth, number, name, box, masks)
            for number, name in enumerate(model.structure_names[:MOST_PICTURED], 1)
        ],
        list(result.measurements.values()) if result else [],
    )


def _picture(
    scan: Scan,
    prediction: Prediction,
    truth: np.ndarray,
    number: int,
    name: str,
    box: tuple[slice, ...],
    masks: Masks | None,
) -> Picture:
    axis, true, estimate = scan.grid.slice_axis, truth == number, prediction.classes == number
    across = tuple({0, 1, 2} - {axis})
    index = int(np.argmax((true != estimate).sum(across) + true.mean(across)))

    def view(volume: np.ndarray) -> np.ndarray:
        plane = volume.take(index, axis)[tuple(box[each] for each in across)]
        step = -(-max(plane.shape) // PICTURE_PIXELS)
        return plane[::step, ::step].copy()

    shown = {"Estimate": estimate}
    if masks and masks.lower:
        shown |= {"Lower mask": masks.lower[name], "Upper mask": masks.upper[name]}
    grey, (down_mm, across_mm) = view(scan.voxels), np.delete(scan.grid.spacing_mm, axis)
    return Picture(
        index + 1,
        down_mm / across_mm,
        np.interp(grey, np.percentile(grey, (0.5, 99.5)), (0, 255)).astype(np.uint8),
        view(true),
        {title: view(mask) for title, mask in shown.items()},
        view(prediction.uncertainty).astype(np.float16),
    )
