"""A loss in one parameter and one action, as the search for a Bayes action uses it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blythdsl.analysis import Algebra, Change, Switch, derivative, features_of, scales, solutions
from blythdsl.formula import ONE, ZERO, Formula, substitute, walk
from blythdsl.objects import Evidence, Points
from blythdsl.objects.domains import Integers, Interval, Stretch
from blythdsl.objects.numbers import Floats
from blythdsl_risks.analysis.losses import NUDGE, LossShape
from blythdsl_risks.analysis.values import numbers


@dataclass(frozen=True, eq=False)
class ScalarLoss:
    """The facts are in `shape`. This adds where to look for an action `a`, given `theta`."""

    shape: LossShape

    @cached_property
    def theta(self) -> Formula:
        return self.shape.parameters[0].coordinates[0]

    @cached_property
    def a(self) -> Formula:
        return self.shape.action.coordinates[0]

    @property
    def loss(self) -> Formula:
        return self.shape.loss

    @property
    def unimodal(self) -> bool:
        """Whether every posterior loss is proved to have a single dip."""
        return self.shape.convex_on_some_scale

    @cached_property
    def bounds(self) -> tuple[float, float]:
        axis = self.shape.action.axis
        assert isinstance(axis, Stretch)
        return axis.bounds()

    @property
    def closed(self) -> tuple[bool, bool]:
        """Whether each end of the actions is itself an action."""
        axis, (low, high) = self.shape.action.axis, self.bounds
        ends = (axis.low_closed, axis.high_closed) if isinstance(axis, Interval) else (True, True)
        return ends[0] and low > -np.inf, ends[1] and high < np.inf

    @property
    def whole(self) -> bool:
        return isinstance(self.shape.action.axis, Integers)

    @cached_property
    def options(self) -> tuple[Formula, ...] | None:
        """A short list of actions that includes a best one, if there is such a list."""
        shape, axis = self.shape, self.shape.action.axis
        if shape.few_actions is not None:
            return shape.few_actions
        assert isinstance(axis, Stretch)
        linear = not shape.kinked and shape.piecewise_linear
        return (axis.low, axis.high) if linear and all(self.closed) else None

    @cached_property
    def waves(self) -> list[Formula]:
        """The arguments of the sines and cosines that move with the action."""
        return [
            n.args[0] for n in walk(self.loss) if n.op in ("sin", "cos") and n.depends_on(self.a)
        ]

    @property
    def stepped(self) -> bool:
        """Whether the best action may go through many steps, as the observation moves."""
        listed = Switch.all_in(self.loss, along=self.a)
        return self.whole or any(switch.change is Change.STAIRS for switch in listed)

    @property
    def slope(self) -> Formula | None:
        return self.shape.gradient[0] if self.shape.gradient else None

    @cached_property
    def curvature(self) -> Formula | None:
        """The second derivative, if the loss is a convex quadratic in the action."""
        shape = self.shape
        parabola = shape.quadratic and not shape.piecewise_linear and shape.convex
        return shape.hessian[0][0] if parabola and shape.hessian else None

    @property
    def has_vertex(self) -> bool:
        """Whether the best action is the one nearest the vertex of a parabola."""
        return self.curvature is not None and (self.whole or self.options is None)

    @property
    def first_option(self) -> float:
        """A whole action is this much more than its place in the short list, if there is one."""
        return self.bounds[0] if self.whole and self.options is not None else 0.0

    @cached_property
    def anchors(self) -> list[Formula]:
        """Actions, as formulas in the parameter, at which some part of the loss turns."""
        found = features_of(ONE, (self.loss,), self.a)
        places = [*found.centres, *found.breaks]
        for node in walk(self.loss):
            if node.op == "log" or (node.op == "add" and len(node.args) == 2):
                places += solutions(node, self.a, branchings=0) or []
        return list(dict.fromkeys(places))

    @cached_property
    def scales(self) -> Floats:
        """The actions that the loss singles out, whatever the parameter."""
        if self.options is not None:
            return np.zeros(0)
        written = Points.cells([place for place in self.anchors if place.is_constant])
        return np.unique(np.r_[written, scales([self.loss], self.a, *self.bounds)])

    def anchored(self, thetas: Floats) -> Floats:
        """Likely actions for each parameter value, along a new last axis; NaN where none."""
        if thetas.dtype == object:
            places = self.anchors or [ZERO]
        else:
            places = list(dict.fromkeys([*self.anchors, self.theta]))
        actions = np.stack([numbers(p, {self.theta.value: thetas}) for p in places], axis=-1)
        return self.inside(actions)

    def inside(self, actions: Floats) -> Floats:
        """The nearest actions of the domain's closure."""
        clipped: Floats = np.clip(np.round(actions) if self.whole else actions, *self.bounds)
        return np.where(np.isfinite(clipped), clipped, np.nan)

    def target(self, thetas: Floats) -> Floats:
        """The best of the likely actions, were the parameter known."""
        actions = self.anchored(thetas)
        losses = self.value(self.loss, thetas[..., None], actions)
        ranks = np.where(np.isnan(actions), np.inf, np.nan_to_num(losses, nan=1e308, posinf=1e308))
        return np.take_along_axis(actions, ranks.argmin(axis=-1)[..., None], axis=-1)[..., 0]

    @property
    def evidence(self) -> Evidence:
        """What stands behind a best action."""
        return Evidence.COMPUTED if self.options is not None or self.unimodal else Evidence.SEARCHED

    @cached_property
    def level(self) -> float:
        """The posterior quantile at which to start: the best one, under a check loss.

        With slopes -u below the parameter and v above it, the posterior slope is
        v F(a) - u (1 - F(a)), which is 0 where F(a) = u / (u + v).
        """
        slopes = self.shape.along[0].slopes_beside(self.loss, self.theta) if self.unimodal else None
        if slopes is None or slopes[0] is slopes[1]:
            return 0.5
        level = Algebra().ratio(slopes[0], slopes[0] - slopes[1])
        return float(level) if level and 0 < level < 1 else 0.5

    @cached_property
    def jumps(self) -> list[tuple[Formula, Formula]] | None:
        """Each parameter value at which the loss jumps, as a formula in the action, with what
        the posterior density there adds to the slope. None if they have no closed form."""
        if self.shape.continuous:
            return []
        steps = [n for n in walk(self.loss) if n.is_step and n.depends_on(self.theta)]
        found = features_of(ONE, [n for n in steps if n.depends_on(self.a)], self.theta)
        speeds = [derivative(place, self.a) for place in found.breaks]
        if found.switches or found.rough or None in speeds:
            return None

        def beside(side: int) -> Formula:
            moved = self.theta + side * (NUDGE * (abs(self.theta) + abs(self.a)) + 1e-300)
            return substitute(self.loss, {n: substitute(n, {self.theta: moved}) for n in steps})

        drop = beside(-1) - beside(1)
        pairs = zip(found.breaks, speeds, strict=True)
        return [(place, speed * drop) for place, speed in pairs if speed and speed is not ZERO]

    def value(self, formula: Formula, thetas: Floats, actions: Floats) -> Floats:
        return numbers(formula, {self.theta.value: thetas, self.a.value: actions})
