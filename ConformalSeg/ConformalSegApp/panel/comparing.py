"""The change from another study of the same patient."""

from __future__ import annotations

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import Section, say
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.scans import title_of
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.reopening import reopen
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.comparison import Comparison, compare

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class Comparing(Section):
    """The study on view is taken as the later one, unless the studies' dates say otherwise."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._other: Reading | Result | None = None
        self._other_title = ""
        self._compared: tuple[Result, Result] | None = None
        self.comparison: Comparison | None = None
        self.on_click(self.ui.compareSceneButton, self.with_reading(self._choose_in_scene))
        self.on_click(self.ui.compareFolderButton, self.with_reading(self._choose_folder))
        self.on_click(self.ui.saveComparisonButton, self.with_reading(self._save))

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._other = None

    def show(self, reading: Reading | None) -> None:
        ui, pair = self.ui, self._in_order(reading) if reading else None
        ui.compareSceneButton.enabled = bool(reading and _others(reading))
        if pair == self._compared and pair is not None:
            return
        self._compared, self.comparison, markup = pair, None, ""
        if reading and pair:
            try:
                self.comparison = compare(*pair, reading.result.confidence)
                markup = self._markup(self.comparison, is_later=pair[1] is reading.result)
            except InputError as error:
                markup = escape(str(error))
        say(ui.comparisonLabel, markup)
        ui.saveComparisonButton.visible = self.comparison is not None

    def _in_order(self, reading: Reading) -> tuple[Result, Result] | None:
        other = None if reading.corrections.problems else self._other
        if not isinstance(other, Reading):
            return None if other is None else (other, reading.result)
        if other not in _others(reading):
            return None
        own_date, other_date = (each.stored.scans[0].study_date for each in (reading, other))
        is_earlier = own_date is not None and other_date is not None and own_date < other_date
        return (reading.result, other.result) if is_earlier else (other.result, reading.result)

    def _markup(self, comparison: Comparison, is_later: bool) -> str:
        heading = _("From {other} to this study") if is_later else _("From this study to {other}")
        titles = "", "", _("Change"), _("Error")
        rows = ["".join(f'<td style="color: gray">{title}</td>' for title in titles)]
        for change in comparison.changes.values():
            value, lower, upper = change.rounded()
            cells = (
                change.later.quantity.title,
                f"{change.earlier.rounded()[0]} → {change.later.rounded()[0]}",
                f"{value} {change.unit_text}" + (f" ({lower} to {upper})" if lower else ""),
                {True: _("beyond"), False: _("within"), None: ""}[change.exceeds_error],
            )
            weight = "bold" if change.exceeds_error else "normal"
            rows.append(
                "".join(f'<td style="font-weight: {weight}" nowrap>{escape(cell)}&nbsp; </td>' for cell in cells)
            )
        notes = escape(" ".join([*comparison.warnings, *comparison.notes]))
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<b>{escape(heading.format(other=self._other_title))}</b><table>{table}</table><small>{notes}</small>"

    def _choose_in_scene(self, reading: Reading) -> None:
        others = _others(reading)
        titles = [title_of(each.source) for each in others]
        chosen = dialogs.choice(_("Compare with which study of the same patient?"), titles)
        self._compare_with(others[chosen], titles[chosen])

    def _choose_folder(self, reading: Reading) -> None:
        if folder := dialogs.folder(_("The folder of this patient's earlier result")):
            self._compare_with(reopen(folder).result, Path(folder).name)

    def _compare_with(self, other: Reading | Result, title: str) -> None:
        self._other, self._other_title = other, title
        self.panel.report()
        self.panel.refresh()

    def _save(self, reading: Reading) -> None:
        from ConformalSegLib.reports.comparison import write_comparison

        if out := dialogs.folder(_("Save the comparison in which folder?")):
            reading.require_current()
            if self.comparison:
                write_comparison(self.comparison, out)
                self.panel.report(status=_("Saved {path}").format(path=out))


def _others(reading: Reading) -> list[Reading]:
    return [each for each in readings() if each is not reading and each.is_current() and not each.corrections.problems]
