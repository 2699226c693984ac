"""A result's prediction and calibration as nodes, so that a saved scene reopens live and without the model."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ConformalSegApp.scene.arrays import frames_of, grid_of, set_frames, voxels_of
from ConformalSegApp.scene.owned import OwnedNodes
from ConformalSegApp.scene.scans import facts_from_json, facts_json, frame_nodes, frame_sums, world_grid
from ConformalSegLib.basics.files import parsing
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.io.migrations import SCENE_FORMAT, current_scene_record
from ConformalSegLib.io.model_files import calibration_json, description_json, model_from_json
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import CinePrediction, Cycle, Prediction, volumes_ml
from ConformalSegLib.reviewing.review import Review
from ConformalSegLib.scan import Grid, Scan

REVIEW = "ConformalSeg.Review"  # an attribute of the record
PATIENT = ("height_cm", "weight_kg", "sex", "age_years", "heart_rate_bpm")  # what a CinePrediction knows

_calibration_json = functools.lru_cache(maxsize=1)(calibration_json)  # each Apply stores the same one


@dataclass(frozen=True)
class Stored:
    model: Model
    prediction: Prediction | CinePrediction
    scans: list[Scan]  # one for each of the prediction's volumes
    grid: Grid  # of the nodes; the prediction's own includes their parent transform
    frame_sums: list[float] | None = None  # of a cine, whose other frames are not kept

    @property
    def cycle(self) -> Cycle | None:
        return self.prediction.cycle if isinstance(self.prediction, CinePrediction) else None

    @property
    def frames(self) -> list[int]:
        """The number of each scan among the sources' frames, from 1."""
        return list(self.cycle.frames.values() if self.cycle else range(1, len(self.scans) + 1))

    def matches(self, sources: list[Any]) -> bool:
        """Whether these nodes still have the voxels and the scale that were measured."""
        volumes = [frame for source in sources for frame in frame_nodes(source)]
        try:
            voxel_ml = world_grid(sources[0]).voxel_ml
            if self.frame_sums and not np.allclose(frame_sums(sources[0]), self.frame_sums, rtol=1e-9):
                return False
            volumes = [volumes[number - 1] for number in self.frames]
            now = [placed(voxels_of(each.GetImageData()), grid_of(each), self.grid) for each in volumes]
        except (ValueError, IndexError, AttributeError):
            return False
        return bool(np.isclose(voxel_ml, self.prediction.volumes[0].grid.voxel_ml, rtol=1e-4)) and all(
            voxels is not None and np.array_equal(voxels.astype(np.float32), scan.voxels.astype(np.float32))
            for voxels, scan in zip(now, self.scans, strict=True)
        )


def write_arrays(nodes: OwnedNodes, stored: Stored) -> None:
    volumes = stored.prediction.volumes
    scores = [
        array
        for scan, each in zip(stored.scans, volumes, strict=True)
        for array in (scan.voxels.astype(np.float32, copy=False), each.uncertainty, *each.log_odds)
    ]
    classes = list(stored.cycle.classes) if stored.cycle else [each.classes for each in volumes]
    for role, suffix, frames, node_class in (
        ("scores", "stored scores", scores, slicer.vtkMRMLScalarVolumeNode),
        ("classes", "estimate of each frame", classes, slicer.vtkMRMLLabelMapVolumeNode),
    ):
        set_frames(nodes.ensure(role, "vtkMRMLSequenceNode", suffix), frames, stored.grid, node_class)


def write_record(nodes: OwnedNodes, stored: Stored) -> None:
    prediction, cycle = stored.prediction, stored.cycle
    content: dict[str, Any] = {
        "format": SCENE_FORMAT,
        "model": description_json(stored.model.description),
        "calibration": _calibration_json(stored.model.require_calibration()),
        "shape": stored.grid.shape,
        "affine": stored.grid.affine.tolist(),
        "world_affine": prediction.volumes[0].grid.affine.tolist(),
        "facts": facts_json(stored.scans[0]),
        "frame_sums": stored.frame_sums,
        "volumes": [each.summary() for each in prediction.volumes],
        "cycle": cycle and {"frames": cycle.frames, "chosen_by": cycle.chosen_by, "times_ms": cycle.times_ms},
    }
    nodes.record.SetForceCreateStorageNode(nodes.record.CreateStorageNodeAlways)
    nodes.record.SetText(json.dumps(content))


def write_review(nodes: OwnedNodes, review: Review, grid: Grid) -> None:
    nodes.remove("reviewed")
    nodes.record.SetAttribute(REVIEW, json.dumps(review.to_json() | {"corrected": sorted(review.corrected)}))
    if review.corrected:
        frames = [review.corrected[place] for place in sorted(review.corrected)]
        sequence = nodes.ensure("reviewed", "vtkMRMLSequenceNode", "the reader's masks")
        set_frames(sequence, frames, grid, slicer.vtkMRMLLabelMapVolumeNode)


def read_review(nodes: OwnedNodes, grid: Grid) -> Review:
    if not (text := nodes.record.GetAttribute(REVIEW)):
        return Review()
    with parsing(nodes.record.GetName()):
        content = json.loads(text)
        frames = list(_stack(nodes.get("reviewed"), grid).astype(np.uint8)) if content["corrected"] else []
        return Review.from_json(content, dict(zip(content["corrected"], frames, strict=True)))


def read(nodes: OwnedNodes) -> Stored:
    source = nodes.record.GetName()
    with parsing(source):
        content = current_scene_record(json.loads(nodes.record.GetText()), source)
        description, calibration = model_from_json(content["model"], content["calibration"], (source, source))
        model = Model(Path(description.name), description, calibration)
        grid, world = (Grid(tuple(content["shape"]), np.array(content[key])) for key in ("affine", "world_affine"))
        scores, classes = (_stack(nodes.get(role), grid) for role in ("scores", "classes"))

        cycle, structures = None, len(description.structures)
        if about := content["cycle"]:
            curve = np.array([volumes_ml(frame, structures, world) for frame in classes])
            times_ms = about["times_ms"] and tuple(about["times_ms"])
            cycle = Cycle(classes, curve, about["frames"], about["chosen_by"], times_ms)
            classes = classes[[frame - 1 for frame in cycle.frames.values()]]
        scores = scores.reshape(len(classes), structures + 2, *grid.shape)
        volumes = [
            Prediction.assemble(summary, world, estimate, arrays[2:], arrays[1])
            for summary, estimate, arrays in zip(content["volumes"], classes, scores, strict=True)
        ]
        scans = [Scan(arrays[0], world, source, **facts_from_json(content["facts"])) for arrays in scores]
        if len(volumes) == 1:
            return Stored(model, volumes[0], scans, grid)
        patient = {name: getattr(scans[0], name) for name in PATIENT}
        return Stored(model, CinePrediction(tuple(volumes), cycle, **patient), scans, grid, content["frame_sums"])


def _stack(sequence: Any, grid: Grid) -> np.ndarray:
    """Slicer may reverse an axis when it reads a volume back."""
    frames = [placed(voxels_of(frame.GetImageData()), grid_of(frame), grid) for frame in frames_of(sequence)]
    if any(frame is None for frame in frames):
        raise ValueError("its stored volumes have been moved or resampled")
    return np.array(frames)
