"""The measures of a scan's grid that decide whether it is like the training scans."""

from ConformalSegLib.scan import Grid

SLACK = 1.4  # a scan is admitted this far outside the training scans' range, and the calibration's median
GEOMETRY = {
    "pixel_mm": "pixel size is {:.3g} mm",
    "slice_mm": "slice spacing is {:.3g} mm",
    "width_mm": "field of view is {:.0f} mm",
    "depth_mm": "stack is {:.0f} mm deep",
    "slices": "number of slices is {:.0f}",
}


def geometry_of(grid: Grid) -> dict[str, list[float]]:
    """Each measure in GEOMETRY; those in the plane have two values."""
    axis, spacing, size = grid.slice_axis, grid.spacing_mm.tolist(), (grid.spacing_mm * grid.shape).tolist()
    slice_mm, depth_mm = spacing.pop(axis), size.pop(axis)
    return dict(zip(GEOMETRY, (spacing, [slice_mm], size, [depth_mm], [grid.shape[axis]]), strict=True))
