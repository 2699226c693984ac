"""The table of measurements."""

from html import escape
from typing import Any

import qt
from slicer.i18n import tr as _

from ConformalSegApp.panel.bar import Bar
from ConformalSegApp.panel.section import clear
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.table import Cell, Row, limits_text, table_of
from ConformalSegLib.result import Measurement, Result

CATEGORY_COLOURS = {"low": "#d9480f", "high": "#d9480f", "normal": "#0b8a5f", "indeterminate": "gray"}


class MeasurementTable:
    """It fills a grid layout.

    Attributes:
        corner: The label that says what the bounds are.
        cells: Each measurement's label and bar, by its name.
    """

    def __init__(self, grid: Any) -> None:
        self._grid = grid
        self._layout_key: object = None
        self._shown: tuple[Result, bool] | None = None
        self.corner: Any = None
        self.cells: dict[str, tuple[Any, Bar]] = {}

    def show(self, result: Result, indexed: bool = False) -> None:
        """`indexed` puts the values for each square metre of body surface in the place of the plain ones."""
        if (result, indexed) == self._shown:
            return
        self._shown, table = (result, indexed), table_of(result)
        rows = [row for row in table.rows if _belongs(row, indexed and result.body_surface_m2 is not None)]
        if (key := (table.columns, [(row.title, row.unit) for row in rows])) != self._layout_key:
            self._layout_key = key
            self._lay_out(table.columns, rows)
        bounds = _(wording.bounds_name(result) if result.applicable else wording.without_bounds(result))
        is_readers = result.review is not None and result.review.lacks_intervals
        self.corner.text = _("Your values") if is_readers else bounds
        self.corner.wordWrap = result.shows_agreement_only  # its name is long
        for cell in (cell for row in rows for cell in row.cells if cell):
            label, bar = self.cells[cell.name]
            label.text = _markup(cell)
            bar.toolTip = _("Normal: {limits}").format(limits=limits_text(cell.normal)) if cell.normal else ""
            models_own = _("model {value}{interval}").format(
                value=cell.model.rounded()[0], interval=_interval(cell.model)
            )
            bar.show_cell(cell, "" if cell.final is cell.model else models_own)

    def _lay_out(self, columns: tuple[str, ...], rows: list[Row]) -> None:
        grid, self.cells = self._grid, {}
        clear(grid)
        self.corner = _label("")
        self.corner.styleSheet = "color: gray"
        grid.addWidget(self.corner, 0, 0, 1, 1 if any(columns) else 2)
        for column, title in enumerate(columns, 1):
            grid.setColumnStretch(column, 1)
            if title:
                grid.addWidget(_label(f"<b>{escape(title)}</b>"), 0, column)
        for number, row in enumerate(rows):
            top = 1 + 2 * number
            grid.addWidget(_label(f"<b>{escape(row.title)}</b> {escape(row.unit)}"), top, 0)
            for column, cell in enumerate(row.cells, 1):
                if cell:
                    label, bar = self.cells[cell.name] = _label(""), Bar()
                    label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
                    grid.addWidget(label, top, column)
                    grid.addWidget(bar, top + 1, column)


def _belongs(row: Row, indexed: bool) -> bool:
    quantity = next(cell for cell in row.cells if cell).model.quantity
    return quantity.is_indexed == indexed or not (quantity.is_indexed or quantity.follows_body_size)


def _label(markup: str) -> Any:
    label = qt.QLabel(markup)
    label.textFormat = qt.Qt.RichText
    label.textInteractionFlags = qt.Qt.TextSelectableByMouse
    return label


def _interval(measurement: Measurement) -> str:
    _value, lower, upper = measurement.rounded()
    return " " + _("({lower} to {upper})").format(lower=lower, upper=upper) if lower else ""


def _markup(cell: Cell) -> str:
    figure = f"<b>{cell.final.rounded()[0]}</b>{_interval(cell.final)}"
    if cell.category is None:
        return figure
    return f'{figure} <small style="color: {CATEGORY_COLOURS[cell.category]}">{_(cell.category)}</small>'
