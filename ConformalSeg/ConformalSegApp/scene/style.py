"""Names, colours and clinical codes of what is drawn."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegLib.anatomy.codes import structure_codes
from ConformalSegLib.description import Description
from ConformalSegLib.reports import palette
from ConformalSegLib.reports.wording import AGREEMENT
from ConformalSegLib.result import Result

# Colour; then the opacity of the fill, of the outline and in 3D. They differ in more than hue.
_LOOKS = {
    "lower": (palette.LOWER, 0.35, 1.0, 1.0),
    "estimate": (palette.ESTIMATE, 0.0, 1.0, 0.2),
    "upper": (palette.UPPER, 0.0, 1.0, 0.15),
}
_UNVOUCHED = ((179, 38, 30), 0.25, 1.0, 0.6)
_HEAT = ((0.2, 0.0, 0.4), (0.65, 0.05, 0.65), (1.0, 0.35, 0.85))  # purples, which no mask uses


def terminology(model: Description, structure: str) -> str:
    codes = structure_codes(model.anatomy, structure)
    category, kind = (f"{code.scheme_designator}^{code.value}^{code.meaning}" for code in codes)
    contexts = "Segmentation category and type - DICOM master list", "Anatomic codes - DICOM master list"
    return f"{contexts[0]}~{category}~{kind}~^^~{contexts[1]}~^^~^^"


def mask_name(structure: str, kind: str, result: Result) -> str:
    kinds = {"lower": _("lower"), "upper": _("upper"), "estimate": _("estimate")}
    name = f"{structure} {kinds[kind]}".strip()
    if not result.applicable:
        return _("{name}, NOT APPLICABLE").format(name=name)
    return f"{name} ({_(AGREEMENT)})" if kind != "estimate" and result.shows_agreement_only else name


def edited_name(name: str) -> str:
    return _("{name} (edited, no guarantee)").format(name=name)


def _unit(colour: palette.Colour) -> list[float]:
    return [part / 255 for part in colour]


def structure_colour(index: int) -> list[float]:
    return _unit(palette.colour_of(index))


def style_segments(node: Any, chosen: str, applicable: bool, in_3d: bool) -> None:
    """The chosen structure shows its three masks; the others, a faint estimate."""
    display, segmentation = node.GetDisplayNode(), node.GetSegmentation()
    with slicer.util.NodeModify(display):
        display.SetVisibility3D(in_3d)
        display.SetOpacity2DFill(1)
        display.SetSliceIntersectionThickness(2)
        for key in segmentation.GetSegmentIDs():
            name, _separator, kind = key.rpartition("_")
            colour, fill, outline, solid = _LOOKS[kind] if applicable else _UNVOUCHED
            if kind == "estimate" and name != chosen:
                colour, fill, outline, solid = (palette.OTHERS if applicable else colour), 0.15, 0.45, 0.0
            segmentation.GetSegment(key).SetColor(_unit(colour))
            display.SetSegmentVisibility(key, name == chosen or kind == "estimate")
            display.SetSegmentOpacity2DFill(key, fill)
            display.SetSegmentOpacity2DOutline(key, outline)
            display.SetSegmentOpacity3D(key, solid)
            display.SetSegmentVisibility3D(key, solid > 0)


def colour_label_map(nodes: OwnedNodes, volume: Any, model: Description, kind: str) -> None:
    colours = {structure.label: (structure.name, palette.colour_of(n)) for n, structure in enumerate(model.structures)}
    if kind != "estimate":
        colours = {1: (kind, _LOOKS[kind][0])}

    def set_up(table: Any) -> None:
        table.SetTypeToUser()
        table.SetHideFromEditors(False)  # or saving the scene as separate files would leave it out
        table.SetNumberOfColors(max(colours) + 1)
        table.SetColor(0, "background", 0, 0, 0, 0)
        for label, (name, colour) in colours.items():
            table.SetColor(label, name, *_unit(colour), 1)

    table = nodes.ensure(f"colours.{kind}", "vtkMRMLColorTableNode", _("{kind} colours").format(kind=kind), set_up)
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())


def colour_heat_map(nodes: OwnedNodes, volume: Any, variance: np.ndarray) -> None:
    """The colours span this scan's own doubt, but never so little that noise lights up."""
    highest = max(float(np.percentile(np.append(variance[variance > 1e-4], 0), 98)), 0.004)

    def set_up(table: Any) -> None:
        table.SetTypeToUser()
        table.SetHideFromEditors(False)
        table.SetNumberOfColors(256)
        with slicer.util.NodeModify(table):
            ramp = [np.interp(np.arange(256), (0, 128, 255), channel) for channel in zip(*_HEAT, strict=True)]
            for index, colour in enumerate(zip(*ramp, strict=True)):
                table.SetColor(index, *colour, 1)

    table = nodes.ensure("colours.heat", "vtkMRMLColorTableNode", _("uncertainty colours"), set_up)
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetAndObserveColorNodeID(table.GetID())
        display.AutoWindowLevelOff()
        display.SetWindowLevelMinMax(0, highest)
        display.SetThreshold(highest / 8, 1)
        display.ApplyThresholdOn()
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(volume)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(_("Variance"))
        legend.SetLabelFormat("%.3f")
        legend.SetNumberOfLabels(3)
        legend.SetSize(0.12, 0.4)
