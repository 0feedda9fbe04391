"""Reading `round` back from the sign and the staircase that it is written with."""

from __future__ import annotations

from fractions import Fraction

from blythdsl.formula.build import apply
from blythdsl.formula.nodes import Formula, multiply


def as_rounding(node: Formula) -> tuple[Formula, Formula] | None:
    """The factor c and the argument u, if the node is c * round(u), with halves away from 0."""
    factors = node.args if node.op == "mul" else ()
    for sign in (each for each in factors if each.op == "sign"):
        for stairs in (each for each in factors if each.op == "floor"):
            scale, size = (stairs.args[0] - Fraction(1, 2)).split_coefficient()
            if scale > 0 and size is apply("abs", sign.args[0]):
                others = (each for each in factors if each not in (sign, stairs))
                return multiply(*others), scale * sign.args[0]
    return None
