"""One scan's result in the scene, with its live controls."""

import os
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from ConformalSegApp.runtime.timers import single_shot
from ConformalSegApp.scene import layers, storage, views
from ConformalSegApp.scene.controls import CONTROLS, Controls
from ConformalSegApp.scene.display import Display
from ConformalSegApp.scene.masks import Frame
from ConformalSegApp.scene.owned import SOURCE, OwnedNodes
from ConformalSegApp.scene.sources import Sources
from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.anatomy.normal_ranges import NormalRanges
from ConformalSegLib.basics.outputs import write_sealed
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.inference import cine
from ConformalSegLib.io.results import write_result
from ConformalSegLib.prediction import CinePrediction
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.reviewing.review import Review

SCAN_CHANGED = "The scan has changed since it was measured. Click Apply to measure it again."


@dataclass(frozen=True, eq=False)
class Correction:
    """The reader's classes for one volume, with the estimate that they corrected."""

    place: int
    estimate: np.ndarray
    classes: np.ndarray


class Reading:
    """`result` is the library's Result. `update` and `amend` change it, and the nodes, without new inference."""

    def __init__(self, nodes: OwnedNodes, stored: storage.Stored, controls: Controls, review: Review) -> None:
        self.nodes, self.stored, self.controls = nodes, stored, controls
        result = controls.bounds(stored.model, stored.prediction)
        self.review = _fitted(review, result)
        self.result = reviewed(result, self.review)
        self.set_aside: list[Correction] = []  # of this scan's earlier estimates, in case one of those comes back
        self.on_change: Callable[[], None] = lambda: None
        self._timer = single_shot(self.settle)
        self._sources = Sources(nodes, stored, self._settle_soon, self._go_to)
        self.display = Display(nodes, stored, self._sources, self._settle_soon)
        self.masks, self.corrections = self.display.masks, self.display.corrections

    @classmethod
    def create(cls, sources: list[Any], stored: storage.Stored, controls: Controls, review: Review) -> "Reading":
        nodes = OwnedNodes.beside(sources[0])
        for source in sources:
            nodes.record.AddNodeReferenceID(SOURCE, source.GetID())
        storage.write_record(nodes, stored)
        storage.write_arrays(nodes, stored)
        reading = cls(nodes, stored, controls, review)
        storage.write_review(nodes, reading.review, stored.grid)
        reading._draw()
        reading.show_frame(controls.frame)
        return reading

    @classmethod
    def restore(cls, record: Any) -> "Reading":
        nodes = OwnedNodes(record)
        stored, controls = storage.read(nodes), Controls.from_json(record.GetAttribute(CONTROLS))
        reading = cls(nodes, stored, controls, storage.read_review(nodes, stored.grid))
        visible = reading.is_shown
        reading.masks.adopt(reading.frame)
        reading._draw()
        reading.masks.segmentation.SetDisplayVisibility(visible and not reading.is_being_edited)
        reading.settle()
        return reading

    def close(self) -> None:
        """Stop watching the scene."""
        for part in (self._sources, self.masks, self.corrections):
            part.close()
        self._timer.stop()

    def remove(self, carried_over: Container[int] = ()) -> list[Any]:
        """Delete the nodes, and return those that the user keeps: all edits, but the corrections `carried_over`."""
        self.on_change = lambda: None
        self.settle()
        self._hand_over_corrections(carried_over)
        edits = self.masks.edits()
        self.close()
        self.hide()
        self.nodes.remove_all()
        return edits

    @property
    def source(self) -> Any:
        return self.sources[0]

    @property
    def sources(self) -> list[Any]:
        """The volume, or both of a pair. One that was deleted is None."""
        return self._sources.nodes

    @property
    def shown_source(self) -> Any:
        return self._sources.showing(self.controls.frame)

    @property
    def uncertainty(self) -> Any:
        return self.display.heat_map.node

    @property
    def table(self) -> Any:
        self.display.draw_tables(self.result)
        return self.nodes.get("table")

    @property
    def frame(self) -> Frame:
        """What is on view."""
        number = self.controls.frame
        if number not in self.stored.frames:
            assert self.stored.cycle is not None
            return Frame(self.stored.cycle.classes[number - 1])
        place = self.stored.frames.index(number)
        masks, readers = self.result.masks[place], self.review.corrected.get(place)
        return Frame(masks.prediction.classes, place, masks, readers)

    @property
    def is_playing(self) -> bool:
        return bool(self._sources.browser and self._sources.browser.GetPlaybackActive())

    @property
    def is_being_edited(self) -> bool:
        return self.corrections.open_place is not None

    @property
    def is_shown(self) -> bool:
        return self.display.is_shown

    @property
    def shows_edits(self) -> bool:
        """Whether a mask of the user's that is not counted is on view, or has taken the place of the result's."""
        return self.masks.segmentation is None or any(map(layers.is_visible, self.masks.edits()))

    def is_current(self) -> bool:
        """Whether the scan still has the voxels and the scale that were measured."""
        return self._sources.are_current()

    def require_current(self) -> None:
        """Before numbers leave the scene. It compares anew, as NumPy can change voxels without any event."""
        is_current = self._sources.are_current(compare_anew=True)
        self.settle()
        if not is_current:
            raise InputError(_(SCAN_CHANGED))
        if problems := self.corrections.problems:
            raise InputError(" ".join(problems.values()))

    def update(self, **changes: Any) -> None:
        """Change `confidence`, `leniency`, `same_site`, `structure`, `heat_map`, `surfaces` or the `normal` range."""
        self._set(replace(self.controls, **changes), self.stored)

    def describe(self, **facts: Any) -> None:
        """Change what is known of the patient."""
        prediction, scans = self.stored.prediction, [replace(scan, **facts) for scan in self.stored.scans]
        if isinstance(prediction, CinePrediction):
            prediction = replace(prediction, **facts)
        controls, normal = self.controls, self.controls.normal
        if isinstance(normal, NormalRanges) and (normal.sex, normal.age_years) != (scans[0].sex, scans[0].age_years):
            controls = replace(controls, normal=None)
        self._set(controls, replace(self.stored, prediction=prediction, scans=scans))

    def set_phase(self, phase: str | None) -> None:
        """Say which phase a single volume shows."""
        if isinstance(self.stored.prediction, CinePrediction):
            raise InputError(_("This result has both phases."))
        prediction = replace(self.stored.prediction, phase=phase_named(phase, self.result.model.anatomy))
        self._set(self.controls, replace(self.stored, prediction=prediction))

    def confirm_frames(self) -> None:
        prediction = self.stored.prediction
        if isinstance(prediction, CinePrediction) and prediction.cycle and not prediction.cycle.confirmed:
            self._set(self.controls, replace(self.stored, prediction=cine.confirmed(prediction)))

    def amend(self, step: Callable[[Review], Review]) -> None:
        """Take one of `Review`'s steps, such as `lambda review: review.confirming()`."""
        self.settle()
        self._set_review(step(self.review))
        self._changed()

    def sign(self, reader: str, comment: str = "", rejected: bool = False) -> None:
        """Any later change to the result takes the signature away."""
        self.require_current()
        signed = self.review.signed(reader, comment, rejected)
        if not rejected:
            self.confirm_frames()
        self.amend(lambda _review: signed)

    def correct(self) -> Any:
        """Put on view, and return, the segmentation whose edits count as the reader's for the phase on view."""
        self.settle()
        self.show_volume(self.frame.place or 0)
        self.show()
        self.masks.segmentation.SetDisplayVisibility(False)
        self._open(self.frame.place or 0)
        self._changed()
        return self.corrections.node(self.frame.place or 0)

    def discard_corrections(self) -> None:
        """Go back to the model's masks. What was drawn stays in the scene, hidden."""
        self.settle()
        self._hand_over_corrections()
        self.set_aside = []
        self.amend(lambda review: replace(review.confirming(False).unsigned(), corrected={}))
        self.show()

    def settle(self) -> None:
        """Count the user's latest edits. Otherwise that waits for the event loop."""
        self._timer.stop()
        self.masks.release_edits()
        review = self.review
        for place, classes in self.corrections.read_edits(self.source).items() if self.is_current() else ():
            if not np.array_equal(classes, self.result.final_classes[place]):
                review = review.with_correction(place, classes)
        if self.is_being_edited and not self.is_playing and self.frame.place is not None:
            self._open(self.frame.place)
        if review is not self.review or (self.is_being_edited and not self.masks.segmentation):
            self._set_review(review)
            self._draw()
        self.display.draw_tables(self.result)
        self.on_change()

    def show(self) -> None:
        """Put the result's masks on view, and end any editing."""
        self._draw()
        self.display.show()

    def hide(self) -> None:
        self.display.hide()

    def face(self) -> None:
        """Turn the views to the structures."""
        views.face(self.display.world_grid, self.frame.classes)

    def play(self, playing: bool = True) -> None:
        if browser := self._sources.browser:
            browser.SetPlaybackActive(playing)

    def show_volume(self, place: int) -> None:
        """Show one of the volumes that have bounds, by its place in `result.masks`."""
        self.show_frame(self.stored.frames[place])

    def show_frame(self, number: int) -> None:
        if browser := self._sources.browser:
            browser.SetPlaybackActive(False)
            browser.SetSelectedItemNumber(number - 1)
        self._go_to(number)
        self._settle_soon()

    def show_slice(self, place: int, index: int) -> None:
        """`index` counts along the slice axis, from 0."""
        self.show_volume(place)
        views.jump_to_slice(self.display.world_grid, index, self.frame.classes)

    def next_uncertain_slice(self) -> int:
        """Go to the slice with the next most summed variance, and return its number, from 1."""
        if self.result.quality is None:
            raise InputError(_("A label map from another tool has no uncertainty to go by."))
        self.show_volume(self.frame.place or 0)
        return self.display.heat_map.next_slice()

    def save_report(self, path: str | os.PathLike[str], identity: dict[str, str] | None = None) -> None:
        """`identity` is printed at the top, by label."""
        from ConformalSegLib.reports.report import report_html

        self.require_current()
        page = report_html(self.result, self.stored.scans, "", identity)
        write_sealed(Path(path), page.encode(errors="replace"), "report")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """The files that `conformalseg predict` writes, with the review."""
        self.require_current()
        write_result(self.result, folder, *self.stored.scans)

    def _set(self, controls: Controls, stored: storage.Stored) -> None:
        choose(dict.fromkeys(stored.model.description.structure_names), controls.structure, "structure")
        if stored is not self.stored or controls.for_bounds != self.controls.for_bounds:
            self.result = controls.bounds(stored.model, stored.prediction)
            self._set_review(self.review.unsigned())
        if stored is not self.stored:
            storage.write_record(self.nodes, stored)
        self.controls, self.stored = controls, stored
        self._changed()

    def _set_review(self, review: Review) -> None:
        review = _fitted(review, self.result)
        self.result = reviewed(self.result, review)
        if review is not self.review:
            storage.write_review(self.nodes, review, self.stored.grid)
        self.review = review

    def _hand_over_corrections(self, carried_over: Container[int] = ()) -> None:
        for place in range(len(self.result.masks)):
            if place in self.corrections.problems or (place in self.review.corrected and place not in carried_over):
                self._open(place)
                self.masks.remember([self.corrections.give_away(place)])

    def _open(self, place: int) -> None:
        if place != self.corrections.open_place:
            self.corrections.open(place, self.result.final_classes[place])

    def _settle_soon(self) -> None:
        self._timer.start(0)

    def _go_to(self, number: int) -> None:
        if number != self.controls.frame:
            self.controls = replace(self.controls, frame=number)
            self._changed()
            self._settle_soon()

    def _changed(self) -> None:
        self._draw()
        self.on_change()

    def _draw(self) -> None:
        self.display.draw(self.frame, self.result, self.controls)


def _fitted(review: Review, result: Result) -> Review:
    """Without a question about what is no longer measured, and without corrections that change nothing."""
    if review.question and review.question.measurement not in result.measurements:
        review = review.asking(None)
    estimates = dict(enumerate(masks.prediction.classes for masks in result.masks))
    own = {
        place: each for place, each in review.corrected.items() if not np.array_equal(each, estimates.get(place, ()))
    }
    return review if len(own) == len(review.corrected) else replace(review, corrected=own)
