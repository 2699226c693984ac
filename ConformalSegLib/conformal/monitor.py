"""Whether a calibration covers new patients less often than chance explains."""

import math
from fractions import Fraction

from ConformalSegLib.conformal.ranks import conformal_rank

FALSE_ALARMS = 0.05  # over all statements, however often they are looked at


def falls_short(covered: int, patients: int, calibrated_on: int, confidence: Fraction, statements: int) -> bool:
    """A calibration's true coverage is one draw from Beta(k, n + 1 - k), so the count is beta-binomial.

    Against that stands a coverage anywhere below the promise. The ratio of the two likelihoods is a
    martingale, so by Ville's inequality it ever reaches 1 / a with a chance of at most a.
    """
    from scipy.special import betainc, betaln

    missed, rank, promise = patients - covered, conformal_rank(calibrated_on, confidence), float(confidence)
    as_promised = betaln(rank + covered, calibrated_on + 1 - rank + missed) - betaln(rank, calibrated_on + 1 - rank)
    below = betainc(covered + 1, missed + 1, promise) / promise
    return bool(
        below > 0
        and betaln(covered + 1, missed + 1) + math.log(below) - as_promised >= math.log(statements / FALSE_ALARMS)
    )
