"""On the volumes that the cardiac model's validation fold predicted (ACDC, CC BY-NC-SA 4.0; see its card)."""

from pathlib import Path

import pytest
from repeated_splits import patients_in, study


@pytest.mark.parametrize("confidence", [0.8, 0.9])
def test_every_measurement_of_a_cine_covers_at_its_nominal_level(confidence):
    patients = patients_in(Path(__file__).parents[1] / "data/acdc-out-of-fold.csv")
    coverage, error, _width = study(patients, 9, confidence)
    assert len(patients) == 14 and (error < 0.015).all() and (abs(coverage - confidence) < 3.5 * error).all()
