"""The convention that 0 log(0 / 0) is 0, for a loss such as a relative entropy."""

from __future__ import annotations

from blythdsl.analysis import Box, enclose
from blythdsl.formula import Formula, log, multiply, transform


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
