"""The fetus, and the amniotic fluid around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ConformalSegLib.anatomy.plain import Anatomy

if TYPE_CHECKING:
    from pydicom.sr.coding import Code

FLUID = "amniotic_fluid"


@dataclass(frozen=True)
class Fetus(Anatomy):
    def claims(self, structures: Sequence[str]) -> bool:
        return FLUID in map(str.casefold, structures)

    def structure_codes(self) -> Mapping[str, tuple[Code, Code]]:
        from pydicom.sr.coding import Code

        return {FLUID: (Code("91720002", "SCT", "Body Substance"), Code("77012006", "SCT", "Amniotic fluid"))}


FETUS = Fetus("fetus")
