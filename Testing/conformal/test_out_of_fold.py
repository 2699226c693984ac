"""On the volumes that the folds of Benchmarks/targets.py predicted (ACDC, CC BY-NC-SA 4.0; see the model's card)."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from ConformalSegLib.anatomy.heart import HEART
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.evaluation.splits import Cohort

NAMES = ["RV", "MYO", "LV"]


@pytest.fixture(scope="module")
def cohort():
    patients = defaultdict(list)
    for row in csv.DictReader((Path(__file__).parents[1] / "data/acdc-out-of-fold.csv").read_text().splitlines()):
        keys = "volume_ml", "variance_ml", "true_ml", "doubt_ml"
        sizes = {key: np.array([float(row[f"{name}_{key}"]) for name in NAMES]) for key in keys}
        patients[row["patient"]].append(Record(row["phase"], **sizes, outlier_score=0, scores={}))
    return Cohort(ScoreTable(tuple(map(tuple, patients.values())), HEART, NAMES, np.full(3, 120.0), Methods()), {})


@pytest.mark.parametrize("scale", ["doubt", "variance", "volume", "constant"])
@pytest.mark.parametrize("confidence", [0.8, 0.9, 0.95])
def test_every_measurement_of_a_cine_covers_at_its_nominal_level(cohort, scale, confidence):
    outcomes = [statement.study(confidence, 39) for statement in cohort.volumes(Methods(scale))]
    assert len(cohort.scores.patients) == 69 and len(outcomes) == 10
    assert all(abs(each.coverage - confidence) < 3.5 * each.error < 0.02 for each in outcomes)
