"""Which of a patient's visits came first, as far as their names tell."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from ConformalSegLib.errors import InputError

DAY_FIRST, MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
UNAMBIGUOUS = "%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"


def in_time(visits: Sequence[str]) -> list[str]:
    """Whole numbers and dates are sorted. Any other visits keep their order.

    Raises:
        InputError: If the order depends on whether the day or the month is written first.
    """
    if all(re.fullmatch(r"-?\d+(\.0)?", visit) for visit in visits):
        return sorted(visits, key=float)
    orders = set()
    for forms in DAY_FIRST, MONTH_FIRST:
        dates = {visit: date for visit in visits if (date := _date(visit, (*forms, *UNAMBIGUOUS)))}
        if dates.keys() == set(visits):
            orders.add(tuple(sorted(visits, key=dates.__getitem__)))
    if len(orders) > 1:
        raise InputError(
            f"The order of the visits {', '.join(visits)} depends on whether the day or the month comes first. "
            "Write them as in 2024-03-31."
        )
    return list(orders.pop() if orders else visits)


def _date(text: str, forms: Sequence[str]) -> datetime | None:
    """Whatever parts the day, the month and the year, and with any time of day."""
    words = " ".join(re.split(r"[-/.,:\s]+|(?<=\d)T(?=\d)", text))
    for form in (f"{day}{time}" for day in forms for time in ("", " %H %M", " %H %M %S")):
        with suppress(ValueError):
            return datetime.strptime(words, form)
    return None
