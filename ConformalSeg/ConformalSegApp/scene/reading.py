"""One scan's result in the scene, with its live controls."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from ConformalSegApp.runtime.timers import single_shot
from ConformalSegApp.scene import storage, style, tables, views
from ConformalSegApp.scene.heat_map import HeatMap
from ConformalSegApp.scene.masks import Frame, MaskNodes
from ConformalSegApp.scene.owned import SOURCE, OwnedNodes
from ConformalSegApp.scene.scans import browser_of
from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.basics.files import replacing
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.inference import cine
from ConformalSegLib.io.results import write_result
from ConformalSegLib.prediction import CinePrediction

CONTROLS = "ConformalSeg.Controls"
SURFACE_DELAY_MS = 250  # surfaces are slow to build, so they wait for a slider to rest


@dataclass(frozen=True)
class Controls:
    confidence: float
    leniency: float
    structure: str
    heat_map: bool = True
    surfaces: bool = False
    frame: int = 1  # of a cine; or 1 or 2, of a pair
    normal: NormalRange | None = None

    @classmethod
    def from_json(cls, text: str) -> "Controls":
        stored = json.loads(text)
        return cls(**stored | {"normal": stored.get("normal") and NormalRange(**stored["normal"])})


class Reading:
    """`result` is the library's Result. `update` changes it, and the nodes, without new inference."""

    def __init__(self, nodes: OwnedNodes, stored: storage.Stored, controls: Controls) -> None:
        self.nodes, self.stored, self.controls = nodes, stored, controls
        self.result = stored.model.bounds(stored.prediction, controls.confidence, controls.leniency, controls.normal)
        self.masks = MaskNodes(nodes, stored.model.description, stored.grid, lambda: self._edit_timer.start(0))
        self.on_change: Callable[[], None] = lambda: None
        self._heat_map = HeatMap(nodes, stored.grid, stored.prediction.volumes[0])
        self._edit_timer, self._surface_timer = single_shot(self._edited), single_shot(self._build_surfaces)
        self._observers = slicer.util.VTKObservationMixin()
        if source := self.source:
            # A cine's proxy is modified at every frame, which changes nothing that was measured.
            changes = () if stored.cycle else (vtk.vtkCommand.ModifiedEvent, source.ImageDataModifiedEvent)
            for event in (source.TransformModifiedEvent, *changes):
                self._observers.addObserver(source, event, self._source_changed)
            if stored.cycle and (browser := browser_of(source)):
                self._observers.addObserver(browser, vtk.vtkCommand.ModifiedEvent, self._frame_changed)

    @classmethod
    def create(cls, sources: list[Any], stored: storage.Stored, confidence: float, leniency: float) -> "Reading":
        nodes, about = OwnedNodes.beside(sources[0]), stored.model.description
        for source in sources:
            nodes.record.AddNodeReferenceID(SOURCE, source.GetID())
        storage.write_record(nodes, stored)
        storage.write_arrays(nodes, stored)
        frame, structure = stored.frames[0], about.anatomy.main_structure(about.structure_names)
        reading = cls(nodes, stored, Controls(confidence, leniency, structure, frame=frame))
        reading._draw()
        reading._play(frame)
        if stored.cycle:
            slicer.modules.plots.logic().ShowChartInLayout(tables.draw_curve(nodes, reading.result))
        views.face(sources[0], reading.result.masks[0].prediction.grid, reading.frame.classes)
        return reading

    @classmethod
    def restore(cls, record: Any) -> "Reading":
        nodes = OwnedNodes(record)
        reading = cls(nodes, storage.read(nodes), Controls.from_json(record.GetAttribute(CONTROLS)))
        visible = reading.is_shown
        reading.masks.adopt(reading.frame)
        reading._draw()
        reading.masks.segmentation.SetDisplayVisibility(visible)
        return reading

    def close(self) -> None:
        """Stop watching the scene."""
        self._observers.removeObservers()
        self.masks.close()
        self._edit_timer.stop()
        self._surface_timer.stop()

    def remove(self) -> None:
        """Delete the nodes, but for those that the user has edited."""
        self.masks.release_edits()
        self.close()
        self.hide()
        self.nodes.remove_all()

    @property
    def source(self) -> Any:
        return self.nodes.record.GetNodeReference(SOURCE)

    @property
    def sources(self) -> list[Any]:
        """The volume, or both of a pair. One that was deleted is None."""
        count = 1 if self.stored.cycle else len(self.stored.scans)
        return [self.nodes.record.GetNthNodeReference(SOURCE, index) for index in range(count)]

    @property
    def shown_source(self) -> Any:
        return self.sources[min(self.controls.frame, len(self.sources)) - 1]

    @property
    def uncertainty(self) -> Any:
        return self._heat_map.node

    @property
    def table(self) -> Any:
        return self.nodes.get("table")

    @property
    def frame(self) -> Frame:
        cycle, number = self.stored.cycle, self.controls.frame
        masks = dict(zip(self.stored.frames, self.result.masks, strict=True)).get(number)
        if masks:
            return Frame(masks.prediction.classes, masks)
        assert cycle is not None
        return Frame(cycle.classes[number - 1], None)

    @property
    def is_shown(self) -> bool:
        return self.masks.is_shown

    @property
    def shows_edits(self) -> bool:
        """Whether a mask that the user has changed is on view, or has taken the place of the model's."""
        return self.masks.segmentation is None or any(
            node.GetDisplayVisibility() if node.IsA("vtkMRMLSegmentationNode") else views.shown_in("Label", node)
            for node in self.masks.edits()
        )

    def is_current(self) -> bool:
        """Whether the scan still has the voxels and the scale that were measured."""
        return None not in self.sources and self.stored.matches(self.sources)

    def update(self, **changes: Any) -> None:
        """Change `confidence`, `leniency`, `structure`, `heat_map`, `surfaces` or the `normal` range."""
        self._set(replace(self.controls, **changes), self.stored)

    def set_phase(self, phase: str | None) -> None:
        """Say which phase a single volume shows."""
        if isinstance(self.stored.prediction, CinePrediction):
            raise InputError(_("This result has both phases."))
        self._set(
            self.controls,
            replace(
                self.stored,
                prediction=replace(self.stored.prediction, phase=phase_named(phase, self.result.model.anatomy)),
            ),
        )

    def confirm_frames(self) -> None:
        if isinstance(self.stored.prediction, CinePrediction) and self.stored.cycle:
            self._set(self.controls, replace(self.stored, prediction=cine.confirmed(self.stored.prediction)))

    def show(self) -> None:
        """Put the model's own masks on view, and the user's edited ones away."""
        self._draw()
        self._hide_edits()
        self.masks.segmentation.SetDisplayVisibility(True)
        self._set_layers()

    def hide(self) -> None:
        if self.masks.segmentation:
            self.masks.segmentation.SetDisplayVisibility(False)
        views.take_off("Foreground", self.uncertainty)

    def show_phase(self, phase: str) -> None:
        self._play(self.stored.frames[self.result.model.anatomy.phases.index(phase)])

    def next_uncertain_slice(self) -> int:
        """Go to the slice with the next most summed variance, and return its number, from 1."""
        if self.result.quality is None:
            raise InputError(_("A label map from another tool has no uncertainty to go by."))
        if self.frame.masks is None:
            self._play(self.stored.frames[0])
        return self._heat_map.next_slice()

    def copy_for_editing(self) -> Any:
        """A segmentation node with the estimate on view, which replaces it there."""
        self._hide_edits()
        self.hide()
        return self.masks.copy_for_editing()

    @property
    def title(self) -> str:
        return self.nodes.name("").strip()

    def save_report(self, path: str | os.PathLike[str]) -> None:
        from ConformalSegLib.reports.report import report_html

        with replacing(Path(path)) as temporary:
            temporary.write_text(report_html(self.result, self.stored.scans, self.title), "utf-8")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """The files that `conformalseg predict` writes."""
        write_result(self.result, folder, *self.stored.scans, title=self.title)

    def _set(self, controls: Controls, stored: storage.Stored) -> None:
        choose(dict.fromkeys(stored.model.description.structure_names), controls.structure, "structure")
        self.result = stored.model.bounds(stored.prediction, controls.confidence, controls.leniency, controls.normal)
        if stored is not self.stored:
            storage.write_record(self.nodes, stored)
        self.controls, self.stored = controls, stored
        self._draw()
        self.on_change()

    def _play(self, number: int) -> None:
        if self.stored.cycle and self.source and (browser := browser_of(self.source)):
            browser.SetSelectedItemNumber(number - 1)
        self._go_to(number)

    def _frame_changed(self, browser: Any, _event: Any) -> None:
        assert self.stored.cycle is not None
        if not slicer.mrmlScene.IsBatchProcessing() and 0 <= browser.GetSelectedItemNumber() < len(
            self.stored.cycle.classes
        ):
            self._go_to(browser.GetSelectedItemNumber() + 1)

    def _go_to(self, number: int) -> None:
        if number != self.controls.frame:
            self.controls = replace(self.controls, frame=number)
            self._draw()
            self.on_change()

    def _draw(self) -> None:
        frame, result = self.frame, self.result
        visible = self.masks.draw(frame, result)
        style.style_segments(self.masks.segmentation, self.controls.structure, result.applicable)
        if result.quality is not None:
            self._heat_map.draw(frame.masks.prediction.uncertainty if frame.masks else None)
        tables.draw_intervals(self.nodes, result)
        self.nodes.record.SetAttribute(CONTROLS, json.dumps(asdict(self.controls)))
        self._follow()
        self._surface_timer.start(SURFACE_DELAY_MS)
        if visible:
            self._set_layers()

    def _set_layers(self) -> None:
        views.show_layers(
            self.shown_source,
            self.uncertainty,
            self.controls.heat_map and self.frame.masks is not None and self.result.quality is not None,
        )

    def _hide_edits(self) -> None:
        for node in self.masks.edits():
            views.take_off("Label", node)
            if node.IsA("vtkMRMLSegmentationNode"):
                node.SetDisplayVisibility(False)

    def _build_surfaces(self) -> None:
        if node := self.masks.segmentation:
            (
                node.CreateClosedSurfaceRepresentation
                if self.controls.surfaces
                else node.RemoveClosedSurfaceRepresentation
            )()

    def _follow(self) -> None:
        if source := self.source:
            for node in map(self.nodes.get, self.nodes.roles()):
                spatial = node.IsA("vtkMRMLVolumeNode") or node.IsA("vtkMRMLSegmentationNode")
                if spatial and node.GetTransformNodeID() != source.GetTransformNodeID():
                    node.SetAndObserveTransformNodeID(source.GetTransformNodeID())

    def _source_changed(self, *_arguments: Any) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self._follow()
            self._edit_timer.start(0)

    def _edited(self) -> None:
        self.masks.release_edits()
        self.on_change()
