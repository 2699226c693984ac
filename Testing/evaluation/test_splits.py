"""The fast study of splits, against real calibrations and real bounds."""

from dataclasses import replace

import numpy as np
import pytest
from makers import COARSE, STORED

from ConformalSegLib import Model
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.calibrating.entries import calibration_from
from ConformalSegLib.conformal.methods import INTERVAL_METHODS, MASK_METHODS, Methods
from ConformalSegLib.evaluation import splits
from ConformalSegLib.evaluation.accuracy import risk_curve
from ConformalSegLib.evaluation.measuring import measure
from ConformalSegLib.phantom import make_phantom


@pytest.fixture(scope="module")
def coarse():
    model, cases = Model.load(STORED / "0.1.0/model", "cpu"), {}
    for seed in range(7300, 7324):
        scan, truth = make_phantom(seed, *COARSE)
        prediction = model.predict(scan)
        cases[measure(Case(str(seed), None), scan, prediction, truth, model.description)] = prediction, truth > 0
    return model, cases


@pytest.mark.parametrize(
    "methods", [*map(Methods, INTERVAL_METHODS), *(Methods(masks=name) for name in MASK_METHODS)], ids=str
)
def test_coverage_and_width_are_those_of_the_bounds_that_users_get(coarse, methods, monkeypatch):
    monkeypatch.setattr(splits, "SPLITS", 6)
    monkeypatch.setattr("ConformalSegLib.conformal.applicability.Domain.objections", lambda *_arguments: [])
    model, cases = coarse
    cohort = splits.Cohort.of(list(cases), model.description)
    measured, seen = [cohort.measured[record] for (record,) in cohort.scores.patients], []
    for order in splits.orders(len(cases)):
        calibration = calibration_from([measured[n].entry for n in order[:14]], model.description, methods)
        for prediction, truth in (cases[measured[n]] for n in order[14:]):
            result, ml = replace(model, calibration=calibration).bounds(prediction, 0.7, 0.01), prediction.grid.voxel_ml
            volume, lower, upper = (
                result.measurements["fluid_volume"],
                *(getattr(result.masks[0], side)["fluid"] for side in ("lower", "upper")),
            )
            held = max((truth & ~upper).sum(), (lower & ~truth).sum()) <= truth.sum() // 100
            covered = volume.lower <= truth.sum() * ml <= volume.upper
            seen.append([[covered, volume.upper - volume.lower], [held, (upper ^ lower).sum() * ml]])
    for (statement,), (coverage, width) in zip(
        (cohort.volumes(methods), cohort.masks(methods, 0.01)), np.mean(seen, 0), strict=True
    ):
        outcome = statement.study(0.7, 14)
        assert outcome.coverage == pytest.approx(coverage) and outcome.width == pytest.approx(width, rel=0.03)
        assert statement.study(0.95, 14) is None


def test_the_risk_curve_keeps_the_most_trusted_first():
    assert risk_curve(np.array([0.3, 0.1, 0.5]), np.array([2, 3, 1])) == pytest.approx([0.1, 0.2, 0.3])
