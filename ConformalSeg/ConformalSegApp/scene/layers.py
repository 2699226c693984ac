"""What each slice view shows. A result is drawn only in those that show its own scan."""

from collections.abc import Container, Iterable
from typing import Any

import slicer

HEAT_MAP_OPACITY = 0.35
LIMITED_TO = "ConformalSeg.LimitedTo"  # an attribute of a display node: the views that were last chosen for it here


def composites() -> list[Any]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def shows_another_scan(composite: Any, own: Container[Any]) -> bool:
    background = slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID() or "")
    return background is not None and background not in own


def show(views: Iterable[Any], background: Any, heat_map: Any, heat_map_on: bool) -> None:
    """`views` are composite nodes."""
    take_off("Foreground", None if heat_map_on else heat_map)
    for composite in views:
        if background:
            composite.SetBackgroundVolumeID(background.GetID())
        if heat_map_on:
            composite.SetForegroundVolumeID(heat_map.GetID())
            composite.SetForegroundOpacity(HEAT_MAP_OPACITY)
    _update_legend(heat_map)


def keep_off_other_scans(own: Container[Any], segmentations: Iterable[Any], heat_map: Any) -> None:
    """Slicer draws a segmentation in every view, unless its display names some.

    A user's own choice of views lasts until another scan comes into one, or leaves it.
    """
    others = [composite for composite in composites() if shows_another_scan(composite, own)]
    if others:
        take_off("Foreground", heat_map, others)
    names = {composite.GetLayoutName() for composite in others}
    allowed = [
        view.GetID()
        for view in slicer.util.getNodesByClass("vtkMRMLAbstractViewNode")
        if others and not (view.IsA("vtkMRMLSliceNode") and view.GetLayoutName() in names)
    ]
    for display in filter(None, (segmentation.GetDisplayNode() for segmentation in segmentations)):
        if (display.GetAttribute(LIMITED_TO) or "") != " ".join(allowed):
            with slicer.util.NodeModify(display):
                display.SetAttribute(LIMITED_TO, " ".join(allowed))
                display.RemoveAllViewNodeIDs()
                for view in allowed:
                    display.AddViewNodeID(view)


def is_visible(mask: Any) -> bool:
    """Of a segmentation or a label map."""
    return bool(mask.GetDisplayVisibility() if mask.IsA("vtkMRMLSegmentationNode") else _shown_in("Label", mask))


def hide(mask: Any) -> None:
    if mask.IsA("vtkMRMLSegmentationNode"):
        mask.SetDisplayVisibility(False)
    else:
        take_off("Label", mask)


def take_off(layer: str, node: Any, among: Container[Any] | None = None) -> None:
    """Out of the "Foreground" or the "Label" layer of all views, or of these composite nodes."""
    for composite in _shown_in(layer, node):
        if among is None or composite in among:
            getattr(composite, f"Set{layer}VolumeID")(None)
    _update_legend(node)


def take_chart_off(chart: Any) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
        if chart and view.GetPlotChartNodeID() == chart.GetID():
            view.SetPlotChartNodeID(None)


def _shown_in(layer: str, node: Any) -> list[Any]:
    return [each for each in composites() if node and getattr(each, f"Get{layer}VolumeID")() == node.GetID()]


def _update_legend(volume: Any) -> None:
    """A legend follows the layers by itself only when the user changes them."""
    if volume and (legend := slicer.modules.colors.logic().GetColorLegendDisplayNode(volume)):
        legend.Modified()
