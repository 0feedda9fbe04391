"""Sets of distributions, as written: lines that wait for a base to be applied to."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from blythdsl.errors import ProgramError, Span
from blythdsl.formula import ZERO, Formula, compare, term
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Bracket, Distribution
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import as_kind, wrong_kind
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import Value
from blythdsl.sets.divergences import Divergence
from blythdsl.sets.entries import Entries, Same
from blythdsl.sets.quantities import DistanceTo, Entropy, Expectation, Total, only_on_tables
from blythdsl.tables.table import Table

MOST_PIECES = 1024
_LONGEST_NAME = 200


def check_union(pieces: int) -> None:
    if pieces > MOST_PIECES:
        raise ProgramError(f"this set is a union of more than {MOST_PIECES:,} pieces")


@dataclass(frozen=True, eq=False)
class Unknown(Distribution):
    """A set's `self`: an unknown distribution on the rows of `base`, or on its space.

    Its functionals give `term` formulas, or other symbolic values, instead of numbers.
    """

    base: Table | Measure

    def table(self, what: str) -> Table:
        """The base, for something that needs rows."""
        if not isinstance(self.base, Table):
            raise only_on_tables(what)
        return self.base

    @property
    def kind(self) -> str:
        return "unknown distribution"

    def bracket_variables(self) -> Mapping[str, Any]:
        return self.base.bracket_variables()

    def row_quantity(self, name: str) -> Any:
        """What `prob`, `weight` or `ratio` means outside brackets."""
        return Entries(name, self.table(f"`{name}`"))

    def read(self, context: Context, bracket: Bracket) -> tuple[list[Formula], Formula | None]:
        """The formulas of a bracket, and its event as a condition."""
        formulas, given = bracket.formulas(), bracket.given
        if any(formula.has_terms for formula in formulas):
            raise ProgramError(
                f"the brackets of `{bracket.functional}` see one row, so they cannot hold another "
                "unknown quantity",
                hint="write `var[x]` for `E[(x - E[x])^2]`, or use the base's value, `base.E[x]`",
            )
        if isinstance(self.base, Table):
            self.base.note_spellings(context, [*formulas, given])
        if given is not None and not given.is_condition:
            given = compare("ne", given, ZERO)
        return formulas, given

    def means(self, context: Context, bracket: Bracket) -> Any:
        formulas, given = self.read(context, bracket)
        return bracket.shaped(tuple(term(Expectation((f,), given)) for f in formulas))

    def totals(self, context: Context, bracket: Bracket) -> Any:
        formulas, given = self.read(context, bracket)
        return bracket.shaped(tuple(term(Total((f,), given)) for f in formulas))

    def by_label(self, context: Context, bracket: Bracket, *, in_weights: bool) -> Entries:
        given, formulas = self.read(context, bracket)[1], tuple(bracket.labelling())
        table = self.table(f"`{bracket.functional}`")
        return Entries(bracket.functional, table, formulas, given, in_weights)

    def entropy(self) -> Formula:
        return term(Entropy())

    def distance(self, divergence: Divergence, first: Any, second: Any) -> Formula:
        """The divergence between this and a known distribution, in either order."""
        name, other = divergence.name, second if first is self else first
        what = f"in a set, the other argument of `{name}`"
        if isinstance(self.base, Table):
            self.base.check_paired(as_kind(other, Table, what))
        elif not (
            isinstance(other, Measure) and len(other.coordinates) == len(self.base.coordinates)
        ):
            raise wrong_kind(what, "a distribution on the space of the base", other)
        if first is not self:
            divergence.check_reverse()
        if first is self or divergence.symmetric:
            return term(DistanceTo(text=f"{name}(self, ...)", divergence=divergence, other=other))
        if divergence.reverse is None:
            raise ProgramError(
                f"in a set, `self` must be the first argument of `{name}`",
                hint="for the other order, its plugin must declare `symmetric` or give a `reverse`",
            )
        return term(
            DistanceTo(text=f"{name}(..., self)", divergence=divergence.reverse, other=other)
        )

    def expect(self, context: Context, formulas: Sequence[Formula], given: Formula | None) -> Any:
        raise _not_in_sets()

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Any:
        raise _not_in_sets()

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        if op != "==" or not isinstance(other, Table):
            return NotImplemented
        self.table("`self`").check_paired(other)
        return Same(other)

    def field_names(self) -> Sequence[str]:
        return ("probs", "weights", "rows", "columns")

    def field(self, context: Context, name: str) -> Any:
        if name in ("probs", "weights"):
            return self.row_quantity(name.removesuffix("s"))
        return self.table(f"`.{name}`").field(context, name)


def _not_in_sets() -> ProgramError:
    return ProgramError(
        "this functional needs a known distribution, so a set cannot constrain it",
        hint="a plugin's functional works in a set if `table_functional` gives it a gradient",
    )


class OverSelf(Protocol):
    """An expression that reads as in a set."""

    @property
    def source(self) -> str: ...

    def value(self, context: Context, unknown: Unknown) -> Any: ...

    def is_fixed(self, context: Context) -> bool:
        """Whether it rests neither on `base` nor on any sample."""


@dataclass(frozen=True, eq=False)
class Line:
    """One comparison of a set.

    Its value is a condition formula in terms, a plain boolean, a list or map of those, or what a
    symbolic value's `operate` gave. `a == b within t` arrives as `b - t <= a and a <= b + t`.
    """

    label: str | None
    span: Span
    expression: OverSelf


@dataclass(frozen=True, eq=False)
class Set(Value):
    """A union of pieces, each the intersection of its lines."""

    name: str
    pieces: tuple[tuple[Line, ...], ...]

    def is_fixed(self, context: Context) -> bool:
        return all(line.expression.is_fixed(context) for lines in self.pieces for line in lines)

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        if op not in ("and", "or") or not isinstance(other, Set):
            return NotImplemented
        name = f"{self.name} {op} {other.name}"
        name = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]} ..."
        counts = len(self.pieces), len(other.pieces)
        check_union(sum(counts) if op == "or" else math.prod(counts))
        if op == "or":
            return Set(name, self.pieces + other.pieces)
        pairs = itertools.product(self.pieces, other.pieces)
        return Set(name, tuple(tuple(dict.fromkeys(left + right)) for left, right in pairs))

    def exported(self, context: Context) -> Mapping[str, Any]:
        pieces = tuple(tuple(line.expression.source for line in lines) for lines in self.pieces)
        return {"pieces": pieces}

    def summary(self, context: Context) -> Sequence[Block]:
        texts = ("; ".join(line.expression.source for line in lines) for lines in self.pieces)
        return [" or ".join(f"{{ {text} }}" for text in texts)]
