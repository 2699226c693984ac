from dataclasses import replace

import numpy as np
import pytest
from contrasts import imitations
from makers import STORED, coarse_cases, respaced, written
from scipy.stats import norm
from scored import calibrated_on, entries

from ConformalSegLib import Grid, Scan, read_scan
from ConformalSegLib.conformal.geometry import geometry_of
from ConformalSegLib.conformal.outliers import OutlierScore, outlier_limit
from ConformalSegLib.io.images import read_image
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.report import report_html
from ConformalSegLib.scan import Acquisition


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
    scans = imitations(heart, read_image(data / "acdc-test/test01_ED_gt.nii.gz").voxels)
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


@pytest.mark.parametrize(("patients", "at_most"), [(9, 0.08), (30, 0.04), (100, 0.03)])
def test_the_outlier_test_turns_few_good_patients_away(patients, at_most):
    groups = np.random.default_rng(0).lognormal(sigma=0.25, size=(1000, patients + 1))
    assert np.mean([new > outlier_limit(np.array(seen)) for new, *seen in groups]) <= at_most


@pytest.mark.parametrize("patients", [9, 30, 49])
@pytest.mark.parametrize("odd", [[2.1], [16.7], [16.7, 9]])
def test_odd_calibration_scans_do_not_set_the_limit(patients, odd):
    scores = np.exp(0.2 * norm.ppf((np.arange(patients) + 0.5) / patients))
    assert outlier_limit(np.append(scores, odd)) < 1.25 * outlier_limit(scores) < 2.1


def test_a_scan_that_stands_out_is_named(tmp_path, cli, caplog):
    cases = coarse_cases(tmp_path, range(7400, 7412))
    scan = read_scan(tmp_path / "7405.nii")
    noise = np.random.default_rng(0).normal(0, 400, scan.grid.shape)
    written(tmp_path / "7405.nii", replace(scan, voxels=scan.voxels + noise))
    assert cli("calibrate", cases, "--model", STORED / "0.2.0/model", "--out", tmp_path / "m")[0] == 0
    assert "look unlike the others: 7405." in caplog.text


def test_a_calibration_admits_both_protocols_of_its_site():
    thin = geometry_of(Grid.of((30, 400, 400), (3, 0.6, 0.6)))
    usual = entries(np.random.default_rng(0), 30, [None])
    site = [*usual[12:], *(replace(entry, geometry=thin) for entry in usual[:12])]
    model = calibrated_on(site)
    assert not any(model.description.domain.objections([entry.traits], model.calibration) for entry in site)
    thinner = replace(site[0].traits, geometry=thin | {"slice_mm": [1.0]})
    assert "slice spacing is 1 mm" in model.description.domain.objections([thinner], model.calibration)[0]


def test_a_pair_that_moves_has_more_room_than_a_lone_volume():
    scored = [replace(e, record=replace(e.record, outlier_score=1)) for e in entries(np.random.default_rng(0), 10)]
    model = calibrated_on(scored)
    full, emptied = (replace(entry.traits, outlier_score=2.5) for entry in scored[:2])
    still = replace(emptied, sizes=replace(emptied.sizes, volume_ml=0.99 * full.sizes.volume_ml))
    judge = model.description.domain.objections
    assert not judge([full, emptied], model.calibration)
    assert "outlier score 2.5, limit 2.28" in judge([full, still], model.calibration)[0]
    assert (
        "outlier score 2.5, limit 1.82"
        in judge([replace(full, sizes=replace(full.sizes, phase=None))], model.calibration)[0]
    )


def test_a_sequence_that_is_no_cine_gets_no_bounds_whatever_it_looks_like(cardiac, heart):
    prediction = cardiac.predict(replace(heart, acquisition=Acquisition(contrast="inversion recovery")))
    result = cardiac.bounds(prediction)
    assert_refused(result)
    assert "no cine: inversion recovery" in result.warnings[0]
    assert result.quality == 0
    assert "Quality score" not in report_html(result, [heart], "scan")


def test_both_appearance_and_disagreement_raise_the_score():
    random = np.random.default_rng(0)
    usual = 5 + random.standard_normal((60, 1)) * np.ones(20) + 0.1 * random.standard_normal((60, 20))
    score = OutlierScore.fit(usual, np.full(60, 0.95))
    along, across = np.full(20, 6.0), 5 + np.resize([1.0, -1.0], 20)
    assert 3 * score(along, 0.95) < score(across, 0.95) == score(across, 0.99) < score(across, 0.8)
