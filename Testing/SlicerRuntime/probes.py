"""What a user would see or do, for tests."""

import numpy as np
import qt
import runtime
import slicer
from PIL import Image


def rendered(view, path):
    view.save_png(path)
    return np.asarray(Image.open(path).convert("RGB")).astype(int)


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
