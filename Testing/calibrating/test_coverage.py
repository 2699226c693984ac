import numpy as np
from scored import calibrated_on, entries

from ConformalSegLib.calibrating.coverage import coverage, coverage_text


def test_a_scan_of_a_phase_that_was_never_calibrated_does_not_silence_the_alarm():
    random = np.random.default_rng(0)
    model = calibrated_on(entries(random, 30, ["ED"]))
    tallies = coverage(model, entries(random, 15, ["ED"], bias=6) + entries(random, 1, ["ES"]), 0.9)
    assert [tally.name for tally in tallies] == ["RV volume ED", "MYO volume ED", "LV volume ED"]
    assert "TOO FEW" in coverage_text(tallies)
