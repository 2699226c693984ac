"""The commands that ask the user for a file. Each gives nothing if they cancel."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.logic import Logic
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.scans import dicom_folder
from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.errors import SeveralStacks
from ConformalSegLib.io.centile_table import read_centiles


def file_to_open(title: str, pattern: str = "*") -> str:
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", pattern)


def folder(title: str) -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def open_scan(logic: Logic, path: str) -> Any:
    try:
        return logic.load(path) if path else None
    except SeveralStacks as several:
        choices = [f"{number}: {choice}" for number, choice in enumerate(several.choices, 1)]
        dialog = qt.QInputDialog(slicer.util.mainWindow())
        dialog.setLabelText(_("This folder holds several stacks. Choose one:"))
        dialog.setComboBoxItems(choices)
        return logic.load(path, choices.index(dialog.textValue()) + 1) if dialog.exec_() else None


def normal_range() -> NormalRange | None:
    if path := file_to_open(_("Your centile table"), "*.csv"):
        centiles, dialog = read_centiles(path), qt.QInputDialog(slicer.util.mainWindow())
        dialog.setLabelText(_("Gestational age in weeks and days, such as 28+3:"))
        return centiles.at(dialog.textValue()) if dialog.exec_() else None
    return None


def save_report(reading: Reading) -> str:
    path = qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), _("Save the report"), "report.html", "*.html")
    if path:
        reading.save_report(path)
    return path


def export_dicom(logic: Logic, reading: Reading) -> str:
    source = dicom_folder(reading.source) or folder(_("Which DICOM folder did this scan come from?"))
    if out := source and folder(_("Export to which folder?")):
        logic.export_dicom(reading, out, source)
    return out
