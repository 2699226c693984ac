"""What a user would see or do, for tests."""

from contextlib import contextmanager

import numpy as np
import qt
import runtime
import slicer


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


def lines(widget):
    return [text.text for text, _ in widget.panel.view.bars.rows if text.visible]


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


def type_into(box, text, finish=True):
    """Key by key over a spin box's text, and then Enter."""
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
