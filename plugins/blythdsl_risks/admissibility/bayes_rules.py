"""Bayes rules of finite integrated risk: any rule as good would be Bayes too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from blythdsl.analysis import Box, enclose
from blythdsl.decisions import (
    Choice,
    IntegratedRisks,
    Judgement,
    Prior,
    Quantities,
    Risks,
    Weighting,
)
from blythdsl.errors import NoAnswer
from blythdsl.formula import ONE, Formula, add, const, evaluate_formula, multiply, substitute
from blythdsl.integration import log_of_positive
from blythdsl.objects import Evidence, Points, Product, scattered
from blythdsl.objects.domains import REAL, Domain, Finite, Integers, Interval, Stretch
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.admissibility.case import (
    Case,
    Unsettled,
    admissible,
    is_positive_everywhere,
)
from blythdsl_risks.admissibility.ends import require_continuous_ends
from blythdsl_risks.admissibility.exponential import for_target
from blythdsl_risks.analysis.equivariance import orbits_of
from blythdsl_risks.analysis.factors import variance_of
from blythdsl_risks.analysis.losses import is_smooth
from blythdsl_risks.analysis.observations import observations_in, sampling_parts
from blythdsl_risks.analysis.values import values_around
from blythdsl_risks.problems import Masses
from blythdsl_risks.rules import ExplicitRule

# A limit on effort: with more parameter values, the density is proved positive instead.
_MOST_POINTS = 100_000


def _derived_finite(case: Case, problem: Quantities) -> float | None:
    try:
        answer: Estimate = case.context.solve(problem).answer
    except NoAnswer:
        return None
    value = float(np.ravel(answer.value)[0])
    return value if np.isfinite(value) and answer.evidence.supports_a_theorem else None


def _some_action(case: Case) -> Formula:
    axis = case.setting.action.axis
    if isinstance(axis, Finite):
        return axis.points[0]
    assert isinstance(axis, Stretch)
    low, high = axis.bounds()
    if isinstance(axis, Interval) and high - low < np.inf:
        return (axis.low + axis.high) / 2
    if low > -np.inf and high > low:
        return axis.low + 1
    return axis.high - 1 if high < np.inf else const(0)


def _plain_risks(case: Case, loss: Formula) -> Iterator[tuple[Formula, str]]:
    """The risks, as formulas, of rules that are easier to study than the Bayes rule."""
    setting, squares = case.setting, case.squares
    action = _some_action(case)
    constant = substitute(loss, dict.fromkeys(setting.action.coordinates, action))
    laws = [law for block in observations_in(setting).blocks for law in block.normals]
    family = for_target(case.context, setting)
    if squares and family:
        yield squares.weights[0] * family.variance, "the unbiased rule"
    elif squares and tuple(law.parameters["mean"] for law in laws) == squares.targets:
        pairs = zip(squares.weights, laws, strict=True)
        yield add(*(weight * variance_of(law) for weight, law in pairs)), "the rule x"
    yield constant, f"the constant {action}"
    if setting.action.size is None and (squares or setting.action.axis == REAL):
        excess, first = replace(setting, loss=loss), setting.observations[:1]
        orbits = orbits_of(excess, [first])
        if orbits and not orbits.free:
            rule = ExplicitRule("the first observation", excess, (Choice(first),))
            risk = _derived_finite(case, Risks(excess, rule, orbits.base))
            if risk is not None:
                yield risk * orbits.factor, f"the equivariant rule {first[0]}"


def _finite_risk(case: Case, prior: Prior) -> str:
    """Why the Bayes risk is finite: it is at most that of any other rule."""
    setting, loss = case.setting, case.loss.excess
    if loss is None:
        raise Unsettled("A Bayes argument needs a loss that is bounded below; that was not shown.")
    for risk, name in _plain_risks(case, loss):
        value = _derived_finite(case, Masses(setting, prior, Weighting("risk", risk)))
        if value is not None:
            return f"Its integrated risk is finite: at most {value:.6g}, that of {name}."
    if len(setting.parameters) == 1 and (loss is setting.loss or case.squares):
        value = _derived_finite(case, IntegratedRisks(setting, case.rule, prior))
        if value is not None:
            return f"Its integrated risk is finite: {value:.6g}."
    raise Unsettled(
        "It is a generalized Bayes rule, but its integrated risk was not proved to be finite."
    )


def _has_atoms(prior: Prior) -> bool:
    parts = prior.components
    return bool(len(prior.masses)) or any(
        len(_intervals(p.domains)) < len(p.domains) for p in parts
    )


def _intervals(domains: Iterable[tuple[Formula, Domain]]) -> set[str]:
    return {x.value for x, domain in domains if isinstance(domain, Interval)}


def _charged(prior: Prior) -> Iterator[Box]:
    """Some parameter values near which the prior has mass."""
    batches = [(prior.atoms, prior.masses)] if len(prior.masses) else []
    for part in prior.components:
        drawn = scattered(part.domains)
        if any(values.dtype == object for values in drawn.values()):
            continue
        (density,), (error,) = values_around([part.density], drawn, _intervals(part.domains))
        batches.append((drawn, density > error))
    for points, masses in batches:
        if any(values.dtype == object for values in points.values()):
            continue
        rows = np.flatnonzero(masses > 0)
        for row in rows[:: 1 + len(rows) // 6]:
            yield {name: (float(values[row]),) * 2 for name, values in points.items()}


def _fills_the_domain(case: Case, prior: Prior) -> bool:
    """Whether some component of the prior has a positive density all over the domain."""
    axes = case.setting.parameter_axes
    return any(
        Product(part.domains).box() == Product(axes).box()
        and all(
            type(own) is type(axis) for (_, own), (_, axis) in zip(part.domains, axes, strict=True)
        )
        and enclose(part.density, Product(part.domains).inner_box()).is_positive
        for part in prior.components
    )


def _has_smooth_ends(case: Case) -> bool:
    """Whether each point inside a support stays inside it when the parameters move a little."""
    names = frozenset(theta.value for theta in case.setting.parameters)
    for part in sampling_parts(case.setting):
        for _, domain in part.domains:
            if not isinstance(domain, Interval) or not is_smooth(domain.low + domain.high, names):
                return False
        if not enclose(
            log_of_positive(part.density), Product(part.domains).box(case.box)
        ).is_regular:
            return False
    return True


def unique_bayes(case: Case) -> Judgement | None:
    prior, setting = case.prior, case.setting
    if prior is None or isinstance(setting.model.parameters[0].axis, Finite):
        return None
    full = case.is_solid and _fills_the_domain(case, prior)
    if case.loss.strictly_convex:
        unique = "The loss is strictly convex"
    elif case.loss.is_check_loss and full and case.has_fixed_support:
        unique = "Each posterior has a positive density on an interval, hence unique quantiles"
    else:
        raise Unsettled("It is Bayes, but the loss was not shown to be strictly convex.")
    if _has_atoms(prior):
        # They may lie on an end, where the loss need not be as it is inside.
        require_continuous_ends(case)
    if case.has_fixed_support:
        dominates = full or any(
            is_positive_everywhere(setting, box) and case.loss.is_strictly_convex_on(box)
            for box in _charged(prior)
        )
    else:
        dominates = full and _has_smooth_ends(case)
    if not dominates:
        raise Unsettled("It is Bayes, but data that the prior rules out may be possible.")
    return admissible(
        "unique Bayes",
        f"It is the Bayes rule of {f'`{prior.name}`' if prior.name else 'its prior'}.",
        _finite_risk(case, prior),
        f"{unique}, and what is impossible under the prior's marginal is impossible for every "
        "parameter. So any rule as good has the same risk.",
        evidence=Evidence.COMPUTED,
    )


def _all_points(case: Case) -> Points | None:
    axes = case.setting.parameter_axes
    columns, count = [], 1
    for _, axis in axes:
        if isinstance(axis, Finite):
            columns.append(np.array([evaluate_formula(p, {}).item() for p in axis.points], object))
        elif isinstance(axis, Integers) and np.ptp(axis.bounds()) < _MOST_POINTS:
            columns.append(np.arange(axis.bounds()[0], axis.bounds()[1] + 1))
        else:
            return None
        count *= len(columns[-1])
        if count > _MOST_POINTS:
            return None
    grids = np.meshgrid(*columns, indexing="ij")
    return Points({c.value: grid.ravel() for (c, _), grid in zip(axes, grids, strict=True)})


def _charges_all(prior: Prior, points: Points) -> bool:
    charged = np.zeros(points.count, bool)
    for part in prior.components:
        if not any(isinstance(domain, Interval) for _, domain in part.domains):
            tests = [domain.contains(c) for c, domain in part.domains]
            charged |= evaluate_formula(multiply(*tests, part.density), points) > 0
    atoms = prior.atoms.rows(prior.masses > 0)
    held = set(zip(*(atoms[name].tolist() for name in points), strict=True)) if atoms else set()
    listed = [row in held for row in zip(*(v.tolist() for v in points.values()), strict=True)]
    return bool((charged | listed).all())


def countable_bayes(case: Case) -> Judgement | None:
    prior = case.prior
    if prior is None or any(isinstance(p.axis, Interval) for p in case.setting.model.parameters):
        return None
    points = _all_points(case)
    if not (_charges_all(prior, points) if points else _fills_the_domain(case, prior)):
        raise Unsettled("It is Bayes, but the prior was not shown to give every parameter mass.")
    return admissible(
        "Bayes on a countable set",
        "It is the Bayes rule of a prior that gives positive mass to every parameter value.",
        _finite_risk(case, prior),
        "A rule that dominated it would have a lower integrated risk.",
        evidence=Evidence.COMPUTED,
    )


def _is_attained(case: Case, target: Formula, value: float) -> bool:
    """Whether the target is a parameter that can take this value, with all data still possible."""
    axes = dict(case.setting.parameter_axes)
    if target not in axes or axes[target].contains(const(value)) is not ONE:
        return False
    box = {**case.box, target.value: (value, value)}
    return is_positive_everywhere(case.setting, box) and case.loss.is_strictly_convex_on(box)


def constant_rule(case: Case) -> Judgement | None:
    """A constant is the one Bayes rule for the prior that is sure it is right."""
    if not (case.action and case.squares and case.is_solid and case.has_fixed_support):
        return None
    targets = case.squares.targets
    values = [each.exact_number for each in case.action]
    names = [name for target in targets for name in target.variables]
    if None in values or len(set(names)) < len(names):
        return None
    axes = case.setting.parameter_axes
    reached, errors = values_around(targets, scattered(axes), _intervals(axes))
    for target, value, row, error in zip(targets, values, reached, errors, strict=True):
        number = float(value or 0)
        crossed = (row + error < number).any() and (row - error > number).any()
        if not (
            _is_attained(case, target, number) or (crossed and is_smooth(target, target.variables))
        ):
            return None
    return admissible(
        "unique Bayes",
        "The rule is constant, and for some parameter value it is exactly right.",
        "A rule as good is also exactly right there, with probability one. All data are possible "
        "there, so it is the same constant.",
    )
