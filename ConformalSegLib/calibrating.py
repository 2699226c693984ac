"""`calibrate`: labelled cases take the same road as a new scan, and their scores are kept."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ConformalSegLib.card import write_card
from ConformalSegLib.cases import Case, CaseList
from ConformalSegLib.conformal.applicability import typical_geometry
from ConformalSegLib.conformal.calibration import Calibration, Record
from ConformalSegLib.conformal.volumes import DEFAULT_SCALE, SCALES
from ConformalSegLib.description import CALIBRATION, DESCRIPTION, WEIGHTS, Description
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.files import new_folder, require_vacant, write_json
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.labelled import read_labelled
from ConformalSegLib.model import BUNDLED, Model
from ConformalSegLib.overlap import confusion, dice_of
from ConformalSegLib.prediction import unwatched

log = logging.getLogger(__name__)

LEAST_DICE = 0.2


def calibrate(
    model: Model, cases: CaseList, out: Path, labels: Mapping[str, int] | None = None, scale: str = DEFAULT_SCALE
) -> Model:
    """Write a calibrated copy of the model to `out`, or calibrate it in place if that is its own folder."""
    choose(SCALES, scale, "scale")
    in_place = out.resolve() == model.folder.resolve()
    if not in_place:
        require_vacant(out)
    elif model.folder.resolve().parent == BUNDLED.resolve():
        raise InputError("A bundled model is never changed. Give a new folder for the calibrated copy.")

    about, chosen = model.description, _chosen(cases, model.description)
    patients: dict[str, list[Record]] = {}
    fingerprints: dict[str, str] = {}
    grids, counts = [], []
    for case, scan, truth in tqdm(
        read_labelled(chosen, about.structures, labels or cases.labels), "Calibrating", len(chosen)
    ):
        if scan.fingerprint in about.trained_on:
            raise InputError(
                f"Case {case}: {about.name} was trained on {case.image}, so its errors there are too small to "
                "calibrate on. Use patients that the model has never seen."
            )
        prediction = replace(model.predictor.predict(scan, unwatched), phase=case.phase)
        patients.setdefault(case.patient, []).append(Record.of(prediction, truth, about.domain.strangeness(prediction)))
        fingerprints.setdefault(case.patient, scan.fingerprint)
        grids.append(scan.grid)
        counts.append(confusion(truth, prediction.classes, len(about.structures)))
    _check_overlap(np.sum(counts, 0), about)

    # In the order of a hash, so that a row's place does not tell whose it is.
    records = tuple(tuple(patients[name]) for name in sorted(patients, key=fingerprints.__getitem__))
    calibration = Calibration(about.sha256, records, about.domain.typical_ml, typical_geometry(grids), scale)
    dice = np.mean([dice_of(each) for each in counts], 0)
    if in_place:
        _write(out, about, calibration, dice)
    else:
        with new_folder(out) as folder:
            about = Description.from_json(about.stored | {"name": out.resolve().name}, out)
            write_json(folder / DESCRIPTION, about.stored, indent=None)
            shutil.copyfile(model.folder / WEIGHTS, folder / WEIGHTS)
            _write(folder, about, calibration, dice)
    return Model.load(out, model.device)


def _write(folder: Path, about: Description, calibration: Calibration, dice: np.ndarray) -> None:
    write_json(folder / CALIBRATION, calibration.to_json(), indent=None)
    write_card(folder, about, calibration, dice)


def _chosen(cases: CaseList, about: Description) -> list[Case]:
    """A folder names no split. If the model was trained on it, `train` held these patients back; else all serve."""
    if cases.split_is_ours and not any(print_ in about.trained_on for print_ in _fingerprints(cases, "train")):
        return cases.labelled(None)
    return cases.labelled("calibration")


def _fingerprints(cases: CaseList, split: str) -> Iterator[str]:
    return (read_scan(case.image).fingerprint for case in cases.cases if case.split == split)


def _check_overlap(counts: np.ndarray, about: Description) -> None:
    names = ["background", *about.structure_names]
    for number, dice in enumerate(dice_of(counts), 1):
        if dice < LEAST_DICE:
            found = f" What they call {names[number]} is mostly {names[counts[number].argmax()]} to the model."
            raise InputError(
                f"The labels barely overlap the model's {names[number]} (Dice {dice:.2f})."
                f"{found if counts[number].any() else ''} If they number the structures differently, say how with "
                f"--labels {','.join(f'{name}=VALUE' for name in names[1:])}. "
                "If not, the model does not fit these scans."
            )
