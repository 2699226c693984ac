"""What the Segment Editor holds. It keeps a segmentation that leaves the view, and on entering takes the first."""

from collections.abc import Container
from typing import Any

import slicer

from ConformalSegApp.scene.scans import OUTPUT

PARAMETERS = "vtkMRMLSegmentEditorNode"


def let_go_of_hidden(being_edited: Container[Any]) -> None:
    """A stroke in a result's hidden segmentation would change a phase or a patient that is not on view."""
    for parameters in slicer.util.getNodesByClass(PARAMETERS):
        node = parameters.GetSegmentationNode()
        if node and node.GetAttribute(OUTPUT) and not node.GetDisplayVisibility() and node not in being_edited:
            parameters.SetAndObserveSegmentationNode(None)
