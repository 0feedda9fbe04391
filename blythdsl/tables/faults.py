"""The errors for rows on which a formula has no value."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from blythdsl.errors import BlythError, ProgramError, Unverified
from blythdsl.formula import Formula
from blythdsl.formula.labels import number_in
from blythdsl.numerics.arrays import Flags
from blythdsl.tables.codes import Coded, Codes, Doubt, unit_in
from blythdsl.tables.columns import Content, Frame, as_coded, cell_text, numbers_in
from blythdsl.tables.dates import why_not_a_date

Kind: TypeAlias = Literal["missing", "doubt", "code", "text", "date", "undefined", "underflow"]
Cause: TypeAlias = tuple[Kind, Formula]

_YES_OR_NO = ("yes", "no", "y", "n", "t", "f")


def fault(frame: Frame, cause: Cause, rows: Codes, content: Content) -> BlythError:
    """`content` has the values of the cause's formula."""
    kind, node = cause
    if kind == "missing":
        name = node.value if node.value.isidentifier() else f"`{node.value}`"
        return ProgramError(
            f"`{node.value}` is missing in {frame.origin.name(rows)}",
            hint=f"drop such rows with `.where[not missing({name})]`, or fill them with "
            f"`.with[{name} = if missing({name}) then ... else {name}]`",
        )
    if kind == "underflow":
        return Unverified(
            f"`{node}` is too small for a table's cell in {frame.origin.name(rows)}: "
            "it is below 2.2e-308",
            hint="compute its logarithm in one step, as in `with[l = log(d.cdf(y))]`",
        )
    if kind == "undefined":
        return ProgramError(
            f"`{node}` is undefined in {frame.origin.name(rows)}{_cells(frame, node, rows[0])}",
            hint="guard it with `if`, or drop such rows with `.where[...]`",
        )
    if node.is_constant and kind == "date":
        reason, hint = why_not_a_date(node.value, constant=True)
        return ProgramError(f"a date is compared with {node}, {reason}", hint=hint)
    if node.is_constant:
        return quoted_name(frame, node) or ProgramError(f"the text {node} is not a number")
    if kind == "code":
        return _code_fault(frame, node.value, rows)
    return _cell_fault(frame, cause, rows, as_coded(content))


def code_doubts(frame: Frame, name: str, rows: Flags) -> dict[Doubt, Flags]:
    """Why cells that are computed from these rows of a column are in doubt."""
    column = frame.columns[name]
    found = {doubt: mask & rows for doubt, mask in column.tainted.items()}
    for code, doubt in column.sentinels.items():
        reason = f"is computed from a {code:.12g} in `{name}`, {doubt.reason}"
        found[Doubt(reason, doubt.hint)] = (numbers_in(column.content) == code) & rows
    return {doubt: mask for doubt, mask in found.items() if mask.any()}


def _code_fault(frame: Frame, name: str, rows: Codes) -> ProgramError:
    column = frame.columns[name]
    for doubt, mask in column.tainted.items():
        if mask[rows].any():
            place = frame.origin.name(rows[mask[rows]])
            return ProgramError(f"`{name}` in {place} {doubt.reason}", hint=doubt.hint)
    cells = numbers_in(column.content)[rows]
    doubt, place = column.sentinels[float(cells[0])], frame.origin.name(rows[cells == cells[0]])
    return ProgramError(
        f"`{name}` holds {cells[0]:.12g} in {place}, {doubt.reason}", hint=doubt.hint
    )


def refuse_tainted(frame: Frame) -> None:
    """Outside the program, nothing would show that a cell was computed from a code."""
    for name, column in frame.columns.items():
        for mask in filter(np.any, column.tainted.values()):
            raise _code_fault(frame, name, np.flatnonzero(mask))


def refuse_code_for_label(frame: Frame, test: Formula) -> None:
    """`sex == 1` would match no row of a column of words, nor `died == "yes"` one of 0 and 1."""
    name, code = sorted(test.args, key=lambda side: side.is_constant)
    if name.op != "var" or not code.is_constant:
        return
    column = frame.columns[name.value]
    content, labels = column.content, column.value_labels
    if isinstance(code.value, str):
        if not isinstance(content, Coded) and code.value.lower() in _YES_OR_NO:
            raise ProgramError(
                f"`{name}` holds numbers or truth values, so no row of it is {code}",
                hint=f"compare it with a number, as in `{name} == 1`",
            )
    elif code.value in labels and code.value not in map(number_in, labels.values()):
        raise ProgramError(
            f"`{name}` holds its value labels, not their codes",
            hint=f'write "{labels[code.value]}" for {code}',
        )
    elif isinstance(content, Coded) and (word := _word_among_words(content)):
        raise ProgramError(
            f"`{name}` holds only text, so no row of it is a number or a truth value",
            hint=f'compare it with a label, as in `{name} == "{word}"`',
        )


def _word_among_words(coded: Coded) -> str | None:
    """The last label, if none is a number or is in doubt."""
    if coded.doubts or any(not math.isnan(number_in(level)) for level in coded.levels):
        return None
    return next((level for level in reversed(coded.levels) if level is not None), None)


def quoted_name(frame: Frame, node: Formula) -> ProgramError | None:
    """The error for a column's name that was written as text."""
    if not (node.is_constant and node.value in frame.columns):
        return None
    return ProgramError(
        f"{node} is text here, not the column `{node.value}`",
        hint="leave out the quotes, or write `col(...)` around a computed name",
    )


def _cell_fault(frame: Frame, cause: Cause, rows: Codes, coded: Coded) -> ProgramError:
    kind, node = cause
    codes = np.broadcast_to(coded.codes, frame.length)
    code = int(codes[rows[0]])
    place = frame.origin.name(rows[codes[rows] == code])
    holds = f'`{node}` holds "{coded.levels[code]}" in {place}'
    if kind == "date":
        reason, hint = why_not_a_date(coded.levels[code])
        return ProgramError(f"{holds}, {reason}", hint=hint)
    if kind == "doubt":
        doubt = coded.doubts[code]
        hint = doubt.hint.replace("{column}", node.value)
        return ProgramError(f"{holds}, {doubt.reason}", hint=hint)
    if 2 * np.isnan(coded.numbers()).sum() < len(coded.levels):
        return ProgramError(
            f"{holds}, which is not a number",
            hint=f'mend it, or drop such rows with `.where[{node} != "{coded.levels[code]}"]`',
        )
    hint = f'compare a label, as in `{node} == "{coded.levels[code]}"`, or use `share[{node}]`'
    if unit := unit_in(coded.levels[code]):
        hint = f'if it is a quantity, give `read` the option `unit = "{unit}"`; or {hint}'
    return ProgramError(f"{holds}, which is text, not a number", hint=hint)


def _cells(frame: Frame, node: Formula, row: int) -> str:
    names = sorted(node.variables)[:4]
    cells = [f"{name} is {cell_text(frame.columns[name].content, row)}" for name in names]
    return f"; in the first, {' and '.join(cells)}" if cells else ""
