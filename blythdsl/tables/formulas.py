"""A formula's value on each row, with a record of the rows where it has none.

A missing cell, a doubted cell or an undefined step spoils its row, unless `if`, `and`, `or` or a
false factor makes it irrelevant there. A spoilt row that is needed is an error.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import Formula, walk
from blythdsl.formula.arrays import evaluate_node, node_inputs
from blythdsl.formula.labels import by_value, label_of, number_in
from blythdsl.formula.ties import JUMPS
from blythdsl.numerics.arrays import Flags
from blythdsl.numerics.wide import SMALLEST_NORMAL
from blythdsl.tables.codes import Coded, Doubt
from blythdsl.tables.columns import (
    Content,
    Frame,
    Stored,
    content_of,
    decoded,
    numbers_in,
    on_common_levels,
)
from blythdsl.tables.dates import comparable, day_count_hint, holds_dates, is_equality_of_dates
from blythdsl.tables.faults import code_doubts, fault, refuse_code_for_label
from blythdsl.tables.outcomes import (
    Outcome,
    Spoilt,
    any_of,
    as_numbers,
    by_level,
    defined,
    merged_causes,
    sparing,
    spoil,
)
from blythdsl.tables.sentinels import singles_out
from blythdsl.tables.spelling import spelling_key
from blythdsl.tables.ties import Rounding, of_long_integers, rounded_nodes

# A file's cell that is spelled so became a number, and the same text in a program must find it.
_READ_AS_A_NUMBER = re.compile(r"\+[1-9][0-9]*(\.[0-9]+)?|[-+]?[0-9](\.[0-9]+)?[eE][-+]?[0-9]+")
TRUTH_VALUES = {"true": 1, "false": 0}
_ORDERS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}


def row_values(
    frame: Frame,
    formula: Formula,
    *,
    numeric: bool,
    needed: Flags | None = None,
    as_filter: bool = False,
    weights: NDArray[np.float64] | None = None,
    as_cells: bool = False,
    taints: dict[Doubt, Flags] | None = None,
) -> Content:
    """The formula on every row. Outside `needed` the values mean nothing.

    With `weights`, a row of weight 0 may be undefined, though not missing. Values that are to
    serve `as_cells` become the short decimals that they are within rounding of. A condition that
    serves `as_filter` may leave out a row by a code such as -999, but not let it in.
    With `taints`, the rows that use such a code are entered there, and are no error yet.
    """
    with np.errstate(all="ignore"):
        outcome = _evaluated(frame, formula, as_cells=as_cells)
        outcome = defined(formula, as_numbers(formula, outcome) if numeric else outcome)
    for cause, rows in outcome.spoilt.items():
        rows = np.broadcast_to(rows if needed is None else rows & needed, frame.length)
        if cause[0] in ("undefined", "code", "underflow") and weights is not None:
            rows = rows & (weights > 0)
        if cause[0] == "code" and as_filter:
            rows = rows & (outcome.content != 0)
        if cause[0] == "code" and taints is not None:
            for doubt, chosen in code_doubts(frame, cause[1].value, rows).items():
                taints[doubt] = taints.get(doubt, chosen) | chosen
        elif rows.any():
            with np.errstate(all="ignore"):
                values = _evaluated(frame, cause[1]).content
            raise fault(frame, cause, np.flatnonzero(rows), values)
    content = outcome.content
    if isinstance(content, Coded):
        return Coded(np.broadcast_to(content.codes, frame.length), content.levels)
    return np.broadcast_to(content, frame.length)


def computed_column(frame: Frame, formula: Formula) -> Stored:
    """A cell that is computed from a code such as -999 is an error only where it is used."""
    taints: dict[Doubt, Flags] = {}
    return Stored(row_values(frame, formula, numeric=False, as_cells=True, taints=taints), taints)


def unchecked_numbers(frame: Frame, formula: Formula) -> NDArray[Any]:
    """The formula on every row, whether the row is spoilt or not."""
    with np.errstate(all="ignore"):
        outcome = as_numbers(formula, _evaluated(frame, formula))
    return np.broadcast_to(outcome.content, frame.length)


def levels_of(frame: Frame, formula: Formula) -> Coded | None:
    """The labels that the formula could give, on these rows or on those they were taken from."""
    with np.errstate(all="ignore"):
        content = _evaluated(frame, formula).content
    return content if isinstance(content, Coded) else None


def overflows(frame: Frame, formula: Formula) -> bool:
    """Whether some step of the formula passes the largest float on some row."""
    return _traps(frame, formula, over="raise")


def underflows(frame: Frame, formula: Formula) -> bool:
    """Whether some step of the formula, or of a column in it, fell below the least float."""
    if any(frame.columns[name].underflowed for name in formula.variables):
        return True
    may_shrink = any(node.op in ("exp", "pow", "mul", "opaque") for node in walk(formula))
    return may_shrink and _traps(frame, formula, under="raise")


def _traps(frame: Frame, formula: Formula, **trap: Any) -> bool:
    try:
        with np.errstate(all="ignore", **trap):
            _evaluated(frame, formula)
    except FloatingPointError:
        return True
    return False


def _evaluated(frame: Frame, formula: Formula, *, as_cells: bool = False) -> Outcome:
    nodes, rounded = list(walk(formula)), rounded_nodes(formula)
    jumps = {
        node: Rounding(node.args, rounded)
        for node in nodes
        if node.op in JUMPS and not rounded.isdisjoint(node.args)
    }
    whole = Rounding([formula], rounded) if as_cells and formula in rounded else None
    needs = {n: [*node_inputs(n), *(jumps[n].leaves if n in jumps else ())] for n in nodes}
    uses = Counter([*chain(*needs.values()), *(whole.leaves if whole else ())])
    done: dict[Formula, Outcome] = {}

    def cells(rounding: Rounding) -> dict[Formula, NDArray[Any]]:
        return {leaf: as_numbers(leaf, done[leaf]).content for leaf in rounding.leaves}

    for node in nodes:
        if node is formula or uses[node]:
            args = [done[arg] for arg in node_inputs(node)]
            if node in jumps and not any(isinstance(arg.content, Coded) for arg in args):
                sides = jumps[node].snapped(node.op, [a.content for a in args], cells(jumps[node]))
                args = [Outcome(side, arg.spoilt) for side, arg in zip(sides, args, strict=True)]
            done[node] = _step(frame, node, args)
            uses.subtract(needs[node])
            for spent in {arg for arg in needs[node] if not uses[arg]}:
                del done[spent]
    outcome = done[formula]
    if whole is None or isinstance(outcome.content, Coded):
        return outcome
    return Outcome(whole.decimals(outcome.content, cells(whole)), outcome.spoilt)


def _step(frame: Frame, node: Formula, args: list[Outcome]) -> Outcome:
    if node.op == "var":
        return _column(frame, node)
    if node.op == "const":
        if isinstance(node.value, str):
            return Outcome(Coded(np.zeros((), np.uint8), (node.value,)))
        return Outcome(np.asarray(evaluate_node(node, [])))
    if node.op == "missing":
        spoilt = defined(node.args[0], args[0]).spoilt
        gone = any_of(v for k, v in spoilt.items() if k[0] in ("missing", "undefined"))
        return Outcome(gone, {k: v for k, v in spoilt.items() if k[0] == "code"})
    if node.op in _ORDERS:
        return _comparison(frame, node, args)
    if node.op == "if":
        return _choice(defined(node.args[0], as_numbers(node.args[0], args[0])), *args[1:])
    if node.op == "opaque":
        return _pointwise(node, args)
    return _arithmetic(node, _without_lost_digits(frame, node, args))


def _without_lost_digits(frame: Frame, node: Formula, args: list[Outcome]) -> list[Outcome]:
    """A logarithm, a divisor or a root brings back into range what an underflow has lost."""
    if node.op not in ("log", "pow", "mul"):
        return args
    checked = []
    for written, given, arg in zip(node.args, node_inputs(node), args, strict=True):
        magnified = written is not given if node.op == "mul" else written is node.args[0]
        if node.op == "pow" and node.args[1].is_constant and node.args[1].value >= 1:
            magnified = False
        if magnified and not isinstance(arg.content, Coded):
            tiny = np.abs(arg.content) < SMALLEST_NORMAL
            if tiny.any() and underflows(frame, given):
                arg = Outcome(arg.content, spoil(arg, ("underflow", given), tiny))
        checked.append(arg)
    return checked


def _column(frame: Frame, node: Formula) -> Outcome:
    if node.value not in frame.columns:
        raise ProgramError(
            f"the table has no column `{node.value}`", hint=spelling_hint(node.value, frame.columns)
        )
    column = frame.columns[node.value]
    content = column.content
    spoilt: Spoilt = {("code", node): any_of(taints.values())} if (taints := column.tainted) else {}
    if column.missing is not None:
        spoilt["missing", node] = column.missing
    if isinstance(content, Coded) and content.doubts:
        spoilt["doubt", node] = content.rows_at(list(content.doubts))
    if column.sentinels:
        codes = np.isin(numbers_in(content), list(column.sentinels))
        spoilt = merged_causes([spoilt, {("code", node): codes}])
    return Outcome(content, spoilt)


def _comparison(frame: Frame, node: Formula, args: list[Outcome]) -> Outcome:
    if (by_date := _by_date(node, args)) is not None:
        outcome = by_date
    elif node.op in ("lt", "le"):
        outcome = _arithmetic(node, args)
    else:
        refuse_code_for_label(frame, node)
        same = _equality(node.args, args)
        outcome = same if node.op == "eq" else Outcome(~same.content, same.spoilt)
    for column, bound, cells in zip(node.args, node.args[::-1], args, strict=True):
        if ("code", column) in outcome.spoilt and bound.is_constant:
            values = as_numbers(column, cells).content
            codes = frame.columns[column.value].sentinels
            if codes and singles_out(number_in(bound.value), codes, values):
                return Outcome(outcome.content, sparing(outcome.spoilt, np.isin(values, [*codes])))
    return outcome


def _by_date(node: Formula, args: list[Outcome]) -> Outcome | None:
    """A comparison of dates, or None if it is of something else."""
    sides, fixed = [arg.content for arg in args], [arg.is_constant for arg in node.args]
    dated = [isinstance(side, Coded) and holds_dates(side) for side in sides]
    is_equality = node.op in ("eq", "ne")
    if not any(dated) or (is_equality and not is_equality_of_dates(sides, fixed, dated)):
        return None
    if numbers := [side for side in sides if not isinstance(side, Coded)]:
        if numbers[0].ndim and np.isnan(numbers[0]).all():
            return Outcome(np.zeros((), bool), merged_causes(arg.spoilt for arg in args))
        hint = 'write the date as text, as in "2024-05-31", in the program and in the data'
        if any(fixed) and dated[fixed.index(True)]:
            hint = day_count_hint(sides[fixed.index(True)].levels[0]) or hint
        raise ProgramError(f"`{node}` compares a date with a number", hint=hint)
    times = comparable(sides, fixed, words_differ=is_equality)
    left, right = (
        by_level(arg, numbers, ("date", side))
        for side, arg, numbers in zip(node.args, args, times, strict=True)
    )
    content = _ORDERS[node.op](left.content, right.content)
    return Outcome(np.asarray(content), merged_causes([left.spoilt, right.spoilt]))


def _arithmetic(node: Formula, args: list[Outcome]) -> Outcome:
    inputs = node_inputs(node)
    args = [as_numbers(*pair) for pair in zip(inputs, args, strict=True)]
    if node.op in ("lt", "le", "and", "or", "not"):
        args = [defined(*pair) for pair in zip(inputs, args, strict=True)]
    numbers = [arg.content for arg in args]
    if (content := of_long_integers(node, numbers)) is None:
        content = np.asarray(evaluate_node(node, numbers))
    spoilt = merged_causes(arg.spoilt for arg in args)
    if spoilt and node.op in ("and", "or", "mul"):
        deciding = any_of(
            (arg.content == (node.op == "or")) & ~any_of(arg.spoilt.values())
            for written, given, arg in zip(node.args, inputs, args, strict=True)
            if written is given and arg.content.dtype == bool
        )
        spoilt = sparing(spoilt, deciding)
    return Outcome(content, spoilt)


def _choice(condition: Outcome, then: Outcome, otherwise: Outcome) -> Outcome:
    chosen = condition.content.astype(bool, copy=False)
    # A test that picks out just the codes, as in `if x < 0 then 0 else x`, replaces them.
    tested = {
        cause: rows
        for cause, rows in condition.spoilt.items()
        if not (cause[0] == "code" and cause in otherwise.spoilt and (rows == chosen).all())
        if not (cause[0] == "code" and cause in then.spoilt and (rows != chosen).all())
    }
    spoilt = merged_causes(
        [tested, sparing(then.spoilt, ~chosen), sparing(otherwise.spoilt, chosen)]
    )
    if not (isinstance(then.content, Coded) or isinstance(otherwise.content, Coded)):
        return Outcome(np.where(chosen, then.content, otherwise.content), spoilt)
    first, second = on_common_levels([then.content, otherwise.content])
    return Outcome(Coded(np.where(chosen, first.codes, second.codes), first.levels), spoilt)


def _pointwise(node: Formula, args: list[Outcome]) -> Outcome:
    spoilt = merged_causes(arg.spoilt for arg in args)
    cells = [decoded(arg.content) for arg in args]
    *cells, skipped = np.broadcast_arrays(*cells, np.atleast_1d(any_of(spoilt.values())))
    found = np.asarray(node.value(*(each[~skipped] for each in cells)))
    if skipped.any():
        padded = np.zeros(len(skipped), found.dtype)
        padded[~skipped] = found
        found = padded
    return Outcome(content_of(found), spoilt)


def _equality(nodes: Sequence[Formula], args: list[Outcome]) -> Outcome:
    (left_node, left), (right_node, right) = sorted(
        zip(nodes, args, strict=True), key=lambda side: side[0].is_constant
    )
    if right_node.is_constant:
        return _equals_constant(left_node, left, right_node.value)
    spoilt = merged_causes([left.spoilt, right.spoilt])
    if not (isinstance(left.content, Coded) or isinstance(right.content, Coded)):
        return Outcome(np.equal(left.content, right.content), spoilt)
    first, second = on_common_levels([left.content, right.content])
    places: dict[Any, int] = {}
    # Against a column of numbers, "1.50" is 1.5.
    spelled = isinstance(left.content, Coded) and isinstance(right.content, Coded)
    keys = (_label(level) if spelled else by_value(_label(level)) for level in first.levels)
    labels = np.array([places.setdefault(key, len(places)) for key in keys])
    return Outcome(labels[first.codes] == labels[second.codes], spoilt)


def _label(level: Any) -> Any:
    return None if level is None else label_of(level)


def _matches(levels: Sequence[Any], constant: Any) -> list[int]:
    label = label_of(constant)
    if isinstance(label, str):
        return [code for code, level in enumerate(levels) if level == label]
    same = [code for code, level in enumerate(levels) if _label(level) == label]
    if isinstance(constant, str) or (isinstance(label, int) and abs(label) >= 2**53):
        return same
    # A number matches each of its spellings, but 250.1 is not the code "250.10" beside "250.1".
    return [
        code
        for code, level in enumerate(levels)
        if number_in(level) == label and not (same and by_value(level) is not level)
    ]


def _equals_constant(node: Formula, side: Outcome, constant: Any) -> Outcome:
    content, label = side.content, label_of(constant)
    if not isinstance(content, Coded):
        if isinstance(label, str):
            label = TRUTH_VALUES.get(label.lower(), by_value(label))
        if isinstance(label, str) and _READ_AS_A_NUMBER.fullmatch(label):
            label = float(label)
        if isinstance(label, str):
            return Outcome(np.zeros((), bool), side.spoilt)
        return Outcome(np.isnan(content) if label != label else content == label, side.spoilt)
    matches = _matches(content.levels, constant)
    spoilt = dict(side.spoilt)
    if ("doubt", node) in spoilt and isinstance(label, str):
        # A doubted cell equals itself and differs from other text, but for its other spellings.
        spelling = spelling_key(label)
        doubted = [
            code for code in content.doubts if spelling_key(content.levels[code]) == spelling
        ]
        spoilt["doubt", node] = content.rows_at([code for code in doubted if code not in matches])
    return Outcome(content.rows_at(matches), spoilt)
