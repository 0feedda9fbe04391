"""Counts given their total, where a formula is a polynomial in them but for that total.

Independent Poisson counts with the means m are multinomial given their sum S, with the chances
p = m / sum(m). The mean of a product of falling powers of the counts is then the falling power of S
of the whole degree, times the same product of plain powers of p.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.formula import ONE, Formula, add, apply, lgamma, multiply, var
from blythdsl.measures import MULTINOMIAL
from blythdsl.objects.domains import integers
from blythdsl.objects.families import Law, VectorLaw
from blythdsl.objects.measures import Measure
from blythdsl_risks.analysis.factors import Factor
from blythdsl_risks.analysis.invariants import names_of, with_statistic
from blythdsl_risks.analysis.observations import Block

TOTAL = "counts given their total"
_HIGHEST_POWER = 6
_COUNT = var("a count")


def poisson_mean(law: Measure) -> Formula | None:
    """The mean, if the formula proves the law Poisson: m^x / x! times what makes it total 1."""
    if not isinstance(law, Law) or law.support != integers(0, math.inf):
        return None
    algebra = Algebra()
    powers = algebra.powers(law.log_density(_COUNT) + lgamma(_COUNT + 1), _COUNT)
    if powers is None or powers.keys() != {0, 1}:
        return None
    return algebra.simplified(-powers[Fraction(0)])


def sum_of_means(block: Block) -> tuple[list[Formula], Formula] | None:
    """For several independent Poisson counts, their means and the sum of those."""
    known = {part: poisson_mean(part) for part in dict.fromkeys(block.parts)}
    means = [mean for part in block.parts if (mean := known[part])]
    return (means, add(*means)) if len(means) == len(block.coordinates) > 1 else None


def given_total(formula: Formula, block: Block) -> tuple[Formula, list[Factor]] | None:
    """The formula's mean given the block's total, and the law of that total if it is not fixed."""
    law, counts = block.measure, block.coordinates
    if isinstance(law, VectorLaw) and law.belongs_to(MULTINOMIAL):
        total, *shares = law.parameters.values()
        mean = _mean_given(
            with_statistic(formula, counts, add(*counts), total) or formula, counts, total, shares
        )
        return (mean, []) if mean else None
    first, total = block.parts[0], var(f"the sum of {block.name}")
    poisson = sum_of_means(block) if len(counts) > 2 else None
    if not (poisson and isinstance(first, Law)) or not names_of(counts) <= formula.variables:
        return None
    (name, own), *others = first.parameters.items()
    rest = with_statistic(formula, counts, add(*counts), total)
    if (
        others
        or not rest
        or total.value not in rest.variables
        or not Algebra().is_zero(own - poisson[0][0])
    ):
        return None
    means, whole = poisson
    mean = _mean_given(rest, counts, total, [each / apply("max", whole, 1e-300) for each in means])
    return (mean, [Factor.of(first.family(**{name: whole}), [total])]) if mean else None


def _mean_given(
    formula: Formula, counts: Sequence[Formula], total: Formula, shares: Sequence[Formula]
) -> Formula | None:
    names, share_of = names_of(counts), dict(zip(counts, shares, strict=True))
    algebra, terms = Algebra(over=names), []
    try:
        monomials = algebra.collect(formula, names)
    except TooLarge:
        return None
    for monomial, coefficient in monomials.items():
        powers = {algebra.atoms[atom]: k for atom, k in monomial}
        if not all(x in share_of and k in range(_HIGHEST_POWER + 1) for x, k in powers.items()):
            return None
        moment = []
        for orders in itertools.product(*(range(1, int(k) + 1) for k in powers.values())):
            pairs = zip(powers.items(), orders, strict=True)
            own = (_partitions(int(k), j) * share_of[x] ** j for (x, k), j in pairs)
            moment.append(multiply(ONE, *own, *(total - i for i in range(sum(orders)))))
        terms.append(algebra.formula(coefficient) * add(*moment))
    return add(*terms)


def _partitions(items: int, groups: int) -> int:
    """Stirling's number of the second kind, which turns a power into falling powers."""
    signed = ((-1) ** i * math.comb(groups, i) * (groups - i) ** items for i in range(groups + 1))
    return int(sum(signed) // math.factorial(groups))
