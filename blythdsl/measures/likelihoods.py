"""The likelihood of a model's observations, and a prior times it.

A law may mix atoms and densities. An observation that is at an atom has a mass, beside which a
density counts for nothing. An atom at g(theta) = a theta + b, under a prior density p, puts the
posterior at the root theta0 of g = x, and gives x the marginal density p(theta0) / |a|.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import TypeAlias

from blythdsl.analysis.calculus import derivative
from blythdsl.analysis.samples import summed_over
from blythdsl.analysis.solving import coefficients, line_of
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    apply,
    compare,
    multiply,
    substitute,
    var,
    where,
)
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Stretch
from blythdsl.objects.families import Law
from blythdsl.objects.measures import Component, Independent, Landmark, Measure

_MOST_TERMS = 256
# Up to so many observations keep their own factors, with the stable forms of those.
_FEW = 3
# Probabilities that were computed add up to 1 only within rounding.
_SAME_ATOM = 1e-12
_DRAW = var("one draw")

Observed: TypeAlias = Sequence[tuple[Measure, Sequence[Formula]]]
"""Independent observations, each by its law and its coordinates' values."""
_Kind: TypeAlias = tuple[int, tuple[tuple[Formula, Formula], ...]]
"""The `lengths` and `equations` of a term."""


@dataclass(frozen=True)
class _Term:
    """A term of the likelihood: one way in which the observations can have come about.

    `lengths` counts those that came from a density. Each of the `equations` is zero where an
    atom that moves with the parameters is at its observation.
    """

    lengths: int = 0
    factors: tuple[Formula, ...] = ()
    equations: tuple[tuple[Formula, Formula], ...] = ()
    landmarks: tuple[Landmark, ...] = ()


def posterior_components(
    prior: Sequence[Component], observed: Observed
) -> list[tuple[Component, ...]]:
    """The prior times the likelihood of known values, in groups. The first with mass is it.

    The groups go by how many observations have a density in the marginal: atoms come first.
    """
    by_lengths: dict[int, list[Component]] = {}
    for term in _joint_terms(observed):
        for part in prior:
            lengths, component = _conditioned(part, term)
            by_lengths.setdefault(lengths, []).append(component)
    return [tuple(by_lengths[lengths]) for lengths in sorted(by_lengths)]


def likelihood(observed: Observed, prior: Sequence[Component]) -> Formula | None:
    """One formula for all values of the observations: a product, so mixtures do not multiply out.

    There is none if an atom moves with the parameters, unless it is an observation's whole law and
    moves only in steps where the prior has a density: only then is it a plain condition.
    """
    continuous = {t for part in prior for t, domain in part.domains if isinstance(domain, Interval)}
    singles: list[tuple[Measure, Sequence[Formula]]] = []
    for law, at in observed:
        if isinstance(law, Independent):
            singles += [(part, [x]) for part, x in zip(law.parts, at, strict=True)]
        else:
            singles.append((law, at))
    factors = [_one_likelihood(law, at, continuous) for law, at in singles]
    return multiply(*filter(None, factors)) if all(factors) else None


def _one_likelihood(
    law: Measure, at: Sequence[Formula], continuous: Set[Formula]
) -> Formula | None:
    masses, densities, atoms = [], [], []
    pieces = [(*kind, *pair) for kind, pairs in _kinds(law, at).items() for pair in pairs]
    for lengths, moving, condition, part in pieces:
        inside = apply("and", condition, *(compare("eq", *pair) for pair in moving))
        if lengths:
            densities.append(part.density * inside)
        elif _reveals(part, at) and (len(pieces) > 1 or _slides(part, continuous)):
            return None
        else:
            masses.append(part.density * inside)
            atoms.append(inside)
    if masses and densities:
        return where(apply("or", *atoms), add(*masses), add(*densities))
    return add(*masses, *densities)


def _kinds(law: Measure, at: Sequence[Formula]) -> dict[_Kind, list[tuple[Formula, Component]]]:
    """The components that may give one observation, each with the condition that it does."""
    kinds: dict[_Kind, list[tuple[Formula, Component]]] = {}
    for component in law.components_over(at):
        moving = [(x, d.formulas[0]) for x, d in component.domains if _is_moving_atom(d)]
        inside = [_contains(d, x) for x, d in component.domains if not _is_moving_atom(d)]
        if (condition := apply("and", ONE, *inside)) is not ZERO:
            lengths = sum(isinstance(domain, Interval) for _, domain in component.domains)
            kinds.setdefault((lengths, tuple(moving)), []).append((condition, component))
    return kinds


def _terms(law: Measure, at: Sequence[Formula]) -> list[_Term]:
    """For one observation, with the components of one kind added up."""
    kinds = {
        kind: [part.times(condition) for condition, part in parts]
        for kind, parts in _kinds(law, at).items()
    }
    certain = [n for (n, moving), parts in kinds.items() if not moving and _always_some(parts)]
    return [
        _Term(
            lengths,
            (add(*(part.density for part in parts)),),
            moving,
            tuple(mark for part in parts for mark in part.landmarks if mark.stable),
        )
        for (lengths, moving), parts in kinds.items()
        if lengths <= min(certain, default=lengths)
    ]


def _always_some(parts: Sequence[Component]) -> bool:
    """Whether an atom that stays put is at the observation: a density then counts for nothing."""
    return any(
        all(isinstance(d, Finite) and not d.variables for _, d in part.domains) for part in parts
    )


def _reveals(part: Component, at: Sequence[Formula]) -> bool:
    """Whether it has atoms that move with the parameters, and not just with other coordinates."""
    own = {name for x in at for name in x.variables}
    return any(isinstance(d, Finite) and d.variables - own for _, d in part.domains)


def _slides(part: Component, parameters: Set[Formula]) -> bool:
    """Whether an atom may move steadily with one of these."""
    points = (p for _, d in part.domains if isinstance(d, Finite) for p in d.points)
    return any(
        derivative(point, t) is not ZERO
        for point in points
        for t in parameters
        if point.depends_on(t)
    )


def _is_moving_atom(domain: Domain) -> bool:
    return isinstance(domain, Finite) and len(domain.points) == 1 and bool(domain.variables)


def _contains(domain: Domain, x: Formula) -> Formula:
    if isinstance(domain, Finite) and isinstance(x.value, float):
        numbers = [p.value for p in domain.points if p.is_constant and not isinstance(p.value, str)]
        if any(math.isclose(x.value, number, rel_tol=_SAME_ATOM) for number in numbers):
            return ONE
    return domain.contains(x)


def _joint_terms(observed: Observed) -> Iterator[_Term]:
    choices = []
    for law, at in observed:
        if not isinstance(law, Independent):
            choices.append(_terms(law, at))
        elif whole := _of_a_sample(law, at):
            choices.append([whole])
        else:
            choices += [_terms(part, [x]) for part, x in zip(law.parts, at, strict=True)]
    if math.prod(map(len, choices)) > _MOST_TERMS:
        raise Unverified("too many observations may each be an atom that moves with the parameter")
    for parts in itertools.product(*choices):
        yield _Term(
            sum(part.lengths for part in parts),
            tuple(factor for part in parts for factor in part.factors),
            tuple(dict.fromkeys(pair for part in parts for pair in part.equations)),
            tuple(mark for part in parts for mark in part.landmarks) if len(parts) <= _FEW else (),
        )


def _of_a_sample(law: Independent, at: Sequence[Formula]) -> _Term | None:
    """The one term of numbers that were all drawn from one member of a family."""
    member = law.parts[0]
    if not isinstance(member, Law) or not isinstance(member.support, Stretch):
        return None
    if any(part is not member for part in law.parts):
        return None
    if len(at) <= _FEW or not all(x.is_constant and not isinstance(x.value, str) for x in at):
        return None
    counted = isinstance(member.support, Integers)
    telling = [pick(at, key=lambda x: x.value) for pick in (min, max)]
    telling += [x for x in at if counted and x.value % 1][:1]
    inside = apply("and", *map(member.support.contains, telling))
    if inside is ZERO:
        return _Term(factors=(ZERO,))
    if counted and member.has_large_parameter:
        # A count's factorials must cancel against the parameter's before they are rounded.
        total = add(*(times * member.log_density(x) for x, times in Counter(at).items()))
    else:
        total = summed_over(member.log_density(_DRAW), _DRAW, at)
    # Not folded: the likelihood of a long sample is below any float.
    density = Formula("exp", (total,))
    return _Term(0 if counted else len(at), (inside, density))


def _conditioned(prior: Component, term: _Term) -> tuple[int, Component]:
    """The prior times the likelihood, and how many observations' marginal is by length."""
    lengths = term.lengths
    component = replace(
        prior,
        density=multiply(prior.density, *term.factors),
        landmarks=prior.landmarks + term.landmarks,
    )
    pinned: dict[Formula, Formula] = {}
    for observation, atom in term.equations:
        atom = substitute(atom, pinned)
        free = [
            x for x, d in component.domains if isinstance(d, Interval) and x.value in atom.variables
        ]
        if not free:
            component = component.times(compare("eq", atom, observation))
            continue
        x = next((x for x in reversed(free) if coefficients(atom, x, 1)), None)
        line = line_of(atom - observation, x) if x else None
        if x is None or line is None:
            raise Unverified(
                f"the atom at {atom} is not linear in a parameter, so it cannot be undone"
            )
        slope, root, _ = line
        pinned = {**{y: substitute(at, {x: root}) for y, at in pinned.items()}, x: root}
        component, lengths = component.pinned(x, root, slope), lengths + 1
    return lengths, component
