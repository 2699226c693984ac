"""The confirmed-extent, one-sided and change bounds, on made-up patients. Each group calibrates for 19 new ones."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scored import DESCRIPTION, entries

from ConformalSegLib import Model
from ConformalSegLib.calibrating.entries import score_table
from ConformalSegLib.conformal.allowance import Allowance
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.one_sided import one_sided_bounds
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.reviewing.comparison import change_interval
from ConformalSegLib.reviewing.evidence import Evidence

CONFIDENCE, PHASES = Fraction(4, 5), ("ED", "ES")
EJECTION_FRACTION = DESCRIPTION.anatomy.pair_quantities(DESCRIPTION.structure_names)[3]


def with_slice_errors(record, random):
    """A third of the scans are a whole slice off, which holding them to the expert's slices mends."""
    held = Sizes(record.phase, record.volume_ml, record.variance_ml, doubt_ml=record.doubt_ml)
    return replace(record, volume_ml=record.volume_ml + random.choice([-12, 0, 0, 0, 0, 20], 3), held=held)


@pytest.fixture(scope="module")
def groups():
    """Each of 20 patients is left out in turn, so 16 of them lie within the others' 80% quantile, bar ties."""
    random, made = np.random.default_rng(0), []
    for _ in range(6):
        table = score_table(entries(random, 20, bias=0.7), DESCRIPTION, Methods())
        patients = [tuple(with_slice_errors(record, random) for record in each) for each in table.patients]
        for index, patient in enumerate(patients):
            others = replace(table, patients=(*patients[:index], *patients[index + 1 :]))
            made.append((others, others.examples_of(patient, PHASES)[0]))
    return made


def truth_of(pair):
    return EJECTION_FRACTION.value(np.array([record.true_ml for record in pair]))


def test_a_confirmed_extent_covers_and_is_narrower(groups):
    plain = np.array([table.interval(EJECTION_FRACTION, pair, CONFIDENCE) for table, pair in groups])
    held = np.array(
        [table.held.interval(EJECTION_FRACTION, [each.held for each in pair], CONFIDENCE) for table, pair in groups]
    )
    truths = np.array([truth_of(pair) for _, pair in groups])
    assert 0.8 <= np.mean((held[:, 0] <= truths) & (truths <= held[:, 1])) <= 0.85
    assert np.ptp(held, axis=1).mean() < 0.85 * np.ptp(plain, axis=1).mean()


def test_each_one_sided_bound_covers_and_lies_within_the_interval(groups):
    bounds = np.array([one_sided_bounds(table, EJECTION_FRACTION, pair, CONFIDENCE) for table, pair in groups])
    plain = np.array([table.interval(EJECTION_FRACTION, pair, CONFIDENCE) for table, pair in groups])
    truths = np.array([truth_of(pair) for _, pair in groups])
    assert np.mean(bounds[:, 0] <= truths) == pytest.approx(0.8)
    assert np.mean(truths <= bounds[:, 1]) == pytest.approx(0.8)
    assert (bounds[:, 0] >= plain[:, 0]).all()
    assert (bounds[:, 1] <= plain[:, 1]).all()
    assert np.ptp(bounds, axis=1).mean() < 0.85 * np.ptp(plain, axis=1).mean()


def test_a_change_is_covered_even_if_the_second_error_is_always_the_opposite_of_the_first(groups):
    def error(group):
        return EJECTION_FRACTION.value(np.array([record.volume_ml for record in group[1]])) - truth_of(group[1])

    covered, in_order = [], sorted(groups, key=error)
    for earlier, later in zip(in_order, reversed(in_order), strict=True):
        studies = [Evidence(*earlier), Evidence(*later)]
        lower, upper = change_interval(studies, (EJECTION_FRACTION,) * 2, CONFIDENCE)
        covered.append(lower <= truth_of(later[1]) - truth_of(earlier[1]) <= upper)
    assert np.mean(covered) >= 0.8


def test_all_three_take_the_allowance_for_other_hospitals(groups):
    home, pair = groups[0]
    elsewhere = replace(home, allowance=Allowance({"LV_EF": 0.05}, {}, ()))
    for ends_of, points in (
        (lambda table: table.held.interval(EJECTION_FRACTION, [each.held for each in pair], CONFIDENCE), 5),
        (lambda table: change_interval([Evidence(table, pair)] * 2, (EJECTION_FRACTION,) * 2, CONFIDENCE), 10),
    ):
        np.testing.assert_allclose(ends_of(elsewhere), np.add(ends_of(home), (-points, points)))
    interval = elsewhere.interval(EJECTION_FRACTION, pair, CONFIDENCE)
    assert one_sided_bounds(elsewhere, EJECTION_FRACTION, pair, CONFIDENCE) == interval


def test_the_bundled_cardiac_model_is_calibrated_for_a_confirmed_extent():
    assert Model.load("cardiac-cine").calibration.scores.held is not None
