"""Parameter values and observations, over many scales, at which the checks are made."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from blythdsl.analysis import Finding, Switch, enclose
from blythdsl.decisions import Prior, Setting
from blythdsl.formula import Formula, Scaling, apply, compare, evaluate_formula, substitute
from blythdsl.objects import Points, Product, probe_points
from blythdsl.objects.domains import Domain, Interval, Stretch
from blythdsl.objects.measures import Component
from blythdsl_risks.arguments import fixed_part


def _probes(
    domains: Iterable[tuple[Formula, Domain]],
    formulas: Sequence[Formula],
    decades: float,
    count: int = 400,
) -> Points:
    """Of the domains, without any ends that move."""
    return probe_points([(x, fixed_part(d)) for x, d in domains], formulas, decades, count)


def joined(batches: Sequence[Points]) -> Points:
    return Points({name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]})


def _has_density(part: Component, at: Points) -> Any:
    # The mantissa keeps its sign where the density itself would underflow.
    positive = compare("gt", Scaling().split(part.density)[0], 0)
    inside = apply("and", positive, *(domain.contains(c) for c, domain in part.domains))
    return np.broadcast_to(evaluate_formula(inside, at) != 0, at.count)


def has_mass(prior: Prior, at: Points) -> Any:
    """Where some component of the prior has a density or a mass."""
    found = [_has_density(part, at) for part in prior.components]
    return np.any([np.zeros(at.count, bool), *found], axis=0)


def decide_where_mass(claim: Formula, prior: Prior, reach: float = math.inf) -> Finding:
    """Whether a claim holds wherever a component has mass, for parameters up to a size."""
    for part in prior.components:
        box = Product(part.domains).exact_box()
        near = {name: (max(low, -reach), min(high, reach)) for name, (low, high) in box.items()}
        if all(low <= high for low, high in near.values()) and enclose(claim, near).is_true:
            continue
        remote = [compare("gt", abs(c), reach) for c, _ in part.domains if reach < math.inf]
        remote += [
            compare("lt", abs(c), 1 / reach)
            for c, domain in part.domains
            if reach < math.inf and isinstance(domain, Interval) and 0 in domain.bounds()
        ]
        found = Product(part.domains).decide(apply("or", claim, *remote))
        if not found.proved:
            bare = compare("le", Scaling().split(part.density)[0], 0)
            found = Product(part.domains).decide(apply("or", claim, bare, *remote))
        if not found.proved:
            return found
    return Finding(proved=True)


def prior_points(prior: Prior, formulas: Sequence[Formula], decades: float) -> Points:
    """Parameter values where the prior has mass."""
    batches = [prior.atoms] if prior.atoms else []
    for part in prior.components:
        at = _probes(part.domains, [part.density, *formulas], decades)
        batches.append(at.rows(_has_density(part, at)))
    return joined(batches)


def unsupported_point(setting: Setting, prior: Prior) -> Points | None:
    """A parameter value of the model that the prior has no mass around, if one is found."""
    domains = setting.parameter_axes
    formulas = [f for part in prior.components for _, d in part.domains for f in d.formulas]
    at = _probes(domains, [*formulas, *(part.density for part in prior.components)], 6)
    at = joined([at, *filter(None, (_hole(part, at) for part in prior.components))])
    continuous = {c for c, axis in domains if isinstance(axis, Interval)}
    covered = np.zeros(at.count, bool)
    for part in prior.components:
        if continuous == {c for c, domain in part.domains if isinstance(domain, Interval)}:
            covered |= _has_density(part, at)
    if prior.atoms and not continuous:
        atoms = set(zip(*(prior.atoms[name].tolist() for name in at), strict=True))
        covered |= [row in atoms for row in zip(*(v.tolist() for v in at.values()), strict=True)]
    return None if covered.all() else at.rows([at.plainest(~covered)])


def _hole(part: Component, like: Points) -> Points | None:
    """A point with no density around it, found by bounds where no line of points would pass it."""
    mantissa = Scaling().split(part.density)[0]
    if len(part.domains) < 2 or not Switch.all_in(mantissa):
        return None
    point = Product(part.domains).decide(compare("gt", mantissa, 0)).counterexample
    if not point:
        return None
    around = {
        name: (x - 1e-9 * (abs(x) or 1), x + 1e-9 * (abs(x) or 1)) for name, x in point.items()
    }
    if not enclose(mantissa, around).is_zero:
        return None
    return Points({name: np.array([point.get(name, values[0])]) for name, values in like.items()})


def observation_points(
    setting: Setting, prior: Prior, rule: Sequence[Formula], decades: float
) -> Points:
    """Observations on every scale, and around the features of a written rule."""
    thetas = prior_points(prior, (), 2)
    batches = []
    for law in setting.sampling[:8]:
        if all(isinstance(d, Stretch) or not d.variables for _, d in law.domains):
            batches.append(_probes(law.domains, rule, decades, count=12))
            continue
        # An observation that reveals the parameter takes the values that the parameter gives it.
        if len(law.domains) == 1:
            x = law.domains[0][0]
            seen = [substitute(f, {x: theta}) for f in rule for theta in setting.parameters[:1]]
            thetas = prior_points(prior, seen, decades)
        some = {c.value: evaluate_formula(d.formulas[0], thetas) for c, d in law.domains}
        batches.append(Points({n: np.broadcast_to(v, thetas.count) for n, v in some.items()}))
    return joined(batches)
