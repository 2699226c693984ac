"""NumPy arrays and grids to and from VTK images and volume nodes."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from ConformalSegLib.scan import Grid

LPS_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


def to_ras(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray(LPS_RAS @ grid.affine)


def grid_of(volume: Any) -> Grid:
    """In the node's own space, without its parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return grid_of_image(volume.GetImageData(), matrix)


def grid_of_image(image: Any, index_to_ras: Any) -> Grid:
    affine = LPS_RAS @ slicer.util.arrayFromVTKMatrix(index_to_ras)
    affine[:, 3] = affine @ [*image.GetExtent()[::2], 1]
    return Grid(tuple(image.GetDimensions()[::-1]), affine)


def voxels_of(image: Any) -> np.ndarray:
    """A view of the image's memory."""
    return numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def fill(image: Any, voxels: np.ndarray, copy: bool = True) -> Any:
    """Without `copy`, the image shares the array's memory and keeps it alive."""
    voxels = np.ascontiguousarray(voxels.view(np.uint8) if voxels.dtype == bool else voxels)
    image.SetDimensions(voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.ravel(), deep=copy))
    image.Modified()
    return image


def set_voxels(volume: Any, voxels: np.ndarray, grid: Grid, copy: bool = True) -> Any:
    with slicer.util.NodeModify(volume):
        volume.SetIJKToRASMatrix(to_ras(grid))
        volume.SetAndObserveImageData(fill(vtk.vtkImageData(), voxels, copy))
    return volume


def set_frames(
    sequence: Any, frames: list[np.ndarray], grid: Grid, node_class: Any, index: list[str] | None = None
) -> None:
    """The sequence shares the arrays' memory."""
    with slicer.util.NodeModify(sequence):
        for number, frame in enumerate(frames):
            item = sequence.SetDataNodeAtValue(node_class(), index[number] if index else str(number + 1))
            set_voxels(item, frame, grid, copy=False)


def frames_of(sequence: Any) -> list[Any]:
    return [sequence.GetNthDataNode(number) for number in range(sequence.GetNumberOfDataNodes())]
