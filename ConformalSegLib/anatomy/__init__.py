"""What is particular to an organ: its phases, measurements and codes. No other package knows one organ from another."""

from collections.abc import Iterable, Sequence

from ConformalSegLib.anatomy.fetus import FETUS
from ConformalSegLib.anatomy.heart import ACDC_LABELS, HEART
from ConformalSegLib.anatomy.plain import PLAIN, Anatomy
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.errors import InputError, choose

ANATOMIES: dict[str, Anatomy] = {anatomy.name: anatomy for anatomy in (HEART, FETUS, PLAIN)}


def anatomy_named(name: str) -> Anatomy:
    return choose(ANATOMIES, name, "anatomy")


def anatomy_for(structures: Sequence[str], phases: Iterable[str | None] = ()) -> Anatomy:
    """For a model that names none: the anatomy whose phases its cases state, else the one that knows its structures."""
    stated = set(phases)
    by_phases = [anatomy for anatomy in ANATOMIES.values() if stated.intersection(anatomy.phases)]
    by_structures = [anatomy for anatomy in ANATOMIES.values() if anatomy.claims(structures)]
    return [*by_phases, *by_structures, PLAIN][0]


def known_phases() -> list[str]:
    return list(dict.fromkeys(phase for anatomy in ANATOMIES.values() for phase in anatomy.phases))


def known_quantities() -> list[Quantity]:
    """All that normal ranges by sex and age can be given for."""
    plain = HEART.pair_quantities(list(ACDC_LABELS))
    quantities = [*plain, *(quantity.indexed() for quantity in plain if quantity.follows_body_size)]
    return [*quantities, *filter(None, map(HEART.output_of, quantities))]


def phase_named(text: str | None, anatomy: Anatomy = PLAIN) -> str | None:
    """In any letter case. To an anatomy without phases, any other's phase is only a label."""
    if not text:
        return None
    phases = anatomy.phases or known_phases()
    for phase in phases:
        if phase.casefold() == text.casefold():
            return phase
    raise InputError(f"The phase is {text!r}; it must be {', '.join(phases)} or left out.")
