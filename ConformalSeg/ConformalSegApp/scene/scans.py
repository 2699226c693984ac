"""Volume nodes as the library's scans, and files as nodes."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from ConformalSegApp.scene import views
from ConformalSegApp.scene.arrays import LPS_RAS, frames_of, grid_of, set_frames, set_voxels, voxels_of
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.io.suffixes import image_stem, image_suffix
from ConformalSegLib.scan import Acquisition, Grid, Scan, check_patient, check_size

OUTPUT = "ConformalSeg.Output"  # an attribute of every node that a result owns
SUGGESTED_MODEL, DICOM_FOLDER = "ConformalSeg.Model", "ConformalSeg.DicomFolder"
DICOM_INSTANCES = "ConformalSeg.InstanceUIDs"  # of a scan from the DICOM database: the images that the user chose

# What a file says of a scan beyond its voxels. Each is kept as JSON, in an attribute "ConformalSeg.<name>".
TYPED_FACTS = ("height_cm", "weight_kg", "sex", "age_years")  # the user may give these
FACTS = (*TYPED_FACTS, "heart_rate_bpm", "study_date", "acquisition", "notes", "faults")

_SOUND_FILES: set[str] = set()


def browser_of(volume: Any) -> Any:
    """The sequence browser that plays this volume as a cine, if any."""
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(volume)


def offer_play_controls(volume: Any) -> None:
    """Slicer's toolbar plays one browser: let it be this cine's."""
    if browser := browser_of(volume):
        slicer.modules.sequences.showSequenceBrowser(browser)


def shown_volume(node: Any) -> Any:
    """A sequence is shown, and selected, through its proxy volume."""
    if node is None:
        raise InputError(_("Choose a volume first."))
    if not node.IsA("vtkMRMLSequenceNode"):
        return node
    if not node.GetNumberOfDataNodes():
        raise InputError(_("{name} has no frames.").format(name=node.GetName()))
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(node)
    if browser is None:
        browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", node.GetName())
        browser.SetPlaybackRateFps(node.GetNumberOfDataNodes())  # about a beat a second
        browser.SetAndObserveMasterSequenceNodeID(node.GetID())
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(node)


def world_grid(volume: Any) -> Grid:
    """The node's grid under its transforms, so that volumes are true to their scale."""
    grid, parent = grid_of(volume), volume.GetParentTransformNode()
    if parent is None:
        return grid
    if not parent.IsTransformToWorldLinear():
        text = _("{name} is under a non-linear transform. Harden it in the Transforms module, or remove it.")
        raise InputError(text.format(name=volume.GetName()))
    matrix = vtk.vtkMatrix4x4()
    parent.GetMatrixTransformToWorld(matrix)
    return Grid(grid.shape, LPS_RAS @ slicer.util.arrayFromVTKMatrix(matrix) @ LPS_RAS @ grid.affine)


def title_of(volume: Any) -> str:
    """A proxy's own name may change with every frame."""
    return holder_of(volume).GetName()


def frame_nodes(volume: Any) -> list[Any]:
    browser = browser_of(volume)
    return frames_of(browser.GetSequenceNode(volume)) if browser else [volume]


def scan_of(volume: Any) -> Scan:
    """A copy, since the user can go on working while it is segmented."""
    name, frames = title_of(volume), frame_nodes(volume)
    if volume.GetAttribute(OUTPUT):
        raise InputError(_("{name} is a result of ConformalSeg. Choose the MR scan.").format(name=name))
    if volume.IsA("vtkMRMLMultiVolumeNode"):
        text = _("{name} is a MultiVolume whose files are not in the DICOM database. Import them, or open them here.")
        raise InputError(text.format(name=name))
    for frame in (volume, *frames):
        image = frame.GetImageData() if frame.GetClassName() == "vtkMRMLScalarVolumeNode" else None
        if image is None or image.GetNumberOfScalarComponents() != 1 or not image.GetNumberOfPoints():
            text = _("{name} is not a greyscale volume. Choose the MR scan; for a cine, use Open in this module.")
            raise InputError(text.format(name=name))
    grid = grid_of(volume)
    if any(
        other.shape != grid.shape or not np.allclose(other.affine, grid.affine, atol=0.01)
        for other in map(grid_of, frames)
    ):
        raise InputError(
            _("The frames of {name} lie on different grids. Load it with Open in this module.").format(name=name)
        )
    check_size((len(frames), *grid.shape), name)
    _check_file(volume)

    holder, times_ms = holder_of(volume), None
    if holder is not volume and holder.GetIndexUnit() == "ms" and holder.GetIndexType() == holder.NumericIndex:
        times_ms = tuple(float(holder.GetNthIndexValue(number)) for number in range(len(frames)))
    voxels = np.stack([voxels_of(frame.GetImageData()) for frame in frames])
    return Scan(voxels, world_grid(volume), name, times_ms, **facts_of(volume))


def change_stamp(volume: Any) -> object:
    """It stays the same while the scan does, even as a cine plays."""
    parent, images = volume.GetParentTransformNode(), [frame.GetImageData() for frame in frame_nodes(volume)]
    geometry = grid_of(volume).affine.tolist() if volume.GetImageData() else None
    return geometry, parent and parent.GetTransformToWorldMTime(), [image and image.GetMTime() for image in images]


def frame_sums(volume: Any) -> list[float]:
    """They tell whether a frame has changed, in whatever order its voxels are stored."""
    return [float(voxels_of(frame.GetImageData()).sum(dtype=float)) for frame in frame_nodes(volume)]


def facts_of(volume: Any) -> dict[str, Any]:
    """Those of `FACTS` that are known, as arguments of a Scan."""
    holder = holder_of(volume)
    texts = {name: holder.GetAttribute(f"ConformalSeg.{name}") for name in FACTS}
    return facts_from_json({name: json.loads(text) for name, text in texts.items() if text})


def facts_from_json(facts: dict[str, Any]) -> dict[str, Any]:
    sentences = {name: tuple(value) for name, value in facts.items() if isinstance(value, list)}
    return facts | sentences | {"acquisition": Acquisition(**facts.get("acquisition", {}))}


def facts_json(scan: Scan) -> dict[str, Any]:
    return {name: getattr(scan, name) for name in FACTS} | {"acquisition": asdict(scan.acquisition)}


def keep_facts(volume: Any, scan: Scan) -> None:
    _write_facts(volume, facts_json(scan))


def set_facts(volume: Any, **typed: Any) -> None:
    """Of `TYPED_FACTS`. What a Scan would refuse is refused here."""
    for name in typed:
        choose(dict.fromkeys(TYPED_FACTS), name, "fact")
    check_patient(**typed)
    _write_facts(volume, typed)


def _write_facts(volume: Any, facts: dict[str, Any]) -> None:
    holder = holder_of(volume)
    with slicer.util.NodeModify(holder):
        for name, value in facts.items():
            holder.SetAttribute(f"ConformalSeg.{name}", None if value is None else json.dumps(value))


def _check_file(volume: Any) -> None:
    """Slicer loads a NIfTI file that is cut short, sheared or holds NaN as if it were sound."""
    storage = volume.GetStorageNode()
    if storage and storage.GetFileName() and not volume.GetModifiedSinceRead():
        path = Path(storage.GetFullNameFromFileName())
        stamp = (
            f"{path}:{path.stat().st_mtime_ns}"
            if path.is_file() and (image_suffix(path) or "").startswith(".nii")
            else ""
        )
        if stamp and stamp not in _SOUND_FILES:
            read_scan(path)
            _SOUND_FILES.add(stamp)


def load(path: str | os.PathLike[str], series: int | None = None) -> Any:
    """Read a file or a DICOM folder as the command line does."""
    return add_scan(read_scan(path, series), image_stem(Path(path)), origin=Path(path))


def dicom_folder(volume: Any) -> str | None:
    """Where a volume that was opened here came from."""
    folder = volume and holder_of(volume).GetAttribute(DICOM_FOLDER)
    return folder if folder and Path(folder).exists() else None


def holder_of(volume: Any) -> Any:
    """The node that keeps a scan's attributes: a proxy's are overwritten at every frame."""
    browser = browser_of(volume)
    return browser.GetSequenceNode(volume) if browser else volume


def add_scan(scan: Scan, name: str, model: str = "", origin: Path | None = None) -> Any:
    """A volume node; for a cine, the proxy of a new sequence. `origin` is the path that it was read from."""
    scene, voxels, grid = slicer.mrmlScene, scan.voxels, scan.grid
    if np.linalg.det(grid.affine) < 0:  # Slicer keeps its volumes right-handed, by reversing k
        affine = grid.affine @ np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, grid.shape[0] - 1], [0, 0, 0, 1]])
        voxels, grid = voxels[..., ::-1, :, :], Grid(grid.shape, affine)
    if voxels.dtype.kind in "iu" and voxels.dtype.itemsize == 8:  # which its views cannot draw
        voxels = voxels.astype(np.float64)
    if scan.is_cine:
        holder = slicer.vtkMRMLSequenceNode()
        times = [f"{time:.1f}" for time in scan.frame_times_ms or ()]
        if len(set(times)) < len(voxels):
            times = []
        holder.SetIndexName("time" if times else "frame")
        holder.SetIndexUnit("ms" if times else "")
        set_frames(holder, list(voxels), grid, slicer.vtkMRMLScalarVolumeNode, times)
    else:
        holder = set_voxels(slicer.vtkMRMLScalarVolumeNode(), voxels, grid)
    holder.SetAttribute(SUGGESTED_MODEL, model or None)
    holder.SetAttribute(DICOM_FOLDER, str(origin.absolute()) if origin and scan.dicom_files else None)
    holder.SetName(scene.GenerateUniqueName(name))
    volume = shown_volume(scene.AddNode(holder))
    keep_facts(volume, scan)
    offer_play_controls(volume)
    volume.CreateDefaultDisplayNodes()
    slicer.util.setSliceViewerLayers(background=volume, foreground=None, label=None)
    views.turn_to(grid)
    slicer.app.applicationLogic().FitSliceToAll()
    return volume
