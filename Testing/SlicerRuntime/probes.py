"""What a user would see or do, for tests."""

import re
from contextlib import contextmanager

import numpy as np
import qt
import runtime
import slicer
from vtk.util.numpy_support import vtk_to_numpy


def rendered(view):
    runtime.spin()
    return view.picture().astype(int)


@contextmanager
def redrawn(view):
    """What is done inside must change the picture, and leave nothing for a forced redraw to change."""
    before = rendered(view)
    yield
    seen = rendered(view)
    view.redraw()
    stale = np.count_nonzero((seen != rendered(view)).any(-1))
    assert stale == 0, f"{stale} pixels were stale"
    assert (seen != before).any(), "no pixel changed"


def pixels_of(picture, colour):
    return int((np.abs(picture - colour).max(-1) < 12).sum())


def segment(reading, key):
    """By Slicer's own export, on the scan's grid."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(reading.masks.segmentation, key, reading.source).astype(bool)


def plain(markup):
    document = qt.QTextDocument()
    document.setHtml(markup)
    return document.toPlainText()


def cells(table):
    """The text of each measurement that a table has on view, by name."""
    runtime.spin()
    return {name: f"{plain(label.text)} {bar.caption}" for name, (label, bar) in table.cells.items() if label.visible}


def lines(widget):
    return [f"{name} {text}" for name, text in cells(widget.panel.view.table).items()]


def shown_figures(table):
    """The numbers in each cell, in their order there."""
    return {name: re.findall(r"-?[\d.]+", text) for name, text in cells(table).items()}


def rounded(measurements):
    """As a table should show them."""
    return {name: [text for text in each.rounded() if text] for name, each in measurements.items()}


def column(table_node, name):
    values = table_node.GetTable().GetColumnByName(name)
    return [values.GetValue(row) for row in range(values.GetNumberOfValues())]


def composite():
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")


def erase_a_slice(node, key, volume):
    """Through the call that the Segment Editor's effects make."""
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(node, key, volume).copy()
    voxels[voxels.sum((1, 2)).argmax()] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, node, key, volume)
    return voxels


def paint(key, voxels, erase=False):
    """One stroke in the Segment Editor, through the calls that its Paint and Erase effects make."""
    logic = slicer.util.getModuleWidget("SegmentEditor").editor.logic
    logic.SetCurrentSegmentID(key)
    logic.SaveStateForUndo()
    logic.ResetModifierLabelmapToDefault()
    stroke = logic.GetModifierLabelmap()
    vtk_to_numpy(stroke.GetPointData().GetScalars())[:] = voxels.ravel()
    mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
    logic.ModifySegmentByLabelmap(logic.GetSegmentationNode(), key, stroke, mode, True, False)
    runtime.spin()


def mouse_click(button):
    """Unlike `click()`, it does nothing to a button that cannot be seen."""
    runtime.spin()
    assert button.visible
    for kind in (qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonRelease):
        middle, left = qt.QPointF(button.rect.center()), qt.Qt.LeftButton
        qt.QApplication.sendEvent(button, qt.QMouseEvent(kind, middle, left, left, qt.Qt.NoModifier))


def type_into(box, text, finish=True):
    """Key by key over a field's text, and then Enter."""
    box.selectAll()
    for key, character in [*((0, character) for character in text), *([(qt.Qt.Key_Return, "")] if finish else [])]:
        qt.QApplication.sendEvent(box, qt.QKeyEvent(qt.QEvent.KeyPress, key, qt.Qt.NoModifier, character))


def answer_dialogs(*answers):
    """Answer the next modal dialogs: a path, a text, or a row of a list. Keep the timer that is returned."""
    timer, waiting = qt.QTimer(), list(answers)

    def look():
        if (dialog := qt.QApplication.activeModalWidget()) and waiting:
            answer = waiting.pop(0)
            if isinstance(answer, int):
                dialog.setTextValue(dialog.comboBoxItems()[answer])
            elif isinstance(dialog, qt.QInputDialog):
                dialog.setTextValue(answer)
            else:
                slicer.util.findChild(dialog, "fileNameEdit").text = str(answer)
            qt.QTimer.singleShot(0, dialog, "1accept()")

    timer.connect("timeout()", look)
    timer.start(30)
    return timer


def save_and_reopen(path):
    assert slicer.mrmlScene.WriteToMRB(str(path))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(path))
    runtime.spin()
