"""Marking a loss's narrow peaks and dips, for an action that interval bounds cannot follow.

The integrator finds where such an action crosses a level, but cannot bound it between its nodes.
So the loss is written as a sum over bands of the action, which widen away from each bump.
"""

from __future__ import annotations

from collections.abc import Sequence

from blythdsl.analysis import bump_edges, has_bounds
from blythdsl.decisions import Choice, Setting
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, add, apply, compare, multiply, substitute
from blythdsl.objects.domains import Integers
from blythdsl_risks.analysis.factors import Factor

# In half-widths of the bump. A panel's first node lies within 1/400 of its length from its end.
_BANDS = (-1024, -32, 0, 32, 1024)


def marked_loss(setting: Setting, choice: Choice) -> Formula:
    """The loss that a choice incurs, times 1 in a form that has a switch at each band's edge."""
    loss, (a, *others) = setting.incurred([choice]), setting.action.coordinates
    if others or has_bounds(choice.action[0]) or (pairs := bump_edges(setting.loss, a)) is None:
        return loss
    if not pairs:
        raise Unverified(
            "the loss may have a narrow dip or peak in the action, whose place has no formula, "
            "and this rule's actions cannot be bounded"
        )
    edges = dict.fromkeys((p + q + k * (q - p)) / 2 for p, q in pairs for k in _BANDS)
    return multiply(loss, *(_one(choice.action[0], edge) for edge in edges))


def with_outer_marks(integrand: Formula, factors: Sequence[Factor]) -> Formula:
    """With each mark again in each coordinate alone, the others held at their centres.

    An outer integral sees no switch that holds an inner coordinate, however little that matters.
    """
    parts = integrand.args if integrand.op == "mul" else ()
    marks = [p for p in parts if p.op == "add" and {arg.op for arg in p.args} == {"lt", "le"}]
    centres = {
        mark.coordinate: apply("floor", mark.location) if counted else mark.location
        for part in (factor.components[0] for factor in factors)
        for counted in [isinstance(part.domains[0][1], Integers)]
        for mark in part.landmarks
        if mark.coordinate.value in integrand.variables
    }
    held = [{y: centre for y, centre in centres.items() if y is not x} for x in centres]
    more = (substitute(m, own) for m in marks if not has_bounds(m) for own in held if own)
    return multiply(integrand, *more)


def _one(action: Formula, edge: Formula) -> Formula:
    return add(compare("lt", action, edge), compare("ge", action, edge))
