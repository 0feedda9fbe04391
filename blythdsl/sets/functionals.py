"""One definition of a functional, which serves known distributions and a set's unknown alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, const, term
from blythdsl.formula.scalars import Scalar
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution, Functional
from blythdsl.objects.numbers import Estimate, as_formula, as_scalar
from blythdsl.sets.quantities import Applied
from blythdsl.sets.written import Unknown

Second = Literal["expression", "level"] | None


def define_functional(
    name: str,
    estimate: Callable[..., Estimate],
    terms: Callable[..., Formula],
    *,
    second: Second = None,
    limits: tuple[float, float] = (-math.inf, math.inf),
    help: str | None = None,
) -> Functional:
    """`d.name[x]`, or `d.name[x, y]` where a `second` expression or level from 0 to 1 follows.

    `estimate(context, d, given, x[, y])` is its value on a known distribution, from formulas; its
    docstring is the help. `terms(x[, y], per)` is the same in a set, from the values by row and
    the event as zeros and ones, or None: a formula in `Term`s, which have the gradients.
    `limits` is a range that it never leaves. Lists of arguments give lists.
    """
    run = _Definition(name, estimate, terms, second, limits)
    run.__doc__ = help or estimate.__doc__ or f"`d.{name}[...]`."
    return Functional(name, Distribution, run, takes_given=True)


@dataclass(eq=False)
class _Definition:
    name: str
    estimate: Callable[..., Estimate]
    terms: Callable[..., Formula]
    second: Second
    limits: tuple[float, float]

    def __call__(self, context: Context, d: Distribution, bracket: Bracket) -> Any:
        cases, is_single = self._cases(bracket), bracket.is_single(2 if self.second else 1)
        if not isinstance(d, Unknown):
            found = [self.estimate(context, d, bracket.given, *case) for case in cases]
            return found[0] if is_single else Estimate.listed(found)
        given = d.read(context, bracket)[1]
        results = tuple(term(self._quantity(case, given)) for case in cases)
        return results[0] if is_single else results

    def _cases(self, bracket: Bracket) -> list[tuple[Any, ...]]:
        if self.second is None:
            return [(formula,) for formula in bracket.formulas()]
        is_level = self.second == "level"
        return [
            (
                as_formula(x, f"the first expression of `{self.name}`"),
                self._level(y)
                if is_level
                else as_formula(y, f"the second expression of `{self.name}`"),
            )
            for x, y in bracket.pairs("x, 0.95" if is_level else "x, y")
        ]

    def _level(self, value: Any) -> Scalar:
        what = f"the level of `{self.name}`"
        if isinstance(value, Formula) and not value.is_constant:
            raise ProgramError(
                f"{what} must be a number, not `{value}`",
                hint=f"the level comes second, as in `{self.name}[x, 0.95]`",
            )
        level = as_scalar(value, what)
        if not 0 <= level <= 1:
            hint = f"for {const(level)}%, write {const(level / 100)}" if 1 < level <= 100 else None
            raise ProgramError(f"{what} must be from 0 to 1, not {const(level)}", hint=hint)
        return level

    def _quantity(self, case: tuple[Any, ...], given: Formula | None) -> Applied:
        formulas, level = (case[:1], case[1]) if self.second == "level" else (case, None)
        return Applied(formulas, given, self.limits, name=self.name, terms=self.terms, level=level)
