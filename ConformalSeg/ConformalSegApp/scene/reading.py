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
from ConformalSegApp.scene.scans import browser_of, change_stamp, holder_of, world_grid
from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.basics.outputs import write_sealed
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.inference import cine
from ConformalSegLib.io.results import write_result
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Result

CONTROLS = "ConformalSeg.Controls"
SCAN_CHANGED = "The scan has changed since it was measured. Click Apply to measure it again."


@dataclass(frozen=True)
class Controls:
    confidence: float
    leniency: float
    structure: str
    heat_map: bool = True
    surfaces: bool = False
    frame: int = 1  # of a cine; or 1 or 2, of a pair
    normal: NormalRange | None = None
    same_site: bool = False

    def bounds(self, model: Model, prediction: Prediction | CinePrediction) -> Result:
        return model.bounds(prediction, self.confidence, self.leniency, self.normal, same_site=self.same_site)

    @classmethod
    def from_json(cls, text: str) -> "Controls":
        stored = json.loads(text)
        return cls(**stored | {"normal": stored.get("normal") and NormalRange(**stored["normal"])})


class Reading:
    """`result` is the library's Result. `update` changes it, and the nodes, without new inference."""

    def __init__(self, nodes: OwnedNodes, stored: storage.Stored, controls: Controls) -> None:
        self.nodes, self.stored, self.controls = nodes, stored, controls
        self.result = controls.bounds(stored.model, stored.prediction)
        self.masks = MaskNodes(nodes, stored.model.description, stored.grid, lambda: self._edit_timer.start(0))
        self.on_change: Callable[[], None] = lambda: None
        self._heat_map = HeatMap(nodes, stored.grid, stored.prediction.volumes[0])
        self._edit_timer = single_shot(self._edited)
        self._stamp: object = None  # of the sources, when they were last compared with what was measured
        self._matches = True
        self._tabled: tuple[object, bool] | None = None
        self._observers = slicer.util.VTKObservationMixin()
        for source in filter(None, self.sources):
            for event in (source.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent, source.ImageDataModifiedEvent):
                self._observers.addObserver(source, event, self._source_changed)
        if browser := self._browser:
            self._observers.addObserver(browser, vtk.vtkCommand.ModifiedEvent, self._frame_changed)
            self._observers.addObserver(holder_of(self.source), vtk.vtkCommand.ModifiedEvent, self._source_changed)

    @classmethod
    def create(cls, sources: list[Any], stored: storage.Stored, controls: Controls) -> "Reading":
        nodes = OwnedNodes.beside(sources[0])
        for source in sources:
            nodes.record.AddNodeReferenceID(SOURCE, source.GetID())
        storage.write_record(nodes, stored)
        storage.write_arrays(nodes, stored)
        reading = cls(nodes, stored, controls)
        reading._draw()
        reading.show_frame(controls.frame)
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
        self._draw_tables()
        return self.nodes.get("table")

    @property
    def is_playing(self) -> bool:
        return bool(self._browser and self._browser.GetPlaybackActive())

    @property
    def _browser(self) -> Any:
        return browser_of(self.source) if self.stored.cycle and self.source else None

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
        if None in self.sources:
            return False
        if (stamp := [change_stamp(source) for source in self.sources]) != self._stamp:
            self._stamp, self._matches = stamp, self.stored.matches(self.sources)
        return self._matches

    def require_current(self) -> None:
        """Compare anew, as voxels can be changed through NumPy without any event."""
        self._stamp = None
        if not self.is_current():
            self._edit_timer.start(0)
            raise InputError(_(SCAN_CHANGED))

    def describe(self, **facts: Any) -> None:
        """Change what is known of the patient."""
        prediction, scans = self.stored.prediction, [replace(scan, **facts) for scan in self.stored.scans]
        if isinstance(prediction, CinePrediction):
            prediction = replace(prediction, height_cm=scans[0].height_cm, weight_kg=scans[0].weight_kg)
        self._set(self.controls, replace(self.stored, prediction=prediction, scans=scans))

    def update(self, **changes: Any) -> None:
        """Change `confidence`, `leniency`, `same_site`, `structure`, `heat_map`, `surfaces` or the `normal` range."""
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
        if chart := self.nodes.get("chart"):
            slicer.modules.plots.logic().ShowChartInLayout(chart)

    def hide(self) -> None:
        if self.masks.segmentation:
            self.masks.segmentation.SetDisplayVisibility(False)
        views.take_off("Foreground", self.uncertainty)
        views.take_chart_off(self.nodes.get("chart"))

    def face(self) -> None:
        """Turn the views to the structures."""
        views.face(world_grid(self.masks.label_map()), self.frame.classes)

    def play(self, playing: bool = True) -> None:
        if browser := self._browser:
            browser.SetPlaybackActive(playing)

    def show_phase(self, phase: str) -> None:
        self.show_volume(self.result.model.anatomy.phases.index(phase))

    def show_volume(self, place: int) -> None:
        """Show one of the volumes that have bounds, by its place in `result.masks`."""
        self.show_frame(self.stored.frames[place])

    def show_frame(self, number: int) -> None:
        if browser := self._browser:
            browser.SetPlaybackActive(False)
            browser.SetSelectedItemNumber(number - 1)
        self._go_to(number)

    def next_uncertain_slice(self) -> int:
        """Go to the slice with the next most summed variance, and return its number, from 1."""
        if self.result.quality is None:
            raise InputError(_("A label map from another tool has no uncertainty to go by."))
        if self.frame.masks is None:
            self.show_volume(0)
        return self._heat_map.next_slice()

    def copy_for_editing(self) -> Any:
        """A segmentation node with the estimate on view, which replaces it there."""
        self._hide_edits()
        self.hide()
        return self.masks.copy_for_editing()

    def save_report(self, path: str | os.PathLike[str]) -> None:
        from ConformalSegLib.reports.report import report_html

        self.require_current()
        write_sealed(Path(path), report_html(self.result, self.stored.scans, "").encode(), "report")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """The files that `conformalseg predict` writes."""
        self.require_current()
        write_result(self.result, folder, *self.stored.scans)

    def _set(self, controls: Controls, stored: storage.Stored) -> None:
        choose(dict.fromkeys(stored.model.description.structure_names), controls.structure, "structure")
        self.result = controls.bounds(stored.model, stored.prediction)
        if stored is not self.stored:
            storage.write_record(self.nodes, stored)
        self.controls, self.stored = controls, stored
        self._draw()
        self.on_change()

    def _frame_changed(self, browser: Any, _event: Any) -> None:
        assert self.stored.cycle is not None
        if not slicer.mrmlScene.IsBatchProcessing() and 0 <= browser.GetSelectedItemNumber() < len(
            self.stored.cycle.classes
        ):
            self._go_to(browser.GetSelectedItemNumber() + 1)
            self._edit_timer.start(0)  # it may also have started or stopped

    def _go_to(self, number: int) -> None:
        if number != self.controls.frame:
            self.controls = replace(self.controls, frame=number)
            self._draw()
            self.on_change()

    def _draw(self) -> None:
        frame, result = self.frame, self.result
        visible = self.masks.draw(frame, result)
        style.style_segments(
            self.masks.segmentation, self.controls.structure, result.applicable, self.controls.surfaces
        )
        if result.quality is not None:
            self._heat_map.draw(frame.masks.prediction.uncertainty if frame.masks else None)
        self._draw_tables()
        self.nodes.record.SetAttribute(CONTROLS, json.dumps(asdict(self.controls)))
        self._follow()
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

    def _draw_tables(self) -> None:
        state = self.result, self.is_current()
        if state == self._tabled and self.nodes.get("table"):
            return
        self._tabled = state
        tables.draw_intervals(self.nodes, self.result)
        if self.result.cycle:
            tables.draw_curve(self.nodes, self.result)
        if not self.is_current():
            tables.withdraw(self.nodes)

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
        self._draw_tables()
        self.on_change()
