"""Weighted sums, means and quantiles over the rows of a table, with their errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ZERO, Formula, Scaling, exp, substitute, var, walk
from blythdsl.formula.program import Program
from blythdsl.numerics.arrays import Flags
from blythdsl.numerics.compensated import running_sums
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.objects.numbers import EPSILON, Estimate, Floats
from blythdsl.tables.codes import SUM_BLOCK, blocks
from blythdsl.tables.columns import Frame
from blythdsl.tables.formulas import overflows, row_values, unchecked_numbers, underflows
from blythdsl.tables.rows import MAY_HAVE_UNDERFLOWED, Rows

# Covers a pairwise sum of any length that fits in memory, and a few roundings in each term.
SUM_ERROR = 16 * EPSILON
_SPECIAL_ROUNDINGS = 8
_SMALL_POWER = 8


def means(table: Rows, formulas: Sequence[Formula], given: Formula | None) -> Estimate:
    """The rows' values may lie outside a double's range, as likelihoods do."""
    try:
        found = sums(table, formulas, given, normalised=True)
    except Unverified:
        if all(Scaling().split(formula) == (formula, ZERO) for formula in formulas):
            raise
        return Estimate.listed([_rescaled_mean(table, formula, given) for formula in formulas])
    small = abs(found.value) + found.error < MAY_HAVE_UNDERFLOWED
    if not small.any():
        return found
    return Estimate.listed(
        [_rescaled_mean(table, f, given) if small[j] else found[j] for j, f in enumerate(formulas)]
    )


def _rescaled_mean(table: Rows, formula: Formula, given: Formula | None) -> Estimate:
    """With the largest row's exponent taken out of all."""
    mantissa, scale = Scaling().split(formula)
    top = 0.0 if scale is ZERO else quantile(table, scale, 1, given)
    if not (top and math.isfinite(top) and top > -1e299):
        return sums(table, [mantissa if scale is ZERO else formula], given, normalised=True)[0]
    mean = sums(table, [mantissa * exp(scale - top)], given, normalised=True)[0]
    return mean * Estimate.from_log(top, 0.0, mean.method)


def sums(
    table: Rows, formulas: Sequence[Formula], given: Formula | None, *, normalised: bool
) -> Estimate:
    """Over the rows where `given` holds. If `normalised`, each is divided by their weight."""
    frame, (needed, weights) = table.frame, _weights_given(table, given)
    mass = required_mass(table, given, weights) if normalised else 1.0
    if normalised and not 1e-30 < mass < 1e30:
        mass, exponent = math.frexp(mass)
        weights = np.ldexp(weights, -exponent)
    totals, sizes = np.zeros((2, len(formulas)))
    for place, formula in enumerate(formulas):
        values = np.asarray(
            row_values(frame, formula, numeric=True, needed=needed, weights=weights)
        )
        total, size = _weighted_sum(values, weights)
        if not math.isfinite(total) and (np.isfinite(values).all() or overflows(frame, formula)):
            raise Unverified(
                f"`{formula}` is too large to compute with: it passes 1.8e308",
                hint="change its units, or work with its logarithm",
            )
        size += _rounding_error(frame, formula, values, weights) / SUM_ERROR
        if size < MAY_HAVE_UNDERFLOWED and underflows(frame, formula):
            size += SMALLEST_NORMAL * weights.sum() / SUM_ERROR
        if normalised and table.weight_error and math.isfinite(total):
            # Errors in the weights move a mean only through the spread around it.
            spread = _weighted_sum(values, weights, about=total / mass)[1]
            size += spread * table.weight_error / SUM_ERROR
        totals[place], sizes[place] = total, size
    errors = sizes * (SUM_ERROR + (0.0 if normalised else table.weight_error))
    finite = np.isfinite(totals)
    reason = "" if finite.all() else "a row of positive weight has an infinite value"
    return Estimate(totals / mass, np.where(finite, errors / mass, 0.0), "sum over rows", reason)


def quantile(table: Rows, formula: Formula, level: float, given: Formula | None) -> float:
    needed, weights = _weights_given(table, given)
    required_mass(table, given, weights)
    possible = weights > 0
    cells = row_values(
        table.frame, formula, numeric=True, needed=needed, weights=weights, as_cells=True
    )
    values = np.asarray(cells)[possible]
    order = np.argsort(values)
    return float(values[order[quantile_rank(weights[possible][order], level, table.weight_error)]])


def quantile_rank(ranked: Floats, level: float, weight_error: float) -> Any:
    """The first place along the last axis with weight, and with `level` of it all at or before."""
    reached = ranked > 0
    if level == 1:
        return -1 - np.argmax(reached[..., ::-1], axis=-1)
    # Rounding must not carry a level past an edge: the weights 0.1 and 0.7 do reach 0.8.
    slack = SUM_ERROR * level + 2 * weight_error * level * (1 - level)
    cumulative = running_sums(ranked)
    return np.argmax(reached & (cumulative >= (level - slack) * cumulative[..., -1:]), axis=-1)


def _weights_given(table: Rows, given: Formula | None) -> tuple[Flags | None, Floats]:
    """The rows where a condition holds, and the weights with all others made 0."""
    needed = None if given is None else table.holds(given)
    return needed, table.weights if needed is None else np.where(needed, table.weights, 0.0)


def required_mass(table: Rows, given: Formula | None, weights: Floats) -> float:
    """The weight of the rows where `given` holds, which is to be divided by."""
    table.require_weight()
    mass = table.total_weight if given is None else float(weights.sum())
    if mass == 0:
        raise NoAnswer(f"the condition `{given}` has probability 0 in this table")
    return mass


def _weighted_sum(values: NDArray[Any], weights: Floats, about: float = 0.0) -> tuple[float, float]:
    """The sum of the products, and of their sizes. A weight of 0 makes any value count as 0."""
    parts, sizes = [], []
    with np.errstate(all="ignore"):
        for block in blocks(len(values), 2 * SUM_BLOCK):
            products = (values[block] - about if about else values[block]) * weights[block]
            part = products.sum()
            if part != part:
                products[weights[block] == 0] = 0
                part = products.sum()
            parts.append(part)
            sizes.append(np.abs(products, out=products).sum())
        return float(np.sum(parts)), float(np.sum(sizes))


def is_benign(formula: Formula) -> bool:
    """Whether it is a short product of cells and conditions, whose error is a few roundings."""
    if formula.op == "pow" and formula.args[1].is_constant:
        base, exponent = formula.args
        return abs(exponent.value) <= _SMALL_POWER and (base.op == "var" or _is_centred(base))
    if formula.op == "mul":
        return len(formula.args) <= _SMALL_POWER and all(map(is_benign, formula.args))
    return formula.op in ("var", "const") or formula.is_condition or _is_centred(formula)


def _is_centred(formula: Formula) -> bool:
    args = formula.args
    return formula.op == "add" and len(args) == 2 and args[0].op == "var" and _is_float(args[1])


def _is_float(node: Formula) -> bool:
    return node.is_constant and isinstance(node.value, float)


def _errors_of(call: Formula, values: Floats) -> Floats:
    watch = call.value.watch
    stated = [watch.stated.get(value, 0.0) for value in values.tolist()] if watch else 0.0
    return np.asarray(_SPECIAL_ROUNDINGS * EPSILON * abs(values) + stated)


def _rounding_error(frame: Frame, formula: Formula, values: Floats, weights: Floats) -> float:
    """The weighted sum of the rows' rounding errors, beyond a few units in the last place."""
    nodes = list(walk(formula))
    calls = [node for node in nodes if node.op == "opaque"]
    # To compute a part row by row again would cost too much, unless it has errors to show.
    if is_benign(formula) or any(c.value.watch and not c.value.watch.stated for c in calls):
        return 0.0
    # A float is exact as it stands: so a mean that was subtracted adds no error of its own.
    given = [n for n in nodes if n.is_condition or isinstance(n.value, str | float)]
    stand_ins = {node: var(f"#{place}") for place, node in enumerate([*given, *calls])}
    program = Program([substitute(formula, stand_ins)])
    inputs = {
        name: values if node is formula else unchecked_numbers(frame, node)
        for node, name in stand_ins.items()
        if name in program.inputs
    }
    total = 0.0
    for block in blocks(frame.length):
        trace = program.run({name: cells[block].astype(float) for name, cells in inputs.items()})
        used = ((call, name) for call in calls if (name := stand_ins[call]) in inputs)
        own = {name: _errors_of(call, inputs[name][block]) for call, name in used}
        errors = np.nan_to_num(program.errors(trace, own)[0], nan=0.0, posinf=0.0)
        total += float((errors * weights[block]).sum())
    return total
