from dataclasses import replace

import numpy as np
import pytest
from makers import STORED, figures, reoriented

from ConformalSegLib import Model, Prediction, Scan, reopen, write_result
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.io.images import read_image
from ConformalSegLib.io.packed_scores import packed, unpacked
from ConformalSegLib.prediction import rounded_log_odds


def assert_same_bounds(model, prediction):
    """Beside the prediction with all of its rounded log-odds, at the loosest and the tightest settings."""
    scores = model.calibration.scores_for(model.bounds(prediction).basis)
    restored = replace(prediction, log_odds=unpacked(packed(prediction, scores), prediction.grid)[0])
    whole = replace(prediction, log_odds=rounded_log_odds(prediction.log_odds).astype(np.float32))
    assert (restored.log_odds >= whole.log_odds).all()
    for confidence, leniency in ((0.5, 0.3), (0.9, 0.05), (scores.highest_percent([prediction.phase]) / 100, 0)):
        ours, theirs = (model.bounds(each, confidence, leniency) for each in (restored, whole))
        np.testing.assert_array_equal(figures(ours), figures(theirs))
        np.testing.assert_equal(ours.masks[0].lower, theirs.masks[0].lower)
        np.testing.assert_equal(ours.masks[0].upper, theirs.masks[0].upper)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
def test_a_heart_keeps_a_small_share_of_its_scores_and_all_of_its_bounds(cardiac, heart, order):
    prediction = cardiac.predict(Scan(*reoriented(heart.voxels, heart.grid, order, (False, True, False))), "ED")
    assert packed(prediction, cardiac.calibration.scores)["log_odds"].size < prediction.log_odds.size / 5
    assert_same_bounds(cardiac, prediction)


@pytest.mark.parametrize(("release", "masks"), [("0.1.0", "log-odds"), ("0.2.0", "nearness")])
@pytest.mark.parametrize("level", [-30, -14, -9, -6, -2])
def test_far_voxels_give_the_same_bounds_however_they_score(release, masks, level):
    model, prediction = Model.load(STORED / release / "model"), Prediction.load(STORED / release / "prediction.npz")
    assert model.calibration.methods.masks == masks
    noise = np.random.default_rng(0).normal(level, 1, prediction.log_odds.shape).astype(np.float32)
    is_far = prediction.beyond_mm[0] > 15
    assert_same_bounds(model, replace(prediction, log_odds=np.where(is_far, noise, prediction.log_odds)))


def test_intervals_that_count_voxels_keep_every_score(model, prediction):
    counting = replace(model.calibration.scores, methods=Methods(intervals="thresholded"))
    assert packed(prediction, counting)["log_odds"].size == prediction.log_odds.size


def test_the_heat_map_is_the_same_in_its_file_and_after_reopening(tmp_path, model, phantom, prediction):
    write_result(model.bounds(prediction), tmp_path, phantom)
    written = read_image(tmp_path / "uncertainty.nii.gz").voxels
    np.testing.assert_allclose(np.sqrt(written), np.sqrt(prediction.uncertainty), atol=0.00051)
    assert written.sum() == pytest.approx(prediction.uncertainty.sum(), rel=1e-3)
    np.testing.assert_array_equal(reopen(tmp_path).prediction.uncertainty, written)
