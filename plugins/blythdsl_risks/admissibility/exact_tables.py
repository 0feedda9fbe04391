"""Finitely many chances and losses as fractions: exact where they can be, and bounds elsewhere."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import ONE, Formula, Program, const, multiply, substitute
from blythdsl.objects.domains import Domain, Finite, Integers
from blythdsl.objects.numbers import EPSILON
from blythdsl_risks.admissibility.case import Unsettled
from blythdsl_risks.analysis.factors import Factor

Point: TypeAlias = dict[Formula, Formula]
Pair: TypeAlias = tuple[Fraction, Fraction]

# Limits on effort.
MOST_POINTS, _LONGEST_FACTORIAL = 5000, 2000
# Running error bounds are of first order, and a constant may have been rounded several times.
_SAFETY = 1000


def is_listed(domain: Domain) -> bool:
    """Whether it has finitely many points."""
    if isinstance(domain, Integers):
        return not any(end.is_constant and abs(end.value) == math.inf for end in domain.formulas)
    return isinstance(domain, Finite)


def require_few(count: int, most: int, what: str) -> None:
    if count > most:
        raise Unsettled(f"The problem is finite, but has more than {most:,} {what}.")


def points_of(domains: Iterable[tuple[Formula, Domain]], given: Point, what: str) -> list[Point]:
    """Those of listed domains, each of which may depend on the earlier ones."""
    points: list[Point] = [{}]
    for x, domain in domains:
        longer: list[Point] = []
        for point in points:
            own = domain.substituted(given | point) if domain.variables else domain
            values = own.formulas
            if isinstance(own, Integers):
                low, high = own.bounds()
                require_few(int(min(high - low, MOST_POINTS)) + 1, MOST_POINTS, what)
                values = [const(k) for k in range(math.ceil(low), math.floor(high) + 1)]
            longer += [point | {x: value} for value in dict.fromkeys(values)]
            require_few(len(longer), MOST_POINTS, what)
        points = longer
    return points


class Enclosed:
    """A formula's value at a point, between two fractions that are equal if it is rational."""

    def __init__(self, formula: Formula, what: str) -> None:
        self.formula, self.what = formula, what

    @cached_property
    def _program(self) -> Program:
        return Program([self.formula], ties=True)

    def at(self, point: Point) -> Pair:
        folded = substitute(self.formula, point).value
        if isinstance(folded, Fraction):
            return folded, folded
        inputs = {x: cells_of([point[x]]) for x in self._program.inputs}
        blurs = {x: EPSILON * abs(v) for x, v in inputs.items() if v.dtype != object}
        trace = self._program.run(inputs)
        value, error = (
            float(np.ravel(each[0])[0])
            for each in (self._program.values(trace), self._program.errors(trace, blurs))
        )
        if not math.isfinite(value + error):
            raise Unsettled(f"The problem is finite, but {self.what} is not at {text_of(point)}.")
        slack = Fraction(_SAFETY * (error + EPSILON * abs(value) + math.ulp(0.0)))
        return Fraction(value) - slack, Fraction(value) + slack


def cells_of(constants: Sequence[Formula]) -> Any:
    cells = [c.value if isinstance(c.value, str) else float(c.value) for c in constants]
    return np.array(cells, object if any(isinstance(cell, str) for cell in cells) else float)


def text_of(point: Point) -> str:
    return ", ".join(f"{x} = {value}" for x, value in point.items())


def chances_at(factor: Factor, theta: Point) -> dict[tuple[Formula, ...], Pair]:
    """Bounds on the chance of each outcome that may happen."""
    parts = [(part, points_of(part.domains, theta, "outcomes")) for part in factor.components]
    if len(parts) == 1 and (density := parts[0][0].density).op == "exp":
        # A constant such as lgamma(n + 1) has been rounded, but the total of 1 gives it back.
        logs = density.args[0]
        terms = [t for t in (logs.args if logs.op == "add" else [logs]) if t.variables]
        shares = {tuple(x.values()): _exp_of(terms, theta | x) for x in parts[0][1]}
        if all(isinstance(share, Fraction) for share in shares.values()):
            total = sum(shares.values())
            return {x: (share / total,) * 2 for x, share in shares.items() if share}
    found: dict[tuple[Formula, ...], Pair] = {}
    for part, outcomes in parts:
        chance = Enclosed(part.density, "a chance")
        for x in outcomes:
            (low, high), key = chance.at(theta | x), tuple(x.values())
            least, most = found.get(key, (0, 0))
            found[key] = least + max(low, Fraction(0)), most + high
    return {x: pair for x, pair in found.items() if pair[1]}


def _exp_of(terms: Sequence[Formula], point: Point) -> Any:
    """exp of a sum of multiples of logs and log factorials: a fraction, if it is seen to be one."""
    found = ONE
    for term in terms:
        factors = list(term.args if term.op == "mul" else [term])
        log = next((f for f in factors if f.op in ("log", "log1p", "lgamma")), None)
        if log is None:
            return None
        factors.remove(log)
        base, times = (substitute(f, point).value for f in (log.args[0], multiply(*factors)))
        if not (isinstance(base, Fraction) and isinstance(times, Fraction)):
            return None
        if log.op == "lgamma":
            if base.denominator > 1 or not 1 <= base <= _LONGEST_FACTORIAL:
                return None
            base = Fraction(math.factorial(int(base) - 1))
        try:
            found *= const(base + (log.op == "log1p")) ** times
        except ProgramError:
            # It has too many digits to keep.
            return None
    return found.value
