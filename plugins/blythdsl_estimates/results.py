"""The result of `estimate`: its fields, its text, its table and its forest plot."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.errors import NoAnswer, ProgramError
from blythdsl.objects import Block, Evidence, Expression, Grid, Layer, Picture, Value, cell_text
from blythdsl.objects.context import Context
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.tables import ByLabel
from blythdsl_estimates.intervals import spread_of
from blythdsl_estimates.linear.influence import Linearised
from blythdsl_estimates.replays import numbers_of
from blythdsl_estimates.sources import Refusal, Source
from blythdsl_estimates.structure import Path, parts_of, shaped_like

_ROWS_SHOWN = 60
# The relative accuracy of a standard error whose derivatives may come from differences.
_ACCURACY = 1e-6
_FIELDS = ("value", "se", "lower", "upper", "df")
_METHODS = {"linear": "linearisation", "replicates": "the supplied replicates"}


@dataclass(frozen=True)
class Part:
    """One source's `deviations`, with a row for each number. They magnify errors by `noise`."""

    source: Source
    deviations: Floats
    noise: float


@dataclass(frozen=True)
class _Row:
    path: Path
    value: float
    se: float
    lower: float
    upper: float
    df: float
    error: float
    deff: float | None
    chance_error: float = 0.0
    """That of the standard error, as a share of it, from the luck of the replicates."""

    def texts(self) -> list[str]:
        """The value, the standard error and the two ends, to the second digit of that error."""
        numbers = self.value, self.se, self.lower, self.upper
        if not 0 < self.se < math.inf:
            return [cell_text(number, 8) for number in numbers]
        places = 1 - math.floor(math.log10(float(f"{self.se:.2g}")))
        if -9 <= places <= 9:
            return [f"{round(number, places) + 0.0:.{max(places, 0)}f}" for number in numbers]
        return [
            f"{n:.{max(places + math.floor(math.log10(abs(n) or self.se)), 0)}e}" for n in numbers
        ]


@dataclass(frozen=True, eq=False)
class Estimated(Value):
    value: Any
    rows: Sequence[_Row]
    deviations: Floats
    level: float
    way: str
    sampled: tuple[str, ...]
    known: tuple[str, ...]
    name: str

    @staticmethod
    def of(
        context: Context,
        e: Expression,
        value: Any,
        found: Sequence[Linearised],
        parts: Sequence[Part],
        level: float,
        method: str,
    ) -> Estimated:
        (values, errors), rows = numbers_of(value), []
        deviations = np.hstack([part.deviations for part in parts])
        errors = errors * max(part.noise for part in parts)
        lacks = {}
        for k, ((path, _), own) in enumerate(zip(parts_of(value), found, strict=True)):
            spread = spread_of((part.deviations[k], part.source.df) for part in parts)
            if lack := own.lack or (
                "it is not finite" if not math.isfinite(values[k] + spread.se) else ""
            ):
                lacks[path], deviations[k] = lack, math.nan
                rows.append(
                    _Row(path, values[k], math.nan, math.nan, math.nan, spread.df, 0.0, math.nan)
                )
                continue
            if spread.se <= errors[k]:
                spread, deviations[k] = type(spread)(0.0, spread.df), 0.0
            traits, deff = own.traits, None
            ends = own.interval or spread.interval(
                values[k], level, is_chance=own.is_chance or bool(traits and traits.is_chance)
            )
            if traits and traits.simple_variance:
                simple = traits.simple_variance(
                    any(getattr(p.source, "is_finite", False) for p in parts)
                )
                deff = spread.se**2 / simple if simple else math.nan
            luck = _luck(parts, k, spread.se) if method == "bootstrap" and spread.se else 0.0
            rows.append(_Row(path, values[k], spread.se, *ends, spread.df, errors[k], deff, luck))
        _report(context, lacks, rows, found)
        sampled, known = (
            tuple(part.source.description for part in parts),
            tuple(e.fixed_tables(context)),
        )
        return Estimated(value, rows, deviations, level, method, sampled, known, e.source)

    @property
    def kind(self) -> str:
        return "estimate"

    @property
    def evidence(self) -> Evidence:
        return Evidence.SAMPLED if self.way == "bootstrap" else Evidence.COMPUTED

    @property
    def _is_single(self) -> bool:
        return len(self.rows) == 1 and not self.rows[0].path

    @property
    def _has_deff(self) -> bool:
        return all(row.deff is not None for row in self.rows)

    def field_names(self) -> Sequence[str]:
        return (*_FIELDS, "cov", *["deff"] * self._has_deff, "level", "sampled", "known")

    def no_field(self, name: str) -> ProgramError:
        if name == "deff":
            return ProgramError("only the estimate of a mean or a chance has a `deff`")
        hint = (
            "its interval is from `.lower` to `.upper`"
            if name in ("confint", "conf_int", "ci")
            else None
        )
        return (
            ProgramError(f"this estimate has no field `{name}`", hint=hint)
            if hint
            else super().no_field(name)
        )

    def field(self, context: Context, name: str) -> Any:
        if name in ("value", "level", "sampled", "known"):
            return getattr(self, name)
        if name == "cov":
            rows = (self.deviations @ self.deviations.T).tolist()
            return shaped_like(self.value, (shaped_like(self.value, row) for row in rows))
        if name == "df":
            return shaped_like(self.value, (row.df for row in self.rows))
        return shaped_like(self.value, (self._computed(row, name) for row in self.rows))

    def _computed(self, row: _Row, name: str) -> Estimate:
        value = float(getattr(row, name))
        error = _ACCURACY * value if name == "deff" else _ACCURACY * row.se + row.error
        error += row.chance_error * {"se": value, "deff": 2 * value}.get(
            name, abs(value - row.value)
        )
        return Estimate(
            value,
            error if error == error else 0.0,
            _METHODS.get(self.way, self.way),
            "",
            self.evidence,
        )

    def exported(self, context: Context) -> Mapping[str, Any]:
        names = (name for name in self.field_names() if name != "cov")
        return {name: self.field(context, name) for name in names} | {"method": self.way}

    def operate(self, context: Context, op: str, other: Any, *, reflected: bool) -> Any:
        raise ProgramError(
            f"`{op}` does not apply to an estimate",
            hint="do the arithmetic inside, as in `estimate(a - b)`, or take its `.value`",
        )

    @property
    def _interval(self) -> str:
        return f"{100 * self.level:g}% interval"

    @property
    def line(self) -> str | None:
        if not self._is_single:
            return None
        value, se, lower, upper = self.rows[0].texts()
        return f"{value}  (se {se}, {self._interval} {lower} to {upper})"

    def summary(self, context: Context) -> Sequence[Block]:
        way = _METHODS.get(self.way, f"the {self.way}")
        known = f" Taken as known: {', '.join(self.known)}." if self.known else ""
        basis = f"By {way}, from {'; '.join(self.sampled)}.{known}"
        if self._is_single:
            return [basis]
        shown = self.rows[:_ROWS_SHOWN]
        cells = [(_label(row.path), *map(_Digits, row.texts())) for row in shown]
        ends = [f"{100 * (1 + side * self.level) / 2:g}%" for side in (-1, 1)]
        return [Grid(("", "estimate", "se", *ends), cells, len(self.rows) - len(shown)), basis]

    def records(self, context: Context) -> Mapping[str, Sequence[Any]]:
        labels = [list(_opened(row.path)) for row in self.rows]
        columns: dict[str, Sequence[Any]] = {}
        for place, name in enumerate(_label_names(self.value, max(map(len, labels), default=0))):
            name = f"{name}_{place + 1}" if name in (*columns, *_FIELDS) else name
            columns[name] = [own[place] if place < len(own) else math.nan for own in labels]
        return columns | {
            name: [float(getattr(row, name)) for row in self.rows] for name in _FIELDS
        }

    def pictures(self, context: Context) -> Sequence[Picture]:
        places, rows = np.arange(len(self.rows)), self.rows
        bars = np.ravel([(row.lower, row.upper, math.nan) for row in rows])
        layers = [
            Layer("curve", bars, np.repeat(places, 3), self._interval),
            Layer("points", [row.value for row in rows], places, self._interval),
        ]
        if np.fmin.reduce(bars) < 0 < np.fmax.reduce(bars):
            layers.append(Layer("thresholds", [0], [0]))
        return [Picture(layers, self.name, rows=[_label(row.path) for row in rows])]


@dataclass(frozen=True)
class _Digits(Value):
    """A number that is already rounded, which a table aligns as one."""

    text: str

    @property
    def line(self) -> str:
        return self.text


def _luck(parts: Sequence[Part], number: int, se: float) -> float:
    """Four standard errors of the root of a sum of squared deviations, as a share of it."""
    squares = [(part.deviations[number] / se) ** 2 for part in parts]
    return 2 * math.sqrt(sum(len(each) * each.var() for each in squares))


def _opened(path: Iterable[Any]) -> Iterable[Any]:
    return (part for key in path for part in (key if isinstance(key, tuple) else (key,)))


def _label(path: Path) -> str:
    return ", ".join(map(cell_text, _opened(path)))


def _label_names(value: Any, count: int) -> list[str]:
    names: list[str] = []
    while len(names) < count:
        names += ByLabel.names(value) if isinstance(value, dict) else ["item"]
        value = next(iter(value.values()), None) if isinstance(value, dict) else None
    return names


def _report(
    context: Context, lacks: Mapping[Path, str], rows: Sequence[_Row], found: Sequence[Linearised]
) -> None:
    if lacks and len(lacks) == len(rows):
        raise NoAnswer(f"this estimate has no standard error: {next(iter(lacks.values()))}")
    for reason in dict.fromkeys(lacks.values()):
        labels = [_label(path) for path, own in lacks.items() if own == reason]
        more = f" and {len(labels) - 5:,} more" * (len(labels) > 5)
        context.note(f"the standard error is undefined for {'; '.join(labels[:5])}{more}: {reason}")
    pairs = zip(rows, found, strict=True)
    if any(own.traits and own.traits.is_chance and row.value in (0, 1) for row, own in pairs):
        context.note(
            "a chance of 0 or 1 in the sample has a standard error of 0, which bounds nothing"
        )


@dataclass(frozen=True, eq=False)
class Inner(Value):
    """An estimate inside another. Its value varies with the sample, as it should."""

    value: Any

    @property
    def kind(self) -> str:
        return "estimate"

    def field_names(self) -> Sequence[str]:
        return (*_FIELDS, "cov", "deff")

    def field(self, context: Context, name: str) -> Any:
        if name != "value":
            raise Refusal(
                f"an estimate's `.{name}` has a sampling error of its own, which is unknown"
            )
        return self.value
