"""Rewriting a formula as a mantissa times an exponential, so that neither overflows.

Products add their scales. A sum is put on its highest scale s, as in log-sum-exp: m1 e^s1 + m2 e^s2
= (m1 e^(s1 - s) + m2 e^(s2 - s)) e^s, where no exponent is above 0.
"""

from __future__ import annotations

import math
from fractions import Fraction

from blythdsl.formula.build import apply, exp, log, opaque, rebuilt, where
from blythdsl.formula.chances import without_cancellation
from blythdsl.formula.nodes import ONE, ZERO, Formula, add, multiply, power, walk
from blythdsl.formula.scalars import to_float
from blythdsl.formula.signs import is_nonnegative
from blythdsl.numerics.arrays import LEAST_LOG

# A power up to this is applied to the mantissa; a higher one goes into the scale.
_MODEST_POWER = 8
# A power of a mantissa stays inside the floats if its logarithm is within this.
_SAFE_LOG = 600.0
# Below e to the minus this, a smooth function through 0 is a straight line to all digits.
_LINEAR = 200


class Scaling:
    """The rewriting of several formulas, which keeps their common parts common."""

    def __init__(self) -> None:
        self._splits: dict[Formula, tuple[Formula, Formula]] = {}
        self._plain: dict[Formula, Formula] = {}

    def split(self, node: Formula) -> tuple[Formula, Formula]:
        """The formulas m and s for which the node is m * exp(s)."""
        if node not in self._splits:
            rule = getattr(self, f"_split_{node.op}", None)
            self._splits[node] = rule(node) if rule else (self.plain(node), ZERO)
        return self._splits[node]

    def plain(self, node: Formula) -> Formula:
        """The same value, with logarithms taken before exponentials can overflow."""
        if node not in self._plain:
            self._plain[node] = self._rewritten(node)
        return self._plain[node]

    def _rewritten(self, node: Formula) -> Formula:
        if node.op in ("log", "log1p", "mul"):
            inner = node if node.op == "mul" else node.args[0]
            if self.split(inner)[1] is not ZERO:
                mantissa, scale = self.split(inner + 1 if node.op == "log1p" else inner)
                return mantissa * exp(scale) if node.op == "mul" else log(mantissa) + scale
        return rebuilt(node, tuple(map(self.plain, node.args)))

    def _split_exp(self, node: Formula) -> tuple[Formula, Formula]:
        return ONE, self.plain(node.args[0])

    def _split_expm1(self, node: Formula) -> tuple[Formula, Formula]:
        z, rest = self._raised(node.args[0])
        return -apply("sign", z) * apply("expm1", -abs(z)), apply("max", z, 0) + rest

    def _split_tanh(self, node: Formula) -> tuple[Formula, Formula]:
        z, rest = self._raised(node.args[0])
        return (self.plain(node) if rest is ZERO else apply(node.op, z)), rest

    _split_erf = _split_sin = _split_tanh

    def _raised(self, node: Formula) -> tuple[Formula, Formula]:
        """z and r for which f(node) is f(z) exp(r), if f is a multiple of its argument near 0."""
        mantissa, scale = self.split(node)
        if all(each.op != "exp" for each in walk(node)) or mantissa.op == "add":
            return self.plain(node), ZERO
        return mantissa * exp(apply("max", scale, -_LINEAR)), apply("min", scale + _LINEAR, 0)

    def _split_opaque(self, node: Formula) -> tuple[Formula, Formula]:
        if node.value.log:
            return ONE, opaque(node.value.log, *map(self.plain, node.args))
        return self.plain(node), ZERO

    def _split_abs(self, node: Formula) -> tuple[Formula, Formula]:
        mantissa, scale = self.split(node.args[0])
        return abs(mantissa), scale

    def _split_if(self, node: Formula) -> tuple[Formula, Formula]:
        condition = self.plain(node.args[0])
        (m1, s1), (m2, s2) = map(self.split, node.args[1:])
        return where(condition, m1, m2), where(condition, s1, s2)

    def _split_mul(self, node: Formula) -> tuple[Formula, Formula]:
        parts = [self.split(arg) for arg in node.args]
        if abs(sum(_log_size(mantissa) for mantissa, _ in parts)) > _SAFE_LOG:
            parts = [_balanced(*part, 0) for part in parts]
        mantissas, scales = zip(*parts, strict=True)
        scale = add(*scales)
        gates = [part for part in mantissas if part.is_condition]
        if gates and scale is not ZERO:
            scale = where(apply("and", *gates), scale, LEAST_LOG)
        return multiply(*mantissas), scale

    def _split_pow(self, node: Formula) -> tuple[Formula, Formula]:
        mantissa, scale = self.split(node.args[0])
        exponent = self.plain(node.args[1])
        if exponent.is_constant and abs(exponent.value) <= _MODEST_POWER:
            mantissa, scale = _balanced(mantissa, scale, _SAFE_LOG / max(abs(exponent.value), 1))
            return power(mantissa, exponent), exponent * scale
        sign = apply("sign", mantissa)
        return ONE if sign is ONE else sign**exponent, exponent * (log(abs(mantissa)) + scale)

    def _split_add(self, node: Formula) -> tuple[Formula, Formula]:
        if (better := without_cancellation(node)) is not node:
            return self.split(better)
        if len(node.args) == 2 and node.args[1].is_constant:
            offset = node.args[1].value
            coefficient, rest = node.args[0].split_coefficient()
            mantissa, scale = self.split(rest)
            if mantissa is ONE and coefficient == -offset:
                return self.split(coefficient * apply("expm1", scale))
            if rest.op == "erf" and abs(coefficient) == abs(offset):
                z = self.plain(rest.args[0]) * (coefficient / offset)
                return 2 * node.args[1], apply("log_ndtr", math.sqrt(2) * z)
        return self._on_one_scale(node)

    def _on_one_scale(self, node: Formula) -> tuple[Formula, Formula]:
        parts = [self.split(arg) for arg in node.args]
        scales = list(dict.fromkeys(s for m, s in parts if m is not ZERO))
        if len(scales) == 1:
            return apply(node.op, *(m for m, _ in parts)), scales[0]
        parts = [_balanced(*part, _SAFE_LOG / _MODEST_POWER) for part in parts]
        top = apply("max", LEAST_LOG, *(s for m, s in parts if m is not ZERO))
        return apply(node.op, *(m * exp(_less(s, top)) for m, s in parts)), top

    _split_max = _split_min = _on_one_scale


def _log_size(mantissa: Formula) -> float:
    """The logarithm of its coefficient, or of the largest of its terms' coefficients."""
    if mantissa.op == "add":
        return max(map(_log_size, mantissa.args))
    number = mantissa.value if mantissa.is_constant else mantissa.split_coefficient()[0]
    size = 0.0 if isinstance(number, str) else abs(to_float(number))
    return math.log(size) if 0 < size < math.inf else 0.0


def _balanced(mantissa: Formula, scale: Formula, most: float) -> tuple[Formula, Formula]:
    """With the mantissa's size moved to the scale, if its logarithm is past `most`."""
    size = _log_size(mantissa)
    if abs(size) <= most:
        return mantissa, scale
    bits = round(size / math.log(2))
    terms = mantissa.args if mantissa.op == "add" else (mantissa,)
    return add(*(term / Fraction(2) ** bits for term in terms)), scale + bits * math.log(2)


def _less(scale: Formula, top: Formula) -> Formula:
    """A sum is kept whole, so that the highest scale comes to exactly 0 however large it is."""
    return Formula("add", (scale, -top)) if scale.op == "add" else scale - top


def log_terms(node: Formula) -> tuple[list[Formula], list[Formula]]:
    """The terms of log|node|, and the conditions outside which it is -inf."""
    if node.is_condition:
        return [], [node]
    if node.op == "exp":
        inner = node.args[0]
        return list(inner.args) if inner.op == "add" else [inner], []
    if node.op == "abs":
        return log_terms(node.args[0])
    if node.op == "mul":
        parts = [log_terms(arg) for arg in node.args]
        return [t for terms, _ in parts for t in terms], [g for _, gates in parts for g in gates]
    if node.op == "pow":
        return [node.args[1] * log_of(node.args[0])], []
    if node.op == "if":
        return [where(node.args[0], log_of(node.args[1]), log_of(node.args[2]))], []
    return [log(node if is_nonnegative(node) else abs(node))], []


def log_of(node: Formula) -> Formula:
    """log|node|, with products turned into sums."""
    terms, gates = log_terms(node)
    return where(apply("and", ONE, *gates), add(*terms), -math.inf)
