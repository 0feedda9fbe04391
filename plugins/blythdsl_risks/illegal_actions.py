"""Whether an illegal action has chance zero, where plain bounds on the rule do not show it.

Bounds on ever smaller boxes prove it, or give data at which it fails. Where they do neither, the
chance is integrated; where that cannot be done either, there is no answer.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blythdsl.analysis import enclose
from blythdsl.decisions import Setting
from blythdsl.errors import ProgramError, Unverified
from blythdsl.formula import (
    Formula,
    compare,
    evaluate_formula,
    multiply,
    where,
)
from blythdsl.integration import Integral, log_of_positive
from blythdsl.objects import Points, Product, scattered
from blythdsl.objects.domains import REAL, Finite, Interval
from blythdsl.objects.measures import Component
from blythdsl_risks.analysis.factors import supports_of, without_ends
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.values import around
from blythdsl_risks.expectations.estimates import MOST_NESTED
from blythdsl_risks.reductions.reduced_loss import ReducedLoss, reduced_over

# At given parameters, a smaller chance changes no digit of a risk, whatever is done there.
_LEAST_LOG_CHANCE = -700.0
_PROBES = 400
_HINT = "clip the rule with `min` and `max`, or widen the action's domain"


@dataclass(frozen=True, eq=False)
class Claim:
    """That `illegal`, a condition on the observations, has chance zero."""

    setting: Setting
    name: str
    action: Formula
    illegal: Formula
    is_whole: bool = False
    """Whether it is about how the action's coordinates are tied, and not about one of them."""

    @cached_property
    def _views(self) -> list[ReducedLoss]:
        """The condition in the observations, and in fewer statistics of them if it can be."""
        observations = observations_in(self.setting)
        plain = ReducedLoss(None, self.illegal, observations.factors)
        if plain.dimension < 2:
            return [plain]
        fewer = reduced_over(ReducedLoss(None, self.illegal), observations.blocks)
        return [plain, fewer] if fewer.dimension < plain.dimension else [plain]

    @cached_property
    def _decided(self) -> tuple[bool, list[tuple[ReducedLoss, Component, Points]]]:
        """Whether it is proved, and else some data at which the action is illegal."""
        axes = self.setting.parameter_axes
        witnesses: list[tuple[ReducedLoss, Component, Points]] = []
        for view in self._views:
            proved = bool(view.joint)
            for part in view.joint:
                supports = [without_ends(*pair) for pair in part.domains]
                found = Product([*axes, *supports]).decide(compare("eq", view.integrand, 0))
                proved &= found.proved
                if found.counterexample is not None:
                    point = {x.value: found.counterexample.get(x.value) for x, _ in supports}
                    if None not in point.values():
                        witnesses.append(
                            (view, part, Points({n: np.array([v]) for n, v in point.items()}))
                        )
            if proved:
                return True, []
        return False, witnesses

    @property
    def is_proved(self) -> bool:
        return self._decided[0]

    def check_at(self, at: Points) -> None:
        self._try_witnesses(at, _LEAST_LOG_CHANCE)
        self._judge(self._log_chance(at) > _LEAST_LOG_CHANCE)

    def check_under(self, prior: Component) -> None:
        at = _charged(prior)
        self._try_witnesses(at, -math.inf)
        view = self._views[-1]
        if not any(domain.variables for _, domain in supports_of(view.used)):
            box = Product(
                without_ends(*pair) for pair in (*prior.domains, *supports_of(view.used))
            ).exact_box()
            # What has no chance at one parameter has none at any, if all densities are positive.
            logs = (log_of_positive(part.density) for f in view.used for part in f.components)
            if at and all(enclose(each, box).is_regular for each in logs):
                self._judge(self._log_chance(at.rows([at.plainest()])) > -math.inf)
                return
        self._judge(self._log_chance(Points(), prior) > -math.inf)

    def _try_witnesses(self, at: Points, least: float) -> None:
        """Raise at data that are possible, and all around which the action is illegal."""
        columns = {name: values[:, None] for name, values in at.items()}
        for view, part, points in itertools.chain(self._decided[1], self._scattered(at)):
            supports = (without_ends(*pair) for pair in part.domains)
            within = multiply(*(domain.contains(x) for x, domain in supports))
            logs = evaluate_formula(
                where(within, log_of_positive(part.density), -math.inf), {**columns, **points}
            )
            possible = np.atleast_2d(logs > least).any(axis=0)
            continuous = {x.value for x, d in part.domains if isinstance(d, Interval)}
            if any(values.dtype == object for values in points.values()):
                illegal = (evaluate_formula(view.integrand, points) != 0) & (not continuous)
            else:
                illegal = enclose(view.integrand, around(points, continuous)).is_true
            for row in np.flatnonzero(possible & illegal)[:1]:
                raise self._error(view, Points({n: v[[row % len(v)]] for n, v in points.items()}))

    def _scattered(self, at: Points) -> Iterator[tuple[ReducedLoss, Component, Points]]:
        for view in self._views[::-1] if at else ():
            for part in view.joint:
                first = Points(
                    {name: np.repeat(values[:1], _PROBES) for name, values in at.items()}
                )
                yield view, part, scattered(part.domains, first)
                yield view, part, scattered(part.domains, first, near=part.landmarks)

    def _log_chance(self, at: Points, prior: Component | None = None) -> float:
        """The greatest at the points; or one that is -inf just if that under the prior is."""
        view = self._views[-1]
        outer = prior.domains if prior else ()
        continuous = sum(isinstance(d, Interval) for _, d in supports_of(view.used))
        try:
            if view.joint and len(outer) + view.dimension <= MOST_NESTED and (continuous or prior):
                parts = Component.product([[_damped(prior)], view.joint]) if prior else view.joint
                found = Integral(parts, [view.integrand]).run(at, 1e-3).verified()
                # A chance too small for its logarithm's digits has a value of 0, but a size.
                return float(np.max(found.log_scale + np.log(found.sizes[0])))
            if prior is None:
                return float(np.log(np.max(view.mean(at).value)))
        except Unverified:
            pass
        if self.setting.action.axis == REAL and not self.is_whole:
            # Only an action with no value is in doubt, and a risk that uses its value has none.
            return -math.inf
        raise Unverified(
            f"the rule `{self.name}` could not be proved to stay among the actions of the loss "
            f"`{self.setting.loss_name}`, which lie in "
            f"{self.setting.action.tie or self.setting.action.axis}",
            hint=_HINT,
        )

    def _judge(self, illegal: bool) -> None:
        if illegal:
            raise self._error(self._views[-1], Points())

    def _error(self, view: ReducedLoss, point: Points) -> ProgramError:
        if self.setting.action.axis == REAL and not (point or self.is_whole):
            return ProgramError(
                f"the rule `{self.name}` has no value at some data that have a positive chance",
                hint="give it one with `if` where it divides by 0 or leaves a function's domain",
            )
        found = ": such data have a positive chance"
        if point and (self.is_whole or view is not self._views[0]):
            found = f": it does so at {point.text(0)}"
        elif point or (self.action.is_constant and not self.is_whole):
            cell = evaluate_formula(self.action, point).ravel()[:1]
            gives = "no value" if cell[0] != cell[0] else Points({"a": cell}).text(0)[4:]
            found = f": {f'at {point.text(0)} ' if point else ''}it gives {gives}"
        return ProgramError(
            f"the rule `{self.name}` takes an action outside the domain of the loss "
            f"`{self.setting.loss_name}`, whose actions lie in "
            f"{self.setting.action.tie or self.setting.action.axis}{found}",
            hint=_HINT,
        )


def _charged(prior: Component) -> Points:
    """Some parameter values at which a measure has a positive density."""
    points = scattered(prior.domains, count=_PROBES)
    kept = np.broadcast_to(
        evaluate_formula(log_of_positive(prior.density), points) > -math.inf, _PROBES
    )
    return (
        Points({name: values[kept] for name, values in points.items()}) if kept.any() else Points()
    )


def _damped(prior: Component) -> Component:
    """A finite measure with the same null sets."""
    lines = (theta for theta, domain in prior.domains if not isinstance(domain, Finite))
    weight = multiply(
        compare("gt", log_of_positive(prior.density), -math.inf), *(1 / (1 + t**2) for t in lines)
    )
    return Component(prior.domains, weight)
