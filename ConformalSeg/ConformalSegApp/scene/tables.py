"""Table nodes, and a cine's volume-time chart."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from ConformalSegApp.scene import style
from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegLib.io.tables import cell, columns_of
from ConformalSegLib.reports import wording
from ConformalSegLib.result import Result


def fill_table(node: Any, rows: Sequence[Mapping[str, Any]]) -> Any:
    """Numbers stay numbers, with NaN for none. Text is made safe for a spreadsheet, as Slicer can save it as CSV."""
    table = vtk.vtkTable()
    for name in columns_of(rows):
        values = [row.get(name) for row in rows]
        is_text = any(isinstance(value, str) for value in values) or name == "phase"
        column = vtk.vtkStringArray() if is_text else vtk.vtkDoubleArray()
        column.SetName(cell(name))
        for value in values:
            column.InsertNextValue(cell(value or "") if is_text else math.nan if value is None else value)
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
    return node


def draw(nodes: OwnedNodes, result: Result, is_valid: bool) -> None:
    """Tables that are not valid keep their rows, but no number."""
    _draw_intervals(nodes, result)
    if result.cycle:
        _draw_curve(nodes, result)
    if not is_valid:
        _withdraw(nodes)


def _draw_intervals(nodes: OwnedNodes, result: Result) -> None:
    status = style.status_of(result)
    rows = [
        {"measurement": name, "value": each.value, "lower": each.lower, "upper": each.upper, "unit": each.unit}
        | {
            "confidence": result.confidence if result.applicable else None,
            "bounds": wording.bounds_kind(result),
            "basis": result.basis,
            "status": status,
            "model": result.model.title,
        }
        for name, each in result.measurements.items()
    ]
    if review := result.review:
        for row, final in zip(rows, result.final_measurements.values(), strict=True):
            row |= {
                "final": final.value,
                "final_lower": final.lower,
                "final_upper": final.upper,
                "review": review.status,
            }
    fill_table(nodes.ensure("table", "vtkMRMLTableNode", _("intervals")), rows)


def _withdraw(nodes: OwnedNodes) -> None:
    for node in filter(None, map(nodes.get, ("table", "curve"))):
        table = node.GetTable()
        for column in map(table.GetColumn, range(table.GetNumberOfColumns())):
            if column.IsNumeric():
                column.Fill(math.nan)
            elif column.GetName() == "status":
                for row in range(column.GetNumberOfValues()):
                    column.SetValue(row, "SCAN CHANGED")
        table.Modified()


def _draw_curve(nodes: OwnedNodes, result: Result) -> None:
    cycle, curve_ml, names = result.cycle, result.final_curve_ml, result.model.structure_names
    assert cycle is not None and curve_ml is not None
    times, phases = cycle.times_ms, {frame: phase for phase, frame in cycle.frames.items()}
    rows = [
        {"frame": frame, "phase": phases.get(frame)}
        | ({"time_ms": times[frame - 1]} if times else {})
        | {f"{name}_ml": float(volume) for name, volume in zip(names, volumes, strict=True)}
        for frame, volumes in enumerate(curve_ml, 1)
    ]
    table = fill_table(nodes.ensure("curve", "vtkMRMLTableNode", _("volume of each frame")), rows)
    chart = nodes.ensure("chart", "vtkMRMLPlotChartNode", _("volume-time curve"))
    chart.SetTitle(_("Estimated volume") if result.applicable else _("Estimated volume, NOT APPLICABLE"))
    chart.SetXAxisTitle(_("Time (ms)") if times else _("Frame"))
    chart.SetYAxisTitle("mL")
    chart.RemoveAllPlotSeriesNodeIDs()
    for index, name in enumerate(names):
        series = nodes.ensure(f"series.{name}", "vtkMRMLPlotSeriesNode", name)
        series.SetName(name)  # for the legend
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName("time_ms" if times else "frame")
        series.SetYColumnName(f"{name}_ml")
        series.SetColor(style.line_colour(index))
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
