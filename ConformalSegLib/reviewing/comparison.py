"""The change from one study of a patient to the next, with an interval."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.basics.digits import decimals_for, rounded
from ConformalSegLib.conformal.ranks import exact, patients_needed
from ConformalSegLib.errors import InputError
from ConformalSegLib.reports import wording
from ConformalSegLib.result import Findings, Measurement, Result
from ConformalSegLib.reviewing.evidence import Evidence, evidence_of
from ConformalSegLib.reviewing.review import Reviewed

PROMISE = (
    "Each interval holds the change that an expert would measure for at least {confidence} of patients like the "
    "calibration's. It covers the error of outlining, and not that of scanning again."
)


@dataclass(frozen=True)
class Change:
    """One measurement, later minus earlier. `lower` and `upper` are None if there is no interval."""

    earlier: Measurement
    later: Measurement
    lower: float | None
    upper: float | None

    @property
    def value(self) -> float:
        return self.later.value - self.earlier.value

    @property
    def unit_text(self) -> str:
        return self.later.unit_text.replace("%", "points")

    @property
    def exceeds_error(self) -> bool | None:
        """Whether the interval leaves out zero."""
        return None if self.lower is None or self.upper is None else not self.lower <= 0 <= self.upper

    @property
    def verdict(self) -> str:
        if self.exceeds_error:
            return f"{'a rise' if self.value > 0 else 'a fall'} beyond the measurement's error"
        return "no interval" if self.exceeds_error is None else "within the measurement's error"

    def rounded(self) -> tuple[str, str, str]:
        """Value, lower and upper with their signs, and with the digits of the measurement itself."""
        decimals = decimals_for(min(abs(self.earlier.value), abs(self.later.value)))
        return rounded(self.value, self.lower, self.upper, decimals, sign="+")


@dataclass(frozen=True)
class Comparison:
    """What `compare` gives. Printing it gives a summary in words.

    Attributes:
        changes: By the measurements' names.
        warnings: Why there are no intervals, and what else qualifies the changes.
        notes: Whose each study's numbers are, and what the intervals promise.
    """

    changes: Mapping[str, Change]
    confidence: float
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = []
        for change in self.changes.values():
            value, lower, upper = change.rounded()
            interval = f"{wording.percent(self.confidence)} interval {lower} to {upper}, " if lower else ""
            both = f"{change.earlier.rounded()[0]} to {change.later.rounded()[0]} {change.later.unit_text}"
            lines.append(
                f"{change.later.quantity.title} {both}: {value} {change.unit_text}, {interval}{change.verdict}"
            )
        return "\n".join([*lines, *self.warnings, *self.notes])


def compare(earlier: Findings, later: Findings, confidence: float | None = None) -> Comparison:
    """Compare the final numbers of two studies of one patient.

    Each study's interval gets half of the error rate, so the change's holds however their errors are related.

    Args:
        earlier, later: Results, with or without a review.
        confidence: By default, the later result's.

    Raises:
        InputError: If they measure different things, or if one was rejected.
    """
    confidence = later.confidence if confidence is None else confidence
    studies = {"earlier": earlier, "later": later}
    _require_comparable(studies)
    each_level, evidence, warnings = (1 + exact(confidence)) / 2, [], []
    for which, study in studies.items():
        found = evidence_of(study, _review_of(study))
        if reason := _unbounded_because(study, found, each_level):
            warnings.append(f"The change has no interval, because the {which} study {reason}")
        elif found:
            evidence.append(found)
        warnings += [f"The {which} study: {text}" for text in study.cautions]
    if earlier.model.sha256 != later.model.sha256:
        warnings.append("Two different models made these results. Their experts may draw differently.")

    changes, before, after = {}, earlier.final_measurements, later.final_measurements
    for name, measurement in after.items():
        if name in before and not measurement.quantity.is_indexed:
            ends = (math.nan, math.nan)
            if len(evidence) == len(studies):
                ends = change_interval(evidence, (before[name].quantity, measurement.quantity), each_level)
            lower, upper = ends if math.isfinite(ends[1] - ends[0]) else (None, None)
            changes[name] = Change(before[name], measurement, lower, upper)
    notes = [
        f"The {which} study: {wording.whose(study)}" for which, study in studies.items() if isinstance(study, Result)
    ]
    if len(evidence) == len(studies):
        bases = {study.basis: wording.basis(study) for study in studies.values()}
        notes += [PROMISE.format(confidence=wording.percent(confidence)), *bases.values()]
    notes += [wording.SYNTHETIC] if later.model.data.synthetic else []
    return Comparison(changes, float(confidence), tuple(warnings), tuple(dict.fromkeys(notes)))


def change_interval(
    studies: list[Evidence], quantities: tuple[Quantity, Quantity], each_level: Fraction
) -> tuple[float, float]:
    """The least and the greatest change that the two studies' intervals allow."""
    before, after = (
        study.scores.scaled.interval(quantity, study.sizes, each_level)
        for study, quantity in zip(studies, quantities, strict=True)
    )
    return after[0] - before[1], after[1] - before[0]


def _review_of(study: Findings) -> Reviewed | None:
    return study.review if isinstance(study, Result) else None


def _require_comparable(studies: Mapping[str, Findings]) -> None:
    for which, study in studies.items():
        if (review := _review_of(study)) and review.status == "rejected":
            raise InputError(f"The {which} study was rejected by {review.actions.reader}, so it has no numbers.")
    earlier, later = studies.values()
    if not earlier.measurements.keys() & later.measurements.keys():
        firsts = " and ".join(next(iter(study.measurements)) for study in studies.values())
        raise InputError(f"The two results measure different things, such as {firsts}. Compare two of one kind.")
    phases = [[summary.sizes.phase for summary in study.summaries] for study in studies.values()]
    if phases[0] != phases[1] and all(phases[0] + phases[1]):
        raise InputError(f"The two results are of {phases[0][0]} and of {phases[1][0]}. Compare two of one phase.")


def _unbounded_because(study: Findings, evidence: Evidence | None, each_level: Fraction) -> str:
    if not study.applicable:
        return f"has none. {wording.verdict(study)}"
    if study.shows_agreement_only:
        return f"has bounds that show only {wording.AGREEMENT}."
    if evidence is None:
        return "has the reader's own numbers."
    if not evidence.scores.scaled.gives_intervals(evidence.phases, each_level):
        return (
            f"rests on {study.calibration_patients} calibration patients, and a change at this confidence needs "
            f"{patients_needed(each_level)}. Lower the confidence, or calibrate on more patients."
        )
    return ""
