"""The questions that the panel asks in a dialog. A path is empty if the user cancels."""

from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.errors import Cancelled, SeveralStacks
from ConformalSegLib.io.centile_table import read_centiles


def file_to_open(title: str, pattern: str = "*") -> str:
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", pattern)


def folder(title: str, start: str = "") -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, start)


def file_to_save(title: str, name: str, pattern: str) -> str:
    return qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, name, pattern)


def choosing_a_stack(read: Callable[[int | None], Any]) -> Any:
    """Call `read`, and where it finds several stacks, again with the number of the one that the user chooses."""
    try:
        return read(None)
    except SeveralStacks as several:
        return read(1 + choice(_("This study holds several stacks. Choose one:"), several.choices))


def choice(question: str, choices: Sequence[str]) -> int:
    """The place of the one that the user chooses."""
    numbered = [f"{number}: {text}" for number, text in enumerate(choices, 1)]
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.setLabelText(question)
    dialog.setComboBoxItems(numbered)
    if not dialog.exec_():
        raise Cancelled
    return numbered.index(dialog.textValue())


def normal_range() -> NormalRange | None:
    if path := file_to_open(_("Your centile table"), "*.csv"):
        centiles, dialog = read_centiles(path), qt.QInputDialog(slicer.util.mainWindow())
        dialog.setLabelText(_("Gestational age in weeks and days, such as 28+3:"))
        return centiles.at(dialog.textValue()) if dialog.exec_() else None
    return None
