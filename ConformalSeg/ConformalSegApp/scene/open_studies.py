"""The studies of a batch that are in the scene, and whether each holds work that its folder lacks.

The scene itself keeps this, so it outlasts a list that is closed, and comes back with a saved scene.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import slicer

from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.scans import TYPED_FACTS
from ConformalSegLib.cohort.studies import Study

NODE_CLASS = "vtkMRMLScriptedModuleNode"
KEY, TITLE, STORED = "ConformalSeg.Study", "ConformalSeg.Title", "ConformalSeg.StoredWork"  # its attributes
VOLUMES = "Volumes"  # its references


@dataclass(frozen=True)
class OpenStudy:
    """A hidden node that ties a study's folder to its volumes. An attribute of a volume would pass to its copies."""

    node: Any

    @classmethod
    def of(cls, study: Study, reading: Reading) -> "OpenStudy":
        """`reading` is as the study's folder has it."""
        opened = cls(slicer.mrmlScene.AddNewNodeByClass(NODE_CLASS, "ConformalSeg study"))
        opened.node.SetAttribute(KEY, key_of(study))
        opened.node.SetAttribute(TITLE, study.title)
        for volume in reading.sources:
            opened.node.AddNodeReferenceID(VOLUMES, volume.GetID())
        opened.note_stored()
        return opened

    @property
    def key(self) -> str:
        return self.node.GetAttribute(KEY)

    @property
    def title(self) -> str:
        return self.node.GetAttribute(TITLE)

    @property
    def volumes(self) -> list[Any]:
        """Those that have not been deleted."""
        count = self.node.GetNumberOfNodeReferences(VOLUMES)
        return list(filter(None, (self.node.GetNthNodeReference(VOLUMES, index) for index in range(count))))

    @property
    def reading(self) -> Reading | None:
        return next(filter(None, map(readings().of, self.volumes)), None)

    @property
    def is_stored(self) -> bool:
        """Whether its folder has all that the reader has done."""
        if (reading := self.reading) is None:
            return True
        reading.settle()
        return not reading.corrections.problems and _work_of(reading) == self.node.GetAttribute(STORED)

    @property
    def holds_work(self) -> bool:
        """Drawings that count no more are never stored, and need their scan too."""
        return not self.is_stored or bool(self.reading and self.reading.masks.edits())

    def note_stored(self) -> None:
        assert self.reading is not None
        self.node.SetAttribute(STORED, _work_of(self.reading))


def key_of(study: Study) -> str:
    return str(study.folder.resolve())


def open_studies() -> list[OpenStudy]:
    return [OpenStudy(node) for node in slicer.util.getNodesByClass(NODE_CLASS) if node.GetAttribute(KEY)]


def open_study_of(volume: Any) -> OpenStudy | None:
    return next((each for each in open_studies() if volume in each.volumes[:1]), None)


def _work_of(reading: Reading) -> str:
    """A hash of the review, the chosen frames and what was typed of the patient."""
    review, stored = reading.review, reading.stored
    facts = [getattr(stored.scans[0], name) for name in TYPED_FACTS]
    work = hashlib.sha256(json.dumps([review.to_json(), sorted(review.corrected), stored.frames, facts]).encode())
    for place in sorted(review.corrected):
        work.update(review.corrected[place].tobytes())
    return work.hexdigest()
