"""A result's nodes, drawn and put on view."""

from collections.abc import Callable, Iterable
from typing import Any

import slicer

from ConformalSegApp.scene import layers, style, tables
from ConformalSegApp.scene.controls import CONTROLS, Controls
from ConformalSegApp.scene.corrections import CorrectionNodes
from ConformalSegApp.scene.heat_map import HeatMap
from ConformalSegApp.scene.masks import Frame, MaskNodes
from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegApp.scene.scans import world_grid
from ConformalSegApp.scene.sources import Sources
from ConformalSegApp.scene.storage import Stored
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Grid


class Display:
    def __init__(self, nodes: OwnedNodes, stored: Stored, sources: Sources, on_edit: Callable[[], None]) -> None:
        self._nodes, self._sources = nodes, sources
        self.corrections = CorrectionNodes(nodes, stored, on_edit)
        self.masks = MaskNodes(nodes, stored.model.description, stored.grid, on_edit, self.corrections.take)
        self.heat_map = HeatMap(nodes, stored.grid)
        self._tabled: tuple[Result, bool] | None = None
        self._background: Any = None
        self._has_heat = False

    @property
    def is_shown(self) -> bool:
        return self.masks.is_shown or self.corrections.open_place is not None

    @property
    def world_grid(self) -> Grid:
        return world_grid(self.masks.label_map())

    @property
    def own_nodes(self) -> list[Any]:
        """The scans, and all that was made of them."""
        return [*self._sources.nodes, *map(self._nodes.get, self._nodes.roles())]

    def draw(self, frame: Frame, result: Result, controls: Controls) -> None:
        self.masks.draw(frame, result)
        self.corrections.draw(result.final_classes)
        style.style_segments(self.masks.segmentation, result, controls.structure, controls.surfaces)
        if result.quality is not None:
            self.heat_map.draw(frame.masks.prediction.uncertainty if frame.masks else None)
        self.draw_tables(result)
        self._nodes.record.SetAttribute(CONTROLS, controls.to_json())
        self._sources.pass_on_transform()
        self._background = self._sources.showing(controls.frame)
        self._has_heat = controls.heat_map and frame.masks is not None and result.quality is not None
        if self.is_shown:
            own = self.own_nodes
            self._show_in(each for each in layers.composites() if not layers.shows_another_scan(each, own))

    def draw_tables(self, result: Result) -> None:
        state = result, self._sources.are_current() and not self.corrections.problems
        if state != self._tabled or not self._nodes.get("table"):
            self._tabled = state
            tables.draw(self._nodes, *state)

    def show(self) -> None:
        """What was last drawn, without any mask of the user's."""
        self.corrections.show(None)
        for node in self.masks.edits():
            layers.hide(node)
        self.masks.segmentation.SetDisplayVisibility(True)
        self._show_in(layers.composites())
        if chart := self._nodes.get("chart"):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def hide(self) -> None:
        self.corrections.show(None)
        if self.masks.segmentation:
            self.masks.segmentation.SetDisplayVisibility(False)
        layers.take_off("Foreground", self.heat_map.node)
        layers.take_chart_off(self._nodes.get("chart"))

    def keep_off_other_scans(self) -> None:
        segmentations = [self.masks.segmentation, *map(self.corrections.node, self.corrections.places)]
        layers.keep_off_other_scans(self.own_nodes, filter(None, segmentations), self.heat_map.node)

    def _show_in(self, composites: Iterable[Any]) -> None:
        layers.show(composites, self._background, self.heat_map.node, self._has_heat)
