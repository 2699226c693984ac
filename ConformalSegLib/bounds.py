"""From a prediction and a calibration to a result. Cheap and without torch, so that a slider is live."""

import math
from collections.abc import Sequence
from fractions import Fraction

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.geometry import geometry_of
from ConformalSegLib.conformal.masks import MASK_METHODS, bounded
from ConformalSegLib.conformal.quantities import quantities_of
from ConformalSegLib.conformal.ranks import exact, patients_needed
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Masks, Measurement, Result, percent

FEW_FRAMES = 10


def check_support(calibration: Calibration, phases: Sequence[str | None], confidence: float, leniency: float) -> None:
    """Refuse what gives neither intervals nor masks."""
    calibration.leniency_index(leniency)
    if not calibration.gives_intervals(phases, exact(confidence)):
        patients, highest = calibration.count(phases), calibration.highest_percent(phases)
        needed = patients_needed(exact(confidence), calibration.methods.interval_sides)
        kind = " and ".join(filter(None, phases))
        kind = f" with {kind}" if kind else "" if patients == len(calibration.patients) else " with both phases"
        reach = f", which supports up to {highest / 100}" if highest else ""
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
    normal: NormalRange | None = None,
) -> Result:
    if normal:
        require_one_structure(model)
    cine = prediction if isinstance(prediction, CinePrediction) else None
    scans, names, domain = prediction.volumes, model.structure_names, model.domain
    if any(scan.model_sha256 != model.sha256 for scan in scans):
        raise InputError(
            f"This prediction was not made by {model.name}, so its calibration does not apply. Predict again."
        )
    phases = [scan.phase for scan in scans]
    check_support(calibration, phases, confidence, leniency)
    level, patients = exact(confidence), calibration.count(phases)
    sizes = [calibration.sizes(scan, level) for scan in scans]

    objections = [
        text
        for scan in scans
        for text in domain.objections(
            geometry_of(scan.grid), scan.volume_ml, domain.outlier_score(scan), names, calibration
        )
    ] or pair_objections(sizes, names)
    cautions = [text for scan in scans for text in (*scan.notes, *domain.cautions(scan))]
    if cine and cine.cycle and len(cine.cycle.classes) < FEW_FRAMES:
        cautions.append(f"The cine has only {len(cine.cycle.classes)} frames, which may miss the true ED and ES.")

    area_m2 = body_surface_m2(cine.height_cm, cine.weight_kg) if cine else None
    measurements = measure(calibration, names, sizes, None if objections else level, area_m2)
    needed = patients_needed(level, calibration.methods.mask_sides)
    if not objections:
        unbounded = (name for name, each in measurements.items() if each.lower is None)
        cautions += [
            f"{name} has no interval: it was undefined for too many calibration patients." for name in unbounded
        ]
        if patients < needed:
            cautions.append(
                f"No lower or upper mask: at {percent(confidence)} they need {needed} calibration patients, "
                f"and this model has {patients}."
            )
    promised = not objections and patients >= needed
    return Result(
        model,
        calibration,
        patients,
        float(confidence),
        float(leniency),
        measurements,
        tuple(
            _masks(model, *each, calibration if promised else None, level, leniency)
            for each in zip(scans, sizes, strict=True)
        ),
        tuple(dict.fromkeys(objections)),
        tuple(dict.fromkeys(cautions)),
        cine.cycle if cine else None,
        area_m2,
        normal,
    )


def require_one_structure(model: Description) -> None:
    if len(model.structures) > 1:
        raise InputError(f"A centile table is for one volume, but {model.name} has {len(model.structures)} structures.")


def pair_objections(sizes: Sequence[Sizes], structures: list[str]) -> list[str]:
    if len(sizes) == 2 and (sizes[1].volume_ml >= sizes[0].volume_ml)[structures.index("LV")]:
        return ["Its LV is no smaller at ES than at ED: the two may be swapped."]
    return []


def measure(
    calibration: Calibration,
    structures: list[str],
    sizes: Sequence[Sizes],
    level: Fraction | None,
    area_m2: float | None,
) -> dict[str, Measurement]:
    """Of one volume, or of ED and ES. Without a level there are no bounds."""
    measurements = {}
    for quantity in quantities_of(structures, len(sizes)):
        lower, upper = calibration.interval(quantity, sizes, level) if level else (math.nan, math.nan)
        ends = (lower, upper) if math.isfinite(upper - lower) else (None, None)
        measurements[quantity.name] = Measurement(
            calibration.estimate(quantity, sizes)[0], ends[0], ends[1], quantity.unit
        )
    if area_m2:
        measurements |= {f"{name}_index": m.per(area_m2, "m2") for name, m in measurements.items() if m.unit != "%"}
    return measurements


def body_surface_m2(height_cm: float | None, weight_kg: float | None) -> float | None:
    """Mosteller's formula."""
    return math.sqrt(height_cm * weight_kg / 3600) if height_cm and weight_kg else None


def _masks(
    model: Description,
    scan: Prediction,
    sizes: Sizes,
    calibration: Calibration | None,
    level: Fraction,
    leniency: float,
) -> Masks:
    lower, upper, margins_mm = {}, {}, {}
    if calibration:
        voxel_scores = MASK_METHODS[calibration.methods.masks].voxel_scores(scan)
        limits = calibration.mask_thresholds(scan.phase, level, leniency)
        for number, (name, scores, (inner, outer)) in enumerate(
            zip(model.structure_names, voxel_scores, limits, strict=True), 1
        ):
            lower[name], upper[name] = bounded(scores, scan.classes == number, inner, outer)
            if model.external_kind == "labels":
                margins_mm[name] = max(float(inner), 0.0), max(float(outer), 0.0)
    return Masks(scan, sizes, model.labels_of(scan.classes), lower, upper, margins_mm)
