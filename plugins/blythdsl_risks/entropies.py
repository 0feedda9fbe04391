"""A loss such as a relative entropy, in a form that is plainly defined on all its domain."""

from __future__ import annotations

import math
from collections.abc import Sequence

from blythdsl.analysis import Box, enclose
from blythdsl.formula import ONE, Formula, log, multiply, substitute, transform, walk
from blythdsl.objects import Product
from blythdsl.objects.domains import Variable


def with_entropies_defined(loss: Formula, box: Box) -> Formula:
    """Each u log(u / v) as u log(u) - u log(v), if neither is negative and both can be 0.

    The language has 0 * inf = 0, so this has the same values, and 0 where u and v vanish together.
    """

    def reaches_zero(node: Formula) -> bool:
        found = enclose(node, box)
        return bool(found.low == 0 and not found.excludes_zero)

    def split(node: Formula) -> Formula:
        for factor in node.args if node.op == "mul" else ():
            ratio = factor.args[0] if factor.op == "log" else factor
            if factor.op != "log" or ratio.op != "mul":
                continue
            top = multiply(*(arg for arg in ratio.args if not arg.is_reciprocal))
            bottom = multiply(*(arg.args[0] for arg in ratio.args if arg.is_reciprocal))
            others = [arg for arg in node.args if arg is not factor]
            shared = any(arg in others for arg in (top, bottom, *top.args[-1:], *bottom.args[-1:]))
            if shared and reaches_zero(top) and reaches_zero(bottom):
                return multiply(*others, log(top)) - multiply(*others, log(bottom))
        return node

    return transform(loss, split)


def without_idle_guards(loss: Formula, variables: Sequence[Variable]) -> Formula:
    """Without the tests of a family's parameters, or of a list's total, that the domains pass."""
    guards = [n for n in walk(loss) if n.op == "if" and _is_undefined(n.args[2])]
    if not guards:
        return loss
    box = Product((c, each.axis) for each in variables for c in each.coordinates).exact_box()
    rests = {c: rest for each in variables for c, rest in each.rests.items()}

    def passes(test: Formula) -> bool:
        if test.op == "and":
            return all(map(passes, test.args))
        return any(enclose(each, box).is_true for each in (test, substitute(test, rests)))

    idle = {guard.args[0]: ONE for guard in guards if passes(guard.args[0])}
    return substitute(loss, idle)


def _is_undefined(node: Formula) -> bool:
    return isinstance(node.value, float) and math.isnan(node.value)
