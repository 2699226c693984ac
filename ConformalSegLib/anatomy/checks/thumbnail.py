"""Whether two volumes are frames of one cine, which differ only around the organ that moves."""

import base64
from dataclasses import dataclass

import numpy as np

from ConformalSegLib.anatomy.checks.images import blurred, standardised
from ConformalSegLib.basics.layout import Layout
from ConformalSegLib.scan import Scan

SIDE = 24
LEAST_COMPARED = 0.15  # of the pixels
# Two files may store one grid's axes differently. So each axis is turned towards this odd direction in the patient.
BEARING = np.array([1.0, 0.3719, 0.1307])


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """Each slice's coarse edges, on too few pixels to show a patient. It is 0 on and next to the structures."""

    planes: np.ndarray  # int8 [slice, SIDE, SIDE]

    @classmethod
    def of(cls, volume: Scan, classes: np.ndarray) -> "Thumbnail":
        from scipy import ndimage

        grid = volume.grid
        along = (BEARING @ grid.direction)[::-1]
        in_plane = sorted({0, 1, 2} - {grid.slice_axis}, key=lambda axis: abs(along[axis]))
        layout = Layout((grid.slice_axis, *in_plane), tuple(np.flatnonzero(along < 0)))
        voxels, outline = layout.apply(volume.voxels), layout.apply(classes).max(0) > 0
        rows, columns = map(_averaging, outline.shape)

        def averaged(plane: np.ndarray) -> np.ndarray:
            """Without `@`, for the reason in `correlations`."""
            plane = np.ascontiguousarray(plane, np.result_type(plane, rows))
            return np.einsum("ax,bx->ab", np.einsum("ay,yx->ax", rows, plane), columns)

        means = np.array([averaged(plane) for plane in voxels])
        roots = np.sqrt((means - means.min()) / (np.ptp(means) or 1))
        is_still = ~ndimage.binary_dilation(averaged(outline) > 0.1)
        edges = standardised(roots - blurred(roots, np.ones(2))) * is_still
        return cls(np.rint(30 * SIDE * edges).clip(-127, 127).astype(np.int8))

    def matches(self, other: "Thumbnail") -> bool:
        """Judged by the median slice's correlation with its best match, so that a spoilt slice does not count.

        Less is asked of a tight crop, all of which moves a little with the organ. Too tight a crop always passes.
        """
        compared = self.planes.any(0) & other.planes.any(0)
        if compared.mean() < LEAST_COMPARED:
            return True
        mine, theirs = (standardised(each.planes[:, None, compared].astype(float))[:, 0] for each in (self, other))
        return bool(np.median((mine @ theirs.T).max(1)) >= 0.2 + 0.5 * compared.mean())

    def to_json(self) -> str:
        return base64.b64encode(self.planes.tobytes()).decode()

    @classmethod
    def from_json(cls, text: str) -> "Thumbnail":
        return cls(np.frombuffer(base64.b64decode(text), np.int8).reshape(-1, SIDE, SIDE))


def _averaging(pixels: int) -> np.ndarray:
    """[SIDE, pixels]: the weights that average a row of pixels into SIDE cells."""
    cells = (np.arange(pixels) + 0.5) * SIDE / pixels - 0.5
    weights = np.maximum(max(1, SIDE / pixels) - np.abs(cells - np.arange(SIDE)[:, None]), 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
