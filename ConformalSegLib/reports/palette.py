"""Colours from Okabe and Ito's set, which colour-blind readers can tell apart."""

Colour = tuple[int, int, int]

LOWER: Colour = (86, 180, 233)  # sky blue
ESTIMATE: Colour = (255, 255, 255)
UPPER: Colour = (213, 94, 0)  # vermilion
OTHERS: Colour = (0, 158, 115)  # bluish green, for the structures whose masks are not on view

_YELLOW, _PURPLE, _BLUE, _ORANGE = (240, 228, 66), (204, 121, 167), (0, 114, 178), (230, 159, 0)
LINES = [_BLUE, UPPER, OTHERS, _PURPLE, (0, 0, 0), LOWER, _ORANGE]  # on white
_PINK = (255, 80, 170)  # that purple, made strong enough for a thin line beside the green
_STRUCTURES = [_YELLOW, OTHERS, _PINK, _BLUE, _ORANGE]  # on an image, and never the colour of a bound


def colour_of(structure: int) -> Colour:
    return _STRUCTURES[structure % len(_STRUCTURES)]


def on_white(colour: Colour) -> Colour:
    """The same hue, dark enough for a line or a word on paper."""
    red, green, blue = (round(0.75 * channel) for channel in colour)
    return red, green, blue


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
