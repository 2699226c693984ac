"""The one rule for the digits that readers see."""

import math


def decimals_for(value: float) -> int:
    """Values are whole from 10 up, have one decimal from 2, and have two below that."""
    return 0 if abs(value) >= 10 else 1 if abs(value) >= 2 else 2


def rounded(
    value: float, lower: float | None, upper: float | None, decimals: int, sign: str = "-"
) -> tuple[str, str, str]:
    """The three as text, with the ends rounded outwards. With the `sign` "+", a positive number shows its sign too."""
    if math.isnan(value):
        return "undefined", "", ""
    form, scale = f"{sign}z.{decimals}f", 10**decimals
    if lower is None or upper is None:
        return format(value, form), "", ""
    return (
        format(value, form),
        format(math.floor(lower * scale) / scale, form),
        format(math.ceil(upper * scale) / scale, form),
    )
