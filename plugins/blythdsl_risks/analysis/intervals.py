"""What a loss says of an interval: whether it covers a value, and what its length costs."""

from __future__ import annotations

from dataclasses import dataclass

from blythdsl.analysis import Algebra, derivative, enclose
from blythdsl.decisions import Setting
from blythdsl.formula import ZERO, Formula, apply, substitute, transform, var
from blythdsl.objects.domains import Interval
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth

_COVERS = var("the interval covers it")


def with_coverage(setting: Setting) -> tuple[Formula, Formula] | None:
    """The loss in `_COVERS`, and the real parameter that is covered, if it has such a condition."""
    low, high = setting.action.coordinates
    reals = {t for t, axis in setting.parameter_axes if isinstance(axis, Interval)}
    covered: list[Formula] = []

    def ordered(test: Formula) -> tuple[Formula, ...]:
        return (
            test.args
            if test.op in ("lt", "le")
            else test.args[::-1]
            if test.op in ("gt", "ge")
            else ()
        )

    def step(node: Formula) -> Formula:
        if node.op == "not" and _COVERS.value in node.variables and _is_flag(node.args[0]):
            return 1 - node.args[0]
        if node.op == "if" and _is_flag(node.args[0]):
            return node.args[2] + node.args[0] * (node.args[1] - node.args[2])
        if node is abs(high - low) or node is abs(low - high):
            return high - low
        tests = set(map(ordered, node.args)) if node.op in ("and", "or") else set()
        for t in reals:
            if tests == ({(low, t), (t, high)} if node.op == "and" else {(t, low), (high, t)}):
                covered.append(t)
                return _COVERS if node.op == "and" else 1 - _COVERS
        return node

    loss = transform(setting.loss, step)
    return (loss, covered[0]) if len(set(covered)) == 1 else None


def _is_flag(formula: Formula) -> bool:
    return formula in (_COVERS, 1 - _COVERS)


def with_ends_apart(setting: Setting) -> Formula:
    """For ends in order, the loss with each condition on one end alone."""
    found = with_coverage(setting) if setting.action.is_interval else None
    if found is None:
        return setting.loss
    (loss, theta), (low, high) = found, setting.action.coordinates
    return substitute(loss, {_COVERS: apply("le", theta, high) - apply("lt", theta, low)})


@dataclass(frozen=True)
class SizeLessCoverage:
    """The loss is the integral of `cost` over the interval, less `gain` if it covers `theta`.

    Both are positive formulas in `theta`.
    """

    theta: Formula
    cost: Formula
    gain: Formula

    @staticmethod
    def of(setting: Setting) -> SizeLessCoverage | None:
        found = with_coverage(setting) if setting.action.is_interval else None
        if found is None:
            return None
        (loss, theta), (low, high) = found, setting.action.coordinates
        box = setting.parameter_box
        algebra, ends = Algebra(box), names_of([low, high])
        size = substitute(loss, {_COVERS: ZERO})
        gain = algebra.simplified(size - substitute(loss, {_COVERS: ZERO + 1}))
        left, right = (derivative(size, end) for end in (low, high))
        if not (left and right and is_smooth(size, ends)) or gain.variables - theta.variables:
            return None
        left, right = algebra.simplified(left), algebra.simplified(right)
        if left.variables - low.variables or right.variables - high.variables:
            return None
        cost = substitute(right, {high: theta})
        is_length = algebra.is_zero(cost + substitute(left, {low: theta}))
        return (
            SizeLessCoverage(theta, cost, gain)
            if is_length and enclose(cost, box).is_positive and enclose(gain, box).is_positive
            else None
        )
