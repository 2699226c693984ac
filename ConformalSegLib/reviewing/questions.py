"""Is a measurement below a threshold? A one-sided answer, with its confidence."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from ConformalSegLib.conformal.one_sided import one_sided_bounds
from ConformalSegLib.conformal.ranks import exact, highest_percent
from ConformalSegLib.errors import choose
from ConformalSegLib.reports.wording import percent
from ConformalSegLib.result import Measurement, Result
from ConformalSegLib.reviewing.evidence import Evidence, evidence_of
from ConformalSegLib.reviewing.review import Question

HIGHEST_PERCENT_ELSEWHERE = 95  # the allowance for other hospitals was checked up to here


@dataclass(frozen=True)
class Answer:
    """To the question whether a measurement is below a threshold.

    Attributes:
        verdict: "yes", "no" or "undecided".
        confidence: The highest at which a yes or a no holds. None if it is undecided, or the reader's own.
        text: The question and its answer, in words.
    """

    verdict: str
    confidence: float | None
    text: str


def answer(result: Result, question: Question | None = None) -> Answer | None:
    """Answer from the final numbers: the question that is given, or else the review's, if it has one.

    A wrong yes, and likewise a wrong no, is given to at most 1 - confidence of patients like the calibration's.

    Raises:
        InputError: If the result has no such measurement.

    Example:
        print(answer(result, Question("fluid_volume", 300)).text)
    """
    question = question or (result.review.actions.question if result.review else None)
    if question is None:
        return None
    final = choose(result.final_measurements, question.measurement, "measurement")
    unit, evidence = final.unit_text, evidence_of(result, result.review)
    asked = f"Is {final.quantity.title} below {question.threshold:g} {unit}?"
    cut_short = Answer("undecided", None, f"{asked} Undecided: the estimate reaches the edge of the scan.")
    if result.review and result.review.changed and final.lower is None and not math.isnan(final.value):
        verdict = _verdict(replace(final, lower=final.value, upper=final.value), question)
        if verdict == "yes" and result.may_be_larger:
            return cut_short
        return Answer(verdict, None, f"{asked} {verdict.capitalize()}, by the reader's own value, which has no bounds.")
    if evidence is None or final.lower is None:
        return Answer("undecided", None, f"{asked} Undecided: there are no bounds on its true value.")

    bounded = _bounded(result, evidence, final, exact(result.confidence))
    verdict = _verdict(bounded, question)
    if verdict == "undecided":
        _, lower, upper = bounded.rounded()
        bounds = f"it could be as low as {lower}, or as high as {upper} {unit}"
        return Answer(verdict, None, f"{asked} Undecided at {percent(result.confidence)} confidence: {bounds}.")
    if verdict == "yes" and result.may_be_larger:
        return cut_short
    confidence = result.confidence
    for level in _higher_levels(result, evidence):
        if _verdict(_bounded(result, evidence, final, level), question) == verdict:
            confidence = float(level)
    return Answer(
        verdict, confidence, f"{asked} {verdict.capitalize()}, with {percent(confidence)} confidence (one-sided)."
    )


def _bounded(result: Result, evidence: Evidence, final: Measurement, level: Fraction) -> Measurement:
    """With its two one-sided bounds in the place of its interval's ends."""
    quantity = result.measurements[replace(final.quantity, is_indexed=False).name].quantity
    divisor = result.body_surface_m2 if final.quantity.is_indexed and result.body_surface_m2 else 1
    lower, upper = one_sided_bounds(evidence.scores, quantity, evidence.sizes, level)
    return replace(final, lower=lower / divisor, upper=upper / divisor)


def _verdict(bounded: Measurement, question: Question) -> str:
    if bounded.upper is not None and bounded.upper < question.threshold:
        return "yes"
    return "no" if bounded.lower is not None and bounded.lower >= question.threshold else "undecided"


def _higher_levels(result: Result, evidence: Evidence) -> list[Fraction]:
    """The whole percentages above the result's own that the calibration supports."""
    highest = highest_percent(evidence.scores.count(evidence.phases))
    if evidence.scores.allowance:
        highest = min(highest, HIGHEST_PERCENT_ELSEWHERE)
    return [Fraction(each, 100) for each in range(math.floor(100 * exact(result.confidence)) + 1, highest + 1)]
