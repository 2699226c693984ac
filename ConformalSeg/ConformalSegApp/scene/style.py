"""Names, colours and clinical codes of what is drawn."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegApp.scene.segments import ESTIMATE, READERS
from ConformalSegLib.anatomy.codes import structure_codes
from ConformalSegLib.description import Description
from ConformalSegLib.reports import palette
from ConformalSegLib.reports.wording import AGREEMENT
from ConformalSegLib.result import Result

_BOUNDS = {"lower": palette.LOWER, "upper": palette.UPPER}
_OPACITIES_3D = {"lower": 1.0, "upper": 0.15}
_NO_GUARANTEE = (255, 60, 50)
_HEAT = ((0.25, 0.1, 0.9), (0.75, 0.0, 0.9), (1.0, 0.0, 0.45))  # from violet to crimson
HIGHEST_VARIANCE, LOWEST_VARIANCE = 0.04, 0.004  # the heat map's scale, and where it begins to show


def terminology(model: Description, structure: str) -> str:
    codes = structure_codes(model.anatomy, structure)
    category, kind = (f"{code.scheme_designator}^{code.value}^{code.meaning}" for code in codes)
    contexts = "Segmentation category and type - DICOM master list", "Anatomic codes - DICOM master list"
    return f"{contexts[0]}~{category}~{kind}~^^~{contexts[1]}~^^~^^"


def status_of(result: Result) -> str:
    """For tables and for nodes' names."""
    if result.applicable:
        return "applicable"
    return "draft" if result.is_draft else "NOT APPLICABLE"


def mask_name(structure: str, kind: str, result: Result) -> str:
    kinds = {"lower": _("lower"), "upper": _("upper"), "estimate": _("estimate")}
    if kind == READERS:
        return _("{name}, the reader's").format(name=structure)
    name = f"{structure} {kinds[kind]}".strip()
    if not result.applicable:
        return f"{name}, {status_of(result)}"
    return f"{name} ({_(AGREEMENT)})" if kind != "estimate" and result.shows_agreement_only else name


def edited_name(name: str) -> str:
    return _("{name} (edited, no guarantee)").format(name=name)


def _unit(colour: palette.Colour) -> list[float]:
    return [part / 255 for part in colour]


def structure_colour(index: int) -> list[float]:
    return _unit(palette.colour_of(index))


def line_colour(index: int) -> list[float]:
    return _unit(palette.on_white(palette.colour_of(index)))


def style_segments(node: Any, result: Result, chosen: str, in_3d: bool) -> None:
    """What is counted has its structure's colour. The chosen structure adds its bounds, or the model's own outline."""
    display, segmentation = node.GetDisplayNode(), node.GetSegmentation()
    keys = segmentation.GetSegmentIDs()
    counted = READERS if f"{chosen}_{READERS}" in keys else ESTIMATE
    added = (ESTIMATE,) if counted == READERS else tuple(_BOUNDS)
    with slicer.util.NodeModify(display):
        display.SetVisibility3D(in_3d)
        display.SetOpacity2DFill(1)
        display.SetSliceIntersectionThickness(2)
        for key in keys:
            name, _separator, kind = key.rpartition("_")
            is_refused = kind == ESTIMATE and not (result.applicable or result.is_draft)
            colour = _BOUNDS.get(kind, palette.ESTIMATE)
            if kind == counted:
                colour = _NO_GUARANTEE if is_refused else palette.colour_of(result.model.structure_names.index(name))
            segmentation.GetSegment(key).SetColor(_unit(colour))
            display.SetSegmentVisibility(key, kind == counted or (name == chosen and kind in added))
            display.SetSegmentVisibility2DFill(key, is_refused and kind == counted)
            display.SetSegmentOpacity2DFill(key, 0.15)
            display.SetSegmentOpacity2DOutline(key, 0.5 if kind == ESTIMATE != counted else 1)
            display.SetSegmentOpacity3D(key, _OPACITIES_3D.get(kind, 0.2))
            display.SetSegmentVisibility3D(key, name == chosen)


def style_for_editing(node: Any, structures: dict[str, str]) -> None:
    """`structures` has each one's name by its segment's ID, in the model's order."""
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetOpacity2DFill(1)
        display.SetSliceIntersectionThickness(1)
        for index, (key, name) in enumerate(structures.items()):
            node.GetSegmentation().GetSegment(key).SetName(name)
            node.GetSegmentation().GetSegment(key).SetColor(structure_colour(index))
            display.SetSegmentVisibility(key, True)
            display.SetSegmentVisibility2DFill(key, True)
            display.SetSegmentOpacity2DFill(key, 0.15)


def colour_label_map(nodes: OwnedNodes, volume: Any, model: Description, kind: str) -> None:
    colours = {structure.label: (structure.name, palette.colour_of(n)) for n, structure in enumerate(model.structures)}
    if kind != "estimate":
        colours = {1: (kind, _BOUNDS[kind])}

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


def colour_heat_map(nodes: OwnedNodes, volume: Any) -> None:
    """A colour means the same variance in every scan."""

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
        display.SetWindowLevelMinMax(0, HIGHEST_VARIANCE)
        display.SetThreshold(LOWEST_VARIANCE, 1)
        display.ApplyThresholdOn()
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(volume)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(_("Variance"))
        legend.SetLabelFormat("%.2f")
        legend.SetNumberOfLabels(3)
        legend.SetSize(0.12, 0.4)
