"""The files behind a node that Slicer's DICOM module loaded, read again with the library's reader.

Slicer's plugins make a cine into single slices, a MultiVolume, one of those for each slice, or a resampled sequence.
Each records its images' UIDs in the subject hierarchy, which a cropped or filtered copy does not inherit.
"""

from collections.abc import Sequence
from typing import Any

import slicer

from ConformalSegApp.scene import scans
from ConformalSegApp.scene.arrays import grid_of, voxels_of
from ConformalSegApp.scene.owned import hierarchy, item_of
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.scan import Scan

STACK = "ConformalSeg.Stack"  # the reference from Slicer's node to the one that was read here


def readable_volume(volume: Any, series: int | None = None) -> Any:
    """The node to measure: a new one with the whole stack, unless this one is no DICOM node or is sound as it is."""
    if known := stack_of(volume):
        return known
    uids = instance_uids(volume)
    if scans.holder_of(volume).GetAttribute(scans.DICOM_INSTANCES) or not (files := files_of(uids)):
        return volume
    typed = {name: value for name, value in scans.facts_of(volume).items() if name in scans.TYPED_FACTS}
    scan = read_stack(files, series).with_body(**dict.fromkeys(scans.TYPED_FACTS) | typed)
    if _is_one_volume_of(volume, scan):
        stack = volume
        scans.keep_facts(stack, scan)
    else:
        stack = scans.add_scan(scan, f"{scans.title_of(volume).partition(' - ')[0]} (stack)")
        scans.holder_of(volume).SetNodeReferenceID(STACK, stack.GetID())
        hierarchy().SetItemParent(item_of(stack), hierarchy().GetItemParent(item_of(volume)))
        if (parent := volume.GetParentTransformNode()) and parent.IsTransformToWorldLinear():
            stack.SetAndObserveTransformNodeID(parent.GetID())
    scans.holder_of(stack).SetAttribute(scans.DICOM_INSTANCES, " ".join(uids))
    return stack


def stack_of(volume: Any) -> Any:
    """The node that was read in place of this one, if any."""
    return scans.holder_of(volume).GetNodeReference(STACK)


def source_files(volume: Any) -> list[str]:
    """The files that the user had chosen for this node, if the database has them."""
    return files_of(
        (scans.holder_of(volume).GetAttribute(scans.DICOM_INSTANCES) or "").split() or instance_uids(volume)
    )


def instance_uids(node: Any) -> list[str]:
    """Empty unless the DICOM module loaded this very node."""
    item, name = hierarchy().GetItemByDataNode(node), slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMInstanceUIDName()
    return hierarchy().GetItemUID(item, name).split() if item else []


def files_of(uids: Sequence[str]) -> list[str]:
    """Empty unless the database has them all: a scene may come from another computer."""
    database = getattr(slicer, "dicomDatabase", None)
    files = [database.fileForInstance(uid) for uid in uids] if database and database.isOpen else []
    return files if all(files) else []


def read_stack(files: Sequence[str], series: int | None = None) -> Scan:
    """The stack that these files belong to, which may go on in other series of their study."""
    from ConformalSegLib.io.dicom.reading import read_dicom_files

    database = slicer.dicomDatabase
    study = database.studyForSeries(database.seriesForFile(files[0]))
    in_study = [file for uid in database.seriesForStudy(study) for file in database.filesForSeries(uid)]
    return read_dicom_files(dict.fromkeys([*files, *in_study]), series, prefer=files)


def _is_one_volume_of(volume: Any, scan: Scan) -> bool:
    image, parent = volume.GetImageData(), volume.GetParentTransformNode()
    if scans.browser_of(volume) or image is None or image.GetNumberOfScalarComponents() > 1:
        return False
    if parent and not parent.IsTransformToWorldLinear():
        return False
    return placed(voxels_of(image), grid_of(volume), scan.grid) is not None
