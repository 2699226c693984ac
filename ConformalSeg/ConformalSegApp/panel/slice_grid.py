"""Every slice of each phase, with its volumes and its doubt, and the switches for the end slices."""

from __future__ import annotations

import functools
import io
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
import qt
from PIL import Image
from slicer.i18n import tr as _

from ConformalSegApp.panel.section import Section, clear
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.reports.pictures import slice_pictures
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.slices import SliceRow, slice_rows

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

PIXELS, DOUBT_PIXELS = 72, 9  # a picture's side before it is fitted to the panel, and the height of its bar
MOST_COLUMNS, MOST_COLUMNS_OF_PAIR = 14, 20  # two phases leave no room for a second row
ALL_SLICES_UP_TO, MOST_SLICES = 32, 48
FULL_DOUBT_SHARE, FULL_DOUBT_ML = 0.025, 10.0  # what fills a bar: a share of a network's typical volume, or else mL
DOUBT_COLOUR = (255, 40, 130)
SWITCH = """
    QToolButton { border: 1px solid gray; border-radius: 2px; padding: 0; font-size: 10px }
    QToolButton:checked { background: rgba(86, 180, 233, 110) }
    QToolButton:disabled { border-color: transparent; background: transparent; color: palette(window-text) }
"""


class Picture(qt.QToolButton):
    """It is as high as it is wide."""

    def __init__(self) -> None:
        super().__init__()
        self.styleSheet = "border: none; padding: 0"
        self.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.setMaximumWidth(PIXELS)

    def resizeEvent(self, _event: Any) -> None:
        height = self.width * (PIXELS + DOUBT_PIXELS) // PIXELS
        self.setIconSize(qt.QSize(self.width, height))
        self.setFixedHeight(height)


class SliceGrid(Section):
    """A row of pictures for each phase, with a row of volumes under it for each chamber.

    Attributes:
        pictures: By the volume's place in the result, and the slice's index.
        switches: By those, and the name of a chamber. Where there are no chambers, they only show a structure's volume.
    """

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._shown: list[object] = []
        self._cavities: dict[str, int] = {}
        self._layout_key: object = None
        self.pictures: dict[tuple[int, int], Picture] = {}
        self.switches: dict[tuple[int, int, str], Any] = {}

    def show(self, reading: Reading | None) -> None:
        if reading is None:
            return
        result, cavities = reading.result, _cavities(reading)
        shown = [*result.final_classes, *result.prediction.volumes]
        if len(shown) == len(self._shown) and all(map(operator.is_, shown, self._shown)) and cavities == self._cavities:
            return
        self._shown, self._cavities = shown, cavities
        rows = [_listed(slice_rows(result, place)) for place in range(len(result.masks))]
        phases = [masks.prediction.phase or "" for masks in result.masks]
        if (key := (phases, list(cavities), [[row.index for row in each] for each in rows])) != self._layout_key:
            self._layout_key = key
            self._lay_out(*key)
        for place, of_volume in enumerate(rows):
            indices = [row.index for row in of_volume]
            pictures = slice_pictures(result, place, reading.stored.scans[place], PIXELS, indices)
            for row in of_volume:
                self._fill(result, place, row, pictures[row.index], cavities)

    def _lay_out(self, phases: list[str], names: list[str], slices: list[list[int]]) -> None:
        grid, line = self.ui.slices.layout(), 0
        clear(grid)
        self.pictures, self.switches = {}, {}
        for place, (phase, indices) in enumerate(zip(phases, slices, strict=True)):
            rows = math.ceil(len(indices) / (MOST_COLUMNS_OF_PAIR if len(phases) > 1 else MOST_COLUMNS))
            columns = math.ceil(len(indices) / rows)
            for start in range(0, len(indices), columns):
                grid.addWidget(_title(phase, "font-weight: bold"), line, 0)
                for below, name in enumerate(names, line + 1):
                    grid.addWidget(_title(_("{name} mL").format(name=name) if len(names) > 1 else "mL"), below, 0)
                for column, index in enumerate(indices[start : start + columns], 1):
                    grid.setColumnStretch(column, 1)
                    grid.addWidget(self._new_picture(place, index), line, column)
                    for below, name in enumerate(names, line + 1):
                        grid.addWidget(self._new_switch(place, index, name), below, column)
                line += 1 + len(names)

    def _new_picture(self, place: int, index: int) -> Picture:
        picture = self.pictures[place, index] = Picture()
        self.on_click(picture, self.with_reading(lambda reading: reading.show_slice(place, index)))
        return picture

    def _new_switch(self, place: int, index: int, name: str) -> Any:
        switch = self.switches[place, index, name] = qt.QToolButton()
        switch.styleSheet, switch.checkable = SWITCH, True
        switch.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        switch.setMaximumSize(PIXELS, 16)
        self.on_click(switch, self.with_reading(functools.partial(self._switch, place, index, name)))
        return switch

    def _fill(self, result: Result, place: int, row: SliceRow, voxels: np.ndarray, cavities: dict[str, int]) -> None:
        picture, doubt_ml = self.pictures[place, row.index], float(row.doubt_ml.sum())
        model = result.model
        full_ml = FULL_DOUBT_SHARE * model.domain.typical_ml.sum() if model.has_network else FULL_DOUBT_ML
        picture.setIcon(_icon(voxels, row.index + 1, doubt_ml / full_ml))
        volumes = [f"{name} {ml:.1f} mL" for name, ml in zip(result.model.structure_names, row.volume_ml, strict=True)]
        text = _("Slice {number}: {volumes}. The bar is the model's doubt, {doubt:.1f} mL.")
        picture.toolTip = text.format(number=row.index + 1, volumes=", ".join(volumes), doubt=doubt_ml)
        for name, structure in cavities.items():
            switch, volume_ml = self.switches[place, row.index, name], row.volume_ml[structure]
            switch.enabled, switch.checked = name in row.switchable, row.included.get(name, False)
            switch.text = f"{volume_ml:.{0 if volume_ml >= 9.95 else 1}f}" if volume_ml else ""
            if switch.enabled and not switch.checked:
                switch.text = "+"
            text = _("Take the {name} out of this slice") if switch.checked else _("Put the {name} into this slice")
            switch.toolTip = text.format(name=name) if switch.enabled else ""

    def _switch(self, place: int, index: int, chamber: str, reading: Reading) -> None:
        on, self._shown = self.switches[place, index, chamber].checked, []
        try:
            reading.amend(lambda review: review.with_slice(reading.result, place, chamber, index, on))
        finally:
            self.panel.refresh()
        reading.show_slice(place, index)


def _cavities(reading: Reading) -> dict[str, int]:
    """The structures whose volumes are listed: each chamber's cavity, or else the chosen structure."""
    result, chosen = reading.result, reading.controls.structure
    return {each.name: each.cavity for each in result.chambers} or {chosen: result.model.structure_names.index(chosen)}


def _listed(rows: list[SliceRow]) -> list[SliceRow]:
    """Of a long stack, those that hold something or could, and of those an even sample."""
    if len(rows) > ALL_SLICES_UP_TO:
        rows = [row for row in rows if row.volume_ml.any() or row.switchable] or rows
    step = math.ceil(len(rows) / MOST_SLICES)
    return [row for number, row in enumerate(rows) if number % step == 0 or row.switchable]


def _title(text: str, style: str = "font-size: 10px") -> Any:
    label = qt.QLabel(text)
    label.textFormat, label.styleSheet = qt.Qt.PlainText, style
    return label


def _icon(picture: np.ndarray, number: int, doubt: float) -> Any:
    bar = np.full((DOUBT_PIXELS, PIXELS, 3), 60, np.uint8)
    bar[:, : round(PIXELS * doubt)] = DOUBT_COLOUR
    encoded, pixmap = io.BytesIO(), qt.QPixmap()
    Image.fromarray(np.concatenate([picture, bar])).save(encoded, "BMP")
    pixmap.loadFromData(qt.QByteArray(encoded.getvalue()))
    painter, font = qt.QPainter(pixmap), qt.QFont()
    font.setPixelSize(PIXELS // 4)
    painter.setFont(font)
    painter.setPen(qt.QColor(255, 255, 255))
    painter.drawText(2, PIXELS // 4, str(number))
    painter.end()
    return qt.QIcon(pixmap)
