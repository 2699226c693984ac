"""The heart's checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ConformalSegLib.anatomy.checks import continuity, ventricles
from ConformalSegLib.anatomy.checks.beat import LEAST_EMPTYING
from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, Flaw, texts
from ConformalSegLib.anatomy.checks.general import Checks
from ConformalSegLib.anatomy.checks.inspection import Inspection
from ConformalSegLib.anatomy.checks.stack import Stack

UNEQUAL_STROKES, UNEQUAL_STROKES_ML = 2.5, 40.0  # the one over the other, and less the other
DOUBT_WEIGHT, STROKES_WEIGHT = 20.0, 0.1


@dataclass(frozen=True)
class HeartChecks(Checks):
    """A pair is ED and then ES."""

    measures_pairs: ClassVar[bool] = True

    def shape_flaws(self, stack: Stack) -> Iterator[Flaw]:
        if "LV" not in stack.structures:
            yield from super().shape_flaws(stack)
            return
        yield from list(continuity.gaps(stack)) or ventricles.dips(stack)
        yield from ventricles.enclosure(stack)
        yield from ventricles.sizes(stack)
        yield from ventricles.ends(stack)

    def flaws_together(
        self, structures: Sequence[str], volumes_ml: np.ndarray, inspections: Sequence[Inspection]
    ) -> list[Flaw]:
        flaws = super().flaws_together(structures, volumes_ml, inspections)
        thumbnails = [each.thumbnail for each in inspections if each.thumbnail]
        if len(thumbnails) < 2:
            return flaws
        if not inspections[1].made(ventricles.BASE):
            # At ED even a whole stack may end on a full slice. ES tells the two apart, as the base has moved away.
            flaws = [flaw for flaw in flaws if flaw.check != ventricles.BASE]
        if not thumbnails[0].matches(thumbnails[1]):
            text = "ED and ES differ even away from the heart, so they are not two frames of one patient's cine."
            flaws.append(Flaw(OBJECTION, "pair", text))
        return flaws if texts(flaws, OBJECTION) else [*flaws, *_stroke_flaws(structures, volumes_ml)]

    def pair_quality(self, structures: Sequence[str], volumes_ml: np.ndarray, doubts_ml: np.ndarray) -> float:
        """It falls with the doubt that reaches the ejection fraction, and as the two stroke volumes part."""
        lv = structures.index("LV")
        (edv, esv), strokes_ml = volumes_ml[:, lv], volumes_ml[0] - volumes_ml[1]
        if not edv:
            return 0.0
        doubt = np.hypot(doubts_ml[1, lv], doubts_ml[0, lv] * esv / edv) / edv
        apart = abs(strokes_ml[lv] - strokes_ml[structures.index("RV")]) / edv if "RV" in structures else 0
        return float(np.exp(-DOUBT_WEIGHT * doubt - STROKES_WEIGHT * apart))


def _stroke_flaws(structures: Sequence[str], volumes_ml: np.ndarray) -> Iterator[Flaw]:
    """Unequal stroke volumes are only a caution, since a leaking valve or a shunt causes them too."""
    strokes_ml = dict(zip(structures, volumes_ml[0] - volumes_ml[1], strict=True))
    if strokes_ml["LV"] <= 0:
        return  # refused as swapped
    if strokes_ml["LV"] < LEAST_EMPTYING * volumes_ml[0, structures.index("LV")]:
        yield Flaw(OBJECTION, "pair", "The LV is hardly smaller at ES than at ED: they may be the same phase.")
    elif "RV" in structures:
        smaller, larger = sorted((strokes_ml["LV"], strokes_ml["RV"]))
        if larger > max(UNEQUAL_STROKES * smaller, smaller + UNEQUAL_STROKES_ML):
            text = (
                f"The stroke volumes are far apart: {strokes_ml['LV']:.0f} mL in the LV and {strokes_ml['RV']:.0f} mL "
                "in the RV. Check the basal contours, unless valve disease or a shunt explains it."
            )
            yield Flaw(CAUTION, "strokes", text)
