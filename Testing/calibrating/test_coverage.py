import numpy as np
import pytest
from scored import calibrated_on, entries

from ConformalSegLib.calibrating.coverage import coverage, coverage_text


def test_a_scan_of_a_phase_that_was_never_calibrated_does_not_silence_the_alarm():
    random = np.random.default_rng(0)
    model = calibrated_on(entries(random, 30, ["ED"]))
    tallies = coverage(model, entries(random, 15, ["ED"], bias=6) + entries(random, 1, ["ES"]), 0.9)
    assert [tally.name for tally in tallies] == ["RV volume ED", "MYO volume ED", "LV volume ED"]
    assert "TOO FEW" in coverage_text(tallies)


def test_patients_with_more_scans_than_the_calibrations_raise_no_false_alarm():
    random, alarms, shares = np.random.default_rng(1), [], []
    for _ in range(20):
        tallies = coverage(calibrated_on(entries(random, 99, [None])), entries(random, 100, [None] * 3), 0.9)
        alarms.append(any(tally.shortfall for tally in tallies))
        shares += [tally.covered / tally.patients for tally in tallies]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("patients", [6, 30])
def test_the_alarm_is_the_same_at_every_confidence(patients):
    """Otherwise each place of the slider would be one more chance of a false alarm."""
    random, seen = np.random.default_rng(2), set()
    for bias in np.linspace(0, 4, 12):
        model, new = calibrated_on(entries(random, patients, [None])), entries(random, 25, [None], bias)
        alarms = {tuple(tally.shortfall for tally in coverage(model, new, level)) for level in (0.5, 0.7, 0.85)}
        assert len(alarms) == 1
        seen.update(*alarms)
    assert seen == {False, True}


def test_the_alarm_stays_on_at_a_confidence_beyond_the_calibration():
    random = np.random.default_rng(3)
    tallies = coverage(calibrated_on(entries(random, 30)), entries(random, 15, bias=6), 0.99)
    assert "LV volume ED: covered 0 of 15 at 96%, TOO FEW" in coverage_text(tallies)
