"""Whether a short-axis stack shows whole ventricles. The limits were set on ACDC's 100 training patients."""

from collections.abc import Iterator

import numpy as np

from ConformalSegLib.anatomy.checks.continuity import ENDS, shortfall_ml
from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, REMARK, Flaw, Limits, listed, numbered
from ConformalSegLib.anatomy.checks.stack import Stack

BASE, APEX = "base", "apex"  # the checks that the stack reaches past them

# Of a dip in these structures' profile, as a share of their volume.
DIPS = {
    ("MYO", "LV"): Limits(0.035, 0.06),
    ("MYO",): Limits(0.04, 0.07),
    ("LV",): Limits(0.07, 0.2),
    ("RV",): Limits(0.07, 0.2),
}
# 1.4 times the largest cavities and 1.25 times the largest myocardium, which readers draw larger at ES.
LARGEST_ML = {"RV": 415, "MYO": 325, "LV": 525}
LARGEST_AT_ES_ML = LARGEST_ML | {"MYO": 375}
ENCLOSED = 0.5  # of the LV's border
APEX_WIDTH, ABRUPT_WIDTH = 0.6, 0.75  # of the widest slice's area
SHORTEST = 0.4  # of the LV's width
BASE_LIMIT, BASE_LIMIT_AT_ES, ABRUPT_BASE_LIMIT = -0.6, -1.5, 3.0
USUAL_MUSCLE = 0.2  # in the cavity of a slice


def dips(stack: Stack) -> Iterator[Flaw]:
    """A ventricle widens and then tapers. It has no waist, as where a slice's contour has failed."""
    found = []
    for names, limits in DIPS.items():
        profile_ml = stack.profile_ml(*names)
        missing_ml = shortfall_ml(profile_ml)
        is_deep = missing_ml > profile_ml  # shallow dips, such as papillary muscles make, do not add up
        share = max(missing_ml.max(), missing_ml[is_deep].sum()) / (profile_ml.sum() or 1)
        if share > limits.caution:
            what = listed([name for name in names if name in stack.structures])
            where = numbered("slice", np.flatnonzero(missing_ml > 0.5 * missing_ml.max()))
            text = f"Much of the {what} is missing from {where}, compared with the slices on either side."
            kind = OBJECTION if share > limits.objection else CAUTION
            found.append((share / limits.objection, Flaw(kind, "gap", text)))
    if found:
        yield max(found, key=lambda each: each[0])[1]


def sizes(stack: Stack) -> Iterator[Flaw]:
    for name, largest_ml in (LARGEST_AT_ES_ML if stack.phase == "ES" else LARGEST_ML).items():
        if (volume_ml := stack.profile_ml(name).sum()) > largest_ml:
            text = f"The {name} measures {volume_ml:.0f} mL. Bounds are not known to hold above {largest_ml} mL."
            yield Flaw(OBJECTION, "size", text)


def enclosure(stack: Stack) -> Iterator[Flaw]:
    """The myocardium rings the LV. This fails when another tool numbers the structures differently."""
    if not (stack.profile_ml("LV").any() and stack.profile_ml("MYO").any()):
        return
    cavity, wall = (stack.mask(name, (slice(None), *stack.box)) for name in ("LV", "MYO"))
    border = _grown(cavity) & ~cavity
    if np.count_nonzero(wall & border) < ENCLOSED * np.count_nonzero(border):
        yield Flaw(OBJECTION, "enclosure", "The myocardium does not enclose the LV. The labels may be swapped.")


def _grown(mask: np.ndarray) -> np.ndarray:
    """By a pixel in each slice, diagonals too. SciPy's dilation takes ten times as long."""
    padded = np.pad(mask, ((0, 0), (1, 1), (1, 1)))
    rows = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    return rows[:, :, :-2] | rows[:, :, 1:-1] | rows[:, :, 2:]


def ends(stack: Stack) -> Iterator[Flaw]:
    """Which end slices hold heart, and whether the stack reaches past the base and the apex."""
    outer_ml, last = stack.profile_ml("LV", "MYO"), len(stack.classes) - 1
    if not outer_ml.any():
        return
    yield Flaw(REMARK, ENDS, f"The first slice {_contents(stack, 0)}. The last {_contents(stack, last)}.")
    outermost = np.flatnonzero(outer_ml)[[0, -1]]
    base_comes_first = np.average(np.arange(last + 1), weights=stack.profile_ml()) <= outermost.mean()
    base, apex = outermost if base_comes_first else outermost[::-1]
    width = outer_ml / outer_ml.max()
    if length_to_width(stack) < SHORTEST:
        where = numbered("slice", [end for end in outermost if width[end] > APEX_WIDTH] or outermost)
        yield Flaw(OBJECTION, ENDS, f"Only a part of the heart is there: it is cut short at {where}.")
        return
    score = base_score(stack, base) if width[base] > APEX_WIDTH else -np.inf
    if base in (0, last) and score > (BASE_LIMIT_AT_ES if stack.phase == "ES" else BASE_LIMIT):
        yield _stack_stops(base, BASE)
    elif score > ABRUPT_BASE_LIMIT:
        yield _segmentation_stops(base, BASE)
    if apex in (0, last) and width[apex] > APEX_WIDTH:
        yield _stack_stops(apex, APEX)
    elif width[apex] > ABRUPT_WIDTH:
        yield _segmentation_stops(apex, APEX)


def length_to_width(stack: Stack) -> float:
    """Of the LV with its wall: the length of a cylinder with its volume and its widest section, over the diameter."""
    outer_ml, slice_mm = stack.profile_ml("LV", "MYO"), stack.spacing_mm[0]
    diameter_mm = 2 * np.sqrt(1000 * outer_ml.max() / slice_mm / np.pi)
    return float(outer_ml.sum() / outer_ml.max() * slice_mm / diameter_mm)


def base_score(stack: Stack, base: int) -> float:
    """Log-odds that basal slices are missing: the heart is short, and its top slice has much RV and papillary muscle.

    A logistic regression, of whole stacks against the same without their first two slices.
    """
    outer_ml, rv_ml = stack.profile_ml("LV", "MYO"), stack.profile_ml("RV")
    if not rv_ml.any():
        return 7.2 - 12.5 * length_to_width(stack)
    rv_share_per_mm = rv_ml[base] / rv_ml.sum() / stack.spacing_mm[0]
    rv_beside_lv = rv_ml[base] / outer_ml.max()
    muscle = _muscle_in_cavity(stack, base)
    return 1.56 - 12.55 * length_to_width(stack) + 181 * rv_share_per_mm - 3.0 * rv_beside_lv + 15.6 * muscle


def _muscle_in_cavity(stack: Stack, index: int) -> float:
    """How dark the LV is in a slice, from 0 for its brightest blood to 1 for its wall."""
    if "MYO" not in stack.structures:
        return USUAL_MUSCLE
    cavity, wall = (stack.image[index][stack.mask(name, index)].astype(float) for name in ("LV", "MYO"))
    if not (len(cavity) and len(wall)):
        return 0.0
    blood = np.percentile(cavity, 90)
    return float(np.clip((blood - cavity) / max(blood - np.median(wall), 1e-9), 0, 1).mean())


def _contents(stack: Stack, index: int) -> str:
    names = [name for name, volume_ml in zip(stack.structures, stack.slices_ml[index], strict=True) if volume_ml]
    return f"holds {listed(names) if names else 'no heart'}"


def _stack_stops(index: int, part: str) -> Flaw:
    text = f"The heart fills end slice {index + 1}: the stack may end before the {part}, so volumes may be cut short."
    return Flaw(CAUTION, part, text)


def _segmentation_stops(index: int, part: str) -> Flaw:
    text = f"The segmentation stops abruptly at slice {index + 1}, before the {part}, so volumes may be cut short."
    return Flaw(CAUTION, part, text)
