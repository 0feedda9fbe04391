"""What a formula in one variable comes to at a place: its exact value, limit or leading term."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from blythdsl.analysis.expansion import Expansion, Vanishes
from blythdsl.analysis.series import LOG, UNIT, power_of_t
from blythdsl.analysis.series_terms import Undecided
from blythdsl.errors import ProgramError
from blythdsl.formula.build import rebuilt
from blythdsl.formula.nodes import Formula, Operand, const, lift, walk

# How many terms are kept. Most formulas need the first; each cancellation uses some up.
DEPTHS = (2, 4, 9)
# A series clips its coefficients at exp(200), so one near that size is no limit.
_CLIPPED = 190


@dataclass(frozen=True)
class LeadingTerm:
    """`coefficient * t^a log(t)^b log(log(t))^c` as t rises, for the `powers` a, b and c.

    If `speed` is not 0 there is also an exponential that outdoes every power: it grows for 1 and
    falls for -1, and is `steep` if its exponent outgrows t. A coefficient of 0 means exactly 0.
    """

    coefficient: Fraction | float
    powers: tuple[Fraction | float, ...] = (0, 0, 0)
    speed: int = 0
    steep: bool = False

    @property
    def is_power(self) -> bool:
        """Whether it is neither zero nor exponential."""
        return self.coefficient != 0 and not self.speed


def leading_term(formula: Formula, x: Formula, point: Operand, side: int = 1) -> LeadingTerm | str:
    """The leading term in t, or the reason why it cannot be derived.

    At an infinite point t is |x|; else x = point + side / t.
    """
    for expansion in _deepening(x, lift(point), side):
        try:
            return _leading(expansion, formula)
        except Undecided as failure:
            why = str(failure) or "it vanishes"
    return why


def _deepening(x: Formula, place: Formula, side: int) -> Iterator[Expansion]:
    if place.is_constant and abs(place.value) == math.inf:
        return (Expansion(x, None, 1 if place.value > 0 else -1, depth) for depth in DEPTHS)
    return (Expansion(x, place, side, depth) for depth in DEPTHS)


def _leading(expansion: Expansion, formula: Formula) -> LeadingTerm:
    series = expansion.of(formula)
    if series.size is None:
        return LeadingTerm(0)
    monomial, coefficient = series.lead
    numbers = [each for each in (coefficient, *monomial.powers) if not isinstance(each, Formula)]
    if len(numbers) < 4:
        raise Undecided("it depends on other unknowns")
    if not monomial.exponent:
        return LeadingTerm(numbers[0], tuple(numbers[1:]))
    growth, _ = monomial.exponent[0]
    if expansion.compare(growth, LOG) <= 0:
        raise Undecided("it lies between two powers")
    steep = expansion.compare(growth, power_of_t(1)) > 0
    return LeadingTerm(numbers[0], tuple(numbers[1:]), expansion.compare(monomial, UNIT), steep)


def limit_at(formula: Formula, x: Formula, place: float, side: int) -> float | None:
    """The limit from above (side 1) or below (-1), if the asymptotic series shows one."""
    for expansion in _deepening(x, _written(place), side):
        try:
            limit, _ = expansion.limit(formula)
        except Vanishes:
            return -math.inf
        except (Undecided, ProgramError):
            continue
        if math.isinf(limit) or abs(math.log(abs(limit) or 1)) < _CLIPPED:
            return limit
    return None


def _written(place: float) -> Formula:
    """The decimal that a float stands for."""
    return const(Fraction(repr(float(place))) if math.isfinite(place) else place)


def exact_value(formula: Formula, x: Formula, place: float) -> Fraction | None:
    """The value at a decimal, if rational arithmetic reaches it."""
    done = {x: _written(place)}
    try:
        for node in walk(formula):
            if node is not x:
                done[node] = rebuilt(node, tuple(done[arg] for arg in node.args))
            if not (done[node].is_constant and isinstance(done[node].value, Fraction)):
                return None
    except ProgramError:
        return None
    return Fraction(done[formula].value)
