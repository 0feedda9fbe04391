"""Integrating parameters out of a density in closed form, where its kernel is a standard one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from blythdsl.analysis import Algebra, Box, TooLarge, coefficients
from blythdsl.analysis.intervals import enclose
from blythdsl.analysis.proofs import LINE
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    apply,
    compare,
    const,
    log,
    multiply,
    substitute,
    transform,
    var,
    walk,
    where,
)
from blythdsl.formula.special import (
    log_beta,
    student_tails,
)
from blythdsl.integration.conditionals import HIGHEST_MOMENT, Conditional, Moment, conditional
from blythdsl.integration.splitting import pieces_of, summands
from blythdsl.objects.boxes import Product
from blythdsl.objects.domains import REAL, Domain, Finite, Interval
from blythdsl.objects.measures import Component

_MOST_PARAMETERS = 500
_MOST_TIED = 2


@dataclass(frozen=True)
class Kernel:
    """The integrals of exp(`log_density`) times each of `means`, over `domains`.

    What has been integrated out so far is right only where `proper` holds. An odd moment of a
    normal parameter cancels its spread, so it exists only if the `spreads` have finite means too:
    a Cauchy law is a mixture of normal ones.
    """

    domains: tuple[tuple[Formula, Domain], ...]
    log_density: Formula
    means: tuple[Formula, ...]
    proper: Formula = ONE
    spreads: tuple[Formula, ...] = ()

    def component(self, original: Component, gate: Formula = ONE) -> Component:
        """What is left of a component, with the landmarks that still apply."""
        left = dict(self.domains)
        gone = {x.value for x, _ in original.domains if x not in left}
        marks = tuple(
            mark
            for mark in original.landmarks
            if mark.coordinate in left
            and gone.isdisjoint(mark.location.variables | mark.scale.variables)
        )
        # Not folded: a constant density may be below any float.
        density = Formula("exp", (where(self.proper, self.log_density, math.nan),))
        return Component(self.domains, gate * density, marks)

    def eliminated(self, box: Box, keep: Sequence[Formula] = ()) -> Kernel:
        """With as many parameters integrated out as have a closed form.

        Those tied to the fewest others go first, so that groups go before their hyperparameters;
        and then whole lines, and the last of a simplex.
        """
        if len(self.domains) > _MOST_PARAMETERS:
            return self
        kernel = _without_rests(self, keep)
        names = {t.value for t, _ in kernel.domains}
        ties: dict[str, set[str]] = {name: set() for name in names}
        for term in summands(kernel.log_density, names):
            for name in term.variables & names:
                ties[name] |= term.variables & names

        def rank(pair: tuple[Formula, Domain]) -> tuple[int, int, bool]:
            t, domain = pair
            return -len(domain.variables & names), len(ties[t.value]), box[t.value] != LINE

        staying: set[str] = set()
        for t, domain in sorted(kernel.domains, key=rank):
            # Groups that stay are independent given their hyperparameter, and tied without it.
            is_needed = t in keep or len(ties[t.value] & staying) > _MOST_TIED
            try:
                smaller = None if is_needed else _without(kernel, t, domain, box)
            except TooLarge:
                smaller = None
            kernel, staying = (smaller, staying) if smaller else (kernel, staying | t.variables)
        if len(kernel.domains) == 1 and kernel.domains[0][0] not in keep:
            with suppress(TooLarge):
                return _student_chances(kernel, box) or kernel
        return kernel

    @staticmethod
    def marginal(
        part: Component, keep: Sequence[Formula], box: Box | None = None
    ) -> Component | None:
        """The measure of the coordinates to `keep`, if the others integrate out in closed form.

        `box` has the ranges of any further variables.
        """
        kernel, gate = reduced_kernel(part, (), keep, box)
        return kernel.component(part, gate) if len(kernel.domains) == len(keep) else None


def log_of_positive(density: Formula) -> Formula:
    """The logarithm of a density, in parts. With no `abs` and no gates, algebra can cancel it."""
    if density.op == "exp":
        return density.args[0]
    return add(*map(log_of_positive, density.args)) if density.op == "mul" else log(density)


class _Average(NamedTuple):
    """A mean over one parameter, what must be positive for it to exist, and the spreads in it."""

    mean: Formula
    needs: Sequence[Formula] = ()
    spreads: Sequence[Formula] = ()


def _is_a_tilt(node: Formula, t: Formula) -> bool:
    """An exponential; or a power so high that, multiplied out, its terms would cancel."""
    is_high = node.op == "pow" and (node.args[1].exact_number or 0) > HIGHEST_MOMENT
    return (node.op == "exp" or is_high) and node.depends_on(t)


def _tilted(term: Formula, t: Formula, law: Conditional, algebra: Algebra) -> Moment | None:
    """The mean of a product that is like a likelihood of further data."""
    factors = term.args if term.op == "mul" else (term,)
    own = [each for each in factors if each.depends_on(t)]
    if not (law.tilted and any(_is_a_tilt(node, t) for node in walk(*own))):
        return None
    logs = []
    for each in own:
        base, power = each.args if each.op == "pow" else (each, ONE)
        if base.op == "exp":
            logs.append(power * base.args[0])
        elif not law.sd and any(algebra.ratio(base, b) == 1 for b in law.bases):
            logs.append(power * log(base))
        else:
            return None
    found = law.tilted(add(*logs))
    return found and (multiply(found[0], *(f for f in factors if f not in own)), found[1])


def _averaged(formula: Formula, t: Formula, law: Conditional, algebra: Algebra) -> _Average | None:
    if t.value not in formula.variables:
        return _Average(formula)
    terms: list[Formula] = []
    needs: list[Formula] = []
    spreads: list[Formula] = []
    if any(_is_a_tilt(node, t) for node in walk(formula)):
        plain = []
        for term in summands(formula, t.variables):
            if tilted := _tilted(term, t, law, algebra):
                terms.append(tilted[0])
                needs.extend(tilted[1])
            else:
                plain.append(term)
        formula = add(*plain)
    for monomial, coefficient in algebra.collect(formula, t.variables).items():
        alone = [algebra.atoms[atom] for atom, k in monomial if k == len(monomial) == 1]
        pairs = zip(law.bases, law.log_means, strict=False)
        if logs := alone and [m for base, m in pairs if algebra.is_zero(alone[0] - log(base))]:
            terms.append(algebra.formula(coefficient) * logs[0])
            continue
        exponents = [Fraction(0)] * len(law.bases)
        for atom, exponent in monomial:
            matches = [algebra.ratio(algebra.atoms[atom], base) == 1 for base in law.bases]
            if not any(matches):
                return None
            exponents[matches.index(True)] += exponent
        found = law.moment(*exponents)
        if found is None:
            return None
        terms.append(algebra.formula(coefficient) * found[0])
        needs.extend(found[1])
        if law.sd and exponents[0] % 2:
            spreads.append(algebra.formula(coefficient) * law.sd ** exponents[0])
    return _Average(add(*terms), needs, spreads)


def _least(formula: Formula, algebra: Algebra, box: Box) -> Formula:
    """A lower bound, by completing the square in each variable of either sign."""
    for name in sorted(formula.variables):
        powers = algebra.powers(formula, var(name)) if box.get(name) == LINE else None
        if (
            powers
            and {2} <= powers.keys() <= {0, 1, 2}
            and enclose(powers[Fraction(2)], box).is_positive
        ):
            c0, c1, c2 = (powers.get(Fraction(k), ZERO) for k in range(3))
            formula = algebra.simplified(c0 - c1**2 / (4 * c2))
    return formula


def _without(
    kernel: Kernel, t: Formula, domain: Domain, box: Box, gate: Formula | None = None
) -> Kernel | None:
    """With a `gate`, which the density is multiplied by, that and any mean may be an event."""
    others = tuple(pair for pair in kernel.domains if pair[0] is not t)
    unknown = {coordinate.value for coordinate, _ in others}
    if not isinstance(domain, Interval) or any(t.value in d.variables for _, d in others):
        return None
    terms = list(summands(kernel.log_density, t.variables))
    own = add(*(term for term in terms if t.value in term.variables))
    algebra = Algebra(box)
    law = conditional(t, domain, own, algebra, unknown)
    if law is None:
        return None
    if gate is not None and gate is not ONE:
        chance = law.chance(gate, unknown, box)
        if chance is None or any(t.value in f.variables for f in (*kernel.means, *kernel.spreads)):
            return None
        law = replace(law, log_mass=law.log_mass + log_of_positive(chance))
    wanted = [
        (gate and t.value in mean.variables and law.partial_mean(mean, unknown, box)) or mean
        for mean in kernel.means
    ]
    means = [found for mean in wanted if (found := _averaged(mean, t, law, algebra))]
    spreads = [found for each in kernel.spreads if (found := _averaged(each, t, law, algebra))]
    if len(means) < len(kernel.means) or len(spreads) < len(kernel.spreads):
        return None

    def unproved(needs: Iterable[Formula]) -> list[Formula]:
        return [
            n for n in dict.fromkeys(needs) if not enclose(_least(n, algebra, box), box).is_positive
        ]

    needs = unproved([*law.positive, *(need for each in means for need in each.needs)])
    if any(need.exact_number is not None for need in needs):
        return None
    needs += unproved(need for each in spreads for need in each.needs)
    if any(need.variables & unknown for need in needs):
        return None
    left = [*(each.mean for each in spreads), *(s for e in means + spreads for s in e.spreads)]
    return Kernel(
        others,
        add(*(term for term in terms if t.value not in term.variables), law.log_mass),
        tuple(each.mean for each in means),
        apply("and", kernel.proper, *(compare("gt", need, 0) for need in needs)),
        tuple(dict.fromkeys(each for each in left if each.variables & unknown)),
    )


def _student_chances(kernel: Kernel, box: Box) -> Kernel | None:
    """Without a last parameter that has Student's law, if the means only ask which side it is on.

    That is the law of a normal mean once its variance is integrated out.
    """
    ((t, domain),), algebra = kernel.domains, Algebra(box)
    if domain != REAL or kernel.spreads or not any(mean.depends_on(t) for mean in kernel.means):
        return None
    terms = list(summands(kernel.log_density, t.variables))
    power, shape = add(*(term for term in terms if term.depends_on(t))).split_coefficient()
    found = algebra.powers(shape.args[0], t) if shape.op == "log" and power < -0.5 else None
    if found is None or not {2} <= found.keys() <= {0, 1, 2}:
        return None
    c0, c1, c2 = (found.get(Fraction(k), ZERO) for k in range(3))
    centre, least = map(algebra.simplified, (-c1 / (2 * c2), c0 - c1**2 / (4 * c2)))
    df = const(-2 * power - 1)

    def averaged(mean: Formula) -> Formula:
        event = next((n for n in walk(mean) if n.op in ("lt", "le") and n.depends_on(t)), None)
        line = coefficients(event.args[0] - event.args[1], t, 1) if event else None
        if not (event and line and len(line) == 2 and line[1].is_constant):
            return mean
        z = -(line[0] + line[1] * centre) / abs(line[1]) * (df * c2 / least) ** Fraction(1, 2)
        holds, fails = (transform(mean, replacing={event: truth}) for truth in (ONE, ZERO))
        below, above = student_tails(z, df)
        return mean if holds.depends_on(t) or fails.depends_on(t) else holds * below + fails * above

    means = tuple(map(averaged, kernel.means))
    if any(m.depends_on(t) for m in means) or not all(
        enclose(c, box).is_positive for c in (c2, least)
    ):
        return None
    log_mass = log_beta(df / 2, ONE / 2) - (df * log(least) + log(c2)) / 2
    rest = (term for term in terms if not term.depends_on(t))
    return Kernel((), add(*rest, log_mass), means, kernel.proper)


def _without_rests(kernel: Kernel, keep: Sequence[Formula]) -> Kernel:
    """A coordinate that is a function of the others, as the last of a simplex is, is that."""
    rests = {
        t: domain.points[0]
        for t, domain in kernel.domains
        if isinstance(domain, Finite)
        and len(domain.points) == 1
        and domain.variables
        and t not in keep
    }
    if not rests or any(each.variables & t.variables for each in rests.values() for t in rests):
        return kernel
    return replace(
        kernel,
        domains=tuple((t, d.substituted(rests)) for t, d in kernel.domains if t not in rests),
        log_density=substitute(kernel.log_density, rests),
        means=tuple(substitute(mean, rests) for mean in kernel.means),
    )


def reduced_kernel(
    part: Component,
    means: Sequence[Formula] = (),
    keep: Sequence[Formula] = (),
    box: Box | None = None,
) -> tuple[Kernel, Formula]:
    """A component's kernel, eliminated; and the conditions in its density, which stay apart."""
    names = frozenset(t.value for t, _ in part.domains)
    pieces = pieces_of(part.density, names)
    gate = apply("and", ONE, *(piece for piece in pieces if piece.is_condition))
    logs = add(*(log_of_positive(piece) for piece in pieces if not piece.is_condition))
    gated = [t for t, _ in part.domains if t.value in gate.variables]
    whole = {**(box or {}), **Product(part.domains).inner_box()}
    kernel = Kernel(part.domains, logs, tuple(means)).eliminated(whole, [*keep, *gated])
    # Last, since a chance spoils the form of every coordinate that it depends on.
    for t, domain in (
        kernel.domains if 1 < len(kernel.domains) <= _MOST_TIED + 1 and not keep else ()
    ):
        with suppress(TooLarge):
            if smaller := _without(kernel, t, domain, whole, gate if t in gated else ONE):
                return smaller, ONE if t in gated else gate
    return kernel, gate
