"""Made-up scores of hearts, for tests of the statistics that need many patients and no images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ConformalSegLib import Grid, Model
from ConformalSegLib.anatomy.heart import ACDC_LABELS, HEART
from ConformalSegLib.anatomy.structures import structures_from
from ConformalSegLib.calibrating.entries import Entry, calibration_from
from ConformalSegLib.conformal.applicability import Domain
from ConformalSegLib.conformal.geometry import geometry_of
from ConformalSegLib.conformal.masks import LENIENCIES_PER_MILLE
from ConformalSegLib.conformal.methods import MASK_METHODS, Methods
from ConformalSegLib.conformal.records import Record
from ConformalSegLib.description import Description, ExternalSettings, TrainingData

GEOMETRY = geometry_of(Grid.of((10, 200, 200), (10, 1.5, 1.5)))
DESCRIPTION = Description.new(
    "made-up",
    HEART,
    structures_from(ACDC_LABELS),
    ExternalSettings("probabilities", (1, 2, 3)),
    Domain.unseen(3).spanning([GEOMETRY]),
    data=TrainingData(),
)


def entries(random, patients, phases=("ED", "ES"), bias=0.0, spread=1.0):
    """A scan of each phase for each patient. The errors' bias and spread are in units of 3% of the volume at ED."""
    made = []
    for _ in range(patients):
        name, full_ml = random.bytes(6).hex(), random.uniform(100, 220, 3)
        for phase in phases:
            true_ml = full_ml * (random.uniform(0.35, 0.6) if phase == "ES" else 1)
            error = bias + spread * random.standard_normal(3)
            mask_scores = np.abs(error)[:, None, None] + np.zeros((len(LENIENCIES_PER_MILLE), 2))
            scores = dict.fromkeys(MASK_METHODS, mask_scores.astype(np.float32))
            record = Record(phase, true_ml + 0.03 * full_ml * error, full_ml, true_ml, 0, scores, doubt_ml=full_ml)
            made.append(Entry(name, "independent", random.bytes(12).hex(), GEOMETRY, np.eye(4, dtype=int), record))
    return made


def without(entries, structure):
    """As if their labels did not draw it."""
    return [entry.drawing_only([name != structure for name in ACDC_LABELS]) for entry in entries]


def calibrated_on(entries, **changes):
    return Model(Path(), DESCRIPTION, replace(calibration_from(entries, DESCRIPTION, Methods()), **changes))
