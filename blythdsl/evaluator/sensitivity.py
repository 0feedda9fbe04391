"""Carrying the errors of computed inputs through any query, by running it again with them moved.

| An input's relative error | Further runs                                                        |
|---------------------------|---------------------------------------------------------------------|
| that of rounding          | none                                                                |
| up to `ACCURATE`          | one for all such inputs, which gives the result's slope             |
| either, by a fraction     | one with all such inputs at their fractions, where a jump would be  |
| larger                    | one at each end of its error, and at a simple fraction between them |

An object is not run again when it is made. It keeps its recipe, until a number is asked of it.
"""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from blythdsl.errors import BlythError, ProgramError, Unverified
from blythdsl.evaluator.inputs import ACCURATE, ROUNDED, Errors, Key, Moves, simple_fraction
from blythdsl.evaluator.recipes import Origin, Recipe, received
from blythdsl.evaluator.scope import Quotation
from blythdsl.evaluator.session import Site
from blythdsl.formula import Formula
from blythdsl.numerics.wide import SMALLEST_NORMAL, Wide
from blythdsl.objects.aggregates import as_estimate
from blythdsl.objects.approximations import wide_parts
from blythdsl.objects.numbers import Estimate, plain
from blythdsl.objects.summaries import Facts, Grid, Verdict
from blythdsl.objects.values import Record, Value

Path: TypeAlias = tuple[Any, ...]
Parts: TypeAlias = dict[Path, Any]
Changes: TypeAlias = dict[Path, Wide]

_MOST_GROUPS = 6
"""More inputs than this move in groups, with neighbours in size apart."""
_WEIGHTS = (1, 3, 9)
"""Inputs that move at once go these many errors, so that equal effects cannot cancel."""
_STEEPEST = 1e5
"""An accurate input is ignored beside an error that is this many times its own, relatively."""
_ZERO = Wide.of(0.0)
_DIGITS = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def applied(context: Site, action: Callable[..., Any], *arguments: Any) -> Any:
    """`action(context, *arguments)`, with errors that cover those of the inputs that it used.

    The action and the arguments must pickle.
    """
    inputs = context.session.inputs
    with inputs.noting() as used:
        inputs.queries += 1
        try:
            result = action(context, *received(context, arguments))
            if not (used.local or used.declared) or inputs.moves is not None:
                return result
            parts = _parts(result)
            if any(isinstance(part, Formula) for part in parts.values()):
                return result
            kept = tuple(a.kept() if isinstance(a, Quotation) else a for a in arguments)
            recipe = Recipe(action, kept, context.span, context.defaults, used.all)
            own = used.all if inputs.queries == 1 else _unclaimed(context, used.local)
            changes = _Runs(context, recipe, parts).changes(own) if inputs.wanted else {}
            used.local = {}
            return _mapped(result, lambda path, part: _finished(part, path, recipe, changes))
        finally:
            inputs.queries -= 1


def _unclaimed(context: Site, errors: Errors) -> Errors:
    frames = context.session.inputs.frames
    return {k: e for k, e in errors.items() if not any(k in frame.declared for frame in frames)}


def _mapped(value: Any, change: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """A result or a summary, with each of its parts changed."""
    match value:
        case tuple() | list():
            items = [_mapped(item, change, (*path, index)) for index, item in enumerate(value)]
            same = all(new is old for new, old in zip(items, value, strict=True))
            return value if same else items if isinstance(value, list) else tuple(items)
        case dict():
            # A copy, since a table's map is of a class that knows its labels' spellings.
            entries = copy.copy(value)
            entries.update({k: _mapped(item, change, (*path, k)) for k, item in value.items()})
            return entries
        case Facts():
            return Facts([(k, _mapped(v, change, (*path, Facts, k))) for k, v in value.items])
        case Grid():
            return replace(value, rows=_mapped(value.rows, change, (*path, Grid, len(value.rows))))
    return change(path, value)


def _parts(result: Any) -> Parts:
    parts: Parts = {}
    _mapped(result, parts.setdefault)
    return {path: plain(part) for path, part in parts.items()}


def _finished(part: Any, path: Path, recipe: Recipe, changes: Changes) -> Any:
    if isinstance(part, Value) and Facts not in path and Grid not in path:
        # A copy, since the same object may also be reached without these inputs.
        part = copy.copy(part)
        if part.made_from:
            recipe = replace(recipe, errors={**part.made_from.recipe.errors, **recipe.errors})
        object.__setattr__(part, "made_from", Origin(recipe, path))
    elif path in changes and changes[path].mantissa.any():
        number = as_estimate(plain(part))
        scale = np.abs(number.value).max(initial=0) * ROUNDED
        # Data and counts stay what they are, unless they really moved.
        if isinstance(part, Estimate) or (changes[path].floats > scale).any():
            return number.widened(changes[path])
    return part


def _is_numeric(part: Any) -> bool:
    if isinstance(part, np.ndarray):
        return part.dtype.kind in "iuf"
    return isinstance(part, Estimate | int | Fraction | float) and not isinstance(part, bool)


def _wording(part: Any) -> Any:
    """What must not change in a part that is no number."""
    if isinstance(part, Verdict):
        return part.word
    if isinstance(part, str) and " " in part:
        return _DIGITS.sub("", part)
    if isinstance(part, np.ndarray):
        return part.tolist()
    return part if isinstance(part, str | bool) else None


def _claims_nothing(value: Any) -> bool:
    blocks = value.blocks if isinstance(value, Record) else ()
    return any(isinstance(block, Verdict) and block.claims_nothing for block in blocks)


def _change(before: Any, after: Any) -> Wide | None:
    """How far a number or an array moved; None if it is no longer of the same kind."""
    if not _is_numeric(after):
        return None
    old, new = wide_parts(before)[0], wide_parts(after)[0]
    finite = np.isfinite(old.mantissa)
    if old.mantissa.shape != new.mantissa.shape or (finite != np.isfinite(new.mantissa)).any():
        return None
    if not np.array_equal(old.mantissa[~finite], new.mantissa[~finite], equal_nan=True):
        return None
    return abs(new - old).where(finite, _ZERO)


def _simplest(key: Key, error: float) -> float | None:
    """A fraction inside the error, where an equality may hold that holds at neither end."""
    value, exponent = key
    # A number is this near to a fraction with such a denominator about once in a thousand.
    largest = max(1, int(0.03 / math.sqrt(error)))
    fraction = float(Fraction(value).limit_denominator(largest))
    return fraction if 0 < abs(fraction - value) < error < 0.5 and not exponent else None


def _is_coarser(number: Estimate, relative: float) -> bool:
    return not number.extended and bool(np.all(number.error >= relative * abs(number.value)))


def _total(first: Changes, second: Changes) -> Changes:
    return {path: first.get(path, _ZERO) + second.get(path, _ZERO) for path in first | second}


class _Runs:
    """The further runs of one query, whose first gave `parts`."""

    def __init__(self, context: Site, recipe: Recipe, parts: Parts) -> None:
        self.context, self.recipe, self.parts = context, recipe, parts
        self.numbers = {path: part for path, part in parts.items() if _is_numeric(part)}
        # "Unknown" is no less true if another input would settle the question.
        # An array is not turned to a list only to learn that it has wording.
        is_worded = any(
            isinstance(p, np.ndarray) or _wording(p) is not None for p in parts.values()
        )
        self.has_claim = is_worded and not any(map(_claims_nothing, recipe.arguments))

    def changes(self, errors: Errors) -> Changes:
        if not (self.numbers or self.has_claim):
            return {}
        rough = {key: error for key, error in errors.items() if error > ACCURATE * abs(key[0])}
        fractions, accurate = {}, {}
        for key in errors.keys() - rough.keys():
            fraction = float(simple_fraction(key[0], errors[key]))
            if key[1] or fraction != fraction:
                accurate[key] = errors[key]
            else:
                fractions[key] = fraction
        total = self._slopes(accurate)
        if fractions:
            total = _total(total, self._reach(errors, [fractions]))
        keys = sorted(rough)
        for start in range(min(len(keys), _MOST_GROUPS)):
            group = keys[start::_MOST_GROUPS]
            ends = [{key: key[0] + side * rough[key] for key in group} for side in (1, -1)]
            inside = {key: f for key in group if (f := _simplest(key, rough[key])) is not None}
            total = _total(total, self._reach(errors, ends + [inside] * bool(inside)))
        return total

    def _run(self, moves: Moves) -> Parts:
        session = self.context.session
        saved = session.diagnostics, session.calls, session.roundings
        session.inputs.moves, session.diagnostics = moves, []
        try:
            recipe = self.recipe
            return _parts(recipe.action(self.context, *received(self.context, recipe.arguments)))
        finally:
            session.inputs.moves = None
            session.diagnostics, session.calls, session.roundings = saved

    def _reach(self, errors: Errors, ends: list[dict[Key, float]]) -> Changes:
        """The largest change at any end. Some may lie outside what the query accepts."""
        largest: Changes = {}
        refusals = []
        for moves in ends:
            try:
                after = self._run(moves)
            except BlythError as error:
                refusals.append(error)
                if isinstance(error, ProgramError) and len(refusals) < len(ends):
                    continue
                raise _turns_on(errors, moves, error.diagnostic.message) from None
            for path, change in self._compared(after):
                if change is None:
                    raise _turns_on(errors, moves, "the answer changes")
                largest[path] = change.larger(largest.get(path, _ZERO))
        return largest

    def _compared(self, after: Parts) -> Iterator[tuple[Path, Wide | None]]:
        for path in self.parts.keys() | after.keys():
            before = self.parts.get(path)
            # A summary may list other rows, or word a cell otherwise; its verdict must stand.
            in_summary = Facts in path or Grid in path
            if path not in after or path not in self.parts:
                if not in_summary and (_is_numeric(before) or _is_numeric(after.get(path))):
                    yield path, None
            elif path in self.numbers:
                if (change := _change(before, after[path])) is not None or Grid not in path:
                    yield path, change
            elif self.has_claim and not in_summary and _wording(before) != _wording(after[path]):
                yield path, None

    def _slopes(self, errors: Errors) -> Changes:
        """The changes that are in proportion to the move.

        A jump this near to an input is there by construction, as at the place of a worst risk;
        or the result is one of several equally good answers.
        """
        relative = max((error / abs(key[0] or 1) for key, error in errors.items()), default=0)
        estimates = {path: n for path, n in self.numbers.items() if isinstance(n, Estimate)}
        allowed = _STEEPEST * relative
        if not errors or all(_is_coarser(number, allowed) for number in estimates.values()):
            return {}
        once = self._moved(errors, estimates, 1)
        steep = {
            path: change.compared(abs(estimates[path].wide[0]) * Wide.of(allowed)) > 0
            for path, change in once.items()
        }
        if any(each.any() for each in steep.values()):
            far = self._moved(errors, estimates, 4)
            for path, change in once.items():
                grows = far.get(path, _ZERO).compared(change + change) > 0
                once[path] = change.where(grows | ~steep[path], _ZERO)
        return once

    def _moved(self, errors: Errors, estimates: Parts, times: int) -> Changes:
        for side in (times, -times):
            ranked = enumerate(sorted(errors))
            steps = {key: _WEIGHTS[rank % len(_WEIGHTS)] * errors[key] for rank, key in ranked}
            try:
                after = self._run({key: key[0] + side * step for key, step in steps.items()})
            except BlythError:
                continue
            found = {path: _change(number, after.get(path)) for path, number in estimates.items()}
            return {path: change for path, change in found.items() if change is not None}
        return {}


def _turns_on(errors: Errors, moves: Moves, outcome: str) -> Unverified:
    key = max(moves, key=lambda key: errors[key] / (abs(key[0]) or errors[key]))
    if key == (0, 0) and errors[key] == SMALLEST_NORMAL:
        return Unverified(
            "this turns on a number below 2.2e-308, which is too small for this use",
            hint="work with its logarithm",
        )
    value, error = (Wide.of(part, key[1]).decimal() for part in (key[0], errors[key]))
    return Unverified(
        f"this turns on a computed number, {float(value) or value:.16g} with an error of "
        f"{error:.0e}: within that error, {outcome}",
        hint="if its exact value is known, write that",
    )
