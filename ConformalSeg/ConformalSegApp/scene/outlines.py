"""A mask's surface, whose cut through a slice is a smooth outline around exactly the voxels that are counted."""

from typing import Any

import numpy as np
import vtk
from scipy import ndimage

from ConformalSegApp.scene.arrays import fill, to_ras
from ConformalSegLib.basics.boxes import extent
from ConformalSegLib.scan import Grid

BLUR_PIXELS, MARGIN_PIXELS = 1.0, 3
CLEARANCE = 0.03  # each voxel stays at least this far on its own side of the outline's level, 0.5
OFF_CENTRE = 0.002  # of a voxel; a view that cuts exactly through the surface's points draws it with gaps


def smooth_surface(mask: np.ndarray, grid: Grid) -> Any:
    """Smoothed within slices only: Slicer's own conversion smooths across them, and loses the end slices."""
    if not (box := extent(mask)):
        return vtk.vtkPolyData()
    inside = np.pad(mask[box], MARGIN_PIXELS)
    in_plane = tuple({0, 1, 2} - {grid.slice_axis})
    level = ndimage.gaussian_filter(inside.astype(np.float32), BLUR_PIXELS, radius=2, axes=in_plane)
    level = np.where(inside, np.maximum(level, 0.5 + CLEARANCE), np.minimum(level, 0.5 - CLEARANCE))

    image = fill(vtk.vtkImageData(), level, copy=False)
    image.SetOrigin([side.start - MARGIN_PIXELS + OFF_CENTRE for side in reversed(box)])
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeScalarsOff()
    to_patient = vtk.vtkTransform()
    to_patient.SetMatrix(to_ras(grid))
    placing = vtk.vtkTransformPolyDataFilter()
    placing.SetTransform(to_patient)
    placing.SetInputConnection(contour.GetOutputPort())
    placing.Update()
    return placing.GetOutput()
