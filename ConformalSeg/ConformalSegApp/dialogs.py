"""Questions to the user. Each gives nothing if they cancel."""

import qt
import slicer


def file_to_open(title: str, pattern: str = "*") -> str:
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", pattern)


def file_to_save(title: str, name: str, pattern: str) -> str:
    return qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, name, pattern)


def folder(title: str) -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def number_of(question: str, choices: list[str]) -> int | None:
    """From 1."""
    numbered = [f"{number}: {choice}" for number, choice in enumerate(choices, 1)]
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.setLabelText(question)
    dialog.setComboBoxItems(numbered)
    return numbered.index(dialog.textValue()) + 1 if dialog.exec_() else None
