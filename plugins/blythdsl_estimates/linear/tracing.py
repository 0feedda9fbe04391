"""The replay that writes the tape. A number that rests on a sample is a variable in it.

So the program's own arithmetic builds a formula in those variables, and whatever needs a plain
number refuses them. No step is passed over: one that has no rule here ends the replay.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from blythdsl.formula import Formula, substitute, transform, var, walk
from blythdsl.objects import Value
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution, Functional
from blythdsl.objects.numbers import Floats, as_float
from blythdsl.sets import Reweighting, Set, Unknown
from blythdsl.tables import Table
from blythdsl_estimates.linear.functionals import with_traits
from blythdsl_estimates.linear.moves import Moves, formulas_in
from blythdsl_estimates.linear.projections import Lines, Seen, projection_node
from blythdsl_estimates.linear.tape import Node, NoDerivative, Number, Pulled, Step, Traced, Traits
from blythdsl_estimates.replays import Replay, Sample, tables_in
from blythdsl_estimates.sources import Figures
from blythdsl_estimates.structure import parts_of, shaped_like
from blythdsl_estimates.tables.groups import rows_by_label
from blythdsl_estimates.tables.joins import joined

_FIXED = Traced()
# Their expressions choose or label rows, and so are steps whatever they hold.
_BY_LABEL = frozenset({"where", "by", "share", "count"})
_QUANTILES = frozenset({"quantile", "median"})
# A number's traits hold arrays as long as its table, so only the last few are kept.
_TRAITS_KEPT = 8


class Tracing(Replay):
    def __init__(self) -> None:
        super().__init__({})
        self.numbers: dict[str, Number] = {}
        self._tables: dict[tuple[int, int], tuple[Table, Traced]] = {}
        self._seen = Seen()
        self._traits = lru_cache(_TRAITS_KEPT)(lambda compute: compute())

    def _traced(self, table: Table) -> Traced:
        return self._tables.get((id(table.frame), id(table.row_weights)), (None, _FIXED))[1]

    def _noted(self, table: Table, traced: Traced) -> Table:
        self._tables[id(table.frame), id(table.row_weights)] = table, traced
        return table

    def _moves(self, table: Table) -> Moves:
        return Moves(table, self._traced(table), self.numbers)

    def _number(
        self,
        value: Any,
        traits: Callable[[], Traits],
        pull: Callable[[float], Pulled] | None = None,
    ) -> Formula:
        number = Number(pull, value=as_float(value, "it"), traits=partial(self._traits, traits))
        self.numbers[number.variable.value] = number
        return number.variable

    def _watch(self, seen: Seen) -> Seen:
        before, self._seen = self._seen, seen
        return before

    def sample(self, key: Hashable, sample: Sample, table: Table, given: Table) -> Table:
        copies, before = Node(source=key), self._traced(given)
        weights = Node(lambda slopes: [(copies, slopes), (before.weights, slopes)])
        # As a replicate, it reuses the lowering of the plain run.
        return self._noted(
            table.replicated(sample.source.centre), Traced(weights, copies, before.slopes)
        )

    def figures(self, key: Hashable, figures: Figures) -> Sequence[Any]:
        """A figure's derivative is taken in standard errors, which give its steps their size."""
        root = Node(source=key)
        scaled = Node(
            lambda slopes: [(root, slopes / np.where(figures.errors > 0, figures.errors, 1))]
        )

        def traits(place: int) -> Traits:
            return Traits([(scaled, figures.errors * (np.arange(len(figures.errors)) == place))])

        return [self._number(v, partial(traits, k)) for k, v in enumerate(figures.values.tolist())]

    def meet(self, op: str, operands: Sequence[Any]) -> None:
        if any(self._traced(table) is not _FIXED for table in tables_in(operands)):
            raise NoDerivative(
                f"a sample is used whole in this {'`' + op + '`' if len(op) < 4 else op}"
            )

    def functional(
        self, context: Context, functional: Functional, receiver: Distribution, bracket: Bracket
    ) -> Any:
        self.check_functional(functional, receiver)
        table = receiver.base if isinstance(receiver, Unknown) else receiver
        if not isinstance(table, Table):
            return functional.run(context, receiver, bracket)
        moves, formulas, name = self._moves(table), formulas_in(bracket), functional.name
        moves.refuse_steps(formulas, are_labels=name in _BY_LABEL)
        moves.refuse_steps([bracket.given] if bracket.given else [], are_labels=True)
        names = {name for formula in formulas for name in formula.variables}
        numbers = moves.numbers_in(names)
        if isinstance(receiver, Unknown):
            self._seen.names |= names
            self._seen.has_quantile |= name in _QUANTILES
            return functional.run(context, receiver, bracket)
        if moves.traced is _FIXED and not numbers:
            return functional.run(context, table, bracket)
        if numbers and name in (*_QUANTILES, "survival"):
            raise Step
        if name == "column":
            raise NoDerivative("`column` lists values that rest on an estimate")
        rule = getattr(self, f"_{name}") if name in _TABLE_RULES else self._statistics
        return rule(context, functional, moves, bracket, numbers)

    def _where(
        self, context: Context, functional: Functional, moves: Moves, bracket: Bracket, _: Any
    ) -> Table:
        rows, table = np.flatnonzero(moves.table.holds(bracket.formulas()[0])), moves.table
        return self._noted(table.taken(rows), moves.traced.taken(rows, table.rows))

    def _by(
        self, context: Context, functional: Functional, moves: Moves, bracket: Bracket, _: Any
    ) -> Any:
        found = functional.run(context, moves.table, bracket)
        for label, rows in rows_by_label(moves.table, bracket).items():
            self._noted(found[label], moves.traced.taken(rows, moves.table.rows))
        return found

    def _with(
        self,
        context: Context,
        functional: Functional,
        moves: Moves,
        bracket: Bracket,
        numbers: Sequence[Number],
    ) -> Table:
        found: Table = functional.run(context, moves.table, moves.bracket_at(bracket))
        before = {column: name for name, column in moves.table.frame.columns.items()}
        slopes: dict[str, Any] = {}
        for name, column in found.frame.columns.items():
            if column in before:
                slopes[name] = moves.traced.slopes.get(before[column], {})
                continue
            written = bracket.arguments[bracket.names.index(name)]
            own = moves.numbers_in(written.variables) if isinstance(written, Formula) else []
            alone = replace(bracket, arguments=(written,))
            slopes[name] = {number: moves.slope(_cells, alone, number) for number in own}
        return self._noted(
            found, replace(moves.traced, slopes={k: v for k, v in slopes.items() if v})
        )

    _select = _with

    def _weighted(
        self,
        context: Context,
        functional: Functional,
        moves: Moves,
        bracket: Bracket,
        numbers: Sequence[Number],
    ) -> Table:
        found: Table = functional.run(context, moves.table, moves.bracket_at(bracket))
        weights = np.where(found.weights > 0, found.weights, np.inf)
        relative = {number: moves.slope(_cells, bracket, number) / weights for number in numbers}

        def pull(slopes: Floats) -> Pulled:
            return [
                (moves.traced.copies, slopes),
                *((n, slopes @ own) for n, own in relative.items()),
            ]

        return self._noted(found, replace(moves.traced, weights=Node(pull)))

    def _statistics(
        self,
        context: Context,
        functional: Functional,
        moves: Moves,
        bracket: Bracket,
        numbers: Sequence[Number],
    ) -> Any:
        fixed = moves.bracket_at(bracket) if numbers else bracket
        value, traits = with_traits(context, functional, moves.table, moves.traced, fixed)
        parts = [part for _, part in parts_of(value)]
        if any(isinstance(part, Value | str) for part in parts):
            raise NoDerivative(f"`{functional.name}` gives no number")

        def floats(table: Table, bracket: Bracket) -> Floats:
            found = parts_of(functional.run(context, table, bracket))
            return np.array([as_float(part, "it") for _, part in found])

        slopes = cache(partial(moves.slope, floats, bracket))

        def pull(place: int, slope: float) -> Pulled:
            return [(number, slope * slopes(number)[place]) for number in numbers]

        made = (self._number(part, traits[k], partial(pull, k)) for k, part in enumerate(parts))
        return shaped_like(value, made)

    def call(
        self, context: Context, function: Value, args: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        self.check_call(function, args, named)
        everything, name = [*args, *named.values()], getattr(function, "name", "")
        tables = list(tables_in(everything))
        if tables and any(isinstance(each, Set) for each in everything):
            return self._projected(context, function, args, named, self._moves(tables[0]))
        traced = [self._traced(table) for table in tables]
        if all(each is _FIXED for each in traced):
            return self._on_numbers(context, function, args, named)
        if any(isinstance(each, Unknown) for each in everything):
            self._seen.has_moving_centre = True
            return function.call(context, args, named)
        if name == "stack":
            whole = Traced.stacked(traced, [table.rows for table in tables])
            return self._noted(function.call(context, args, named), whole)
        if name == "join" and len(args) == 2 and not traced[1].slopes:
            found, rows = joined(context, *args, **named)
            return self._noted(found, traced[0].taken(rows, tables[0].rows))
        if name == "kl" and len(args) == len(tables) == 2:
            return self._divergence(function.call(context, args, named), *tables)
        raise NoDerivative(f"a sample is passed whole to `{name or function.kind}`")

    def _on_numbers(
        self, context: Context, function: Value, args: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        """A family's formulas test the range of its parameters, which no small change alters."""
        for node in walk(*(v for v in _items((*args, *named.values())) if isinstance(v, Formula))):
            if node.is_step and node.variables & self.numbers.keys():
                raise Step
        found = function.call(context, args, named)
        if getattr(function, "name", "").rpartition(".")[2] not in (
            "cdf",
            "density",
            "inverse_cdf",
        ):
            return found

        def settled(node: Formula) -> Formula | None:
            if not node.is_comparison or not node.variables <= self.numbers.keys():
                return None
            return substitute(
                node, {var(name): self.numbers[name].value for name in node.variables}
            )

        return shaped_like(
            found,
            (transform(f, settled) if isinstance(f, Formula) else f for _, f in parts_of(found)),
        )

    def _projected(
        self,
        context: Context,
        function: Value,
        args: Sequence[Any],
        named: Mapping[str, Any],
        moves: Moves,
    ) -> Any:
        sets = {
            each: Lines(each, moves, self._watch)
            for each in (*args, *named.values())
            if isinstance(each, Set)
        }

        def fixed(value: Any) -> Any:
            is_plain = not isinstance(value, Set) or (
                value.is_fixed(context) and not moves.traced.slopes
            )
            return value if is_plain else sets[value].at()

        found = function.call(context, [*map(fixed, args)], {k: fixed(v) for k, v in named.items()})
        is_moving = any(lines.numbers or lines.has_moving_centre for lines in sets.values())
        if isinstance(found, bool) or (moves.traced is _FIXED and not is_moving):
            return found
        if not isinstance(found, Reweighting):
            raise NoDerivative(
                f"`{getattr(function, 'name', '')}` is given a sample or an estimate"
            )
        weights = projection_node(context, found, *sets.values())
        return self._noted(found, replace(moves.traced, weights=weights))

    def _divergence(self, value: Any, first: Table, second: Table) -> Formula:
        def traits() -> Traits:
            p, q = first.probs, second.probs
            logs = np.log(np.divide(p, q, out=np.ones(len(p)), where=p > 0))
            sides = (first, p * (logs - p @ logs)), (second, q - p)
            return Traits([(self._traced(table).weights, slopes) for table, slopes in sides])

        return self._number(value, traits)

    def field(self, context: Context, owner: Value, name: str) -> Any:
        value = super().field(context, owner, name)
        if not isinstance(owner, Table) or (traced := self._traced(owner)) is _FIXED:
            return value
        if name == "rows":
            return self._number(value, lambda: Traits([(traced.copies, np.ones(owner.rows))]))
        if name == "ess":
            return self._number(value, lambda: _of_effective_size(owner, traced))
        if name == "kl" and isinstance(owner, Reweighting):
            return self._divergence(value, *(owner, owner.base)[:: -1 if owner.reverse else 1])
        if isinstance(value, str) or name == "columns":
            return value
        raise NoDerivative(f"`.{name}` rests on a sample")


_TABLE_RULES = frozenset({"where", "by", "with", "select", "weighted"})


def _items(value: Any) -> Iterator[Any]:
    """An array holds no formula, and is not opened."""
    if isinstance(value, tuple):
        yield from (item for part in value for item in _items(part))
    else:
        yield value


def _cells(table: Table, bracket: Bracket) -> Floats:
    return table.values(bracket.formulas()[0])


def _of_effective_size(table: Table, traced: Traced) -> Traits:
    """It is 1 / sum(p^2 / copies)."""
    squares, size = table.probs**2, table.ess.value
    by_copies = size * size * squares
    return Traits(
        [(traced.weights, 2 * (size * table.probs - by_copies)), (traced.copies, by_copies)]
    )
