"""From a prediction and a calibration to a result. Cheap and without torch, so that a slider is live."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, REMEDY, texts
from ConformalSegLib.conformal.applicability import unknown_phase, unusual_sizes
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.ranks import exact, patients_needed
from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.conformal.score_table import Phases, ScoreTable
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.reports.wording import percent
from ConformalSegLib.result import Findings, Masks, Measurement, Normal, Result, Summary


def bounds(
    model: Description,
    calibration: Calibration,
    prediction: Prediction | CinePrediction,
    confidence: float,
    leniency: float,
    normal: Normal | None = None,
    same_site: bool = False,
) -> Result:
    if isinstance(normal, NormalRange):
        require_one_structure(model)
    if any(volume.model_sha256 != model.sha256 for volume in prediction.volumes):
        raise InputError(
            f"This prediction was not made by {model.name}, so its calibration does not apply. Predict again."
        )
    scores, level = calibration.scores, exact(confidence)
    phases = [volume.phase for volume in prediction.volumes]
    require_support(scores, phases, confidence)
    scores.leniency_index(leniency)

    cine = prediction if isinstance(prediction, CinePrediction) else None
    area_m2 = body_surface_m2(cine.height_cm, cine.weight_kg) if cine else None
    summaries = [_summary(model, calibration, volume, level) for volume in prediction.volumes]
    findings = findings_of(model, calibration, summaries, confidence, area_m2, same_site)

    cautions = list(findings.cautions)
    if cine and cine.cycle:
        cautions += model.anatomy.cycle_cautions(cine.cycle.volumes_ml)
    has_masks = findings.applicable and scores.gives_masks(phases, level)
    if findings.applicable and not has_masks:
        needed = patients_needed(level, scores.methods.mask_method.sides)
        cautions.append(
            f"No lower or upper mask: at {percent(confidence)} they need {needed} calibration patients, "
            f"and this model has {findings.calibration_patients}."
        )
    masks = [
        _masks(model, scores, volume, findings.scores.mask_limits(volume.phase, level, leniency) if has_masks else None)
        for volume in prediction.volumes
    ]
    return Result(
        **vars(replace(findings, cautions=tuple(cautions))),
        leniency=float(leniency),
        masks=tuple(masks),
        prediction=prediction,
        normal=normal,
    )


def findings_of(
    model: Description,
    calibration: Calibration,
    summaries: Sequence[Summary],
    confidence: float,
    area_m2: float | None,
    same_site: bool,
) -> Findings:
    """The measurements of one volume, or of a pair."""
    sizes = [summary.sizes for summary in summaries]
    structures, volumes_ml = model.structure_names, np.array([each.volume_ml for each in sizes])
    flaws = model.anatomy.checks.flaws_together(structures, volumes_ml, [each.inspection for each in summaries])
    objections = [*implausible, REMEDY] if (implausible := texts(flaws, OBJECTION)) else []
    objections += model.domain.objections([summary.traits for summary in summaries], calibration)
    if len(sizes) > 1 and not objections:
        objections = model.anatomy.pair_objections(structures, volumes_ml)
    basis = calibration.basis((summary.acquisition for summary in summaries), same_site)
    scores, level = calibration.scores_for(basis), None if objections else exact(confidence)
    measurements = measurements_of(scores, sizes, level, area_m2)
    home_width_share = None
    if level and scores.allowance:
        home_width_share = _width_share(measurements_of(calibration.scores, sizes, level, None), measurements)
    cautions = [*texts(flaws, CAUTION), *(text for summary in summaries for text in summary.cautions)]
    if not objections:
        unbounded = [name for name, measurement in measurements.items() if measurement.lower is None]
        cautions += [
            f"{name} has no interval: it was undefined for too many calibration patients." for name in unbounded
        ]
    return Findings(
        model=model,
        calibration=calibration,
        calibration_patients=calibration.scores.count([each.phase for each in sizes]),
        confidence=float(confidence),
        basis=basis,
        home_width_share=home_width_share,
        measurements=measurements,
        summaries=tuple(summaries),
        objections=tuple(dict.fromkeys(objections)),
        cautions=tuple(dict.fromkeys(cautions)),
        body_surface_m2=area_m2,
    )


def require_support(scores: ScoreTable, phases: Phases, confidence: float) -> None:
    """Refuse a confidence at which there are no intervals. A draft that is not yet calibrated promises none."""
    if scores.gives_intervals(phases, exact(confidence)) or not scores.patients:
        return
    patients, highest = scores.count(phases), scores.highest_percent(phases)
    needed = patients_needed(exact(confidence), scores.methods.interval_method.sides)
    kind = ""
    if any(phases):
        kind = f" with {' and '.join(map(str, phases))}"
    elif patients < len(scores.patients):
        kind = " with both phases"
    reach = f", which supports up to {highest / 100}" if highest else ""
    raise InputError(
        f"A confidence of {percent(confidence)} needs {needed} calibration patients{kind}, and this model has "
        f"{patients}{reach}. Lower the confidence, or calibrate on more patients."
    )


def require_one_structure(model: Description) -> None:
    if len(model.structures) > 1:
        raise InputError(f"A centile table is for one volume, but {model.name} has {len(model.structures)} structures.")


def body_surface_m2(height_cm: float | None, weight_kg: float | None) -> float | None:
    """Mosteller's formula."""
    return math.sqrt(height_cm * weight_kg / 3600) if height_cm and weight_kg else None


def _summary(model: Description, calibration: Calibration, volume: Prediction, level: Fraction) -> Summary:
    domain = model.domain
    return Summary(
        volume.grid,
        calibration.scores.sizes(volume, level),
        quality=volume.quality,
        outlier_score=domain.outlier_score(volume),
        acquisition=volume.acquisition,
        inspection=volume.inspection,
        cautions=(
            *volume.notes,
            *domain.cautions(volume),
            *unusual_sizes(volume, calibration),
            *unknown_phase(volume, calibration),
        ),
    )


def measurements_of(
    scores: ScoreTable, sizes: Sequence[Sizes], level: Fraction | None, area_m2: float | None
) -> dict[str, Measurement]:
    """Without a level there are no intervals."""
    volumes_ml, measurements = np.array([each.volume_ml for each in sizes]), []
    for quantity in scores.quantities([each.phase for each in sizes]):
        lower, upper = scores.interval(quantity, sizes, level) if level else (math.nan, math.nan)
        ends = (lower, upper) if math.isfinite(upper - lower) else (None, None)
        measurements.append(Measurement(quantity.value(volumes_ml), ends[0], ends[1], quantity))
    if area_m2:
        measurements += [each.indexed(area_m2) for each in measurements if each.quantity.follows_body_size]
    return {each.quantity.name: each for each in measurements}


def _width_share(narrow: Mapping[str, Measurement], wide: Mapping[str, Measurement]) -> float | None:
    """The median over the measurements."""
    shares = [each.width / wide[name].width for name, each in narrow.items() if wide[name].width > 0]
    return float(np.median(shares)) if shares else None


def _masks(model: Description, scores: ScoreTable, volume: Prediction, limits: np.ndarray | None) -> Masks:
    """Without limits [structure, side] there is only the estimate."""
    lower, upper, margins_mm = {}, {}, {}
    if limits is not None:
        names = model.structure_names
        for name, both in zip(names, scores.methods.mask_method.masks(volume, limits), strict=True):
            lower[name], upper[name] = both
        if model.external_kind == "labels":
            margins_mm = {name: tuple(both) for name, both in zip(names, limits.clip(0).tolist(), strict=True)}
    return Masks(volume, model.labels_of(volume.classes), lower, upper, margins_mm)
