"""Risks by scrambled Sobol points, once the formulas have shown that the loss has a variance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra, Bounds, TooLarge, enclosures
from blythdsl.decisions import Risks
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ZERO,
    Formula,
    evaluate_formula,
    evaluate_with_ties,
    plain_powers,
    substitute,
    var,
    walk,
)
from blythdsl.integration import Integral
from blythdsl.measures import GAMMA_BY_RATE
from blythdsl.objects import Evidence, Points, Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers
from blythdsl.objects.integrals import Status
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl_risks.analysis.factors import Factor, is_normal
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.bayes.formulas import rule_choices
from blythdsl_risks.expectations.sums import chances_of
from blythdsl_risks.reductions.order_statistics import RANKS
from blythdsl_risks.reductions.reduced_loss import ReducedLoss
from blythdsl_risks.risk.multiple_integrals import reduced_losses
from blythdsl_risks.unsupported import Unsupported, require_several

MOST_DIMENSIONS = 200
_SCRAMBLES = 32
_MOST_CELLS = 2**19
_MOST_WORK = 4e9
_STANDARD_ERRORS = 4
_LONGEST_TABLE = 1_000_000
# N draws miss a set of chance 10 / N once in e^10 runs: as seldom as they err by 4 standard errors.
_MISSED = 10
# Shares of the mean absolute loss: the error that calls for more draws, and that leaves no digit.
_WANTED, _LOOSEST = 0.02, 0.25
_MORE_DRAWS = 8


@dataclass(frozen=True)
class _Size:
    """At most a multiple of |x|^`far` for large x, and of |x|^`near` for small x."""

    far: float
    near: float = 0.0


_UNKNOWN = _Size(math.inf, -math.inf)


def _is_definite(node: Formula, coordinates: Sequence[Formula]) -> bool:
    """Whether the formula is a positive combination of the squares of all coordinates."""
    try:
        terms = Algebra().terms(node, node.variables)
    except TooLarge:
        return False
    squares = terms.keys() == {x**2 for x in coordinates}
    return squares and all(c.is_constant and c.value > 0 for c in terms.values())


def _size(
    node: Formula,
    args: list[_Size],
    ranges: list[tuple[float, float]],
    coordinates: Sequence[Formula],
) -> _Size:
    if node.op == "var":
        return _Size(1, 1)
    if node.op == "mul":
        return _Size(sum(a.far for a in args), sum(a.near for a in args))
    if node.op in ("add", "min", "max", "abs", "if", "floor", "ceil"):
        rounds = [_Size(0)] * (node.op in ("floor", "ceil"))
        return _Size(max(a.far for a in args + rounds), min(a.near for a in args + rounds))
    if node.op in ("log", "log1p") and ranges[0][0] + (node.op == "log1p") > 0:
        return _Size(args[0].far / 8, min(0, args[0].near / 8))
    if node.op != "pow" or not node.args[1].is_constant:
        return _UNKNOWN
    k = float(node.args[1].value)
    if k > 0:
        return _Size(args[0].far * k, args[0].near * k)
    base = node.args[0]
    while base.op == "pow" and base.args[1].is_constant and base.args[1].value > 0:
        base, k = base.args[0], k * float(base.args[1].value)
    return _Size(0, 2 * k) if _is_definite(base, coordinates) else _UNKNOWN


def _growth(integrand: Formula, factors: Sequence[Factor]) -> _Size:
    coordinates = [factor.coordinates[0] for factor in factors]
    found = enclosures(
        [*walk(integrand)], Product(f.components[0].domains[0] for f in factors).box()
    )
    ranges = {node: (float(each.low), float(each.high)) for node, each in found.items()}
    sizes: dict[Formula, _Size] = {}
    for node in walk(integrand):
        size = _size(
            node, [sizes[a] for a in node.args], [ranges[a] for a in node.args], coordinates
        )
        if node.is_condition or np.isfinite(ranges[node]).all():
            size = _Size(0, max(0, size.near))
        sizes[node] = size
    return sizes[integrand]


def _require_variance(integrand: Formula, factors: Sequence[Factor]) -> None:
    size = _growth(integrand, factors)
    normal = all(is_normal(f.law) for f in factors)
    settled = size.far < math.inf and (size.near >= 0 or (normal and -2 * size.near < len(factors)))
    laws = {str(f.law): f for f in factors if f.law} if settled and size.far and not normal else {}
    for factor in laws.values():
        found = Integral(factor.components, [abs(factor.coordinates[0]) ** (2 * size.far)]).run(
            rtol=1e-3
        )
        settled &= found.status[0, 0] == Status.FINITE
    if not settled:
        raise Unsupported(
            "no symmetry makes this risk an integral that a product rule can do, and sampling "
            "cannot bound it, since the loss was not shown to have a finite variance"
        )


def _quantile_function(factor: Factor) -> Callable[[Floats], Any]:
    law = factor.law
    assert law is not None
    parameters = {name: evaluate_formula(f, {}) for name, f in law.parameters.items()}
    if isinstance(law.support, Integers):
        low, high = law.support.bounds()
        for length in (64, 4096, _LONGEST_TABLE):
            outcomes = np.arange(low, min(high + 1, low + length)) if low > -np.inf else np.zeros(1)
            cdf = chances_of(factor, outcomes, Points())[0].cumsum()
            if cdf[-1] > 1 - 1e-10:
                return partial(_looked_up, outcomes, cdf)
    elif law.family.inverse_cdf:
        return partial(law.family.inverse_cdf, **parameters)
    raise Unsupported(f"{law} has no quantile function to sample it by")


def _looked_up(outcomes: Floats, cdf: Floats, levels: Floats) -> Any:
    return outcomes[np.minimum(np.searchsorted(cdf, levels), len(cdf) - 1)]


def _spread_over_cases(integrand: Formula, draws: Points) -> float:
    """By how much the loss at a typical draw could differ, were its cases decided otherwise."""
    some = draws.rows(slice(256))
    boxes = {name: (values, values) for name, values in some.items()}
    cases = [node for node in walk(integrand) if node.is_step or node.op in ("min", "max")]
    if not cases:
        return 0.0
    plain, either = enclosures([*walk(integrand)], boxes), {}
    for node in cases:
        if node.op in ("min", "max"):
            ends = np.broadcast_arrays(*(plain[arg].low for arg in node.args))
            either[node] = Bounds.between(np.min(ends, axis=0), np.max(ends, axis=0))
        elif node.is_condition:
            either[node] = Bounds.between(0.0, 1.0)
        else:
            either[node] = Bounds.between(plain[node].low - 1, plain[node].high + 1)
    found = enclosures([integrand], boxes, either)[integrand]
    return float(np.median(found.high - found.low))


def _one_risk(
    integrand: Formula, factors: Sequence[Factor], points: int
) -> tuple[float, float, float]:
    """The mean loss, its error, and the mean absolute loss."""
    from scipy.stats import qmc

    quantiles = {f.coordinates[0].value: _quantile_function(f) for f in factors}
    means, sizes, spread = [], [], 0.0
    for seed in range(_SCRAMBLES):
        # Half a step keeps the points off 0, where a quantile is infinite.
        levels = qmc.Sobol(len(factors), rng=seed, bits=40).random(points) + 2.0**-41
        draws = Points({name: quantiles[name](levels[:, j]) for j, name in enumerate(quantiles)})
        losses = np.broadcast_to(evaluate_with_ties(integrand, draws), points).astype(float)
        means.append(losses.mean())
        sizes.append(abs(losses).mean())
        spread = max(spread, np.ptp(losses) / _MISSED)
    # What no draw met: a rare case, or one more loss like the most extreme so far.
    unseen = _MISSED * max(spread, _spread_over_cases(integrand, draws)) / (_SCRAMBLES * points)
    error = _STANDARD_ERRORS * np.std(means, ddof=1) / math.sqrt(_SCRAMBLES) + unseen
    return float(np.mean(means)), float(error + 1e-12 * np.mean(sizes)), float(np.mean(sizes))


def _sampled_risks(integrand: Formula, factors: Sequence[Factor], at: Points) -> Estimate:
    used = [f for f in factors if any(x.value in integrand.variables for x in f.coordinates)]
    if len(used) > MOST_DIMENSIONS:
        raise Unverified(
            f"no symmetry reduces this integral over {len(used)} observations, and sampling is "
            f"limited to {MOST_DIMENSIONS} dimensions"
        )
    if not used or not all(factor.law for factor in used):
        raise Unverified("sampling needs independent observations, each from a family of numbers")
    points = 2 ** min(14, int(math.log2(_MOST_CELLS / len(used))))
    work = at.count * _SCRAMBLES * points * sum(1 for _ in walk(integrand))
    if work > _MOST_WORK:
        raise Unverified(f"sampling at {at.count} parameter values would take too long")
    found = []
    for row in range(at.count):
        here = at.rows([row]).constants(0)
        laws = [Factor.of(f.law.substituted(here), f.coordinates) for f in used if f.law]
        loss = substitute(integrand, here)
        _require_variance(loss, laws)
        value, error, size = _one_risk(loss, laws, points)
        hopeful = _WANTED * size < error < _MORE_DRAWS * _LOOSEST * size
        if hopeful and _MORE_DRAWS * work <= _MOST_WORK:
            value, error, size = _one_risk(loss, laws, _MORE_DRAWS * points)
        if not error < _LOOSEST * size:
            raise Unverified(
                "no symmetry reduces this risk, and sampling met too few of the outcomes that "
                f"matter to give a digit of it: it found {value:.2g} ± {error:.1g}"
            )
        found.append((value, error))
    values, errors = np.array(found).T
    method = (
        f"Sobol points ({_SCRAMBLES} seeded scrambles; the error is {_STANDARD_ERRORS} standard "
        "errors and a bound on what no draw met)"
    )
    return Estimate(values, errors, method, evidence=Evidence.SAMPLED)


def by_sampling(context: Context, problem: Risks) -> Estimate:
    """Sampling would not succeed where a product rule has failed, unless on order statistics."""
    setting = problem.setting
    require_several(setting)
    losses = reduced_losses(context, setting, problem.rule)
    if all(map(_has_product_rule, losses)):
        raise Unsupported("sampling adds nothing to a product rule")
    if len(losses) == 1:
        with suppress(Unsupported):
            return _sampled_risks(*_in_laws(*losses), problem.at)
    whole = setting.incurred(rule_choices(context, setting, problem.rule) or ())
    observations = observations_in(setting)
    try:
        return _sampled_risks(plain_powers(whole, defined=True), observations.factors, problem.at)
    except Unsupported as reason:
        # This is the last method, and most of the others' reasons are beside the point.
        for block in (b for b in observations.blocks if b.sample_of and not b.sufficient):
            raise Unverified(
                f"no sufficient statistic with a known law was found for the sample "
                f"`{block.name}`, and {reason.diagnostic.message}",
                hint="if you know the law of a statistic, make that the model's observation",
            ) from None
        raise


def _has_product_rule(loss: ReducedLoss) -> bool:
    try:
        loss.expectations.check(loss.integrand)
    except Unsupported:
        return loss.laplace_transform is not None
    return RANKS not in loss.steps


def _in_laws(loss: ReducedLoss) -> tuple[Formula, list[Factor]]:
    """The reduced integral over factors that have quantiles: a central radius is a chi."""
    integrand, factors = loss.integrand, loss.factors
    for shell in (frame.shell for frame in loss.frames if frame.shell.distance is ZERO):
        square = var(f"{shell.radius}^2")
        integrand = substitute(integrand, {shell.radius: shell.sd * square ** Fraction(1, 2)})
        law = GAMMA_BY_RATE(shape=Fraction(shell.dimension, 2), rate=Fraction(1, 2))
        factors = [*factors, Factor.of(law, [square])]
    used = [f for f in factors if any(x.value in integrand.variables for x in f.coordinates)]
    if loss.derived or not all(factor.law for factor in used):
        raise Unsupported("the statistics have no quantile functions")
    return integrand, used
