"""A weight and its factors, compiled for evaluation on the nodes of a batch of integrals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from blythdsl.analysis.breakpoints import Switch
from blythdsl.analysis.features import may_vanish, singular_where
from blythdsl.analysis.solving import calls_in, line_of
from blythdsl.errors import Unverified
from blythdsl.formula import ZERO, Formula, apply, const, transform, var, walk
from blythdsl.formula.arrays import as_numbers
from blythdsl.formula.nodes import number_of
from blythdsl.formula.program import Program, Trace
from blythdsl.formula.scalars import to_float
from blythdsl.formula.scaling import Scaling, log_terms
from blythdsl.formula.signs import is_always_positive
from blythdsl.numerics.arrays import LEAST_LOG, Floats, Indices
from blythdsl.numerics.panels import NODES, Panels
from blythdsl.numerics.sampling import Sample

ANCHOR, OFFSET = var("the anchor"), var("the offset")
COMPUTED = "computed "
# With a larger intercept, the rounding of a line's root is more than that of its values.
_FAR = 16
# In logs: the least float.
_UNDERFLOW = 745.0
# Where a factor has not been computed, its logarithm may be this many times the largest seen.
_GROWTH = 4.0
# In logs. A formula must have a value wherever its weight is a float. A computed function may fail
# where the weight is far below the total's rounding.
_NEGLECTED, _NEGLECTED_IF_OPAQUE = 700.0, 60.0
_CELLS = 3_000_000


@dataclass
class Allowance:
    """The operations that one nested integral may still spend."""

    left: float = math.inf

    def spend(self, operations: int) -> None:
        self.left -= operations
        if self.left < 0:
            raise Unverified(
                "an integral over several coordinates did not settle within the limit on work"
            )


@dataclass(frozen=True)
class Batch:
    """The values of some variables for each of `count` items, and the errors of computed ones."""

    count: int
    values: Mapping[Formula, Any]
    errors: Mapping[Formula, Any] = field(default_factory=dict)
    allowance: Allowance = field(default_factory=Allowance)
    cuts: Floats | None = None
    is_trial: bool = False
    is_for_nodes: bool = False
    """Whether the panels must hold all the mass, so that no series may stand for a tail."""

    def __getitem__(self, items: Indices) -> Batch:
        def rows(arrays: Mapping[Formula, Any]) -> dict[Formula, Any]:
            return {name: a[items] if getattr(a, "ndim", 0) else a for name, a in arrays.items()}

        cuts = None if self.cuts is None else self.cuts[:, items]
        values, errors = rows(self.values), rows(self.errors)
        return replace(self, count=len(items), values=values, errors=errors, cuts=cuts)

    def including(self, values: Mapping[Formula, Any]) -> Batch:
        return replace(self, values={**self.values, **values})

    def table(self, program: Program) -> Floats:
        """A row for each of the program's outputs."""
        table = np.empty((len(program.outputs), self.count))
        for row, value in zip(table, program.values(program.run(self.values)), strict=True):
            row[:] = as_numbers(value)
        return table


def logarithm(weight: Formula, scaling: Scaling) -> Formula:
    """The log of a weight, as a formula for a `Program`."""
    terms, gates = log_terms(weight)
    terms = sorted(map(scaling.plain, terms), key=lambda term: len(term.variables))
    total = Formula("add_logs", tuple(terms)) if terms else ZERO
    if not gates:
        return total
    return Formula("if", (scaling.plain(apply("and", *gates)), total, const(-math.inf)))


class _Anchoring:
    """Writes x as an anchor plus an offset, and takes differences from the anchor first.

    So 1 - x keeps all its digits however near x is to 1.
    """

    def __init__(self, x: Formula, formulas: Sequence[Formula], counted: bool) -> None:
        self.x, self._counted = x, counted
        nodes = [node for node in walk(*formulas) if node.depends_on(x)]
        gaps = [b for node in nodes for b in singular_where(node) if not is_always_positive(b)]
        gaps += [s.gap for node in nodes if node.op != "abs" for s in Switch.of(node, x)]
        lines = (
            line_of(part, x) for part in walk(*gaps) if part.op == "add" and part.depends_on(x)
        )
        self._sharp = {line[1] for line in lines if line}
        self._done = {x: Formula("add", (ANCHOR, OFFSET))}

    def __call__(self, node: Formula) -> Formula:
        if not node.depends_on(self.x):
            return node
        if node not in self._done:
            self._done[node] = self._rewritten(node)
        return self._done[node]

    def _parts(self, node: Formula) -> tuple[Formula, Formula] | None:
        line = line_of(node, self.x) if node.depends_on(self.x) else None
        if line is None:
            return None
        slope, root, intercept = line
        offset = OFFSET
        # The rounded root of a pole or a jump is exact: it is where the panel's edge has been put.
        sharp = root in self._sharp
        is_far = intercept.is_constant and _FAR < abs(intercept.value) < math.inf
        if is_far and isinstance(root.value, float) and not sharp:
            root = (line_of(transform(node, _as_fraction), self.x) or line)[1]
        if isinstance(root.value, Fraction) and not sharp and math.isfinite(to_float(root.value)):
            # Any other keeps the digits that its float has lost: 25.4 beside a spread of 1e-4.
            offset = OFFSET - float(root.value - Fraction(to_float(root.value)))
        if (sharp or root.is_constant) and not any(n.startswith(COMPUTED) for n in root.variables):
            root = Formula("exact", (root,))
        return Formula("line", (ANCHOR, slope, root, intercept)), slope * offset

    def _in_whole_steps(self, node: Formula) -> Formula | None:
        """A line in a count that is exactly 0 at a whole number, as 1 - x / 25 is.

        Rounding there would be all of a sum that is 0, and under a root, several per cent.
        """
        line = line_of(node, self.x) if self._counted and node.op == "add" else None
        if not (line and isinstance(line[1].value, Fraction) and line[1].value.denominator == 1):
            return None
        return line[0] * Formula("exact", (Formula("add", (ANCHOR - line[1], OFFSET)),))

    def _rewritten(self, node: Formula) -> Formula:
        if steps := self._in_whole_steps(node):
            return steps
        if node.op == "add" and (parts := self._parts(node)):
            return Formula("add", parts)
        if node.op in ("lt", "le") and (parts := self._parts(node.args[0] - node.args[1])):
            return Formula(node.op, (Formula("add", parts), ZERO))
        if node.op == "log1p" and (parts := self._parts(node.args[0])):
            return Formula("log1p_of_sum", (self(node.args[0]), *parts))
        args = [self(arg) for arg in node.args]
        fixed = [arg for arg in args if OFFSET.value not in arg.variables]
        if node.op in ("add", "add_logs") and 1 < len(fixed) < len(args):
            args = [Formula(node.op, tuple(fixed)), *(arg for arg in args if arg not in fixed)]
        return Formula(node.op, tuple(args), node.value)


def _require_number(node: Formula) -> None:
    if node.is_constant:
        number_of(node)
    for branch in node.args[1:] if node.op == "if" else ():
        _require_number(branch)


def _as_fraction(node: Formula) -> Formula:
    is_float = node.is_constant and isinstance(node.value, float) and math.isfinite(node.value)
    return const(Fraction(node.value)) if is_float else node


def _is_fixed(node: Formula) -> bool:
    """Whether a node can be computed once for each item. A reciprocal stays a division."""
    return node.variables.isdisjoint((ANCHOR.value, OFFSET.value)) and not node.is_reciprocal


class Integrand:
    """The compiled form. The factors are not evaluated where a costly one cannot matter."""

    def __init__(
        self,
        x: Formula,
        weight: Formula,
        factors: Sequence[Formula],
        switches: Sequence[Formula] = (),
        counted: bool = False,
    ) -> None:
        for factor in factors:
            _require_number(factor)
        scaling, anchored = Scaling(), _Anchoring(x, [weight, *factors], counted)
        splits = [scaling.split(factor) for factor in factors]
        self.counted = counted
        self.scaled = [scale is not ZERO for _, scale in splits]
        self.costly_weight = bool(calls_in(weight, along=x))
        self.costly_factors = not all(call.value.is_cheap for call in calls_in(*factors, along=x))
        marks = [anchored(scaling.plain(switch)) for switch in switches]
        compiled = partial(Program, is_input=_is_fixed, ties=counted, sliding=(ANCHOR, OFFSET))
        self.weight = compiled([anchored(logarithm(weight, scaling))])
        parts = [anchored(part) for pair in splits for part in pair]
        self.factors = compiled(parts + marks)
        self.switches = compiled(marks)
        self.has_gaps = may_vanish(weight, x)
        self.switches_in_weight = bool(marks) and (self.has_gaps or self.costly_weight)
        inputs = {**self.weight.inputs, **self.factors.inputs}
        self.fixed_nodes = [node for node in inputs if node not in (ANCHOR, OFFSET)]
        self.fixed = Program(self.fixed_nodes, ties=True)


def _spread(values: Any, shape: tuple[int, ...]) -> Floats:
    """A quick `broadcast_to`, for a number, a row or a whole array."""
    if getattr(values, "shape", ()) == shape:
        return values  # type: ignore[no-any-return]
    values = np.ascontiguousarray(values, float)
    strides = (0, 0 if values.size == 1 else values.itemsize)
    return np.ndarray(shape, float, values, strides=strides)


class BoundIntegrand:
    """An integrand at one batch of parameters: a `Source` for the quadrature."""

    def __init__(self, integrand: Integrand, batch: Batch) -> None:
        self.integrand = integrand
        trace = integrand.fixed.run(batch.values)
        values, errors = integrand.fixed.values(trace), integrand.fixed.errors(trace, batch.errors)
        self.fixed = Batch(
            batch.count,
            dict(zip(integrand.fixed_nodes, values, strict=True)),
            {
                n: np.where(np.isfinite(e), e, 0.0)
                for n, e in zip(integrand.fixed_nodes, errors, strict=True)
                if np.any(e)
            },
        )
        self.factors = len(integrand.scaled)
        self.costly = integrand.costly_weight
        self.opaque = opaque = integrand.costly_weight or integrand.costly_factors
        self.neglected = _NEGLECTED_IF_OPAQUE if opaque else _NEGLECTED
        self._allowance = batch.allowance
        self._steps = steps = len(integrand.weight) + len(integrand.factors) + 10
        self.chunk = int(np.clip(_CELLS // (NODES * steps), 8, 4000 if opaque else 2400))
        self._peak, self._largest_scale = np.full(batch.count, LEAST_LOG), np.zeros(batch.count)

    def _at(self, item: Indices, anchor: Floats, offset: Floats) -> Batch:
        return self.fixed[item].including({ANCHOR: anchor, OFFSET: offset})

    def log_weight(self, item: Indices, anchor: Floats, offset: Floats) -> Floats:
        return self._weight(item, self._at(item, anchor, offset))[0]

    def occupied(self, panels: Panels) -> Panels:
        """Without the panels that lie between two known breaks where the weight is zero."""
        integrand = self.integrand
        if not integrand.has_gaps or integrand.switches_in_weight or self.costly or not len(panels):
            return panels
        anchor, offset, _ = panels.places(panels.steps()[[0, 8, 15, -1]])
        return panels[(self.log_weight(panels.item, anchor, offset) != -np.inf).any(axis=0)]

    def _weight(self, item: Indices, at: Batch) -> tuple[Floats, Trace]:
        program = self.integrand.weight
        trace = program.run(at.values)
        weight = self._trusted(program, trace, at, program.values(trace)[0], below=False)
        if self.integrand.costly_factors:
            highest = weight.max(axis=0)
            np.fmax.at(self._peak, item, np.where(highest < np.inf, highest, -np.inf))
        return weight, trace

    def _trusted(
        self, program: Program, trace: Trace, at: Batch, values: Any, below: bool = True
    ) -> Floats:
        """The values on all nodes, with NaN for an infinity that rounding may have made."""
        if trace.overflowed or trace.divided:
            infinite = np.isinf(values) if below else values == np.inf
            if np.any(infinite) and not trace.overflowed:
                infinite &= not self.integrand.counted and program.cancelled(trace, at.errors)
            values = np.where(infinite, np.nan, values)
        return _spread(values, at.values[OFFSET].shape)

    def switches(self, item: Indices, anchor: Floats, offset: Floats) -> Sequence[Floats]:
        program = self.integrand.switches
        values = program.values(program.run(self._at(item, anchor, offset).values))
        return [np.broadcast_to(value, offset.shape) for value in values]

    def sample(self, item: Indices, anchor: Floats, offset: Floats, rows: slice | None) -> Sample:
        integrand = self.integrand
        self._allowance.spend(offset.size * self._steps)
        # One term of a sum may be exactly zero, and then tells nothing of the others' rounding.
        rows = None if integrand.counted else rows
        at = self._at(item, anchor, offset)
        weight, trace = self._weight(item, at)
        outputs, errors = self._needed_factors(item, at, weight, None if trace.supplied else rows)
        shown = rows if len(errors[0]) < len(offset) else None
        (relative,) = integrand.weight.errors(trace, at.errors, shown)
        scales, values, noise, blurs = [], [], [], [relative]
        for j, scaled in enumerate(integrand.scaled):
            value, scale = outputs[2 * j : 2 * j + 2]
            spread = relative + errors[2 * j + 1] if scaled else relative
            noise.append(errors[2 * j] + abs(value[shown or slice(None)]) * spread)
            scales.append(scale if scaled else None)
            values.append(value)
            blurs.append(spread)
        first = 2 * self.factors
        switches = [
            np.where(abs(value) > (error if shown is None else error[1]), value, 0.0)
            for value, error in zip(outputs[first:], errors[first:], strict=True)
        ]
        is_computed = integrand.costly_weight or integrand.costly_factors
        return Sample(weight, scales, values, noise, switches, errors[first:], is_computed, blurs)

    def _needed_factors(
        self, item: Indices, at: Batch, weight: Floats, rows: slice | None
    ) -> tuple[list[Floats], list[Floats]]:
        """Costly factors are left out where the weight is too low for their scales to make up."""
        integrand = self.integrand
        if not integrand.costly_factors or integrand.switches_in_weight:
            return self._factors(at, np.arange(len(item)), rows)

        def needed() -> Indices:
            least = self._peak - _UNDERFLOW - _GROWTH * self._largest_scale
            return np.flatnonzero(~(weight.max(axis=0) < least[item]))

        while True:
            live = needed()
            outputs, errors = self._factors(at, live, rows)
            for scale in itertools.compress(outputs[1::2], integrand.scaled):
                sizes = np.where(abs(scale) < -LEAST_LOG / 2, abs(scale), 0.0)
                np.maximum.at(self._largest_scale, item, sizes.max(axis=0))
            if len(needed()) == len(live):
                return outputs, errors

    def _factors(
        self, at: Batch, live: Indices, rows: slice | None
    ) -> tuple[list[Floats], list[Floats]]:
        """The factors' program on the live columns; zeros on the others."""
        program, offset = self.integrand.factors, at.values[OFFSET]
        if not len(live):
            zeros = [np.zeros(offset.shape)] * len(program.outputs)
            return zeros, zeros
        if len(live) < at.count:
            at = at.including({OFFSET: 0.0})[live].including({OFFSET: offset[:, live]})
        trace = program.run(at.values)
        rows = None if trace.supplied else rows
        shape = at.values[OFFSET][rows or slice(None)].shape
        outputs = [
            self._trusted(program, trace, at, value, below=index % 2 == 0)
            for index, value in enumerate(program.values(trace))
        ]
        errors = [_spread(e, shape) for e in program.errors(trace, at.errors, rows)]
        if len(live) == offset.shape[1]:
            return outputs, errors

        def widened(values: Floats) -> Floats:
            wide = np.zeros((len(values), offset.shape[1]))
            wide[:, live] = values
            return wide

        return list(map(widened, outputs)), list(map(widened, errors))
