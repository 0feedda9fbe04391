"""One rule's risk, or the difference of two, as a function on the axes of a search."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from blythdsl.analysis import Algebra, enclose
from blythdsl.decisions import Risks, Rule
from blythdsl.errors import Unverified
from blythdsl.formula import Formula, add, evaluate_formula
from blythdsl.numerics import Wide
from blythdsl.objects import Evidence, Product
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import EPSILON, Floats
from blythdsl.search import (
    Axes,
    grid_of,
)
from blythdsl_risks.dominance.space import ParameterSpace, is_bounded
from blythdsl_risks.expectations.sums import SMALL
from blythdsl_risks.risk.multiple_integrals import jagged_counts
from blythdsl_risks.risk.polynomial import exactly, risk_formula, written_form
from blythdsl_risks.rules import BayesRule

# A backend answers to at least six digits.
_AGREEMENT = 1e-6
# A formula whose bounds are wider than this, for its size, has lost digits.
_CANCELLED = 1e-12
# Two counts with this standard deviation have a million likely outcomes together.
_WIDEST_COUNT = 40
TINY = 1e-150
"""Below this size, two risks are magnified before they are compared."""
# A magnified risk falls like this power of its logarithm, which is below 1e9 where it is known.
_FADING = 16


@dataclass(eq=False)
class RiskFunction:
    """The first rule's risk, less the second's if there is one. It records every value."""

    context: Context
    space: ParameterSpace
    rules: Sequence[Rule]
    seen: list[Floats] = field(default_factory=list)
    """Rows of a place, the value, its error, and the size of the risks."""
    evidence: Evidence = Evidence.SEARCHED

    @property
    def axes(self) -> Axes:
        return self.space.axes

    def __call__(self, places: Floats) -> tuple[Floats, Floats]:
        found = self._by_formula(places) if self.formula else np.full((3, len(places)), np.nan)
        if (unknown := ~np.isfinite(found).all(axis=0)).any():
            found[:, unknown] = self._computed(places[unknown])
        self.seen.append(np.column_stack([places, found.T]))
        return found[0], found[1]

    def _computed(self, places: Floats) -> Floats:
        for width in self._widths:
            if np.max(evaluate_formula(width, self.space.points(places))) > _WIDEST_COUNT:
                raise Unverified(
                    "each risk is a double sum with jumps or kinks, which a search over two "
                    f"parameters follows only while the counts' spread is below {_WIDEST_COUNT}",
                    hint="search a smaller range with `restrict`",
                )
        answers = [self.space.risks(self.context, rule, places) for rule in self.rules]
        self.evidence = min(self.evidence, *(each.evidence for each in answers))
        parts = [part for each in answers for part in each.wide]
        unit = _magnification(parts) if len(answers) > 1 else Wide.of(1, -self.space.exponent)
        numbers = [(part * unit).floats for part in parts]
        found = np.reshape(np.broadcast_arrays(*numbers), (len(answers), 2, -1))
        found[:, 1] = np.where(np.isfinite(found[:, 0]), found[:, 1], 0.0)
        risks, finite = found[:, 0], np.isfinite(found[:, 0]).all(axis=0)
        sizes = np.where(finite, np.abs(risks).sum(axis=0), 0.0)
        if len(risks) == 1:
            return np.array([*found[0], sizes])
        with np.errstate(invalid="ignore"):
            values = np.where(risks[0] == risks[1], 0.0, risks[0] - risks[1])
        errors = np.where(finite, found[:, 1].sum(axis=0) + 8 * EPSILON * sizes, 0.0)
        return np.array([values, errors, sizes])

    def in_smaller_units(self) -> RiskFunction | None:
        """A fresh function, if every risk that this one has seen is too small for floats."""
        seen = np.concatenate(self.seen)
        if self.formula is not None or not (np.abs(seen[:, -3:]) < SMALL).all():
            return None
        space = self.space
        problems = (Risks(space.setting, rule, space.points(seen[:, :-3])) for rule in self.rules)
        values = (self.context.solve(problem).answer.wide[0] for problem in problems)
        exponents = np.concatenate([each.exponent[each.mantissa != 0] for each in values])
        if not len(exponents):
            return None
        return RiskFunction(
            self.context, replace(space, exponent=float(exponents.max())), self.rules
        )

    @cached_property
    def _widths(self) -> list[Formula]:
        """The scales of the counts that make the risks ever more costly on an endless plane."""
        if len(self.axes.free) < 2 or all(map(is_bounded, self.space.domains.values())):
            return []
        counts = (jagged_counts(self.context, self.space.setting, rule) for rule in self.rules)
        return [each.components[0].landmarks[0].scale for own in counts for each in own]

    @cached_property
    def _risks(self) -> list[Formula]:
        """The risks' formulas, if all have one and it may tell more than numbers."""
        if len(self.rules) == 1 and not any(axis.ladders for axis in self.axes):
            return []
        setting, found = self.space.setting, []
        for rule in self.rules:
            choices = written_form(self.context, setting, rule)
            if (risk := risk_formula(setting, choices) if choices else None) is None:
                return []
            found.append(risk)
        return found

    @cached_property
    def formula(self) -> Formula | None:
        if not self._risks:
            return None
        return Algebra().simplified(add(self._risks[0], *(-each for each in self._risks[1:])))

    def check_formula(self) -> None:
        """The backends must agree with the formula. They also check the rules' actions."""
        if self.formula is None:
            return
        grid = grid_of(*(a.places[:: 1 + len(a.places) // 200] for a in self.axes))
        actions = self.space.setting.action.axis
        for rule in self.rules:
            if not (isinstance(rule, BayesRule) and rule.setting.action.axis == actions):
                with suppress(Unverified):
                    self.space.risks(self.context, rule, grid)
        middle = np.array([[axis.middle for axis in self.axes]])
        (value,), (error,), (size,) = self._computed(middle)
        (exact,), (slack,), _ = self._by_formula(middle)
        if abs(value - exact) > 4 * (error + slack) + _AGREEMENT * size:
            raise Unverified(
                f"two methods disagree at {self.space.axes.text(middle[0])}: the moments give "
                f"{exact:.10g}, and integration {value:.10g}"
            )

    def _by_formula(self, places: Floats) -> Floats:
        assert self.formula is not None
        points = self.space.points(places)
        own = {name: points[name] for name in self.formula.variables}
        bounds = enclose(self.formula, {name: (c, c) for name, c in own.items()})
        sizes = sum(np.abs(evaluate_formula(risk, points)) for risk in self._risks)
        with np.errstate(invalid="ignore"):
            rows = evaluate_formula(self.formula, own), bounds.high - bounds.low, sizes
            found = np.array(np.broadcast_arrays(*rows, places[:, 0]))[:3]
        # Multiplied out, (t - 1e9)^2 cancels in floats but not in fractions.
        for row in np.flatnonzero(
            np.isfinite(found[0]) & (found[1] > _CANCELLED * np.abs(found[0]))
        ):
            value = exactly(self.formula, {name: column[row] for name, column in own.items()})
            found[:2, row] = np.nan if value is None else (value, 0.0)
        found[1] += 4 * EPSILON * np.abs(found[0])
        return found

    @cached_property
    def losses(self) -> tuple[float, float]:
        """Bounds on the loss."""
        setting = self.space.setting
        actions = ((a, setting.action.axis) for a in setting.action.coordinates)
        return enclose(setting.loss, Product([*setting.parameter_axes, *actions]).box()).ends


def _magnification(parts: Sequence[Wide]) -> Wide:
    """At each place, a factor that keeps tiny risks and their errors within the floats.

    It leaves the sign of a difference as it is, and a difference that fades still does.
    """
    logs = reduce(np.maximum, (abs(part).log() for part in parts))
    depth = np.nan_to_num(logs / np.log(TINY), posinf=1).clip(min=1)
    return Wide.exp((1 - depth) * np.log(TINY) - _FADING * np.log(depth))
