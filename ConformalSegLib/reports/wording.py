"""A result in words. The console, the panel, the report and the DICOM export all say the same."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from ConformalSegLib.anatomy.centiles import NormalRange, weeks_text
from ConformalSegLib.anatomy.checks.flaws import REMARK
from ConformalSegLib.anatomy.normal_ranges import NormalRanges
from ConformalSegLib.conformal.calibration import Basis

if TYPE_CHECKING:
    from ConformalSegLib.result import Findings, Measurement, Result

AGREEMENT = "agreement with your reviewers"
INTERVAL_PROMISE = (
    "The interval holds {reference} value for at least {confidence} of patients like those it was calibrated on."
)
MASK_PROMISE = (
    "For at least {confidence} of such patients, the upper mask misses at most {leniency} of {reference} "
    "segmentation, and the lower mask goes beyond it by at most {leniency}."
)
JOINT_NOTE = "The intervals hold all at once, and so do the masks of all structures in one volume."
CORRECTED_LABELS_NOTE = (
    f"These bounds show {AGREEMENT}, who corrected this model's estimate. They do not bound its true error."
)
EXTERNAL_NOTE = (
    "Another tool made this estimate. The bounds hold only for the tool, version and kind of scan that were "
    "calibrated, and the image's contrast was not checked."
)
DRAFT = (
    "Draft: it began with a reader's clicks, and has no bounds. Check every slice. "
    "For bounds at 90%, calibrate it on 9 of your site's patients."
)
CLICKS_NOTE = (
    "The estimate comes from the reader's clicks, and the bounds include them: they hold for readers who click "
    "as was done for the calibration's patients."
)
SYNTHETIC = "This model is synthetic: it knows generated phantoms only, and says nothing about patients."
DISCLAIMER = "Research software, not a medical device."


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def with_phase(name: str, phase: str | None) -> str:
    return f"{name} {phase}" if phase else name


def verdict(findings: Findings) -> str:
    """Why the scan is not applicable; empty if it is."""
    if findings.applicable:
        return ""
    if findings.is_draft:
        return DRAFT
    return f"Not applicable: this estimate has no guarantee. {' '.join(findings.objections)}"


def without_bounds(findings: Findings) -> str:
    """What stands in the place of an interval."""
    return "draft" if findings.is_draft else "not applicable"


def basis(findings: Findings) -> str:
    """Where the bounds hold, in plain words; empty if there are none."""
    if not findings.applicable:
        return ""
    admission = findings.calibration.admission
    others = [each.acquisition.scanner for each in findings.summaries if admission.is_another_scanner(each.acquisition)]
    another = f" This scan is from a scanner that the calibration never saw ({others[0]})." if others else ""
    if findings.shows_agreement_only:
        where = (
            "are widened for other hospitals" if findings.basis is Basis.OTHER_HOSPITALS else "are for their hospital"
        )
        return f"Only {AGREEMENT}, and no guarantee of the true value: these bounds {where}.{another}"
    if findings.basis is Basis.YOUR_HOSPITAL:
        scanners = f" ({', '.join(admission.scanners)})" if admission.scanners else ""
        return f"Guaranteed at your hospital: these bounds were calibrated on its own patients{scanners}.{another}"
    if findings.basis is Basis.HOME_HOSPITAL:
        return f"These bounds are for the calibration's hospital. At another they may hold far less often.{another}"
    text = "Checked at other hospitals: these bounds are widened by what it took to hold there."
    if unchecked := _without_allowance(findings):
        text += f" No other hospital's labels were at hand for {', '.join(unchecked)}, whose bounds are not widened."
    if findings.home_width_share and findings.home_width_share < 0.9:
        text += (
            " A calibration on your own patients would guarantee them, and may narrow them: at the calibration's "
            f"hospital the intervals are {findings.home_width_share:.0%} as wide."
        )
    return text + another


def _without_allowance(findings: Findings) -> list[str]:
    scores = findings.scores
    assert scores.allowance is not None
    phases = [each.sizes.phase for each in findings.summaries] if scores.phased else [None]
    intervals = [each.title for each in scores.quantities(phases) if scores.allowance.share(each, phases) is None]
    return intervals + [f"the {name} masks" for name in scores.structures if name not in scores.allowance.masks]


def quality(findings: Findings) -> str:
    """Empty beside a refusal, which a score would seem to contradict."""
    if findings.quality is None or not findings.applicable:
        return ""
    return f"Quality score {findings.quality:.2f} of 1."


def bounds_kind(findings: Findings) -> str:
    return AGREEMENT if findings.shows_agreement_only else "interval"


def bounds_name(findings: Findings) -> str:
    """Such as "90% interval"."""
    return f"{percent(findings.confidence)} {bounds_kind(findings)}"


def promise_terms(result: Result) -> dict[str, str]:
    """What fills the gaps in INTERVAL_PROMISE and MASK_PROMISE."""
    if result.shows_agreement_only:
        reference = "your reviewers' corrected"
    else:
        reference = "the phantom's true" if result.model.data.synthetic else "an expert's"
    return {"confidence": percent(result.confidence), "leniency": percent(result.leniency), "reference": reference}


def assessment(result: Result) -> str:
    """The category, with its reason and source; empty without a normal range."""
    if result.normal is None:
        return ""
    if isinstance(result.normal, NormalRanges):
        return _assessment_by_sex_and_age(result, result.normal)
    return _assessment_by_weeks(result, result.normal)


def _assessment_by_sex_and_age(result: Result, normal: NormalRanges) -> str:
    sex = {"F": "female", "M": "male", None: "sex not given"}[normal.sex]
    patient = f"{sex}, {'age not given' if normal.age_years is None else f'aged {int(normal.age_years)}'}"
    titles: dict[str, list[str]] = {"low": [], "high": [], "indeterminate": [], "normal": []}
    for name, each in result.all_final.items():
        if category := result.category_of(name):
            titles[category].append(each.quantity.title)
    found = " ".join(f"{category.capitalize()}: {', '.join(each)}." for category, each in titles.items() if each)
    if not found:
        return f"No normal range in the table applies to these measurements and this patient ({patient})."
    return f"{found} Normal ranges ({patient}): {normal.source}"


def _assessment_by_weeks(result: Result, normal: NormalRange) -> str:
    category, is_readers = str(result.category), result.review is not None and result.review.changed
    place = {"low": "lies below", "normal": "lies within", "high": "lies above", "indeterminate": "crosses a limit of"}
    reason = f"the reader's value {place[category]}" if is_readers else f"the {bounds_name(result)} {place[category]}"
    if not is_readers and (not result.applicable or result.shows_agreement_only):
        reason = "there is no interval to compare with"
    elif result.may_be_larger and category != "high":
        reason = "the estimate reaches the edge of the scan, so the whole volume cannot be compared with"
    return (
        f"{category.capitalize()} for {weeks_text(normal.weeks)} weeks: {reason} the range of "
        f"{normal.low_ml:.5g} to {normal.high_ml:.5g} mL. Source: {normal.source}"
    )


def whose(result: Result) -> str:
    """Whose the final numbers are, and who has signed them."""
    review = result.review
    if review is None:
        return "These are the model's numbers. No reader has reviewed them."
    if review.has_intervals:
        text = (
            "These are the model's outlines on the slices that the reader confirmed. "
            "Their intervals hold if an expert would choose the same slices."
        )
    elif review.changed:
        how = "outlines" if review.redrawn else "choice of slices"
        text = f"These are the reader's numbers, from their own {how}. They have no interval."
    else:
        text = "These are the model's numbers, unchanged."
    return " ".join(filter(None, [text, review.unbounded_because, signature(result)]))


def signature(result: Result) -> str:
    review = result.review
    if review is None or not review.actions.is_signed:
        return "Not signed."
    when = datetime.fromisoformat(str(review.actions.time)).strftime("%Y-%m-%d %H:%M %z")
    deed = "Corrected and signed" if review.status == "corrected" else review.status.capitalize()
    return f"{deed} by {review.actions.reader}, {when}."


def rejection(result: Result) -> str:
    """Empty unless the reader has rejected the study."""
    is_rejected = result.review and result.review.status == "rejected"
    return f"{signature(result)} Do not use these numbers." if is_rejected else ""


def conventions(result: Result) -> list[str]:
    """What a reader must know to compare these numbers with others."""
    model = result.model
    texts = [
        basis(result),
        SYNTHETIC if model.data.synthetic else "",
        model.data.convention,
        CORRECTED_LABELS_NOTE if result.shows_agreement_only else "",
        EXTERNAL_NOTE if model.external_kind else "",
        CLICKS_NOTE if model.takes_clicks and not result.is_draft else "",
        JOINT_NOTE if result.calibration.methods.joint and result.applicable else "",
    ]
    texts += [flaw.text for each in result.summaries for flaw in each.inspection.flaws if flaw.kind == REMARK]
    for masks in result.masks:
        for name, (inwards, outwards) in masks.margins_mm.items():
            title = with_phase(name, masks.prediction.phase)
            texts.append(f"The masks of {title} lie {inwards:.3g} mm inside and {outwards:.3g} mm outside it.")
    if cycle := result.cycle:
        frames = [f"{phase} is frame {n} (chosen by the {cycle.chosen_by[phase]})" for phase, n in cycle.frames.items()]
        texts.append(f"{' and '.join(frames)}. The bounds are about these two frames, not about their choice.")
    texts += dict.fromkeys(measurement.quantity.note for measurement in result.measurements.values())
    if result.body_surface_m2:
        texts.append(f"Indexed to a body surface area of {result.body_surface_m2:.2f} m², by Mosteller's formula.")
    return [text for text in texts if text]


def figure(result: Result, measurement: Measurement, otherwise: str) -> str:
    """Such as "57 %, 90% interval 52 to 63". `otherwise` stands in the place of a missing interval."""
    value, lower, upper = measurement.rounded()
    return f"{value} {measurement.unit_text}, {f'{bounds_name(result)} {lower} to {upper}' if lower else otherwise}"


def summary(result: Result) -> str:
    """A line for each measurement, then all that qualifies them."""
    model, final = ({**each, **result.outputs(each)} for each in (result.measurements, result.final_measurements))
    lines = []
    for name, measurement in model.items():
        text = figure(result, measurement, without_bounds(result))
        if result.review and result.review.has_own_numbers:
            text = f"{figure(result, final[name], 'by the reader')} (the model alone: {text})"
        lines.append(f"{measurement.quantity.title} {text}")
    lines += [whose(result) if result.review else "", assessment(result)]
    return "\n".join(filter(None, [*lines, *result.warnings, *conventions(result)]))
