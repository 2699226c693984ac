"""Labels that would void a calibration, or mislead a training.

Each check looks for one slip. None refuses a label for mere disagreement with the model: a calibration needs its hard
cases.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ConformalSegLib.anatomy.plain import Anatomy
from ConformalSegLib.basics.overlap import confusion
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Grid

# A voxel at the estimate's border is in doubt between these log-odds, which are probabilities of 27% and 73%.
DOUBT = 1.0
# Of those voxels, the share that a copy differs in. Independent labels differ in about a third.
COPY_DIFFERS = 0.08
UNTOUCHED = 0.6  # the share of those voxels that lie in slices where it differs so little
FEWEST_TOGETHER, FEWEST_ALONE = 80, 200  # voxels to judge by, for the whole label and for one structure
SAME_OUTLINE = 0.02  # differing voxels for each voxel of the outline
OWN_DICE, OTHERS_DICE = 0.1, 0.5  # a structure is misnumbered if it has less with its own and more with another
OPEN, ENCLOSED = 0.6, 0.75  # shares of a structure's border that are the wall
UNCHANGED = 0.97  # a cavity's volume in the second phase, over that in the first
OTHER_PHASES_SIZE, OTHER_PHASES_WALL = 1.6, 1 / 3  # the ratio of two cavities, and the wall's share in the larger


def require_sound_label(truth: np.ndarray, grid: Grid, anatomy: Anatomy, structures: Sequence[str]) -> None:
    """What a label shows by itself."""
    if not (cavity := anatomy.walled_cavity(structures)):
        return
    if not truth.any():
        raise _empty()
    inner, wall = (index + 1 for index in cavity)
    (classes,) = _cropped(grid, truth > 0, truth)
    if not (classes == wall).any():
        return
    walled = {}
    for number in {*np.unique(classes).tolist()} - {0, wall}:
        inside = classes == number
        walled[number] = np.mean(classes[_grown(inside) & ~inside] == wall)
    enclosed = [number for number, share in walled.items() if share > ENCLOSED]
    if enclosed and walled.get(inner, 0) < OPEN:
        raise InputError(
            f"Its labels are swapped. What they call {structures[enclosed[0] - 1]} is mostly {structures[inner - 1]}, "
            f"since the {structures[wall - 1]} surrounds it. {_numbering_remedy(structures)}"
        )


def require_distinct_phases(
    anatomy: Anatomy, structures: Sequence[str], true_ml: Mapping[str | None, np.ndarray]
) -> None:
    """Of one patient's labels, given each phase's volumes."""
    if (cavity := anatomy.walled_cavity(structures)) and true_ml.keys() >= set(anatomy.phases):
        first, second = anatomy.phases
        full_ml, emptied_ml = true_ml[first][cavity[0]], true_ml[second][cavity[0]]
        if full_ml > 0 and emptied_ml > UNCHANGED * full_ml:
            raise InputError(
                f"The labels give the {structures[cavity[0]]} {full_ml:.0f} mL at {first} and {emptied_ml:.0f} mL at "
                f"{second}. One contour was given for both phases, or the two are swapped. Give each phase its own."
            )


def require_fitting_label(
    truth: np.ndarray, origin: str, prediction: Prediction, model: Description, drawn: Sequence[bool] | None = None
) -> None:
    """What a label shows beside the model's estimate. `drawn` says which structures it draws, where that is stated."""
    names = model.structure_names
    counts = confusion(truth, prediction.classes, len(names))
    if not truth.any():
        never_absent, seen_absent = model.domain.smallest_ml.any(), model.has_network
        if never_absent or (prediction.classes.any() and not (seen_absent or drawn)):
            raise _empty(may_be_absent=not never_absent)
        return
    require_same_numbering(counts, model)
    for name, size, is_drawn in zip(names, counts.sum(1)[1:], drawn or [True] * len(names), strict=True):
        if size and not is_drawn:
            raise InputError(f"The label holds {name}, which the column 'labelled' leaves out. Correct one of the two.")
    _require_own_phase(counts, prediction.phase, model)
    if not drawn:
        _require_every_structure(counts, model)
    if origin != CORRECTED and (copied := copied_structures(truth, prediction, model)):
        raise InputError(
            f"The label's {' and '.join(copied)} is the model's own estimate, or was edited from it, so it would make "
            "the bounds too narrow. Give a label that was drawn without the model, or state its origin as corrected."
        )


def copied_structures(truth: np.ndarray, prediction: Prediction, model: Description) -> list[str]:
    """Those whose label is the estimate but for rounding or a few edits.

    Where a network is in doubt, an independent reader disagrees with it about as often as it says, however easy the
    case. A copy agrees even there, in all slices or in those that nobody touched.
    """
    likenesses = {
        name: _Likeness.of(truth == number, prediction, number, model.has_network)
        for number, name in enumerate(model.structure_names, 1)
        if (truth == number).any() and (prediction.classes == number).any()
    }
    together = _Likeness(*map(sum, zip(*likenesses.values(), strict=True)))
    if together.is_copy(FEWEST_TOGETHER) or np.array_equal(truth, prediction.classes):
        return list(likenesses)
    return [name for name, likeness in likenesses.items() if likeness.is_copy(FEWEST_ALONE)]


class _Likeness(NamedTuple):
    """A label beside the estimate, in voxels.

    Attributes:
        outline: Of the estimate.
        differing: Anywhere.
        doubtful: In doubt at the estimate's border. A predictor without a network has none.
        untouched: Those of them in slices where the label hardly ever differs in one.
    """

    outline: int = 0
    differing: int = 0
    doubtful: int = 0
    untouched: int = 0

    @classmethod
    def of(cls, label: np.ndarray, prediction: Prediction, number: int, has_network: bool) -> "_Likeness":
        estimate, log_odds = prediction.classes == number, prediction.log_odds[number - 1]
        label, estimate, log_odds = _cropped(prediction.grid, label | estimate, label, estimate, log_odds)
        differs, outline = label != estimate, estimate & _grown(~estimate)
        in_doubt = (np.abs(log_odds) < DOUBT) & _grown(estimate) & has_network
        doubtful, differing = in_doubt.sum((1, 2)), (in_doubt & differs).sum((1, 2))
        return cls(outline.sum(), differs.sum(), doubtful.sum(), doubtful[differing < COPY_DIFFERS * doubtful].sum())

    def is_copy(self, fewest: int) -> bool:
        """With fewer voxels than `fewest` to judge by, a reader could agree by chance."""
        same_outline = self.outline >= fewest and self.differing <= SAME_OUTLINE * self.outline
        return same_outline or (self.doubtful >= fewest and self.untouched > UNTOUCHED * self.doubtful)


def require_same_numbering(counts: np.ndarray, model: Description) -> None:
    names = model.structure_names
    dice = 2 * counts / np.maximum(np.add.outer(counts.sum(1), counts.sum(0)), 1)
    for own, other in itertools.permutations(range(1, len(names) + 1), 2):
        if dice[own, own] < OWN_DICE and dice[own, other] > OTHERS_DICE:
            tools = " If it is the prediction that differs, calibrate with --prediction-labels."
            raise InputError(
                f"Its labels barely overlap the model's. What they call {names[own - 1]} is mostly {names[other - 1]} "
                f"to the model. {_numbering_remedy(names)}{tools if model.external_kind else ''}"
            )


def _require_every_structure(counts: np.ndarray, model: Description) -> None:
    """One that every training scan had, and that the model finds here, was left undrawn."""
    lacking = (model.domain.smallest_ml > 0) & (counts.sum(1)[1:] == 0) & (counts.sum(0)[1:] > 0)
    if names := list(itertools.compress(model.structure_names, lacking)):
        raise InputError(
            f"The label has no {' and no '.join(names)}, which would count as 0 mL. Draw it, or say in the case list's "
            "column 'labelled' which structures were drawn. If the patient truly has none, name it there too."
        )


def _require_own_phase(counts: np.ndarray, phase: str | None, model: Description) -> None:
    """The full cavity's contour, on the emptied one's scan, takes in much of the wall."""
    anatomy, names = model.anatomy, model.structure_names
    if not (cavity := anatomy.walled_cavity(names)) or phase not in anatomy.phases or not model.has_network:
        return
    inner, wall = (index + 1 for index in cavity)
    is_second = phase == anatomy.phases[1]
    by_larger = counts if is_second else counts.T  # rows are the outline that would be the first phase's
    larger, smaller, smallers_wall = by_larger[inner].sum(), by_larger[:, inner].sum(), by_larger[:, wall].sum()
    if larger > OTHER_PHASES_SIZE * smaller > 0 and by_larger[inner, wall] > OTHER_PHASES_WALL * smallers_wall > 0:
        other = anatomy.phases[not is_second]
        raise InputError(
            f"The label's {names[inner - 1]} is {counts[inner].sum() / counts[:, inner].sum():.1f} times the size that "
            f"this {phase} scan shows, as a contour of {other} would be. Give the contour that was drawn on this scan."
        )


def _empty(may_be_absent: bool = False) -> InputError:
    absent = " If the scan truly has none of a structure, name it in the case list's column 'labelled'."
    return InputError(f"The label is empty. Give the one that was drawn on this scan.{absent if may_be_absent else ''}")


def _numbering_remedy(structures: Sequence[str]) -> str:
    option = ",".join(f"{name}=VALUE" for name in structures)
    return f"Correct this label, or, if all are numbered so, say how with --labels {option}."


def _cropped(grid: Grid, wanted: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    """Slices first, and cut to what is `wanted` with a voxel to spare."""
    from scipy import ndimage

    (box,) = ndimage.find_objects(wanted.view(np.uint8))
    around = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)
    return [np.moveaxis(array[around], grid.slice_axis, 0) for array in arrays]


def _grown(mask: np.ndarray) -> np.ndarray:
    """By one voxel within each slice."""
    from scipy import ndimage

    return ndimage.binary_dilation(mask, np.ones((1, 3, 3), bool))
