import numpy as np
import pytest
from makers import ORIENTATIONS, nifti, nrrd, reoriented, small_scan

from ConformalSegLib import Grid, InputError
from ConformalSegLib.anatomy.structures import structures_from
from ConformalSegLib.io.labels import labels_in, read_label

GRID = small_scan().grid
HEART = structures_from({"RV": 1, "MYO": 2, "LV": 3})
TRUTH = np.zeros(GRID.shape, np.uint8)
TRUTH[1:5, 3:15, 2:12] = np.random.default_rng(0).integers(0, 4, (4, 12, 10))


def shifted(offset_mm, shape=GRID.shape):
    affine = GRID.affine.copy()
    affine[:3, 3] += offset_mm
    return Grid(shape, affine)


def test_any_axis_order_and_a_rounding_error_are_accepted(tmp_path):
    for order, flips in ORIENTATIONS:
        path = nifti(tmp_path / "a.nii", *reoriented(TRUTH, shifted(1e-7), order, flips))
        np.testing.assert_array_equal(read_label(path, GRID, HEART), TRUTH)


@pytest.mark.parametrize(
    "grid", [shifted(5 * GRID.direction[:, 0]), shifted(GRID.affine[:3, 1]), Grid.of(GRID.shape, (1, 1, 1))]
)
def test_a_label_elsewhere_is_refused(tmp_path, grid):
    with pytest.raises(InputError, match="not on its scan's grid"):
        read_label(nifti(tmp_path / "a.nii", TRUTH, grid), GRID, HEART)


def test_nearly_whole_floats_and_a_255_mask_are_accepted(tmp_path):
    np.testing.assert_array_equal(
        read_label(nifti(tmp_path / "a.nii", TRUTH * np.float32(0.9999), GRID), GRID, HEART), TRUTH
    )
    path = nifti(tmp_path / "b.nii", (TRUTH > 0) * np.uint8(255), GRID)
    np.testing.assert_array_equal(read_label(path, GRID, structures_from(labels_in([path]))), TRUTH > 0)


@pytest.mark.parametrize(("value", "reason"), [(10.92, "10.92"), (7, r"values \[7\].*RV=1"), (-1, r"\[-1\]")])
def test_other_values_are_refused_with_the_values(tmp_path, value, reason):
    voxels = TRUTH.astype(np.float32)
    voxels[0, 0, 0] = value
    with pytest.raises(InputError, match=reason):
        read_label(nifti(tmp_path / "a.nii", voxels, GRID), GRID, HEART)


def test_a_mapping_reads_another_label_order(tmp_path):
    path = nifti(tmp_path / "a.nii", np.uint8([0, 3, 2, 1])[TRUTH], GRID)
    np.testing.assert_array_equal(read_label(path, GRID, HEART, {"LV": 1, "MYO": 2, "RV": 3}), TRUTH)


@pytest.mark.parametrize("kept", [(1, 3), ()])
def test_a_structure_may_be_absent(tmp_path, kept):
    voxels = TRUTH * np.isin(TRUTH, kept)
    np.testing.assert_array_equal(read_label(nifti(tmp_path / "a.nii", voxels, GRID), GRID, HEART), voxels)


def segments(*described):
    keys = ("Name", "Layer", "LabelValue")
    return {
        f"Segment{n}_{key}": value for n, each in enumerate(described) for key, value in zip(keys, each, strict=True)
    }


def test_a_cropped_and_layered_segmentation_is_read_by_name(tmp_path):
    crop = TRUTH[1:5, 3:15, 2:12]
    layers = np.array([(crop == 3) + 2 * (crop == 1), crop == 2], np.uint8)
    grid = shifted(GRID.affine[:3, :3] @ (2, 3, 1), crop.shape)
    path = nrrd(tmp_path / "a.seg.nrrd", layers, grid, "list", **segments(("lv", 0, 1), ("Myo", 1, 1), ("RV", 0, 2)))
    np.testing.assert_array_equal(read_label(path, GRID, HEART), TRUTH)


@pytest.mark.parametrize(("second", "reason"), [("Segment_2", "named 'Segment_2'"), ("MYO", "overlaps")])
def test_unknown_or_overlapping_segments_are_refused(tmp_path, second, reason):
    layers = np.array([TRUTH == 3, TRUTH >= 2], np.uint8)
    with pytest.raises(InputError, match=reason):
        read_label(
            nrrd(tmp_path / "a.seg.nrrd", layers, GRID, "list", **segments(("LV", 0, 1), (second, 1, 1))), GRID, HEART
        )
