"""What every object of the language can do, and the record that queries return.

The plain values are Python's own:

| In the language | In Python                                                                 |
|-----------------|---------------------------------------------------------------------------|
| a number        | `bool`, `int`, `Fraction`, `float` (NaN is `undefined`) or `Estimate`     |
| text            | `str`                                                                     |
| a list          | a `tuple` of values, a NumPy array, or an `Estimate` of an array          |
| a map           | a `dict` whose keys come from `label_of`                                  |
| a formula       | `Formula`, where a variable of a bracket or a declaration is involved     |

Everything else is a `Value`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from blythdsl.errors import NoAnswer, ProgramError, spelling_hint
from blythdsl.objects.context import Context
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.pictures import Picture
from blythdsl.objects.summaries import Block, Facts

_STANDARD_ERROR = "write `estimate(...)`, which has `.se`, `.lower` and `.upper`"
HABITS = {
    **dict.fromkeys(("se", "SE", "sem", "confint", "conf_int", "svymean"), _STANDARD_ERROR),
    **dict.fromkeys(("merge", "left_join", "inner_join"), 'write `join(a, b, on = "id")`'),
    **dict.fromkeys(("groupby", "group_by", "svyby"), "write `t.by[column]`"),
    **dict.fromkeys(("pdf", "pmf"), "write `d.density(x)`"),
    "ppf": "write `d.inverse_cdf(p)`",
    "svydesign": "write `design(t, strata =, cluster =)`",
    "lm": "write `t.linear[y, x]`",
    "glm": "write `t.logistic[y, x]`",
    "coxph": "write `t.cox[time, event, x]`",
}
"""What to write for the names that other tools have."""


class NeedsNumbers(ProgramError):
    """A formula reached code that wants a number.

    The evaluator then runs the enclosing function or bracket point by point instead.
    """

    def __init__(self) -> None:
        super().__init__("this needs a number, not an expression in unknowns")


class Value:
    """An object with fields. Subclasses override what they support, and must pickle.

    A result may have the attributes `method` and `evidence`, which the output shows.
    """

    evidence_by_field: Mapping[str, Evidence] | None = None
    """If given, what uses a field rests on that field's evidence, and not on the whole's."""
    rounded = False
    """Whether it was made from a rounded constant that looks exact, such as `1 + exp(-50)`."""
    made_from: Any = None
    """The evaluator's record of the computed numbers that went into it, if their errors matter."""

    @property
    def kind(self) -> str:
        """A noun for messages: "table", "rule"."""
        return type(self).__name__.lower()

    @property
    def line(self) -> str | None:
        """The whole value in one short line, if it fits in one."""
        return None

    def field_names(self) -> Sequence[str]:
        return ()

    def field(self, context: Context, name: str) -> Any:
        """The value of `.name`, for a name in `field_names`. A method is a `Function`."""
        return getattr(self, name)

    def no_field(self, name: str) -> ProgramError:
        names = self.field_names()
        listing = f"its fields are {', '.join(names)}" if names else None
        hint = HABITS.get(name) or spelling_hint(name, names) or listing
        return ProgramError(f"this {self.kind} has no field `{name}`", hint=hint)

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        raise ProgramError(f"this {self.kind} cannot be called")

    def index(self, context: Context, key: Any) -> Any:
        raise ProgramError(f"this {self.kind} cannot be indexed")

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        """`self op other`, or `other op self` if reflected, for `+ - * / ^ < <= == != >= >`,
        `and`, `or` and `in`. Return `NotImplemented` to let the other side try."""
        return NotImplemented

    def exported(self, context: Context) -> Mapping[str, Any]:
        """The fields that JSON output holds."""
        return {}

    def answered_fields(self, context: Context, names: Sequence[str]) -> dict[str, Any]:
        """These fields, less those that have no answer."""
        fields = {}
        for name in names:
            with suppress(NoAnswer):
                fields[name] = self.field(context, name)
        return fields

    def summary(self, context: Context) -> Sequence[Block]:
        """What `show` prints."""
        return [Facts(tuple(self.exported(context).items()))]

    def pictures(self, context: Context) -> Sequence[Picture]:
        """The panels that `plot` draws."""
        raise ProgramError(f"this {self.kind} has no picture")

    def records(self, context: Context) -> Mapping[str, Sequence[Any]] | None:
        """The columns that `save` writes, for a result that is no table."""
        return None


@dataclass(frozen=True, eq=False)
class Deferred:
    """A field of a record that is computed only when it is asked for."""

    compute: Callable[[Context], Any]


@dataclass(frozen=True, eq=False)
class Record(Value):
    """The result of a query. Callables in it must pickle: use `functools.partial`."""

    name: str
    fields: Mapping[str, Any]
    blocks: Sequence[Block] = ()
    draw: Callable[[Context], Sequence[Picture]] | None = None
    method: str = ""
    absent: Mapping[str, str] = field(default_factory=dict)
    """For each field that this result lacks, why."""
    evidence: Evidence = Evidence.COMPUTED
    """What stands behind its verdict, and so behind whatever a program takes from it."""

    @property
    def kind(self) -> str:
        return self.name

    def field_names(self) -> Sequence[str]:
        return list(self.fields)

    def field(self, context: Context, name: str) -> Any:
        value = self.fields[name]
        if isinstance(value, Deferred):
            return context.cached(value, lambda: value.compute(context))
        return value

    def no_field(self, name: str) -> ProgramError:
        if name in self.absent:
            return ProgramError(f"this {self.kind} has no `{name}`: {self.absent[name]}")
        return super().no_field(name)

    def exported(self, context: Context) -> Mapping[str, Any]:
        return {name: v for name, v in self.fields.items() if not isinstance(v, Deferred)}

    def summary(self, context: Context) -> Sequence[Block]:
        blocks = [self.blocks] if isinstance(self.blocks, str) else self.blocks
        return blocks or super().summary(context)

    def pictures(self, context: Context) -> Sequence[Picture]:
        return self.draw(context) if self.draw else super().pictures(context)


def leaves(value: Any) -> Iterator[Any]:
    """A value, or all that its tuples and maps hold. An array is not opened."""
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def evidence_passed_on(value: Any) -> Evidence:
    """What an expression rests on for holding the value, before it takes any field."""
    is_by_field = isinstance(value, Value) and value.evidence_by_field is not None
    return Evidence.PROVED if is_by_field else evidence_of(value)


def evidence_of(value: Any) -> Evidence:
    """The weakest that a value or its parts state. An exact number or a definition states none."""
    if isinstance(stated := getattr(value, "evidence", None), Evidence):
        return min(stated, evidence_of(value.fields)) if isinstance(value, Record) else stated
    if isinstance(value, tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        distinct = {id(item): item for item in items if not isinstance(item, int | str)}
        return min(map(evidence_of, distinct.values()), default=Evidence.PROVED)
    rounded = isinstance(value, float) and math.isfinite(value)
    return Evidence.COMPUTED if rounded else Evidence.PROVED
