import numpy as np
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
