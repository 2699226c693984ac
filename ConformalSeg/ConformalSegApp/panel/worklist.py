"""Working through the studies of a batch."""

from __future__ import annotations

import functools
from html import escape
from typing import TYPE_CHECKING

import qt
from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import Section, offer, silently
from ConformalSegApp.runtime import settings
from ConformalSegApp.scene.open_studies import open_studies, open_study_of
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.worklist import SceneWorklist
from ConformalSegLib.cohort.studies import PENDING, Study
from ConformalSegLib.reviewing.review import Review

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class WorklistSection(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._list: SceneWorklist | None = None
        self._studies: list[Study] = []
        self._last: Study | None = None
        ui.worklistPane.hide()
        self.on_click(ui.openWorklistButton, self._choose_folder)
        self.on(ui.studyBox, "currentIndexChanged(int)", lambda: self._open(self._studies[ui.studyBox.currentIndex]))
        self.on_click(ui.closeWorklistButton, self._close_list)
        self.on_click(ui.nextStudyButton, self._next)
        self.on_click(ui.approveButton, self.with_reading(functools.partial(self._decide, False)))
        self.on_click(ui.rejectButton, self.with_reading(functools.partial(self._decide, True)))

    @property
    def study(self) -> Study | None:
        """The one on view."""
        return self._list.study_of(self.panel.inputs.volume) if self._list else None

    def store(self, reading: Reading) -> None:
        """If this signed reading is of a study in the list."""
        if self._list and (study := self._list.study_of(reading.source)):
            try:
                self._list.decide(study, reading)
            except Exception:
                reading.amend(Review.unsigned)  # or it would look as if it were stored
                raise
            finally:
                self._list_studies()
        elif opened := open_study_of(reading.source):
            text = _("Signed in this scene only. To store it, open the worklist of {study} and approve it there.")
            self.panel.report(status=text.format(study=opened.title))

    def show(self, reading: Reading | None) -> None:
        ui, study = self.ui, self.study
        ui.approveButton.enabled = ui.rejectButton.enabled = reading is not None and study is not None
        with silently(ui.studyBox):
            ui.studyBox.currentIndex = self._studies.index(study) if study in self._studies else -1

    def _choose_folder(self) -> None:
        if folder := dialogs.folder(_("The folder of a batch"), settings.remembered(settings.WORKLIST)):
            self._list, self._last = self.logic.worklist(folder), None
            self._studies = self._list.worklist.studies
            settings.remember(settings.WORKLIST, folder)
            self.ui.worklistPane.show()
            self._list_studies()
            self._next()

    def _close_list(self) -> None:
        self._list, self._studies = None, []
        self.ui.worklistPane.hide()
        self.panel.report(status=_unstored_work())

    def _list_studies(self) -> None:
        statuses = [study.status for study in self._studies]
        offer(
            self.ui.studyBox,
            [f"{each.title}: {_(status)}" for each, status in zip(self._studies, statuses, strict=True)],
        )
        for row, study in enumerate(self._studies):
            self.ui.studyBox.setItemData(row, escape(study.reason), qt.Qt.ToolTipRole)
        text = _("{pending} of {count} left")
        self.ui.worklistTitle.text = text.format(pending=statuses.count(PENDING), count=len(statuses))
        self.panel.refresh()

    def _open(self, study: Study) -> None:
        assert self._list is not None
        self._last = study  # so that Next goes past one that cannot be opened
        self.panel.report()
        try:
            self.logic.open_study(self._list, study)
        finally:
            self.panel.refresh()
        self.panel.report(status=_unstored_work())

    def _next(self) -> None:
        assert self._list is not None
        if study := self._list.worklist.next(self._last):
            self._open(study)
        else:
            text = _("No other study is waiting. The decisions are in studies.csv.")
            self.panel.report(status=f"{text} {_unstored_work()}".strip())

    def _decide(self, rejected: bool, reading: Reading) -> None:
        self._last = self.study
        self.panel.signing.sign(reading, rejected)
        self._next()


def _unstored_work() -> str:
    """Empty if there is none."""
    titles = [each.title for each in open_studies() if not each.is_stored]
    text = _("Your work on {studies} is in this scene only, until you approve or reject it in its worklist.")
    return text.format(studies=", ".join(titles)) if titles else ""
