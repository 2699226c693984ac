"""The user's table of normal ranges by sex and age, which is remembered by its path."""

from pathlib import Path

from slicer.i18n import tr as _

from ConformalSegApp.runtime import settings
from ConformalSegLib.anatomy.normal_ranges import NormalRanges, measurement_key
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.normal_table import read_normal_ranges
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan


def remember(path: Path | None) -> None:
    """A table that cannot be read is refused."""
    if path:
        read_normal_ranges(path)
    settings.remember(settings.NORMAL_RANGES, str(path.absolute()) if path else "")


def for_patient(result: Result, scan: Scan) -> NormalRanges | None:
    """None without a table, or where the table is about other measurements."""
    if not (path := settings.remembered(settings.NORMAL_RANGES)):
        return None
    try:
        table = read_normal_ranges(path)
    except (InputError, OSError) as error:
        text = _("There are no normal ranges, as your table cannot be read. Choose it again, or forget it. {error}")
        raise InputError(text.format(error=error)) from error
    quantities = [each.quantity for each in result.measurements.values()]
    keys = {measurement_key(each.name) for quantity in quantities for each in (quantity, quantity.indexed())}
    return table.for_patient(scan.sex, scan.age_years) if any(row.key in keys for row in table.rows) else None
