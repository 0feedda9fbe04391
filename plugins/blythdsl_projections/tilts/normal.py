"""The backend for a normal base with linear and quadratic views, in any dimension.

Among laws with one mean and covariance, the normal is the closest to a normal. In coordinates that
make the base standard, a row is c + b'm + m'Am + trace(T S) in the mean m and the covariance S; a
variance or a covariance adds to T but not to A. For slopes t, and those letters summed against
them, the Lagrangian is least at S = (I - 2 T)^-1 and m = (I - 2 A)^-1 b. The dual is then
c + b'm / 2 + log det S / 2 (Meucci 2008, "Fully flexible views", for views on m and S alone).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from blythdsl.analysis import derivative
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, add, const, evaluate_formula, substitute, var, walk
from blythdsl.measures import Gaussian, Renamed, normal_law, quadratic_form
from blythdsl.numerics import LOG_ROOT_TWO_PI
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.domains import REAL
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.sets import Central, Claim, Empty, Mean, Range, affine
from blythdsl_projections.tilts.dual import FAR, Point, states
from blythdsl_projections.tilts.problem import Infimum, TiltProblem

_MOST_TANGENTS = 400
_SLIVER = 1e-9
_WIDER, _MOST_WIDENINGS = 256, 24


@dataclass(frozen=True, eq=False)
class _Forms:
    """Some quantities, each along the first axis: c, b, A and T. A matrix is None if all are 0."""

    levels: Floats
    slopes: Floats
    squares: Floats | None
    spreads: Floats | None

    def mixed(self, weights: Floats, offsets: Any = 0.0) -> _Forms:
        squares, spreads = (
            None if m is None else np.tensordot(weights, m, 1) for m in (self.squares, self.spreads)
        )
        return _Forms(weights @ self.levels + offsets, weights @ self.slopes, squares, spreads)

    def at(self, mean: Floats, cov: Floats) -> Floats:
        found = self.levels + self.slopes @ mean
        found = found if self.squares is None else found + self.squares @ mean @ mean
        return found if self.spreads is None else found + np.tensordot(self.spreads, cov, 2)

    def _inverses(self, t: Floats) -> list[Floats] | None:
        """Roots of (I - 2 A)^-1 and of S, or None where the integral is infinite."""
        unit = np.eye(self.slopes.shape[1])
        try:
            return [
                unit
                if m is None
                else np.linalg.inv(np.linalg.cholesky(unit - 2 * np.tensordot(t, m, 1))).T
                for m in (self.squares, self.spreads)
            ]
        except np.linalg.LinAlgError:
            return None

    def law(self, t: Floats) -> tuple[Floats, Floats]:
        roots = self._inverses(t)
        assert roots is not None
        return roots[0] @ (t @ self.slopes @ roots[0]), roots[1] @ roots[1].T

    def __call__(self, t: Floats) -> Point | None:
        if (roots := self._inverses(t)) is None:
            return None
        mean = roots[0] @ (t @ self.slopes @ roots[0])
        means = self.at(mean, roots[1] @ roots[1].T)
        moves = (
            self.slopes if self.squares is None else self.slopes + 2 * self.squares @ mean
        ) @ roots[0]
        hessian = moves @ moves.T
        if self.spreads is not None:
            bends = (roots[1].T @ self.spreads @ roots[1]).reshape(len(t), -1)
            hessian += 2 * bends @ bends.T
        sizes = np.sqrt(hessian.diagonal() + means**2)
        noise = 8 * EPSILON * (np.abs(self.levels) + np.abs(self.slopes) @ np.abs(mean) + sizes)
        value = t @ self.levels + t @ self.slopes @ mean / 2 + np.log(roots[1].diagonal()).sum()
        error = np.abs(t) @ noise + 4 * EPSILON * len(mean) * (self.spreads is not None)
        return Point(t, float(value), float(error), means, noise, sizes, hessian)

    def refutes(self, direction: Floats) -> bool:
        """Whether this combination is negative under every law that has a density."""
        one, size = self.mixed(direction[None]), np.abs(direction)
        slopes, best = one.slopes[0], one.levels[0]
        slack = 64 * EPSILON * (size @ np.abs(self.slopes)).max()
        is_strict, bend = False, 0.0
        for own, parts in ((one.spreads, self.spreads), (one.squares, self.squares)):
            if own is None or parts is None:
                continue
            values, vectors = np.linalg.eigh(own[0])
            flat = np.abs(values) <= 64 * EPSILON * np.tensordot(size, np.abs(parts), 1).max()
            if (values[~flat] > 0).any():
                return False
            is_strict, bend = is_strict or not flat.all(), max(bend, -values.min())
            if own is one.squares:
                along = slopes @ vectors
                best, slopes = best - (along[~flat] ** 2 / values[~flat]).sum() / 4, along[flat]
        noise = 64 * EPSILON * size @ np.abs(self.levels)
        # A tie counts only where rounding could hide no more than a sliver of the base's spread.
        is_tie = is_strict and best <= noise <= _SLIVER * bend
        return bool((np.abs(slopes) <= slack).all() and (is_tie or best < -noise))


def _forms(
    terms: Sequence[Any], at: Sequence[Formula], base: Gaussian
) -> tuple[_Forms, list[Fraction]] | None:
    """Without their constants, which come apart and exact, so that an offset costs no digits."""
    found, root = [], base.root
    for part in terms:
        formulas: Any = (
            (part.values,)
            if type(part) is Mean
            else part.factors
            if isinstance(part, Central)
            else ()
        )
        forms = [form for each in formulas if (form := quadratic_form(each, at, base.centre))]
        if part.per is not None or not forms or len(forms) < len(formulas):
            return None
        level, slopes, matrix = forms[0]
        if len(forms) == 1:
            square = root.T @ matrix @ root if matrix.any() else None
            found.append((level, slopes @ root, square, square))
        elif len(forms) == 2 and not (matrix.any() or forms[1][2].any()):
            cross = np.outer(slopes @ root, forms[1][1] @ root)
            found.append((Fraction(0), 0 * slopes, None, (cross + cross.T) / 2))
        else:
            return None

    def stacked(k: int) -> Floats | None:
        if all(each[k] is None for each in found):
            return None
        return np.array([0 * root if each[k] is None else each[k] for each in found])

    slopes = np.reshape([each[1] for each in found], (-1, len(at)))
    whitened = _Forms(np.zeros(len(found)), slopes, stacked(2), stacked(3))
    return whitened, [each[0] for each in found]


class _View:
    """A claim in the values of the terms, with a root undone so that `sd` is linear."""

    def __init__(self, claim: Claim, nodes: Sequence[Formula], levels: Sequence[Fraction]) -> None:
        self.claim, self._names = claim, [var(f"term {j}") for j in range(len(nodes))]
        if (ends := self.ends(Fraction(0))) is None:
            raise Empty
        self.is_linear = all(part.op == "term" for part in affine(ends.quantity)[0])
        moved = {n: name + level for n, name, level in zip(nodes, self._names, levels, strict=True)}
        parts, offset = affine(substitute(ends.quantity, moved))
        self.low, self.high = float(ends.low - offset), float(ends.high - offset)
        self._formula = add(*(c * part for part, c in parts.items()))

    def ends(self, move: Fraction) -> Range | None:
        return Range(self.claim.statistic, self.claim.low + move, self.claim.high + move).peeled()

    def rate(self, sign: int) -> float:
        """That of the bound on one side, as the written target moves."""
        end = min(abs(float(self.claim.low)), abs(float(self.claim.high)))
        move = Fraction(end or 1) / 10**5
        up, down = (self.ends(each) or Range(self._formula, 0, 0) for each in (move, -move))
        return float(((up.low - down.low) if sign > 0 else (up.high - down.high)) / (2 * move))

    def tangent(self, values: Floats) -> tuple[Floats, float]:
        known = {name.value: value for name, value in zip(self._names, values, strict=True)}
        if self.is_linear:
            known, values = dict.fromkeys(known, np.float64(0)), 0 * values
        slopes = np.array(
            [
                float(evaluate_formula(derivative(self._formula, name) or const(math.nan), known))
                if name.value in self._formula.variables
                else 0.0
                for name in self._names
            ]
        )
        return slopes, float(evaluate_formula(self._formula, known)) - float(slopes @ values)


def _terms_of(problem: TiltProblem) -> list[Formula]:
    return [
        node for node in walk(*(each.statistic for each in problem.claims)) if node.op == "term"
    ]


def in_closed_form(context: Context, problem: TiltProblem, narrow: float = 1) -> Infimum | Declined:
    """The first tangents are taken at the base, with its covariance divided by `narrow`."""
    at, nodes = problem.base.coordinates, _terms_of(problem)
    if not (base := context.cached((problem.base, Gaussian), lambda: Gaussian.of(problem.base))):
        return Declined("the base is not normal")
    if not (forms := _forms([node.value for node in nodes], at, base)):
        return Declined("not all the views are linear or quadratic")
    terms, levels = forms
    views = [_View(claim, nodes, levels) for claim in problem.claims]
    is_linear = all(view.is_linear for view in views)
    if not is_linear and len(at) == 1:
        return Declined("not all the views are linear or quadratic")
    sides = [
        (index, sign, end)
        for index, view in enumerate(views)
        for sign, end in ((1, view.low), (-1, view.high))[: 1 if view.low == view.high else 2]
        if math.isfinite(end)
    ]
    is_exact = np.array([views[index].low == views[index].high for index, _, _ in sides], bool)
    values, t = terms.at(np.zeros(len(at)), np.eye(len(at)) / narrow), np.zeros(len(sides))
    share, moved = 1.0, math.inf
    for _ in range(_MOST_TANGENTS):
        tangents = [view.tangent(values) for view in views]
        weights = np.reshape(
            [sign * tangents[i][0] for i, sign, _ in sides], (len(sides), len(nodes))
        )
        rows = terms.mixed(weights, [sign * (tangents[i][1] - end) for i, sign, end in sides])
        point = _least(rows, is_exact, t, may_refute=is_linear)
        t, (mean, cov) = point.slopes, rows.law(point.slopes)
        if is_linear:
            break
        change = terms.at(mean, cov) - values
        before, moved = (
            moved,
            float(
                (np.abs(change) / (np.abs(values) + np.abs(values).max(initial=0) + 1e-300)).max(
                    initial=0
                )
            ),
        )
        if moved < 1e-14:
            break
        share /= 2 if moved > before else 1
        values = values + share * change
    else:
        raise Unverified("the tangents of a view that is not linear did not settle")
    blur = point.blur(is_exact) + base.rounding + problem.base.blur + (0 if is_linear else 1e-12)
    centre = [
        c + Fraction(shift)
        for c, shift in zip(base.centre, (base.root @ mean).tolist(), strict=True)
    ]
    cov = base.root @ cov @ base.root.T
    multipliers, scales = np.zeros((2, len(views))), np.ones(len(views))
    for (index, sign, _), slope, size in zip(sides, t, point.sizes, strict=True):
        rate = views[index].rate(sign)
        scales[index] = size / (abs(rate) or 1)
        multipliers[0, index] += slope * sign * rate
        multipliers[1, index] += (
            (abs(slope) + 1 / (size or 1)) * abs(rate) * 4 * blur * (slope != 0)
        )
    return Infimum(
        _Normal(_law(centre, (cov + cov.T) / 2), problem.base.shape, error=blur),
        max(-point.value, 0.0),
        point.error
        + float(np.abs(t) @ point.lacks(is_exact))
        + (base.rounding + problem.base.blur) * 4 * (1 - point.value),
        scales.tolist(),
        optimum="global" if is_linear else "local",
        multipliers=multipliers,
    )


def _start(context: Context, problem: TiltProblem) -> Gaussian:
    """A normal about the place that the squares and the means point to."""
    at = problem.base.coordinates
    zeros, unit = [const(0)] * len(at), np.eye(len(at))
    sums, means = np.zeros((len(at) + 1, len(at))), []
    for claim in problem.claims:
        parts: Any = [node.value for node in walk(claim.statistic) if node.op == "term"]
        formulas: Any = [p.values if type(p) is Mean else None for p in parts]
        forms = [each and quadratic_form(each, at, zeros) for each in formulas]
        for _, slopes, matrix in (form for form in forms if form and form[2].any()):
            sums += np.vstack([2 * matrix, -slopes]) / matrix.flat[np.abs(matrix).argmax()]
        means += [claim] * all(form and not form[2].any() for form in forms)
    law = Gaussian([*map(const, np.linalg.lstsq(sums[:-1], sums[-1])[0])], unit)
    base = _Normal(law.law(), problem.base.shape)
    found = in_closed_form(context, TiltProblem(base, tuple(means)))
    law = (isinstance(found, Infimum) and found.law and Gaussian.of(found.law)) or law
    return Gaussian(law.centre, _spread(problem, law))


def _spread(problem: TiltProblem, standard: Gaussian) -> Floats:
    """A covariance of the size that the lines allow, so that units do not matter."""
    at, nodes = problem.base.coordinates, _terms_of(problem)
    forms, precision = _forms([node.value for node in nodes], at, standard), 0 * standard.cov
    if not forms or forms[0].spreads is None:
        return standard.cov
    for view in (_View(claim, nodes, forms[1]) for claim in problem.claims):
        if not view.is_linear:
            continue
        matrix = np.tensordot(view.tangent(np.zeros(len(nodes)))[0], forms[0].spreads, 1)
        for own, end in ((matrix, view.high), (-matrix, -view.low)):
            if end > 0 and np.linalg.eigvalsh(own)[0] >= -64 * EPSILON * np.abs(own).max():
                precision += own / end
    sizes = np.sqrt(np.where(precision.diagonal() > 0, precision.diagonal(), 1))
    values, vectors = np.linalg.eigh(precision / sizes / sizes[:, None])
    root = vectors / np.sqrt(np.where(values > 64 * EPSILON, values, 1)) / sizes[:, None]
    return np.asarray(root @ root.T)


def of_greatest_entropy(context: Context, problem: TiltProblem) -> Infimum | Declined:
    """On a flat base of several variables, as the fixed point of projections of wide normals.

    If p is the projection of its own power 1 / k, then p^(1 - 1 / k) is a tilt of the flat base,
    and so is p. Each round takes the distance from that point down by the factor k.
    """
    (part, *others), size = problem.base.components, len(problem.base.coordinates)
    is_flat = part.density.is_constant and all(domain == REAL for _, domain in part.domains)
    if size == 1 or others or not is_flat:
        return Declined("the base is not flat")
    law = _start(context, problem)
    for _ in range(_MOST_WIDENINGS):
        wide = Gaussian(law.centre, _WIDER * law.cov)
        if wide.rounding > _SLIVER:
            break
        base = _Normal(wide.law(), problem.base.shape)
        found = in_closed_form(context, replace(problem, base=base), _WIDER)
        if isinstance(found, Declined):
            return Declined(
                "on a flat base of several variables, views must be linear or quadratic"
            )
        assert found.law and isinstance(found.multipliers, np.ndarray)
        last, law = law, Gaussian.of(found.law) or law
        gaps = [float((a - b).value) for a, b in zip(law.centre, last.centre, strict=True)]
        ratio = np.linalg.solve(last.root, np.column_stack([law.root, gaps]))
        moved = float(np.abs(ratio - np.eye(size, size + 1)).max())
        if moved <= min(4 * found.law.blur, 1e-9):
            cross = np.log(wide.root.diagonal()).sum() + size * (LOG_ROOT_TWO_PI + 0.5 / _WIDER)
            return replace(
                found,
                kl=found.kl - float(cross) - math.log(part.density.value),
                error=found.error + size * moved + 4 * EPSILON * abs(float(cross)),
                multipliers=found.multipliers / (1 - 1 / _WIDER),
            )
    raise Unverified(
        "no greatest entropy was found: the lines may leave the spread free in some direction, or "
        "make the variables all but dependent",
        hint="bound the variance of each variable, in variables that are less correlated",
    )


@dataclass(frozen=True, eq=False)
class _Normal(Renamed):
    error: float = 0.0

    @property
    def kind(self) -> str:
        return "distribution"

    @property
    def blur(self) -> float:
        return self.error


def _law(centre: Sequence[Formula], cov: Floats) -> Any:
    return (
        Gaussian(centre, cov).law()
        if len(centre) > 1
        else normal_law(centre[0], math.sqrt(cov[0, 0]))
    )


def _least(rows: _Forms, is_exact: Any, near: Floats, *, may_refute: bool) -> Point:
    start = rows(near) or rows(0 * near)
    assert start is not None
    with np.errstate(all="ignore"):
        for state in states(rows, start, is_exact, np.zeros(0), np.zeros((0, len(near)))):
            if state.is_settled:
                return state.point
            if may_refute and state.turn and state.residual > FAR**2:
                suspects = (state.point.slopes, state.step, *np.diag(-np.sign(state.point.means)))
                if any(rows.refutes(np.where(is_exact, each, each.clip(0))) for each in suspects):
                    raise Empty
    raise Unverified("no normal law that meets these lines was found")
