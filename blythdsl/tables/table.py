"""A table is a finite distribution: its rows are the outcomes and its columns the variables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.formula import Formula, var
from blythdsl.measures.mixtures import Atoms
from blythdsl.objects.context import Context
from blythdsl.objects.estimates import Proportional
from blythdsl.objects.functions import Bracket, Distribution
from blythdsl.objects.measures import Atomic, Measure
from blythdsl.objects.numbers import EPSILON, Estimate, Floats, as_float
from blythdsl.objects.pictures import Picture
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import Value
from blythdsl.tables.codes import Coded, Codes
from blythdsl.tables.columns import (
    Column,
    Frame,
    Source,
    Stacked,
    Stored,
    cell_text,
    digest,
    length_of,
)
from blythdsl.tables.display import table_fields, table_summary
from blythdsl.tables.formulas import computed_column
from blythdsl.tables.pictures import table_pictures
from blythdsl.tables.rows import Rows, differences
from blythdsl.tables.spelling import ByLabel
from blythdsl.tables.sums import SUM_ERROR, means, quantile, required_mass, sums

# Shares such as 0.7 and 0.3 add up to 1 only to within rounding.
_SUM_TOLERANCE = 1e-12

# A relative error that reaches the digits that are shown.
_SHOWN_ERROR = 1e-12


@dataclass(frozen=True, eq=False)
class Table(Rows, Atomic):
    """Rows with weights, as a distribution.

    A result with more fields is a keyword-only dataclass that inherits from this one, built as
    `Projection(base.frame, weights, kl=...)`.
    """

    @staticmethod
    def of(columns: Mapping[str, Any], kind: type[Stored] = Stored) -> Table:
        """A table of arrays or coded labels, none of them copied."""
        cells = {k: v if isinstance(v, Coded) else np.asarray(v) for k, v in columns.items()}
        lengths = {name: length_of(each) for name, each in cells.items()}
        if not lengths:
            raise ProgramError("a table needs at least one column")
        first, length = next(iter(lengths.items()))
        for name, other in lengths.items():
            if other != length:
                raise ProgramError(
                    f"the columns of a table must have equal lengths: `{first}` has {length:,} "
                    f"values and `{name}` has {other:,}"
                )
        return Table(Frame({name: kind(each) for name, each in cells.items()}, length))

    def with_source(self, *content: Any, name: str | None = None) -> Table:
        """The table as a sample of its own, known by a digest of the content."""
        origin = replace(self.frame.origin, source=Source(digest(*content), name))
        return replace(self, frame=replace(self.frame, origin=origin))

    def sample_key(self) -> str:
        """What two tables share if they are one sample: a source, and the same rows of it."""
        origin = self.frame.origin
        all_rows = origin.places is None or np.array_equal(origin.places, np.arange(self.rows))
        chosen = None if all_rows else origin.places
        return digest(origin.source.content, origin.source.name, self.rows, chosen)

    def shares_rows(self, other: Table) -> bool:
        """Whether some row of both came from the same row of one source."""
        first, second = self.frame.origin, other.frame.origin
        names = first.source.name, second.source.name
        is_one = first.source.content == second.source.content and names[0] == names[1] is not None
        if not (is_one or first.source is second.source):
            return False
        return (
            first.places is None
            or second.places is None
            or bool(np.isin(first.places, second.places).any())
        )

    def reweighted(self, weights: Floats, error: float = 0.0) -> Table:
        """A plain table of the same rows. The weights must be finite and not negative."""
        return Table(self.frame, weights, error, self.weight_columns)

    def replicated(self, copies: Floats) -> Table:
        """The same rows, each counted so many times: in its weight, and in a set's bounds on it."""
        both = copies if self.copies is None else copies * self.copies
        frame = self.frame.having(copies=both)
        weights = self.weights if (copies == 1).all() else self.weights * copies
        return Table(frame, weights, self.weight_error, self.weight_columns)

    @property
    def was_projected(self) -> bool:
        """Whether a solver found its weights. Those that are given or mixed have only rounding."""
        return self.weight_error > 16 * EPSILON

    def taken(self, rows: Codes) -> Table:
        """The rows at these places, counted from 0, with their weights."""
        weights = None if self.row_weights is None else self.row_weights[rows]
        return Table(self.frame.taken(rows), weights, self.weight_error, self.weight_columns)

    def with_columns(self, columns: Mapping[str, Formula | NDArray[Any]]) -> Table:
        """The same rows and weights with only these columns: formulas in the old ones, or cells."""
        made = {name: self._column(given) for name, given in columns.items()}
        frame = Frame(made, self.rows, self.frame.origin)
        return Table(frame, self.row_weights, self.weight_error, self.weight_columns)

    def beside(self, other: Table, rows: Codes, but: Sequence[str] = ()) -> Table:
        """With the other's columns, from these of its rows. At -1 they are missing."""
        found = rows >= 0
        names = [name for name in other.columns if name not in but]
        theirs = {name: other.frame.columns[name].taken(rows[found]) for name in names}
        for name in theirs.keys() & self.frame.columns.keys():
            own = self.frame.columns[name].taken(np.flatnonzero(found))
            if len(unlike := np.flatnonzero(differences(own.content, theirs[name].content))):
                cells = " against ".join(
                    cell_text(c.content, unlike[0]) for c in (own, theirs[name])
                )
                raise ProgramError(
                    f"both tables have `{name}`, but it differs in "
                    f"{self.name_rows(np.flatnonzero(found)[unlike])}: {cells}",
                    hint="leave it out of one, or rename it, with `.select[...]`",
                )
        added = {name: column for name, column in theirs.items() if name not in self.frame.columns}
        if not found.all():
            places, blank = np.where(found, np.cumsum(found) - 1, -1), Stored(np.array([np.nan]))
            added = {name: Stacked((each, blank)).taken(places) for name, each in added.items()}
        frame = Frame({**self.frame.columns, **added}, self.rows, self.frame.origin)
        return Table(frame, self.row_weights, self.weight_error, self.weight_columns)

    def _column(self, given: Formula | NDArray[Any]) -> Column:
        if not isinstance(given, Formula):
            return Stored(given)
        if given.op == "var":
            return self.frame.columns[given.value]
        stored = computed_column(self.frame, given)
        stored.underflowed = self.lost_cells(given, stored.cells) is not None
        return stored

    def bracket_variables(self) -> Mapping[str, Any]:
        return self._variables

    @cached_property
    def _variables(self) -> Mapping[str, Formula]:
        return {name: var(name) for name in self.frame.columns}

    def expect(
        self, context: Context, formulas: Sequence[Formula], given: Formula | None
    ) -> Estimate:
        self.note_spellings(context, [*formulas, given])
        return means(self, formulas, given)

    def as_atoms(self, what: str, names: Sequence[str]) -> Measure:
        masses = self.probs
        for name in names:
            if name not in self.columns:
                listing = f"its columns are {', '.join(self.columns)}"
                raise ProgramError(
                    f"{what} is a table with no column `{name}`",
                    hint=spelling_hint(name, self.columns) or listing,
                )
        return Atoms({name: self.cells(var(name)) for name in names or self.columns}, masses)

    def totals(self, context: Context, bracket: Bracket) -> Any:
        """The weighted sum of each expression, over the rows where the condition holds."""
        formulas = bracket.formulas()
        self.note_spellings(context, [*formulas, bracket.given])
        return bracket.shaped(sums(self, formulas, bracket.given, normalised=False))

    def by_label(self, context: Context, bracket: Bracket, *, in_weights: bool) -> ByLabel:
        """A map from each label to its weight, or else to its probability."""
        formulas, given = bracket.labelling(), bracket.given
        self.note_spellings(context, [*formulas, given])
        chosen = self if given is None else self.taken(np.flatnonzero(self.holds(given)))
        groups = chosen.grouping(*formulas)
        values = groups.sums(chosen.weights)
        error = self.weight_error + (0.0 if self.row_weights is None else groups.sum_error)
        if not in_weights:
            required_mass(self, given, values)
            values, error = values / values.sum(), 2 * error + SUM_ERROR
        found = ByLabel(
            (label, Estimate(value, value * error, "sum over rows"))
            for label, value in zip(groups.labels, values.tolist(), strict=True)
        )
        found.columns = [*map(self.spellings, formulas)]
        return found

    def quantile(
        self, context: Context, formula: Formula, level: Any, given: Formula | None
    ) -> Estimate:
        level = as_float(level, "the level of a quantile")
        return Estimate(quantile(self, formula, level, given), 0.0, "sorted rows")

    def field_names(self) -> Sequence[str]:
        return ("rows", "columns", "probs", "weights", "ess")

    def field(self, context: Context, name: str) -> Any:
        found = super().field(context, name)
        if name in ("probs", "weights") and self.weight_error > _SHOWN_ERROR:
            return Proportional.of_share(found, self.weight_error, "reweighting")
        return found

    def no_field(self, name: str) -> ProgramError:
        if name not in self.frame.columns:
            return super().no_field(name)
        return ProgramError(
            f"`{name}` is a column of this {self.kind}, not a field",
            hint=f"write `.column[{name}]` for its values, or `.E[{name}]` for its mean",
        )

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        return Mixture(((1.0, self),)).operate(context, op, other, reflected=reflected)

    def exported(self, context: Context) -> Mapping[str, Any]:
        return table_fields(self)

    def summary(self, context: Context) -> Sequence[Block]:
        return table_summary(self)

    def pictures(self, context: Context) -> Sequence[Picture]:
        return table_pictures(self)


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    """A sum of multiples of tables. It becomes a table once the multiples add up to 1."""

    parts: tuple[tuple[float, Table], ...]

    @property
    def kind(self) -> str:
        return "mixture whose shares do not add up to 1"

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        if op == "+" and isinstance(other, Table | Mixture):
            more = other.parts if isinstance(other, Mixture) else ((1.0, other),)
            self.parts[0][1].check_paired(more[0][1])
            return Mixture(more + self.parts if reflected else self.parts + more).settled()
        if isinstance(other, Value) or not (op == "*" or (op == "/" and not reflected)):
            return NotImplemented
        factor = as_float(other, "a table's share of a mixture")
        if op == "/":
            factor = 1 / factor if factor else math.inf
        if not 0 <= factor < math.inf:
            raise ProgramError(f"a table's share of a mixture must be from 0 to 1, not {factor:g}")
        return Mixture(tuple((share * factor, table) for share, table in self.parts)).settled()

    @property
    def _total(self) -> float:
        return math.fsum(share for share, _ in self.parts)

    def settled(self) -> Table | Mixture:
        if abs(self._total - 1) > _SUM_TOLERANCE:
            return self
        tables = [table for _, table in self.parts]
        mass = math.fsum(share * table.total_weight for share, table in self.parts)
        weights = np.sum([share * mass * table.probs for share, table in self.parts], axis=0)
        error = 2 * max(table.weight_error for table in tables) + 4 * EPSILON
        aside = frozenset().union(*(table.weight_columns for table in tables))
        return Table(
            tables[0].frame.joined([table.frame for table in tables[1:]]), weights, error, aside
        )

    def unfinished(self) -> ProgramError:
        return ProgramError(
            f"the shares of this mixture add up to {self._total:.12g}, not 1",
            hint="write it as in `0.7 * fit + 0.3 * base`",
        )

    def bracket_variables(self) -> Mapping[str, Any]:
        raise self.unfinished()

    def no_field(self, name: str) -> ProgramError:
        return self.unfinished()

    def exported(self, context: Context) -> Mapping[str, Any]:
        raise self.unfinished()

    def summary(self, context: Context) -> Sequence[Block]:
        raise self.unfinished()


def name_sources(name: str, value: Any, *, anew: bool = False) -> None:
    """Give a declared name to the source of a table, or to those in a list or a map of tables.

    An input is named `anew`: its name in an earlier run may be another input's too.
    """
    seen: set[int] = set()
    waiting = [(name, value)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, Table):
            source = value.frame.origin.source
            if source.name is None or (anew and source.name):
                source.name = name
        elif isinstance(value, tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            items = value.items() if isinstance(value, dict) else enumerate(value)
            nested = takewhile(lambda item: isinstance(item[1], Table | tuple | dict), items)
            waiting += [(f"{name}[{key}]", item) for key, item in nested][::-1]
