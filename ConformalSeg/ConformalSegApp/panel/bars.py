"""Each measurement as a line of text over a bar that shows its interval."""

from typing import Any

import qt
from slicer.i18n import tr as _

from ConformalSegLib.reports import palette, wording
from ConformalSegLib.reports.wording import percent
from ConformalSegLib.result import Measurement, Result

WIDTH, HEIGHT = 640, 12


class IntervalBars:
    def __init__(self, container: Any) -> None:
        self._layout = container.layout()
        self.rows: list[tuple[Any, Any]] = []

    def show(self, result: Result) -> None:
        while len(self.rows) < len(result.measurements):
            self.rows.append(self._new_row())
        for index, row in enumerate(self.rows):
            row[0].visible = index < len(result.measurements)
            row[1].visible = index < len(result.measurements) and result.applicable
        for (text, bar), measurement in zip(self.rows, result.measurements.values(), strict=False):
            value, lower, upper = measurement.rounded()
            words = (
                _("{name} {value} {unit}, {confidence} {kind} {lower} to {upper}")
                if lower
                else _("{name} {value} {unit}, no guarantee")
            )
            shown = {
                "value": value,
                "unit": measurement.unit,
                "lower": lower,
                "upper": upper,
                "kind": _(wording.bounds_kind(result)),
            }
            text.text = words.format(name=measurement.quantity.title, confidence=percent(result.confidence), **shown)
            # Bars of one unit share an axis from 0, which does not move with the confidence.
            alike = (each.value for each in result.measurements.values() if each.unit == measurement.unit)
            bar.setPixmap(_bar(measurement, 100 if measurement.unit == "%" else 1.35 * max(alike) or 1))

    def _new_row(self) -> tuple[Any, Any]:
        text, bar = qt.QLabel(), qt.QLabel()
        text.textFormat = qt.Qt.PlainText
        text.wordWrap = True
        text.textInteractionFlags = qt.Qt.TextSelectableByMouse
        bar.scaledContents = True
        bar.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self._layout.addWidget(text)
        self._layout.addWidget(bar)
        return text, bar


def _bar(measurement: Measurement, axis_end: float) -> Any:
    picture = qt.QPixmap(WIDTH, HEIGHT)
    picture.fill(qt.QColor(0, 0, 0, 0))
    if measurement.lower is None or measurement.upper is None:
        return picture
    ends = measurement.lower, measurement.value, measurement.upper
    lower, value, upper = (round(WIDTH * min(max(end / axis_end, 0), 1)) for end in ends)
    painter = qt.QPainter(picture)
    painter.fillRect(0, HEIGHT // 2 - 1, WIDTH, 2, qt.QColor(150, 150, 150))
    painter.fillRect(lower, 2, max(upper - lower, 1), HEIGHT - 4, qt.QColor(*palette.LOWER))
    painter.fillRect(value - 2, 0, 4, HEIGHT, qt.QColor(*palette.colour_of(0)))
    painter.end()
    return picture
