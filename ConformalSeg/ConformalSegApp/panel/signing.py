"""The reader's signature, the report and the exports."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import Section, say
from ConformalSegApp.runtime import settings
from ConformalSegApp.scene import export
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.result import Result

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class Signing(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        ui = self.ui
        self._saved_result: Result | None = None
        self._comment_shown = ""
        ui.readerEdit.text = settings.remembered(settings.READER)
        self.on(ui.commentEdit, "textEdited(QString)", self.with_reading(self._comment))
        self.on_click(ui.signButton, self.with_reading(self._sign))
        self.on_click(ui.reportButton, self.with_reading(self._save_report))
        self.on_click(ui.saveButton, self.with_reading(self._save))
        self.on_click(ui.exportButton, self.with_reading(self._export))

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        self._show_comment(reading.review.comment if reading else "")
        self.ui.identityBox.checked, self._saved_result = False, None

    def show(self, reading: Reading | None) -> None:
        is_signed = reading is not None and reading.review.is_signed and not reading.review.rejected
        self.ui.signButton.text = _("Signed") if is_signed else _("Sign")
        if reading and reading.review.comment != self._comment_shown:
            self._show_comment(reading.review.comment)
        if reading and self._saved_result not in (None, reading.result):
            self._saved_result = None
            say(self.ui.statusLabel, "")  # what was saved is no longer what is on view

    def sign(self, reading: Reading, rejected: bool = False) -> None:
        """A study of the worklist is stored at once."""
        reader = self.ui.readerEdit.text
        reading.sign(reader, reading.review.comment, rejected)
        settings.remember(settings.READER, reader)
        self.panel.worklist.store(reading)

    def _sign(self, reading: Reading) -> None:
        self.panel.report()
        self.sign(reading)

    def _show_comment(self, comment: str) -> None:
        """The box shows what would be signed. Setting its own text again would move the cursor."""
        self._comment_shown, line = comment, " ".join(comment.splitlines())
        if self.ui.commentEdit.text != line:
            self.ui.commentEdit.text = line

    def _comment(self, reading: Reading) -> None:
        reading.amend(lambda review: replace(review.unsigned(), comment=self.ui.commentEdit.text))

    def _save_report(self, reading: Reading) -> None:
        if path := dialogs.file_to_save(_("Save the report"), "report.html", "*.html"):
            reading.save_report(path, export.identity(reading) if self.ui.identityBox.checked else None)
            self._saved(reading, path)

    def _save(self, reading: Reading) -> None:
        if out := dialogs.folder(_("Save the result's files in which folder?")):
            export.save(reading, out, with_identity=self.ui.identityBox.checked)
            self._saved(reading, out)

    def _export(self, reading: Reading) -> None:
        source, question = None, _("Which DICOM folder did this scan come from?")
        if not export.knows_files(reading) and not (source := dialogs.folder(question)):
            return
        if out := dialogs.folder(_("Export to which folder?")):
            self.logic.export_dicom(reading, out, source)
            self._saved(reading, out)

    def _saved(self, reading: Reading, path: str) -> None:
        self._saved_result = reading.result
        self.panel.report(status=_("Saved {path}").format(path=path))
