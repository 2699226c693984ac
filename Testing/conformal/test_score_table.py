from dataclasses import replace

import numpy as np
import pytest
from mapie.regression import SplitConformalRegressor
from sklearn.base import BaseEstimator, RegressorMixin

from ConformalSegLib import InputError
from ConformalSegLib.anatomy.heart import HEART
from ConformalSegLib.conformal.intervals import BY_DOUBT
from ConformalSegLib.conformal.methods import INTERVAL_METHODS, Methods
from ConformalSegLib.conformal.ranks import conformal_rank, exact
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import ScoreTable

NAMES = ["RV", "MYO", "LV"]
LV = HEART.volume_quantities(NAMES)[2]
SCALES = ["doubt", "variance", "volume", "constant"]


def record(random, phase=None, noise=1.0, rounded=False):
    true = random.uniform(60, 200, 3) * (0.3 if phase == "ES" else 1)
    variance = random.uniform(0.5, 6, 3)
    predicted = np.maximum(true + 3 * noise * np.sqrt(variance) * random.standard_normal(3), 0)
    if rounded:
        true, predicted, variance = true.round(-2), predicted.round(-2), variance * 0
    scores = noise * random.standard_normal((3, 1, 2)).astype(np.float32)
    return Record(phase, predicted, variance, true, noise, {Methods.masks: scores}, doubt_ml=variance / 2)


def calibration(patients, scale="variance", joint=False):
    return ScoreTable(tuple(patients), HEART, NAMES, np.full(3, 100.0), Methods(scale, joint=joint), (0,))


def covered(patients, quantity, pick, confidence, scale="variance"):
    """How many patients lie in the interval from all the others."""
    count = 0
    for new, patient in enumerate(patients):
        scans = pick(patient)
        lower, upper = calibration(patients[:new] + patients[new + 1 :], scale).interval(
            quantity, scans, exact(confidence)
        )
        count += lower - 1e-9 <= quantity.value(np.array([scan.true_ml for scan in scans])) <= upper + 1e-9
    return count


class FirstColumn(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize("scale", [name for name in SCALES if not INTERVAL_METHODS[name].centred])
@pytest.mark.parametrize(("patients", "confidence"), [(30, 0.9), (30, 0.8), (47, 0.95), (100, 0.9)])
def test_intervals_equal_mapies_on_the_same_scores(scale, patients, confidence):
    random = np.random.default_rng(patients)
    *seen, new = (record(random) for _ in range(patients + 1))
    ours = calibration([(each,) for each in seen], scale)
    values, scales = np.array(
        [INTERVAL_METHODS[scale].estimate(LV, [each], ours.typical_ml) for each in (*seen, new)]
    ).T
    scaled, truths = (values / scales)[:, None], np.array([each.true_ml[2] for each in seen]) / scales[:-1]
    mapie = SplitConformalRegressor(FirstColumn().fit(None, None), confidence, prefit=True).conformalize(
        scaled[:-1], truths
    )
    expected = mapie.predict_interval(scaled[-1:])[1].ravel() * scales[-1]
    np.testing.assert_allclose(ours.interval(LV, [new], exact(confidence)), expected)


@pytest.mark.parametrize("scale", SCALES)
def test_each_quantity_of_a_cine_covers_exactly_its_rank(scale):
    random = np.random.default_rng(0)
    patients = [(record(random, "ED"), record(random, "ES")) for _ in range(21)]
    for quantity in HEART.pair_quantities(NAMES):
        assert covered(patients, quantity, list, 0.8, scale) == conformal_rank(20, exact(0.8)), quantity.name


@pytest.mark.parametrize("scale", SCALES)
def test_ties_and_empty_structures_only_add_coverage(scale):
    random = np.random.default_rng(2)
    patients = [(record(random, "ES", noise=3, rounded=True),) for _ in range(10)]
    assert any(patient[0].volume_ml[2] == 0 for patient in patients)
    assert covered(patients, LV, list, 0.9, scale) >= 9


@pytest.mark.parametrize(("patients", "confidence"), [(2, 0.6), (9, 0.9), (30, 0.9), (30, 0.6)])
@pytest.mark.parametrize("bias", [0, 0.7, -5])
def test_a_centred_interval_is_the_full_conformal_set_joined_to_the_estimate(patients, confidence, bias):
    errors, level = np.random.default_rng(patients).standard_t(4, patients) + bias, exact(confidence)
    kept = [0]
    for candidate in np.arange(-30, 30, 0.01):
        centre = np.append(errors, candidate).mean()
        if abs(candidate - centre) <= np.sort(np.abs(errors - centre))[conformal_rank(patients, level) - 1]:
            kept.append(candidate)
    assert BY_DOUBT.limits(np.stack([errors, -errors], -1), level, True) == pytest.approx(
        [max(kept), -min(kept)], abs=0.011
    )


def test_centring_narrows_a_biased_models_interval_but_not_for_a_scan_of_unknown_phase():
    random = np.random.default_rng(7)
    biased = [
        tuple(replace(r, true_ml=r.true_ml + 15) for r in (record(random, "ED"), record(random, "ES")))
        for _ in range(31)
    ]
    assert covered(biased, LV, lambda patient: patient[:1], 0.9, "doubt") >= 28
    ours, new = calibration(biased, "doubt"), record(random)
    stated, unknown = (ours.interval(LV, [replace(new, phase=phase)], exact(0.9)) for phase in ("ED", None))
    assert np.ptp(stated) < 0.6 * np.ptp(unknown) and stated[0] <= new.volume_ml[2] == pytest.approx(np.mean(unknown))


def test_a_stated_phase_uses_its_own_scores_and_an_unknown_one_the_worst():
    random = np.random.default_rng(3)
    patients = [(record(random, "ED", noise=0.2), record(random, "ES", noise=2)) for _ in range(30)]
    ours, new = calibration(patients), record(random)
    widths = {phase: np.ptp(ours.interval(LV, [replace(new, phase=phase)], exact(0.9))) for phase in ("ED", "ES", None)}
    assert 3 * widths["ED"] < widths["ES"] <= widths[None]
    assert (ours.mask_limits(None, exact(0.8), 0) > ours.mask_limits("ED", exact(0.8), 0)).all()


@pytest.mark.parametrize("phases", [(None,), ("ED", "ES")])
def test_joint_bounds_hold_together_for_exactly_their_rank(phases):
    random, level = np.random.default_rng(5), exact(0.8)
    patients = [tuple(record(random, phase) for phase in phases) for _ in range(21)]
    intervals = masks = 0
    for new, scans in enumerate(patients):
        ours, true_ml = (
            calibration(patients[:new] + patients[new + 1 :], joint=True),
            np.array([s.true_ml for s in scans]),
        )
        ends = {quantity: ours.interval(quantity, scans, level) for quantity in HEART.quantities(NAMES, phases)}
        intervals += all(lower <= quantity.value(true_ml) <= upper for quantity, (lower, upper) in ends.items())
        masks += (scans[0].scores[Methods.masks][:, 0] <= ours.mask_limits(phases[0], level, 0)).all()
    assert intervals == masks == conformal_rank(20, level)


def test_a_patient_with_several_scans_gives_their_worst_score_once():
    random = np.random.default_rng(6)
    patients = [tuple(record(random) for _ in range(3)) for _ in range(10)]
    ours = calibration(patients)
    alone = calibration([(each,) for patient in patients for each in patient])
    np.testing.assert_array_equal(
        ours.interval_scores(LV, [None]), alone.interval_scores(LV, [None]).reshape(10, 3, 2).max(1)
    )
    np.testing.assert_array_equal(
        ours.mask_scores(None, 0),
        alone.mask_scores(None, 0).reshape(10, 3, 3, 2).max(1),
    )


def test_a_patient_counts_once_and_only_for_phases_that_they_have():
    random = np.random.default_rng(4)
    both, ed_only = ([tuple(record(random, p) for p in phases) for _ in range(5)] for phases in (("ED", "ES"), ("ED",)))
    ours = calibration(both + ed_only)
    assert [ours.count(phases) for phases in (["ED"], ["ES"], [None], ["ED", "ES"])] == [10, 5, 5, 5]
    assert calibration([(record(random), record(random))] * 3).count([None]) == 3


def test_gradients_match_the_formulas():
    volumes = np.array([[150.0, 110, 140], [70, 115, 55]])
    for quantity in HEART.pair_quantities(NAMES):
        for index in quantity.inputs:
            step = np.zeros_like(volumes)
            step[index] = 1
            slope = (quantity.value(volumes + 1e-5 * step) - quantity.value(volumes)) / 1e-5
            assert quantity.scale(volumes, step) == pytest.approx(abs(slope), rel=1e-4)


def test_a_leniency_between_the_stored_ones_takes_the_stricter(model):
    ours = model.calibration.scores
    stored = [ours.leniencies_per_mille[ours.leniency_index(each)] for each in (0, 0.0009, 0.05, 0.059, 0.29, 0.3)]
    assert stored == [0, 0, 50, 50, 290, 300]
    for leniency in (-0.01, 0.31, 5, float("nan")):
        with pytest.raises(InputError, match="leniency"):
            ours.leniency_index(leniency)
