from dataclasses import replace

import numpy as np
import pytest
from contrasts import imitations
from makers import respaced

from ConformalSegLib import Grid, Scan, read_scan
from ConformalSegLib.conformal.outliers import OutlierScore, outlier_limit
from ConformalSegLib.io.images import read_image
from ConformalSegLib.reports import wording


def result_of(model, scan):
    return model.bounds(model.predict(scan))


def assert_refused(result):
    assert not result.applicable and "calibrate the model on your own site's cases" in wording.verdict(result)
    assert all(each.lower is None and each.upper is None for each in result.measurements.values())
    assert not result.masks[0].lower and not result.masks[0].upper


def part(scan, *slices):
    voxels = scan.voxels[slices]
    return Scan(voxels, Grid(voxels.shape, scan.grid.affine))


@pytest.mark.parametrize("name", ["fetal/run-1_T2w", "fetal/run-3_T2w", "hippocampus/imagesTr/hippocampus_001"])
def test_other_anatomy_is_not_applicable(cardiac, model, data, name):
    scan = read_scan(data / f"{name}.nii.gz")
    assert_refused(result_of(cardiac, scan))
    assert_refused(result_of(model, scan))


def test_other_anatomy_on_a_hearts_grid_is_caught_by_its_look(cardiac, data, phantom, heart):
    fetus = part(read_scan(data / "fetal/run-1_T2w.nii.gz"), slice(None, None, 3))
    noise = replace(heart, voxels=np.random.default_rng(0).random(heart.voxels.shape))
    for scan in (
        respaced(fetus, (10, 1.125, 1.125)),
        respaced(part(phantom, slice(6, 18)), (8, 1.8, 1.8)),
        phantom,
        noise,
    ):
        assert_refused(result_of(cardiac, scan))


def test_a_heart_with_wrong_spacing_is_not_applicable(cardiac, heart):
    assert result_of(cardiac, heart).applicable
    for spacing_mm in (2 * heart.grid.spacing_mm, (1, 1, 1), heart.grid.spacing_mm * (2, 1, 1)):
        assert_refused(result_of(cardiac, respaced(heart, spacing_mm)))


def test_imitations_of_other_contrasts_are_not_applicable(cardiac, heart, data):
    scans = imitations(heart, read_image(data / "acdc/patient001/patient001_frame01_gt.nii.gz").voxels)
    for name in ("late gadolinium", "black blood", "tagging", "inverted"):
        assert_refused(result_of(cardiac, scans[name]))


def test_an_empty_result_is_not_applicable(model, prediction):
    assert "No fluid was found" in wording.verdict(model.bounds(replace(prediction, classes=0 * prediction.classes)))


@pytest.mark.parametrize(
    ("cut", "caution"), [((slice(None), slice(50, None)), "edge"), ((slice(11, None),), "end slice")]
)
def test_a_structure_that_is_cut_gets_a_warning(model, phantom, cut, caution):
    assert any(caution in text and "cut short" in text for text in result_of(model, part(phantom, *cut)).warnings)


def test_a_whole_heart_gets_no_warning_though_it_reaches_an_end_slice(cardiac, heart):
    result = result_of(cardiac, heart)
    assert result.masks[0].segmentation[[0, -1]].any() and not result.warnings


@pytest.mark.parametrize("kept", [slice(0, 5), slice(5, None)])
def test_half_a_heart_gets_a_warning(cardiac, data, kept):
    scan = read_scan(data / "acdc/patient002/patient002_frame01.nii.gz")
    assert "cut short" in str(result_of(cardiac, part(scan, kept)).warnings)


@pytest.mark.parametrize("patients", [30, 45, 100])
def test_the_outlier_test_turns_away_at_most_one_good_patient_in_30(patients):
    scores = np.random.default_rng(0).lognormal(size=patients + 1)
    refused = sum(new > outlier_limit(np.delete(scores, index)) for index, new in enumerate(scores))
    assert refused <= (patients + 1) / 30


def test_both_appearance_and_disagreement_raise_the_score():
    random = np.random.default_rng(0)
    usual = 5 + random.standard_normal((60, 1)) * np.ones(20) + 0.1 * random.standard_normal((60, 20))
    score = OutlierScore.fit(usual, np.full(60, 0.95))
    along, across = np.full(20, 6.0), 5 + np.resize([1.0, -1.0], 20)
    assert 3 * score(along, 0.95) < score(across, 0.95) == score(across, 0.99) < score(across, 0.8)
