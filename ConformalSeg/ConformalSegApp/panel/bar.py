"""A measurement's bar: its interval on a scale, over its normal range."""

from typing import Any

import numpy as np
import qt

from ConformalSegLib.reports import palette
from ConformalSegLib.reports.table import Cell
from ConformalSegLib.result import Measurement

HEIGHT, MIDDLE, INSET = 21, 4, 2  # pixels; the scale's numbers stand below the line
NORMAL, INTERVAL, SUPERSEDED = (*palette.OTHERS, 70), (*palette.LOWER, 255), (128, 128, 128, 110)


class Bar(qt.QWidget):
    """Its `caption` stands between the ends of the scale, so that the table keeps its height as the reader works."""

    def __init__(self) -> None:
        super().__init__()
        self._cell: Cell | None = None
        self.caption = ""
        self.setFixedHeight(HEIGHT)

    def show_cell(self, cell: Cell, caption: str) -> None:
        self._cell, self.caption = cell, caption
        self.update()

    def paintEvent(self, _event: Any) -> None:
        if (cell := self._cell) is None:
            return
        painter, ink = qt.QPainter(self), self.palette.color(qt.QPalette.WindowText)
        try:
            if cell.normal:
                self._band(painter, cell.normal, 9, qt.QColor(*NORMAL))
            self._scale(painter, cell.axis, ink)
            if cell.final is not cell.model:
                self._mark(painter, cell.model, qt.QColor(*SUPERSEDED), qt.QColor(*SUPERSEDED))
            self._mark(painter, cell.final, qt.QColor(*INTERVAL), ink)
        finally:
            painter.end()

    def _x(self, value: float) -> int:
        assert self._cell is not None
        return round(np.interp(value, self._cell.axis, (INSET, self.width - INSET - 1)))

    def _band(self, painter: Any, ends: tuple[float, float], height: int, colour: Any) -> None:
        left, right = map(self._x, ends)
        painter.fillRect(left, MIDDLE - height // 2, right - left + 1, height, colour)

    def _scale(self, painter: Any, axis: tuple[float, float], ink: Any) -> None:
        faint, font = qt.QColor(ink.red(), ink.green(), ink.blue(), 170), qt.QFont(self.font)
        font.setPixelSize(9)
        painter.setFont(font)
        painter.setPen(faint)
        self._band(painter, axis, 1, faint)
        middle = sum(axis) / 2
        for value in (axis[0], middle, axis[1]):
            self._band(painter, (value, value), 5, faint)
        for text, side in (
            (f"{axis[0]:g}", qt.Qt.AlignLeft),
            (self.caption or f"{middle:g}", qt.Qt.AlignHCenter),
            (f"{axis[1]:g}", qt.Qt.AlignRight),
        ):
            painter.drawText(qt.QRect(0, 0, self.width, HEIGHT), side | qt.Qt.AlignBottom, text)

    def _mark(self, painter: Any, measurement: Measurement, interval_colour: Any, value_colour: Any) -> None:
        if measurement.lower is not None and measurement.upper is not None:
            self._band(painter, (measurement.lower, measurement.upper), 5, interval_colour)
        if np.isfinite(measurement.value):
            painter.fillRect(self._x(measurement.value) - 1, 0, 2, 2 * MIDDLE + 1, value_colour)
