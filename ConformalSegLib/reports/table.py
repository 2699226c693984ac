"""The table of measurements, as the panel and the report lay it out."""

import math
from dataclasses import dataclass

from ConformalSegLib.anatomy.normal_ranges import Limits
from ConformalSegLib.reports.charts import round_step
from ConformalSegLib.result import Measurement, Result


@dataclass(frozen=True)
class Cell:
    """One measurement.

    Attributes:
        model: The model's own, with its interval.
        final: The one that counts. It is `model` itself unless the reader has numbers of their own.
        normal: Its normal range, of which an open end is infinite.
        category: Of `final`: low, normal, high or indeterminate.
        axis: The ends of its bar's scale, which hold all of the above. The cells of a row share them.
    """

    name: str
    model: Measurement
    final: Measurement
    normal: Limits | None
    category: str | None
    axis: tuple[float, float]


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    cells: tuple[Cell | None, ...]  # for each column


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: tuple[Row, ...]


def table_of(result: Result) -> Table:
    """A pair has a column for each chamber, with the anatomy's leading kinds first. A volume has a row a structure."""
    model = {**result.measurements, **result.outputs(result.measurements)}
    final = result.all_final if result.review and result.review.has_own_numbers else model
    is_pair, leading = len(result.masks) > 1, result.model.anatomy.leading_kinds
    names: dict[str, dict[str, str]] = {}  # by row and column
    for name, each in sorted(model.items(), key=lambda item: item[1].quantity.kind not in leading):
        quantity = each.quantity
        title = quantity.title.removeprefix(f"{quantity.subject} ") if is_pair else quantity.title
        names.setdefault(title, {})[quantity.subject if is_pair else ""] = name
    columns = tuple(dict.fromkeys(column for row in names.values() for column in row))

    def row(title: str, by_column: dict[str, str]) -> Row:
        normal = {name: result.normal_limits(name) for name in by_column.values()}
        axis = _axis([each[name] for each in (model, final) for name in normal], list(normal.values()))
        cells = {
            column: Cell(name, model[name], final[name], normal[name], result.category_of(name), axis)
            for column, name in by_column.items()
        }
        unit = model[next(iter(normal))].unit_text
        return Row(title[0].upper() + title[1:] if is_pair else title, unit, tuple(map(cells.get, columns)))

    return Table(columns, tuple(row(title, by_column) for title, by_column in names.items()))


def limits_text(limits: Limits) -> str:
    low, high = limits
    if math.isinf(low):
        return f"up to {high:.5g}"
    return f"from {low:.5g}" if math.isinf(high) else f"{low:.5g} to {high:.5g}"


def _axis(measurements: list[Measurement], normal: list[Limits | None]) -> tuple[float, float]:
    """From 0 or below, to a round number or to the highest value that is possible."""
    places = [end for each in measurements for end in (each.value, each.lower, each.upper)]
    places += [end for limits in normal for end in limits or ()]
    known = [0, *(place for place in places if place is not None and math.isfinite(place))]
    highest = measurements[0].quantity.highest
    step = round_step(max(known) - min(known))
    top = highest if math.isfinite(highest) else step * math.floor(1.1 * max(known) / step + 1)
    return step * math.floor(min(known) / step), top
