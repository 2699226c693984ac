"""What further bounds on a result's final numbers can rest on."""

from dataclasses import dataclass

from ConformalSegLib.conformal.records import Sizes
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.result import Findings
from ConformalSegLib.reviewing.review import Reviewed


@dataclass(frozen=True)
class Evidence:
    """A study's sizes, with the calibration patients who were scored in the same way."""

    scores: ScoreTable
    sizes: tuple[Sizes, ...]

    @property
    def phases(self) -> list[str | None]:
        return [each.phase for each in self.sizes]


def evidence_of(findings: Findings, review: Reviewed | None) -> Evidence | None:
    """None where the final numbers have no interval, or one that shows mere agreement."""
    if not findings.applicable or findings.shows_agreement_only:
        return None
    if review and review.has_intervals and findings.scores.held:
        return Evidence(findings.scores.held, review.sizes)
    if review and review.changed:
        return None
    return Evidence(findings.scores, tuple(summary.sizes for summary in findings.summaries))
