"""The Dirichlet law of a list of probabilities `x`. Their means are proportional to `alpha`."""

from collections.abc import Sequence

from blythdsl.formula import ONE, Formula, Operand, add, const, log
from blythdsl.formula.special import exact_sum, log_gamma_ratio
from blythdsl.objects.domains import POSITIVE, Domain, simplex
from blythdsl.objects.families import Family, Law, Parameter, Requirement
from blythdsl_families import beta

Vector = Sequence[Formula]


def log_density(x: Vector, alpha: Vector) -> Formula:
    factors = ((a - 1) * log(p) for p, a in zip(x, alpha, strict=True))
    return add(log_gamma_ratio([exact_sum(*alpha)], alpha), *factors)


def support(alpha: Vector) -> Domain:
    return simplex(len(alpha))


def has_two(alpha: Vector) -> Formula:
    return const(len(alpha) >= 2)


def location_scale(x: Vector, alpha: Vector) -> list[tuple[Operand, Operand]]:
    """Each coordinate but the last is a beta share of what the earlier ones leave."""
    places: list[tuple[Operand, Operand]] = []
    for i in range(len(alpha) - 1):
        left = 1 - add(*x[:i])
        location, scale = beta.location_scale(alpha[i], add(*alpha[i + 1 :]))
        places.append((left * location, left * scale))
    return places


def representation(draws: Vector, used: Sequence[int], alpha: Vector) -> tuple[list[Law], Vector]:
    """The coordinates in use are pieces broken off a stick, at independent beta shares.

    The others stay in one piece, so that they add no dimensions to an integral.
    """
    rest, left, pieces, laws = dict(enumerate(alpha)), ONE, {}, []
    for i, share in zip(used[: len(alpha) - 1], draws, strict=False):
        laws.append(beta.BETA(a=rest.pop(i), b=add(*rest.values())))
        pieces[i], left = left * share, left * (1 - share)
    return laws, [pieces.get(i, left) for i in range(len(alpha))]


DIRICHLET = Family(
    "Dirichlet",
    (Parameter("alpha", POSITIVE, ndim=1),),
    support,
    log_density,
    help=__doc__,
    totals_one=True,
    requires=Requirement(has_two, "at least two numbers in `alpha`"),
    location_scale=location_scale,
    representation=representation,
)
