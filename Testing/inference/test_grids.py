import numpy as np
import torch
from makers import ORIENTATIONS, reoriented, small_scan

from ConformalSegLib import Scan
from ConformalSegLib.description import Settings
from ConformalSegLib.inference.grids import Crop, Grids, padded, resized


def test_a_restored_crop_equals_that_part_of_the_whole_slice():
    random, scan = np.random.default_rng(0), small_scan((2, 41, 30))
    for _ in range(30):
        grids = Grids(scan, Settings("tiny-unet", scan.grid.spacing_mm[1] * random.uniform(0.4, 1.8)), 2)
        values = torch.from_numpy(random.random((2, *grids.size), np.float32))
        starts = [4 * int(random.integers(length // 4 - 1)) for length in grids.size]
        box = slice(0, 2), *(slice(start, start + 4 * int(random.integers(2, 20))) for start in starts)
        crop = Crop(box, grids, torch.device("cpu"))
        restored = crop.restored(padded(values, 4)[box])
        assert restored.numel()
        torch.testing.assert_close(restored, resized(values, grids.shape[1:])[crop.window], atol=1e-3, rtol=0)


def test_painting_undoes_the_layout_however_the_scan_is_stored():
    stored = small_scan((4, 9, 7))
    for orientation in ORIENTATIONS:
        scan = Scan(*reoriented(stored.voxels, stored.grid, *orientation))
        volumes, values = torch.zeros(1, *scan.grid.shape), torch.rand(2, 1, 3, 4)
        Grids(scan, Settings("tiny-unet", 1), 2).paint(volumes, (1, 2, 0), values)
        np.testing.assert_array_equal(scan.layout.apply(volumes[0].numpy())[1:3, 2:5, :4], values[:, 0])
        assert volumes.count_nonzero() == values.numel()
