"""From a prediction and a calibration to a result. Cheap and pure NumPy, so that a slider is live."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.masks import bounded
from ConformalSegLib.conformal.quantities import cine_quantities, volume_quantities
from ConformalSegLib.conformal.ranks import each_side, exact, patients_needed
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Masks, Measurement, Result, percent

FEW_FRAMES = 10


def check_support(calibration: Calibration, phases: Sequence[str | None], confidence: float, leniency: float) -> None:
    """Refuse what gives neither intervals nor masks."""
    calibration.leniency_index(leniency)
    patients, needed = calibration.count(phases), patients_needed(exact(confidence))
    if patients < needed:
        kind = " and ".join(filter(None, phases))
        kind = f" with {kind}" if kind else "" if patients == len(calibration.patients) else " with both phases"
        reach = f", which supports up to {math.floor(1000 * patients / (patients + 1)) / 1000}" if patients else ""
        raise InputError(
            f"A confidence of {percent(confidence)} needs {needed} calibration patients{kind}, and this model has "
            f"{patients}{reach}. Lower the confidence, or calibrate on more patients."
        )


def bounds(
    model: Description,
    calibration: Calibration,
    prediction: Prediction | CinePrediction,
    confidence: float,
    leniency: float,
) -> Result:
    cine = prediction if isinstance(prediction, CinePrediction) else None
    scans, names = prediction.volumes, model.structure_names
    if any(scan.model_sha256 != model.sha256 for scan in scans):
        raise InputError(
            f"This prediction was not made by {model.name}, so its calibration does not apply. Predict again."
        )
    phases = [scan.phase for scan in scans]
    check_support(calibration, phases, confidence, leniency)
    level, patients = exact(confidence), calibration.count(phases)

    objections = [text for scan in scans for text in model.domain.objections(scan, names, calibration)]
    cautions = [text for scan in scans for text in (*scan.notes, *model.domain.cautions(scan))]
    if cine and not objections and cine.es.volume_ml[names.index("LV")] >= cine.ed.volume_ml[names.index("LV")]:
        objections.append("Its LV is no smaller at ES than at ED: the two may be swapped.")
    if cine and cine.cycle and len(cine.cycle.classes) < FEW_FRAMES:
        cautions.append(f"The cine has only {len(cine.cycle.classes)} frames, which may miss the true ED and ES.")

    measurements = {}
    for quantity in (cine_quantities if cine else volume_quantities)(names):
        lower, upper = (None, None) if objections else calibration.interval(quantity, scans, level)
        if lower is not None and upper is not None and not math.isfinite(upper - lower):
            lower = upper = None
            cautions.append(f"{quantity.name} has no interval: it was undefined for too many calibration patients.")
        measurements[quantity.name] = Measurement(calibration.estimate(quantity, scans)[0], lower, upper, quantity.unit)
    area_m2 = _body_surface_m2(cine)
    if area_m2:
        measurements |= {f"{name}_index": m.per(area_m2, "m2") for name, m in measurements.items() if m.unit != "%"}

    needed = patients_needed(each_side(level))
    if not objections and patients < needed:
        cautions.append(
            f"No lower or upper mask: at {percent(confidence)} they need {needed} calibration patients, "
            f"and this model has {patients}."
        )
    promised = not objections and patients >= needed
    masks = tuple(_masks(model, scan, calibration if promised else None, level, leniency) for scan in scans)
    return Result(
        model,
        calibration.sha256,
        patients,
        float(confidence),
        float(leniency),
        measurements,
        masks,
        tuple(dict.fromkeys(objections)),
        tuple(dict.fromkeys(cautions)),
        cine.cycle if cine else None,
        area_m2,
    )


def _masks(
    model: Description, scan: Prediction, calibration: Calibration | None, level: Fraction, leniency: float
) -> Masks:
    lower: dict[str, np.ndarray] = {}
    upper: dict[str, np.ndarray] = {}
    if calibration:
        limits = calibration.mask_thresholds(scan.phase, level, leniency)
        for number, (name, odds, *pair) in enumerate(
            zip(model.structure_names, scan.log_odds, *limits, strict=True), 1
        ):
            lower[name], upper[name] = bounded(odds, scan.classes == number, *pair)
    return Masks(scan, model.labels_of(scan.classes), lower, upper)


def _body_surface_m2(cine: CinePrediction | None) -> float | None:
    """Mosteller's formula."""
    return math.sqrt(cine.height_cm * cine.weight_kg / 3600) if cine and cine.height_cm and cine.weight_kg else None
