"""The beta law on [0, 1]. Its mean is a / (a + b)."""

from functools import partial
from typing import Any

import numpy as np
import scipy

from blythdsl.formula import ONE, Formula, Operand, add, exp, lgamma, log, log1p
from blythdsl.formula.special import Tails, beta_tails
from blythdsl.numerics import log_binomial
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Parameter, Reduction, Stable
from blythdsl.objects.numbers import Floats
from blythdsl_families._shared import PROBABILITY, Sample, by_one, root
from blythdsl_families.gamma import GAMMA


def log_density(x: Formula, a: Formula, b: Formula) -> Formula:
    return (a - 1) * log(x) + (b - 1) * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b)


def location_scale(a: Formula, b: Formula) -> tuple[Operand, Operand]:
    return a / (a + b), root(a * b / (a + b + 1)) / (a + b)


def stable_log_density(x: Floats, a: Floats, b: Floats) -> Any:
    inside = log_binomial(a, b, x, 1 - x) + np.log(a * (b / (a + b))) - np.log(x) - np.log1p(-x)
    powers = scipy.special.xlogy(a - 1, x) + scipy.special.xlog1py(b - 1, -x)
    # At an end the density is 0 or infinite, unless one parameter is 1: then it is the other.
    return np.where((x == 0) | (x == 1), powers + np.log(a * b), inside)


def tails(t: Formula, a: Formula, b: Formula) -> Tails:
    return beta_tails(t, a, b)


def inverse_cdf(level: Floats, a: Floats, b: Floats) -> Any:
    return scipy.special.betaincinv(a, b, level)


def mirrored(a: Formula, b: Formula) -> dict[str, Formula]:
    return {"a": b, "b": a}


def sufficient(sample: Sample, a: Formula, b: Formula) -> Reduction | None:
    """If b is 1, minus the logarithm of a draw is exponential."""
    if b is not ONE:
        return None
    n, logs = len(sample), -add(*map(log, sample))
    return by_one("sum of minus logs", logs, GAMMA(shape=n, rate=a), partial(_typical, n), n)


def _typical(n: int, logs: Formula) -> Formula:
    return exp(-logs / n)


BETA = Family(
    "Beta",
    (Parameter("a", POSITIVE), Parameter("b", POSITIVE)),
    PROBABILITY,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    stable=Stable(stable_log_density, grows_with=("a", "b")),
    tails=tails,
    inverse_cdf=inverse_cdf,
    mirrored=mirrored,
    sufficient=sufficient,
)
