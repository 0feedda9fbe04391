"""The backend for a normal vector whose lines concern one linear combination y, and any means.

The vector is a line in y plus a normal rest that is independent of y. A tilt by a function of y
leaves the rest alone, and a linear tilt only moves its mean. So this is a problem in the one
variable y, whose rows may hold the rest linearly.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from blythdsl.analysis import Algebra, TooLarge
from blythdsl.errors import Unverified
from blythdsl.formula import (
    ZERO,
    Formula,
    add,
    compare,
    exp,
    multiply,
    rebuilt,
    substitute,
    term,
    var,
    walk,
)
from blythdsl.measures import Gaussian, normal_law, overlaid, quadratic_form
from blythdsl.objects import NeedsNumbers, Picture
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.measures import Component, Independent, Measure
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.sets import Central, Mean, Quantile
from blythdsl_projections.tilts.one_variable import on_space
from blythdsl_projections.tilts.problem import Infimum, TiltProblem
from blythdsl_projections.tilts.spaces import FAR_OFF, Space

Weights: TypeAlias = dict[Any, Fraction]
"""The exact coefficient of each coordinate, by its place. None is 0."""
Put: TypeAlias = Callable[[Fraction, Weights], Formula]
_Y = var("x")
# A form with a smaller share of its spread outside the others is one of their combinations.
_DEPENDENT = 1e-13


def _exact(number: Any) -> Fraction:
    """A float beside an offset would round it."""
    return Fraction(float(number))


def _in_forms(formula: Formula, at: Sequence[Formula], put: Put) -> Formula:
    """With `put(constant, weights)` for each of its largest linear parts."""
    places, algebra = {x: i for i, x in enumerate(at)}, Algebra()
    done: dict[Formula, Formula] = {}

    def form(node: Formula) -> tuple[Fraction, Weights] | None:
        try:
            terms = dict(algebra.expand(node)) if node.op in ("var", "add", "mul") else None
        except TooLarge:
            return None
        if terms is None:
            return None
        level, factors = (
            terms.pop((), Fraction(0)),
            {algebra.factor(m): c for m, c in terms.items()},
        )
        is_linear = factors.keys() <= places.keys()
        return (level, {places[x]: c for x, c in factors.items()}) if is_linear else None

    def rewritten(node: Formula) -> Formula:
        if own := form(node):
            return put(*own)
        if node.is_comparison and (own := form(node.args[0] - node.args[1])):
            return compare(node.op, put(*own), ZERO)
        if node.op == "add" and len(lines := [each for each in node.args if form(each)]) > 1:
            return add(visit(add(*lines)), *(visit(a) for a in node.args if a not in lines))
        return rebuilt(node, tuple(map(visit, node.args)))

    def visit(node: Formula) -> Formula:
        if node not in done:
            done[node] = rewritten(node) if node.variables else node
        return done[node]

    return visit(formula)


@dataclass(frozen=True, eq=False)
class Split:
    """A normal vector as y, which is weights . x less any large offset, and the rest given y."""

    normal: Gaussian
    at: Sequence[Formula]
    weights: Weights

    @staticmethod
    def of(context: Context, base: Measure, formulas: Sequence[Formula]) -> Split | None:
        """If the base is normal, and the formulas depend on one combination."""
        found: list[Weights] = []

        def noted(level: Fraction, weights: Weights) -> Formula:
            found.append(weights)
            return var(f"form {len(found)}")

        for formula in formulas:
            _in_forms(formula, base.coordinates, noted)
        normal, forms = (
            context.cached((base, Gaussian), lambda: Gaussian.of(base)),
            [*filter(None, found)],
        )
        if not (normal and forms and all(Algebra.proportion(each, forms[0]) for each in forms)):
            return None
        return Split(normal, base.coordinates, forms[0])

    def _dense(self, weights: Weights) -> Floats:
        return np.array([float(weights.get(i, 0)) for i in range(len(self.at))])

    def _mean(self, weights: Weights) -> Fraction:
        centre = self.normal.centre
        return sum((c * Fraction(centre[i].value) for i, c in weights.items()), Fraction(0))

    @cached_property
    def _spread(self) -> Floats:
        return self._dense(self.weights) @ self.normal.root

    @cached_property
    def line(self) -> Measure:
        """The law of y."""
        return normal_law(self.centre, float(np.linalg.norm(self._spread)))

    @cached_property
    def _origin(self) -> Fraction:
        mean = self._mean(self.weights)
        return mean * bool(abs(mean) > FAR_OFF * np.linalg.norm(self._spread))

    @cached_property
    def centre(self) -> Fraction:
        return self._mean(self.weights) - self._origin

    @cached_property
    def slopes(self) -> Floats:
        """Of each coordinate's regression on y."""
        return np.asarray(self.normal.root @ self._spread / (self._spread @ self._spread))

    @cached_property
    def loads(self) -> Floats:
        """What is left of each coordinate, in independent standard normal variables."""
        return self.normal.root - np.outer(self.slopes, self._spread)

    @cached_property
    def rest(self) -> dict[Formula, Floats]:
        return {var(f"rest {i}"): loads for i, loads in enumerate(self.loads)}

    @cached_property
    def _last(self) -> int:
        """The coordinate whose rest is written in those of the others, so that y has none."""
        return int(np.abs(self._dense(self.weights) * self.normal.cov.diagonal() ** 0.5).argmax())

    def parts(self, level: Fraction, weights: Weights) -> tuple[Formula, Weights]:
        """A linear form as a line in y, and weights on the rest. Its exact relations still hold."""
        share = weights.get(self._last, 0) / self.weights[self._last]
        left: Any = Algebra.total([weights, Algebra.scaled(self.weights, -share)])
        slope = sum(c * _exact(self.slopes[i]) for i, c in left.items())
        level += share * self._origin + self._mean(left) - slope * self.centre
        return (share + slope) * _Y + level, left

    def in_y(self, formula: Formula) -> Formula:
        """In y and the variables of the `rest`."""
        names = list(self.rest)

        def put(level: Fraction, weights: Weights) -> Formula:
            line, left = self.parts(level, weights)
            return add(line, *(c * names[i] for i, c in left.items()))

        return _in_forms(formula, self.at, put)

    def loads_of(self, weights: Weights) -> Floats:
        return self._dense(weights) @ self.loads

    def y_in(self, at: Sequence[Formula]) -> Formula:
        return add(*(c * at[i] for i, c in self.weights.items()), -self._origin)


@dataclass(frozen=True, eq=False)
class _Law(Measure):
    """The base times `gate` exp(`log_ratio`). `marginal` is y's law; the rest has a `shift`."""

    base: Measure
    split: Split
    marginal: Measure
    shift: Floats
    gate: Formula
    log_ratio: Formula

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def shape(self) -> Mapping[str, int | None]:
        return self.base.shape

    @property
    def blur(self) -> float:
        return self.marginal.blur

    def components_over(self, at: Sequence[Formula]) -> tuple[Component, ...]:
        normal = self.base if self.base.is_probability else self.split.normal.law()
        names = dict(zip(self.coordinates, at, strict=True))
        ratio = substitute(self.gate * exp(self.log_ratio), names)
        return tuple(part.times(ratio) for part in normal.components_over(at))

    def total_mass(self, context: Context) -> Estimate:
        return self.marginal.total_mass(context)

    def as_draws(self) -> tuple[Measure, Sequence[Formula]]:
        return self._in_draws(self.coordinates)

    def _in_draws(self, formulas: Sequence[Formula | None]) -> tuple[Measure, list[Any]]:
        """In y, and in as few standard normal draws as the rests of their linear parts need."""
        if any(each.variables - {x.value for x in self.coordinates} for each in formulas if each):
            raise NeedsNumbers
        at = Independent((self.marginal,) * len(self.coordinates)).coordinates
        basis: list[Floats] = []

        def put(level: Fraction, weights: Weights) -> Formula:
            line, left = self.split.parts(level, weights)
            loads = new = self.split.loads_of(left)
            for each in 2 * basis:
                new = new - (each @ new) * each
            if (
                np.linalg.norm(new) > _DEPENDENT * np.linalg.norm(loads)
                and len(basis) < len(at) - 1
            ):
                basis.append(new / np.linalg.norm(new))
            draws = (_exact(loads @ each) * z for each, z in zip(basis, at[1:], strict=False))
            return add(substitute(line, {_Y: at[0]}), *draws, _exact(loads @ self.shift))

        written = [each and _in_forms(each, self.coordinates, put) for each in formulas]
        return Independent((self.marginal, *[normal_law(0, 1)] * len(basis))), written

    def _given_y(self, formula: Formula) -> Formula | None:
        """Its mean given y, if the rest enters it only by quadratics."""
        split = self.split
        if (own := split.in_y(formula)).variables <= _Y.variables:
            return own
        if form := quadratic_form(formula, split.at, split.normal.centre):
            (level, slopes, matrix), moved = form, split.loads @ self.shift
            spread = np.vdot(matrix @ split.loads, split.loads)
            level += _exact((slopes + matrix @ moved) @ moved + spread)
            gap, slope = _Y - split.centre, (slopes + 2 * matrix @ moved) @ split.slopes
            bend = split.slopes @ matrix @ split.slopes
            return level + _exact(slope) * gap + _exact(bend) * gap**2
        tied = [each for each in formula.args if split.in_y(each).variables - _Y.variables]
        is_linear = {"add": True, "mul": len(tied) == 1, "if": not {*formula.args[:1]} & {*tied}}
        if not is_linear.get(formula.op):
            return None
        means = [mean for each in formula.args if (mean := self._given_y(each))]
        return rebuilt(formula, tuple(means)) if len(means) == len(formula.args) else None

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        event, found = given and self.split.in_y(given), []
        for formula in formulas:
            if (not event or event.variables <= _Y.variables) and (mean := self._given_y(formula)):
                own = self.marginal.expect(context, [mean], event)[0]
                # The rest's share of the error, which the mean given y no longer shows.
                size = 0.0 if mean is self.split.in_y(formula) else self._size(formula)
                found.append(replace(own, error=own.error + self.blur * size) if size else own)
                continue
            draws, (written, condition) = self._in_draws([formula, given])
            own = draws.expect(context, [written], condition)[0]
            found.append(own * Estimate(1.0, 4 * self.blur, own.method))
        return Estimate.listed(found)

    def _size(self, formula: Formula) -> float:
        """The spread that the rest gives a quadratic."""
        form = quadratic_form(formula, self.split.at, self.split.normal.centre)
        return float(np.linalg.norm(form[1] @ self.split.loads)) if form else 0.0

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        draws, (written, condition) = self._in_draws([formula, given])
        if len(draws.coordinates) == 1:
            draws = self.marginal
            written, condition = (f and self.split.in_y(f) for f in (formula, given))
        return draws.quantile(context, written, level, condition)

    def pictures(self, context: Context) -> Sequence[Picture]:
        found = overlaid(context, {"base": self.split.line, "projection": self.marginal})
        return [replace(each, title=str(self.split.y_in(self.coordinates))) for each in found]


def _with_formulas(part: Any, change: Callable[[Formula], Formula]) -> Any:
    per: Any = part.per and change(part.per)
    if isinstance(part, Central):
        factors: Any = part.factors
        changed: Any = tuple(map(change, factors))
        return replace(part, factors=changed, per=per)
    return replace(part, values=change(part.values), per=per)


def along_a_combination(context: Context, problem: TiltProblem) -> Infimum | Declined:
    base, at = problem.base, problem.base.coordinates
    if len(at) == 1:
        return Declined("the base has one variable")
    if not (normal := context.cached((base, Gaussian), lambda: Gaussian.of(base))):
        return Declined("the base is not normal")

    def is_linear(part: Any) -> bool:
        is_mean = type(part) is Mean and part.per is None
        form = quadratic_form(part.values, at, normal.centre) if is_mean else None
        return bool(form and not form[2].any())

    nodes = walk(*(claim.statistic for claim in problem.claims))
    parts = {node: node.value for node in nodes if node.op == "term"}
    others = [part for part in parts.values() if not is_linear(part)]
    formulas = [f for part in others for f in (*part.columns, part.per) if f is not None]
    is_known = all(isinstance(part, Mean | Central | Quantile) for part in others)
    if not (is_known and (split := Split.of(context, base, formulas))):
        raise Unverified(
            "on a normal vector, the lines must all be linear or quadratic, or else all but the "
            "linear means must concern one linear combination, such as one portfolio"
        )
    written = {node: term(_with_formulas(part, split.in_y)) for node, part in parts.items()}
    claims = tuple(replace(c, statistic=substitute(c.statistic, written)) for c in problem.claims)
    space = replace(
        Space.of(context, split.line), blur=base.blur + normal.rounding, rest=split.rest
    )
    answer, found = on_space(context, replace(problem, base=split.line, claims=claims), space)
    assert found and answer.law and answer.log_ratio
    # The loads are the root of the covariance, less its part along y, to which the shift is normal.
    slopes = np.linalg.solve(normal.root.T, found.shift).tolist()
    linear = zip(slopes, at, normal.centre, strict=True)
    y = {_Y: split.y_in(at)}
    log_ratio = substitute(answer.log_ratio, y) + add(
        *(Fraction(t) * (x - c) for t, x, c in linear)
    )
    density = found.space.components[0].density
    gate = multiply(*(each for each in density.args if each.is_condition))
    law = _Law(base, split, answer.law, found.shift, substitute(gate, y), log_ratio)
    return replace(answer, law=law, log_ratio=log_ratio)
