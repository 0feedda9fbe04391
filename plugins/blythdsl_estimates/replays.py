"""Evaluating an expression again with other copies of the sampled rows, or other figures."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.errors import NoAnswer
from blythdsl.objects import Expression, Observer, Value
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution, Function, Functional
from blythdsl.objects.numbers import Estimate, Floats, as_float, wrong_kind
from blythdsl.sets import Reweighting
from blythdsl.tables import Table
from blythdsl_estimates.sources import Figures, Refusal, Source
from blythdsl_estimates.structure import parts_of, shaped_like

# These treat each row as one outcome, whatever its weight: a row that a replicate drops would stay.
_BY_ROW = frozenset({"bounds", "condition", "entropy", "l2", "reconcile", "resample", "sanov"})


@dataclass(frozen=True, eq=False)
class Sample:
    """A table as `design` was given it, and how it was drawn."""

    source: Source
    table: Table
    options: str

    def key(self, occasion: Hashable) -> Hashable:
        """The same in every replay and process. Equal data with no name may be two samples."""
        is_named = self.table.frame.origin.source.name is not None
        return self.table.sample_key(), self.options, None if is_named else occasion

    def saved(self, context: Context, table: Table, expression: Expression) -> Table:
        """What `save` writes for a table that has this design."""
        return table


def stream_of(key: Hashable) -> int:
    """A seed for a source, so that two are drawn independently."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8])


def numbers_of(value: Any) -> tuple[Floats, Floats]:
    """All those of a result, and their numerical errors."""
    parts = [part for _, part in parts_of(value)]
    for part in parts:
        if isinstance(part, bool | str | Value):
            raise wrong_kind("what is estimated", "a number, or a list or a map of numbers", part)
    values = np.array([as_float(part, "it") for part in parts])
    return values, np.array([float(getattr(part, "error", 0)) for part in parts])


def tables_in(value: Any) -> Iterator[Table]:
    if isinstance(value, Table):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tables_in(item)


class Replay(Observer):
    """`vectors` has those of some sources, by their keys. The others stay as they were observed.

    It refuses what would use a sample's rows without their weights, and so hold an estimate fixed.
    """

    def __init__(self, vectors: Mapping[Hashable, Floats]) -> None:
        super().__init__()
        self._vectors = vectors
        self.sources: dict[Hashable, Source] = {}
        self.samples: dict[Hashable, Sample] = {}
        self.chances: set[float] = set()
        self._own: set[Sample] = set()

    def vector(self, key: Hashable, source: Source) -> Floats | None:
        return self._vectors.get(key)

    def sampled(
        self,
        context: Context,
        function: Function,
        args: Sequence[Any],
        named: Mapping[str, Any],
        occasion: Hashable,
        path: Hashable,
    ) -> Any:
        found = function.call(context, args, named)
        if isinstance(found, Table):
            (sample,) = found.frame.origin.designs
            key = sample.key(occasion)
            self.sources[key], self.samples[key] = sample.source, sample
            self._own.add(sample)
            return self.sample(key, sample, found, next(tables_in([args, named])))
        figures = Figures.of(found, named["se"])
        key = occasion, path, figures.values.tobytes(), figures.errors.tobytes()
        self.sources[key] = figures
        return shaped_like(found, self.figures(key, figures))

    def sample(self, key: Hashable, sample: Sample, table: Table, given: Table) -> Table:
        copies = self.vector(key, sample.source)
        return table if copies is None else table.replicated(copies)

    def figures(self, key: Hashable, figures: Figures) -> Sequence[Any]:
        values = self.vector(key, figures)
        return list((figures.values if values is None else values).tolist())

    def is_sampled(self, value: Any) -> bool:
        designs = value.frame.origin.designs if isinstance(value, Table) else ()
        if not self._own.issuperset(designs):
            raise Refusal(
                "this table got its design in another program, so it cannot be drawn again",
                hint="pass the plain rows, and call `design` and `project` in this program",
            )
        return bool(designs)

    def check_call(self, function: Value, args: Sequence[Any], named: Mapping[str, Any]) -> None:
        tables, name = list(tables_in([args, named])), getattr(function, "name", "")
        if any(map(self.is_sampled, tables)) and name in _BY_ROW:
            raise Refusal(f"`{name}` takes each row as one outcome, so it has no sampling error")
        if name == "join":
            first, second = (named.get(side) or args[k] for k, side in enumerate("ab"))
            if not set(first.frame.origin.designs) >= set(second.frame.origin.designs):
                raise Refusal(
                    "`join` keeps the design of its first table, so the second's would be lost",
                    hint="put the sample first",
                )

    def call(
        self, context: Context, function: Value, args: Sequence[Any], named: Mapping[str, Any]
    ) -> Any:
        self.check_call(function, args, named)
        found = function.call(context, args, named)
        is_reverse = isinstance(found, Reweighting) and found.reverse and found.copies is not None
        if is_reverse and found.weights[found.copies == 0].any():
            raise NoAnswer("its rows cannot reach the set of this reverse projection")
        return found

    def check_functional(self, functional: Functional, receiver: Distribution) -> None:
        if self.is_sampled(receiver) and functional.name == "column":
            raise list_of_rows("`column`")

    def functional(
        self, context: Context, functional: Functional, receiver: Distribution, bracket: Bracket
    ) -> Any:
        self.check_functional(functional, receiver)
        found = functional.run(context, receiver, bracket)
        if functional.name == "P" and isinstance(found, Estimate):
            self.chances.update(np.ravel(found.value).tolist())
        return found

    def field(self, context: Context, owner: Value, name: str) -> Any:
        if self.is_sampled(owner) and name in ("probs", "weights"):
            raise list_of_rows(f"`.{name}`")
        if name == "rows" and isinstance(owner, Table) and owner.copies is not None:
            return float(owner.copies.sum())
        return owner.field(context, name)


def list_of_rows(what: str) -> Refusal:
    return Refusal(
        f"{what} gives a list of a sample's rows, in which their sampling cannot be followed",
        hint="use a functional, as in `t.E[y]` for `mean(t.column[y])`; `t.by[a]` for each label; "
        "`ratio` for a bound on weights; or a comprehension over `resample` for a plain bootstrap",
    )
