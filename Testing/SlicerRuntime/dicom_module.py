"""Stand-ins for Slicer's DICOM module: its database, and the nodes that its plugins make of a cine."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pydicom
import slicer
import vtk
from vtk.util import numpy_support


class Database:
    """ctkDICOMDatabase. What it does not know, it answers with nothing."""

    def __init__(self):
        self.isOpen = True
        self._headers = {}

    def insert(self, filePath):
        self._headers[str(filePath)] = pydicom.dcmread(filePath, stop_before_pixels=True)

    def initializeDatabase(self):
        self._headers.clear()
        return True

    def fileForInstance(self, sopInstanceUID):
        return next(iter(self._files("SOPInstanceUID", sopInstanceUID)), "")

    def filesForSeries(self, seriesUID):
        return self._files("SeriesInstanceUID", seriesUID)

    def seriesForFile(self, fileName):
        return str(self._headers[fileName].SeriesInstanceUID) if fileName in self._headers else ""

    def studyForSeries(self, seriesUID):
        return next((str(self._headers[file].StudyInstanceUID) for file in self.filesForSeries(seriesUID)), "")

    def seriesForStudy(self, studyUID):
        return tuple(dict.fromkeys(map(self.seriesForFile, self._files("StudyInstanceUID", studyUID))))

    def _files(self, keyword, uid):
        return tuple(file for file, header in self._headers.items() if header[keyword].value == uid)


class MultiVolumeNode(slicer.vtkMRMLScalarVolumeNode):
    """vtkMRMLMultiVolumeNode: a scalar volume's subclass, with one component for each frame."""

    def GetClassName(self):
        return "vtkMRMLMultiVolumeNode"

    def IsA(self, name):
        return name == self.GetClassName() or super().IsA(name)


def import_folder(folder):
    """Index every DICOM file, and return the images by series."""
    series = defaultdict(list)
    for path in sorted(Path(folder).rglob("*")):
        if path.is_file() and pydicom.misc.is_dicom(path):
            slicer.dicomDatabase.insert(path)
            image = pydicom.dcmread(path)
            series[image.SeriesInstanceUID].append(image)
    return sorted(series.values(), key=lambda images: images[0].SeriesNumber)


def as_single_slices(images):
    """The image sequence plugin, which takes a series whose orientations differ in some digit."""
    images = sorted(images, key=lambda image: image.InstanceNumber)
    return _sequence([_volume([image]) for image in images], images, renames=False)


def as_multi_volume(images):
    """The multi-volume importer, for slices that share their trigger times."""
    frames = [_volume(frame) for frame in _frames(images)]
    node = MultiVolumeNode()
    node.CopyOrientation(frames[0])
    voxels = np.stack([slicer.util.arrayFromVolume(frame).ravel() for frame in frames], -1)
    data = vtk.vtkImageData()
    data.SetDimensions(frames[0].GetImageData().GetDimensions())
    data.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels, deep=True))
    node.SetAndObserveImageData(data)
    node.SetName(f"{_name(images)} - {len(frames)} frames MultiVolume by TriggerTime")
    return _shown(slicer.mrmlScene.AddNode(node), images)


def as_volume_sequence(images):
    """The same importer, for other slices. It hardens the scalar plugin's transform, which adds a row and a column."""
    return _sequence([_volume(frame, padding=1) for frame in _frames(images)], images, renames=True)


def as_scalar_volume(images, acquisition_transform=False):
    """The scalar volume plugin. It adds a grid transform where positions are off by more than 0.001 mm."""
    node = _volume(_frames(images)[0])
    node.SetName(_name(images))
    slicer.mrmlScene.AddNode(node)
    if acquisition_transform:
        displacements = vtk.vtkImageData()
        displacements.SetDimensions(2, 2, 2)
        displacements.GetPointData().SetScalars(numpy_support.numpy_to_vtk(np.full((8, 3), 0.005), deep=True))
        warp = slicer.vtkOrientedGridTransform()
        warp.SetDisplacementGridData(displacements)
        parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode", "acquisition transform")
        parent.SetAndObserveTransformToParent(warp)
        node.SetAndObserveTransformNodeID(parent.GetID())
    return _shown(node, images)


def _name(images):
    return f"{images[0].SeriesNumber}: {images[0].get('SeriesDescription', '')}"


def _axes(image):
    along_row, along_column = np.array(image.ImageOrientationPatient, float).reshape(2, 3)
    return along_row, along_column, np.cross(along_row, along_column)


def _frames(images):
    slices, normal = defaultdict(list), _axes(images[0])[2]
    for image in sorted(images, key=lambda image: image.InstanceNumber):
        slices[round(normal @ np.array(image.ImagePositionPatient, float), 1)].append(image)
    return list(zip(*(slices[height] for height in sorted(slices)), strict=True))


def _volume(slices, padding=0):
    first, last = (np.array(image.ImagePositionPatient, float) for image in (slices[0], slices[-1]))
    spacing = *map(float, slices[0].PixelSpacing[::-1]), np.linalg.norm(last - first) / max(len(slices) - 1, 1) or 1
    to_lps = np.eye(4)
    to_lps[:3, :3], to_lps[:3, 3] = np.transpose(_axes(slices[0])) * spacing, first
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.diag([-1, -1, 1, 1]) @ to_lps))
    voxels = np.pad([image.pixel_array for image in slices], ((0, 0), (0, padding), (0, padding)))
    slicer.util.updateVolumeFromArray(node, voxels)
    return node


def _sequence(volumes, images, renames):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", _name(images))
    sequence.SetIndexUnit("")
    for number, volume in enumerate(volumes):
        sequence.SetDataNodeAtValue(volume, str(number))
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{_name(images)} browser")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSaveChanges(sequence, renames)
    browser.SetOverwriteProxyName(sequence, renames)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    slicer.modules.sequences.showSequenceBrowser(browser)
    return _shown(browser.GetProxyNode(sequence), images)


def _shown(node, images):
    """As `addSeriesInSubjectHierarchy` files a node, and every plugin then shows it."""
    hierarchy, names = slicer.mrmlScene.GetSubjectHierarchyNode(), slicer.vtkMRMLSubjectHierarchyConstants
    item, first = hierarchy.CreateItem(hierarchy.GetSceneItemID(), node), images[0]
    hierarchy.SetItemUID(item, names.GetDICOMUIDName(), first.SeriesInstanceUID)
    hierarchy.SetItemUID(item, names.GetDICOMInstanceUIDName(), " ".join(image.SOPInstanceUID for image in images))
    slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(
        hierarchy, first.PatientID or "Unknown", first.StudyInstanceUID, first.SeriesInstanceUID
    )
    node.CreateDefaultDisplayNodes()
    slicer.util.setSliceViewerLayers(background=node)
    return node
