"""The report and the DICOM export."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from ConformalSegApp.panel import dialogs
from ConformalSegApp.panel.section import Section
from ConformalSegApp.scene.export import knows_files
from ConformalSegApp.scene.reading import Reading

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel


class Saving(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.on_click(self.ui.reportButton, self.with_reading(self._save_report))
        self.on_click(self.ui.exportButton, self.with_reading(self._export))

    def _save_report(self, reading: Reading) -> None:
        if path := dialogs.file_to_save(_("Save the report"), "report.html", "*.html"):
            reading.save_report(path)
            self.panel.report(status=_("Saved {path}").format(path=path))

    def _export(self, reading: Reading) -> None:
        source = None
        if not knows_files(reading) and not (
            source := dialogs.folder(_("Which DICOM folder did this scan come from?"))
        ):
            return
        if out := dialogs.folder(_("Export to which folder?")):
            self.logic.export_dicom(reading, out, source)
            self.panel.report(status=_("Saved {path}").format(path=out))
