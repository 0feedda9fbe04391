"""Inadmissibility that one or two observations prove."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from blythdsl.analysis import derivative, enclose
from blythdsl.decisions import Judgement
from blythdsl.errors import NoAnswer
from blythdsl.formula import (
    ZERO,
    Formula,
    const,
    evaluate_formula,
    transform,
    walk,
)
from blythdsl.objects import Evidence, Points, Product, scattered
from blythdsl.objects.domains import REAL, Interval
from blythdsl_risks.admissibility.case import Case, Unsettled, inadmissible
from blythdsl_risks.admissibility.exponential import family_of
from blythdsl_risks.analysis.invariants import centre_in
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import rough_text, values_around

# A witness must clear its bounds this many times over, since the points were rounded too.
_CLEARLY = 10


def _observations(case: Case) -> Points | None:
    if not (case.action and case.has_fixed_support and len(case.setting.sampling) == 1):
        return None
    return scattered(case.setting.sampling[0].domains)


def outside_the_range(case: Case) -> Judgement | None:
    points = _observations(case)
    targets = case.loss.target if case.squares or points is not None else None
    if not (points and targets and case.action):
        return None
    values, errors = values_around(case.action, points, case.continuous)
    for target, value, error in zip(targets, values, errors, strict=True):
        low, high = enclose(target, Product(case.setting.parameter_axes).box()).ends
        rows = np.flatnonzero((value + _CLEARLY * error < low) | (value - _CLEARLY * error > high))
        if len(rows):
            row = rows[np.argmin(abs(value[rows]))]
            return inadmissible(
                "dominance by clipping",
                f"The best action, {target}, always lies in [{low:.12g}, {high:.12g}], but at "
                f"{rough_text(points, row)} the rule gives {value[row]:.6g}.",
                "Such data have a positive chance. Moving the rule into that range never adds "
                "to the loss, and there it lowers it.",
                _if_the_risk_is_infinite(case),
            )
    return None


def rao_blackwell(case: Case) -> Judgement | None:
    points = _observations(case)
    if not (points and case.action and case.loss.strictly_convex):
        return None
    values, errors = values_around(case.action, points, case.continuous)
    for others, statistic in _twins(case, points):
        twins, slack = values_around(case.action, others, case.continuous)
        rows = np.flatnonzero((abs(twins - values) > _CLEARLY * (errors + slack)).any(axis=0))
        if len(rows):
            return _averaged(
                case,
                f"The rule differs between {rough_text(points, rows[0])} and "
                f"{rough_text(others, rows[0])}, which have the same {statistic}.",
            )
    return None


def _averaged(case: Case, witness: str) -> Judgement:
    """Jensen's inequality is strict only where the risk is finite."""
    gain = "The loss is strictly convex, so its average given that statistic dominates it"
    risk = _some_risk(case)
    if risk < np.inf:
        finite = "Its risk is not everywhere infinite."
        return inadmissible(
            "Rao-Blackwell", witness, finite, f"{gain}.", evidence=Evidence.COMPUTED
        )
    either = f"{gain}, if its risk is finite anywhere.", _if_the_risk_is_infinite(case)
    return inadmissible("Rao-Blackwell" if risk != np.inf else "dominance", witness, *either)


def _some_risk(case: Case) -> float:
    """The rule's risk at one parameter value inside the domain; NaN if it is not known."""
    assert case.action
    points = scattered(case.setting.parameter_axes)
    try:
        return float(case.risk_at(case.action, points.rows([points.plainest()])).value)
    except (Unsettled, NoAnswer):
        return np.nan


def _if_the_risk_is_infinite(case: Case) -> str:
    """A constant need not be as good on a closed end, where the law may be a point mass."""
    if case.closed_ends and not _some_risk(case) < np.inf:
        raise Unsettled("A better rule was found, but the risk was not shown to be finite.")
    return "If its risk is infinite everywhere, any constant dominates it."


def _twins(case: Case, points: Points) -> list[tuple[Points, str]]:
    """Other observations with the same likelihood, up to a factor."""
    twins: list[tuple[Points, str]] = []
    for block in observations_in(case.setting).blocks:
        names = [x.value for x in block.coordinates]
        if block.sample_of:
            rolled = dict(zip(names, (points[n] for n in [*names[1:], names[0]]), strict=True))
            twins.append((Points({**points, **rolled}), "ordered sample, a sufficient statistic"))
        if block.sample_of and block.normals and len(names) > 2:
            sample = np.array([points[name] for name in names])
            middle = sample.mean(axis=0) if block.means[0].variables else block.means[0].value
            other = np.random.default_rng(1).standard_normal(sample.shape)
            other -= other.mean(axis=0) * bool(block.means[0].variables)
            other *= np.linalg.norm(sample - np.asarray(middle, float), axis=0) / np.linalg.norm(
                other, axis=0
            )
            moved = dict(zip(names, np.asarray(middle, float) + other, strict=True))
            twins.append((Points({**points, **moved}), "sufficient statistic"))
    return twins + _trades(case, points)


def _trades(case: Case, points: Points) -> list[tuple[Points, str]]:
    """Where the statistic is a sum of observations, one of them can gain what another loses."""
    family = family_of(case.context, case.setting)
    first, second = (case.setting.observations * 2)[:2]
    if family is None or first is second:
        return []
    slopes = [derivative(family.statistic, x) or x for x in (first, second)]
    if any(slope.variables or slope is ZERO for slope in slopes):
        return []
    gained, lost = (Fraction(slopes[0].value) / Fraction(slopes[1].value)).as_integer_ratio()
    whole = any(not isinstance(d, Interval) for _, d in case.setting.sampling[0].domains[:2])
    step = 1.0 if whole else 0.37 * abs(points[first.value]) / lost
    others = dict(points)
    others[first.value] = points[first.value] - lost * step
    others[second.value] = points[second.value] + gained * step
    valid = np.ones(len(others[first.value]), bool)
    for x, domain in case.setting.sampling[0].domains[:2]:
        valid &= evaluate_formula(domain.contains(x), others).astype(bool)
    kept = Points({name: np.where(valid, others[name], points[name]) for name in points})
    return [(kept, "sufficient statistic")]


def not_generalized_bayes(case: Case) -> Judgement | None:
    """For normal means an admissible rule is the gradient of a convex analytic function."""
    action, means = case.action_on_means, case.normal_means
    if not (action and means):
        return None
    centre = centre_in(action, means.vector)
    around = scattered((x, REAL) for x in means.vector)
    points = Points(
        {
            x.value: float(c.value) + around[x.value] * float(means.variance) ** 0.5
            for x, c in zip(means.vector, centre, strict=True)
        }
    )
    flaw = _falls(action, points, centre) or _has_pieces(action, points)
    if flaw is None:
        return None
    return inadmissible(
        "complete class (Brown 1971)",
        "For normal means under squared error, every admissible rule is generalized Bayes, and so "
        "is the gradient of a convex, real-analytic function.",
        flaw,
    )


def _falls(action: Sequence[Formula], points: Points, centre: Sequence[Formula]) -> str | None:
    values, errors = values_around(action, points, points.keys())
    here, middle = np.array(list(points.values())), np.array([[float(c.value)] for c in centre])
    for factor in (1.07, 2.3, -0.9):
        there = middle + factor * (here - middle)
        others = Points(zip(points, there, strict=True))
        moved, slack = values_around(action, others, others.keys())
        rise = ((moved - values) * (there - here)).sum(axis=0)
        rows = np.flatnonzero(rise < -_CLEARLY * ((errors + slack) * abs(there - here)).sum(axis=0))
        if len(rows):
            return (
                f"This rule is not: from {rough_text(points, rows[0])} to "
                f"{rough_text(others, rows[0])} it moves against the data."
            )
    return None


def _has_pieces(action: Sequence[Formula], points: Points) -> str | None:
    values, errors = values_around(action, points, points.keys())
    by_size = np.argsort(sum(abs(column) for column in points.values()))
    for row in by_size[:: len(by_size) // 8]:
        branch = _branch(action, points.rows(row))
        if branch == tuple(action) or not all(map(_is_analytic, branch[:1] + branch[-1:])):
            continue
        continued, slack = values_around(branch, points, points.keys())
        differs = abs(continued - values) > _CLEARLY * (errors + slack)
        for index in (0, -1):
            if differs[index].any() and np.isfinite(errors[index, row]):
                other = int(np.flatnonzero(differs[index])[0])
                return (
                    f"This rule is not: {'a coordinate' if len(action) > 1 else 'it'} equals "
                    f"{branch[index]} near {rough_text(points, row)}, "
                    f"but not at {rough_text(points, other)}."
                )
    return None


def _branch(formulas: Sequence[Formula], point: Points) -> tuple[Formula, ...]:
    """The smooth formulas that hold around a point."""

    def step(node: Formula) -> Formula | None:
        if node.is_step:
            value = evaluate_formula(node, point)
            return const(int(value)) if node.is_condition or np.isfinite(value) else None
        if node.op == "abs":
            return node.args[0] * (1 if evaluate_formula(node.args[0], point) > 0 else -1)
        if node.op in ("min", "max"):
            pick = min if node.op == "min" else max
            return pick(node.args, key=lambda arg: float(evaluate_formula(arg, point)))
        return None

    return transform(formulas, step)


def _is_analytic(formula: Formula) -> bool:
    return enclose(formula, {}).is_regular and all(
        not node.is_step
        and (
            node.op != "pow"
            or (node.args[1].is_constant and node.args[1].value % 1 == 0)
            or enclose(node.args[0], {}).is_positive
        )
        for node in walk(formula)
    )
