"""A batch's studies in the scene, one at a time and without inference."""

import os
from dataclasses import dataclass, replace
from typing import Any

from ConformalSegApp.scene import export, scans
from ConformalSegApp.scene.controls import Controls
from ConformalSegApp.scene.owned import remove_node
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.regrid import moved, regridded
from ConformalSegApp.scene.storage import Stored
from ConformalSegLib.cohort.studies import Study
from ConformalSegLib.cohort.worklist import Worklist
from ConformalSegLib.io.reopening import Opened
from ConformalSegLib.io.results import shown_volumes
from ConformalSegLib.io.study_file import is_same_site
from ConformalSegLib.reports.wording import with_phase
from ConformalSegLib.reviewing.review import Review
from ConformalSegLib.scan import Scan


@dataclass
class _Loaded:
    volumes: list[Any]
    scans: list[Scan]
    stored_review: Review  # as the study's folder has it


class SceneWorklist:
    """A study leaves the scene when the next one opens, unless it holds work that is not stored yet."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.worklist = Worklist.open(folder)
        self._loaded: dict[Study, _Loaded] = {}

    def study_of(self, volume: Any) -> Study | None:
        return next((study for study, loaded in self._loaded.items() if loaded.volumes[0] is volume), None)

    def open(self, study: Study) -> Reading:
        """Put it on view."""
        loaded = self._loaded.get(study)
        reading = readings().of(loaded.volumes[0]) if loaded else None
        if reading is None:
            opened = self.worklist.load(study)
            reading = _add_to_scene(opened, study)
            self._loaded[study] = _Loaded(reading.sources, list(opened.scans), reading.review)
        for other in [each for each in self._loaded if each != study]:
            self._unload(other)
        readings().put_on_view(reading.source)
        return reading

    def decide(self, study: Study, reading: Reading) -> None:
        """Store a signed reading as the study's decision."""
        loaded = self._loaded[study]
        result = export.result_on(reading, shown_volumes(reading.result, loaded.scans))
        self.worklist.decide(study, result, loaded.scans)
        loaded.stored_review = reading.review

    def _unload(self, study: Study) -> None:
        loaded = self._loaded[study]
        if reading := readings().of(loaded.volumes[0]):
            reading.settle()
            is_stored = reading.review is loaded.stored_review or (
                reading.review.is_empty and loaded.stored_review.is_empty
            )
            if not is_stored or reading.corrections.problems or reading.masks.edits():
                return
            readings().remove(reading.source, carried_over=reading.review.corrected)
        for volume in loaded.volumes:
            _remove_scan(volume)
        del self._loaded[study]


def _remove_scan(volume: Any) -> None:
    if volume.GetScene():
        for node in dict.fromkeys([scans.browser_of(volume), scans.holder_of(volume), volume]):
            if node:
                remove_node(node)


def _add_to_scene(opened: Opened, study: Study) -> Reading:
    result, about = opened.result, opened.result.model
    phases = about.anatomy.phases if len(opened.scans) > 1 else [""]
    volumes = [
        scans.add_scan(scan, with_phase(study.title, phase), origin=source.case(study.out).image)
        for scan, phase, source in zip(opened.scans, phases, study.sources, strict=True)
    ]
    shown, grids = shown_volumes(result, opened.scans), [volume.grid for volume in result.prediction.volumes]
    prediction, review = regridded(result.prediction, opened.review, grids, [grids[0]] * len(grids))
    shown = [replace(scan, voxels=moved(scan.voxels, scan.grid, grids[0]), grid=grids[0]) for scan in shown]
    frame_sums = scans.frame_sums(volumes[0]) if result.cycle else None
    controls = Controls(
        result.confidence,
        result.leniency,
        about.anatomy.main_structure(about.structure_names),
        normal=result.normal,
        same_site=is_same_site(result),
    )
    return readings().add(volumes, Stored(opened.model, prediction, shown, grids[0], frame_sums), controls, review)
