"""Predictions for the patients that a fold's network never saw. Every choice is made on these."""

import csv
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ConformalSegLib.anatomy.structures import Structure
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.description import OutOfFold
from ConformalSegLib.io.tables import write_table
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import volumes_ml
from ConformalSegLib.training.cache import Cache, CachedCase

log = logging.getLogger(__name__)

TABLE = "out-of-fold.csv"


def store(model: Model, cache: Cache, cases: Sequence[CachedCase], work: Path) -> None:
    """Each prediction has the name of its case's file in the cache."""
    if (work / TABLE).exists():
        return
    (work / "predictions").mkdir(exist_ok=True)
    names, rows, scores = model.description.structure_names, [], []
    for case in tqdm(cases, "Predicting out of fold"):
        scan, truth = cache.read(case)
        prediction = replace(model.predictor.predict(scan, unwatched), phase=case.phase)
        prediction.save(work / "predictions" / case.file, compact=True)
        scores.append(dice(prediction.classes, truth, len(names)))
        figures = {
            "dice": scores[-1],
            "true_ml": volumes_ml(truth, len(names), scan.grid),
            "volume_ml": prediction.volume_ml,
            "variance_ml": prediction.variance_ml,
        }
        row = {"patient": case.patient, "phase": case.phase, "file": case.file, "quality": prediction.agreement}
        rows.append(row | {f"{n}_{key}": x for key, each in figures.items() for n, x in zip(names, each, strict=True)})
    write_table(work / TABLE, rows)
    log.info("Out-of-fold Dice in %s: %.3f", work.name, np.mean(scores))


def read_rows(work: Path) -> list[dict[str, str]]:
    """Of every finished fold."""
    return [
        row
        for path in sorted(work.glob(f"*/{TABLE}"))
        for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())
    ]


def summary(work: Path, structures: Sequence[Structure]) -> OutOfFold | None:
    if not (rows := read_rows(work)):
        return None
    means = [round(float(np.mean([float(row[f"{s.name}_dice"]) for row in rows])), 4) for s in structures]
    return OutOfFold(len({row["patient"] for row in rows}), means)
