"""A reader's clicks on a scan, as a point list that belongs to its volume."""

import json
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.scene.arrays import LPS_RAS
from ConformalSegApp.scene.scans import title_of
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.click_files import FLUID, labelled_clicks

ROLE = "ConformalSeg.Clicks"
SCAN_BOUNDS = "ConformalSeg.ScanBounds"  # an attribute of the points: where their scan lay, without its transform
FLUID_COLOUR, LEAVE_OUT_COLOUR = (0.2, 0.9, 0.3), (1.0, 0.25, 0.25)


def points_of(volume: Any) -> Any:
    """The volume's point list, if it has one."""
    return volume.GetNodeReference(ROLE) if volume else None


def clicks_on(volume: Any) -> Clicks:
    """Where the points lie now. They move with the volume, under its transform.

    Raises:
        InputError: There is no click in the fluid.
    """
    points = points_of(volume)
    if not placed(points):
        raise InputError(_("Press 'Click in the fluid', and then click in the amniotic fluid in a slice view."))
    follow_transform(volume)
    labelled = [
        (points.GetNthControlPointLabel(index), LPS_RAS[:3, :3] @ points.GetNthControlPointPositionWorld(index))
        for index in placed(points)
    ]
    return labelled_clicks(labelled, points.GetName())


def follow_transform(volume: Any) -> None:
    """Put the volume's points under its transform. One that was hardened on the volume is hardened on them too."""
    points, bounds = points_of(volume), [0.0] * 6
    if points is None or points.GetTransformNodeID() == volume.GetTransformNodeID():
        return
    volume.GetBounds(bounds)
    if (before := points.GetAttribute(SCAN_BOUNDS)) and not np.allclose(json.loads(before), bounds, atol=0.01):
        points.HardenTransform()
    points.SetAttribute(SCAN_BOUNDS, json.dumps(bounds))
    points.SetAndObserveTransformNodeID(volume.GetTransformNodeID())


def placed(points: Any) -> list[int]:
    """The indices of the points that were clicked. The one that follows the mouse is not among them."""
    indices = range(points.GetNumberOfControlPoints()) if points else ()
    return [index for index in indices if points.GetNthControlPointPositionStatus(index) == points.PositionDefined]


def start_placing(volume: Any, kind: str) -> None:
    """Make each click in a view add a point whose label begins with `kind`."""
    points, application = points_of(volume) or _new_points(volume), slicer.app.applicationLogic()
    follow_transform(volume)
    stop_placing(points)  # a point that already follows the mouse has the earlier label
    points.SetControlPointLabelFormat(f"{kind}-%d")
    points.SetDisplayVisibility(True)
    application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(points.GetClassName())
    application.GetSelectionNode().SetActivePlaceNodeID(points.GetID())
    application.GetInteractionNode().SwitchToPersistentPlaceMode()


def stop_placing(points: Any) -> None:
    """Leave another module's placing alone."""
    if placing(points):
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()


def placing(points: Any) -> str | None:
    """The kind of point that a click would add to this list."""
    application = slicer.app.applicationLogic()
    interaction = application.GetInteractionNode()
    if points is None or interaction.GetCurrentInteractionMode() != interaction.Place:
        return None
    is_active = application.GetSelectionNode().GetActivePlaceNodeID() == points.GetID()
    return points.GetControlPointLabelFormat().removesuffix("-%d") if is_active else None


def colour_by_kind(points: Any) -> None:
    """A list has two colours, for its selected points and for the others."""
    for index in placed(points):
        points.SetNthControlPointSelected(index, points.GetNthControlPointLabel(index).casefold().startswith(FLUID))


def _new_points(volume: Any) -> Any:
    name = _("{scan} clicks").format(scan=title_of(volume))
    points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
    points.CreateDefaultDisplayNodes()
    points.GetDisplayNode().SetSelectedColor(FLUID_COLOUR)
    points.GetDisplayNode().SetColor(LEAVE_OUT_COLOUR)
    points.GetDisplayNode().SetPointLabelsVisibility(False)
    points.GetDisplayNode().SetGlyphScale(1.8)
    volume.SetNodeReferenceID(ROLE, points.GetID())
    return points
