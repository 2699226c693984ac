"""Colours from Okabe and Ito's set, which colour-blind readers can tell apart."""

Colour = tuple[int, int, int]

LOWER: Colour = (86, 180, 233)  # sky blue
ESTIMATE: Colour = (255, 255, 255)
UPPER: Colour = (230, 159, 0)  # orange
OTHERS: Colour = (0, 158, 115)  # bluish green, for the structures whose masks are not on view

LINES = [(0, 114, 178), (213, 94, 0), OTHERS, (204, 121, 167), (0, 0, 0), LOWER, UPPER]  # on white
_STRUCTURES = [(0, 114, 178), OTHERS, (213, 94, 0), (204, 121, 167), (240, 228, 66), LOWER, UPPER]


def colour_of(structure: int) -> Colour:
    return _STRUCTURES[structure % len(_STRUCTURES)]


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
