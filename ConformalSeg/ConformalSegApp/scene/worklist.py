"""A batch's studies in the scene, one at a time and without inference."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from ConformalSegApp.scene import export, scans
from ConformalSegApp.scene.controls import Controls
from ConformalSegApp.scene.open_studies import OpenStudy, key_of, open_studies, open_study_of
from ConformalSegApp.scene.owned import remove_node
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.regrid import moved, regridded
from ConformalSegApp.scene.storage import Stored
from ConformalSegLib.cohort.studies import Study
from ConformalSegLib.cohort.worklist import Worklist
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.reopening import Opened
from ConformalSegLib.io.results import shown_volumes
from ConformalSegLib.io.study_file import is_same_site
from ConformalSegLib.prediction import CinePrediction
from ConformalSegLib.reports.wording import with_phase
from ConformalSegLib.scan import Scan


class SceneWorklist:
    """A study leaves the scene when the next one opens, unless it holds work that is not stored yet."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.worklist = Worklist.open(folder)
        self._studies = {key_of(study): study for study in self.worklist.listed}
        self._scans: dict[Study, Sequence[Scan]] = {}  # as their files have them

    def study_of(self, volume: Any) -> Study | None:
        opened = open_study_of(volume)
        return self._studies.get(opened.key) if opened else None

    def open(self, study: Study) -> Reading:
        """Put it on view: with the work that the scene holds, or else as its folder has it now."""
        own = [each for each in open_studies() if each.key == key_of(study) and each.holds_work]
        reading = own[0].reading if own else self._load(study)
        assert reading is not None
        for other in open_studies():
            if other.reading is not reading and not other.holds_work:
                self._unload(other)
        readings().put_on_view(reading.source)
        return reading

    def decide(self, study: Study, reading: Reading) -> None:
        """Store a signed reading as the study's decision."""
        if study not in self._scans:  # it came with a scene, or from a list that was closed
            self._scans[study] = self.worklist.load(study).scans
        files = [export.with_facts_of(reading, scan) for scan in self._scans[study]]
        shown = shown_volumes(reading.result, files)
        if len(shown) != len(reading.stored.scans) or not all(
            export.is_measured(reading, place, scan) for place, scan in enumerate(shown)
        ):
            text = _("This result is not of the scans of {study}, so it cannot be that study's decision.")
            raise InputError(text.format(study=study.title))
        self.worklist.decide(study, export.result_on(reading, shown), files)
        if opened := open_study_of(reading.source):
            opened.note_stored()

    def _load(self, study: Study) -> Reading:
        opened = self.worklist.load(study)
        for earlier in open_studies():
            if earlier.key == key_of(study):
                self._unload(earlier)
        reading, self._scans[study] = _add_to_scene(opened, study), opened.scans
        OpenStudy.of(study, reading)
        return reading

    def _unload(self, opened: OpenStudy) -> None:
        self._scans = {study: each for study, each in self._scans.items() if key_of(study) != opened.key}
        if reading := opened.reading:
            readings().remove(reading.source, carried_over=reading.review.corrected)
        for volume in opened.volumes:
            _remove_scan(volume)
        remove_node(opened.node)


def _remove_scan(volume: Any) -> None:
    if volume.GetScene():
        for node in dict.fromkeys([scans.browser_of(volume), scans.holder_of(volume), volume]):
            if node:
                remove_node(node)


def _add_to_scene(opened: Opened, study: Study) -> Reading:
    result, about = opened.result, opened.result.model
    phases = about.anatomy.phases if len(opened.scans) > 1 else [""]
    files = opened.scans
    if isinstance(result.prediction, CinePrediction):  # it also has what a reader typed after the batch
        files = [
            replace(scan, **{name: getattr(result.prediction, name) for name in scans.TYPED_FACTS}) for scan in files
        ]
    volumes = [
        scans.add_scan(scan, with_phase(study.title, phase), origin=source.case(study.out).image)
        for scan, phase, source in zip(files, phases, study.sources, strict=True)
    ]
    shown, grids = shown_volumes(result, files), [volume.grid for volume in result.prediction.volumes]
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
