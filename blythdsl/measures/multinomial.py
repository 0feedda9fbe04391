"""The multinomial family, which is also the law of independent Poisson counts given their sum."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from blythdsl.formula import ONE, Formula, add, apply, compare, lgamma, log
from blythdsl.objects.domains import Domain, compositions, integers, interval
from blythdsl.objects.families import Family, Parameter, Requirement

# Probabilities that were computed add up to 1 only within rounding.
_SUM_ROUNDING = 1e-12


def _log_density(x: Sequence[Formula], n: Formula, p: Sequence[Formula]) -> Formula:
    cells = (count * log(share) - lgamma(count + 1) for count, share in zip(x, p, strict=True))
    return add(lgamma(n + 1), *cells)


def _support(n: Formula, p: Sequence[Formula]) -> Domain:
    return compositions(n, len(p))


def _location_scale(
    x: Sequence[Formula], n: Formula, p: Sequence[Formula]
) -> list[tuple[Formula, Formula]]:
    """Each count but the last is binomial, given the earlier ones."""
    places = []
    for i, own in enumerate(p[:-1]):
        trials, share = n - add(*x[:i]), own / apply("max", add(*p[i:]), 1e-300)
        places.append(
            (trials * share, apply("max", trials * share * (1 - share), 1) ** Fraction(1, 2))
        )
    return places


def _are_shares(n: Formula, p: Sequence[Formula]) -> Formula:
    return compare("le", abs(add(*p) - ONE), _SUM_ROUNDING) * (len(p) > 1)


MULTINOMIAL = Family(
    "Multinomial",
    (Parameter("n", integers(0, float("inf"))), Parameter("p", interval(0, 1, "[]"), ndim=1)),
    _support,
    _log_density,
    help="The counts `x` in each category after `n` independent trials, with the chances `p`.",
    totals_one=True,
    location_scale=_location_scale,
    requires=Requirement(_are_shares, "two or more chances in `p`, which total 1"),
)
"""The multinomial laws, by `n` and `p`."""
