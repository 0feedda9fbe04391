"""The program's own functions, and the point-by-point route for what has no formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np

from blythdsl import limits
from blythdsl.decisions.declarations import Written
from blythdsl.errors import NoAnswer, Note, ProgramError
from blythdsl.evaluator.inner_queries import Watch
from blythdsl.evaluator.outlines import outline
from blythdsl.evaluator.place import Evaluator, Place, evaluator_of, place_of, session_of
from blythdsl.evaluator.recipes import declared_input, received
from blythdsl.evaluator.scope import Scope, Source
from blythdsl.evaluator.session import Session
from blythdsl.formula import Formula, evaluate_formula, opaque, substitute, var, walk, where
from blythdsl.formula.estimated import without_estimates
from blythdsl.formula.opaque_functions import Opaque
from blythdsl.objects.context import Context
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.functions import is_symbolic
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats, as_float, plain
from blythdsl.objects.signatures import Signature
from blythdsl.objects.summaries import Block
from blythdsl.objects.values import NeedsNumbers, Value, evidence_of
from blythdsl.syntax import nodes

_MOST_KEPT = 1000
# Cells are decimals. A solver's points have up to 15 digits by chance, and exactness is slow.
_CELL_DIGITS, _WRITTEN_DIGITS = 15, 12
_NUMBERS = (int, float, Fraction)


@dataclass(frozen=True, eq=False)
class Closure(Value):
    name: str
    parameters: tuple[str, ...]
    body: nodes.Node
    scope: Scope

    @property
    def kind(self) -> str:
        return "function"

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.name, self.parameters)

    def call(
        self,
        context: Context,
        args: Sequence[Any],
        named: Mapping[str, Any],
        sources: Mapping[str, Source] | None = None,
        path: tuple[Hashable, ...] = (),
    ) -> Any:
        session = session_of(context)
        session.calls += 1
        if session.calls > limits.CALLS_FOR_ONE_VALUE:
            raise ProgramError(
                f"this value needs more than {limits.CALLS_FOR_ONE_VALUE:,} calls of functions",
                hint="name repeated parts with `let`",
            )
        arguments = {name: plain(v) for name, v in self.signature.bind(args, named).items()}
        scope = self.scope.binding(arguments, sources)
        result = self.result(evaluator_of(session), replace(scope, path=path) if path else scope)
        if isinstance(result, Estimate | tuple) and is_symbolic(tuple(arguments.values())):
            return received(place_of(context), result)
        return result

    def result(self, evaluator: Evaluator, scope: Scope) -> Any:
        return traced(evaluator, self.body, scope)

    def summary(self, context: Context) -> Sequence[Block]:
        return [f"the function {self.signature}"]


def unknowns_in(value: Any) -> frozenset[str]:
    """The variables that a value still depends on."""
    if isinstance(value, Formula):
        return value.variables
    if isinstance(value, tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        distinct = {id(item): item for item in items if type(item) not in _NUMBERS}
        return frozenset().union(*map(unknowns_in, distinct.values()))
    return value.unknowns if isinstance(value, Measure) else frozenset()


def free_variables(value: Any) -> frozenset[str]:
    """The same, but for those that stand for estimates."""
    return without_estimates(unknowns_in(value))


def outside_brackets(columns: frozenset[str]) -> ProgramError:
    return ProgramError(f"the column `{min(columns)}` has no value outside a functional's brackets")


def traced(evaluator: Evaluator, node: nodes.Node, scope: Scope) -> Any:
    """An expression's value; if that needs numbers, a formula that computes it point by point."""
    session, before = evaluator.session, evaluator.session.untraced
    try:
        return evaluator.value(node, scope)
    except ProgramError as error:
        # A part without a formula stood in as one number, but may be a list or an object.
        if not (isinstance(error, NeedsNumbers) or session.untraced > before):
            raise
        scope = scope.keeping(node.mentions)
        unmet = {n.casefold() for n in node.mentions - scope.names.keys() - scope.variables.keys()}
        used = {
            name: value
            for name, value in scope.variables.items()
            if name in node.mentions or (scope.table and name.casefold() in unmet)
        }
        leaves = _formulas_in((*scope.names.values(), *used.values()))
        if leaves is None:
            raise
        names = sorted(frozenset().union(*(leaf.variables for leaf in leaves)))
        session.untraced += 1
        scope = _with_inputs_noted(evaluator.place(node, scope), scope)
        function = Pointwise(session, node, replace(scope, variables=used), tuple(names))
        return opaque(function, *map(var, names))


def _with_inputs_noted(context: Place, scope: Scope) -> Scope:
    """Solvers keep what they compute point by point, so its inputs must be known beforehand."""
    seen, stack = set(), [scope]
    while stack:
        inner = stack.pop()
        for name in inner.names.keys() - inner.local:
            value = declared_input(context, inner.names[name])
            body = value.body if isinstance(value, Written) else value
            if isinstance(body, Closure) and body not in seen:
                seen.add(body)
                stack.append(body.scope)
    local = {name: scope.names[name] for name in scope.local & scope.names.keys()}
    return scope.binding(received(context, local, keeps_range=True))


def only_where(condition: Formula, value: Any) -> Any:
    """The value, with its point-by-point parts left uncomputed where the condition is false."""
    if isinstance(value, tuple):
        return tuple(only_where(condition, item) for item in value)
    if not isinstance(value, Formula):
        return value
    gated = {
        node: opaque(node.value, *node.args, where(condition, 0, np.nan))
        for node in walk(value)
        if isinstance(node.value, Pointwise)
    }
    return substitute(value, gated) if gated else value


def _formulas_in(values: tuple[Any, ...]) -> list[Formula] | None:
    """The formulas to replace by numbers, or None if that would not remove every unknown."""
    found: list[Formula] = []
    stack = list(values)
    while stack:
        value = stack.pop()
        if isinstance(value, tuple):
            stack.extend(value)
        elif isinstance(value, Formula) and not value.has_terms:
            found.append(value)
        elif isinstance(value, Formula) or unknowns_in(value):
            return None
    return found or None


@dataclass(frozen=True, eq=False)
class Pointwise(Opaque):
    """An expression as a function of arrays, evaluated once for each distinct point.

    It is undefined wherever an argument is. Arguments after its variables serve only for that.
    Along one variable, the queries in it show where it changes: see `objects.signals`.
    """

    session: Session
    node: nodes.Node
    scope: Scope
    variables: tuple[str, ...]
    watch: Watch = field(default_factory=Watch)

    def __call__(self, *arrays: Any) -> Any:
        # A solver comes back to the same few points; a table's rows are too many to keep.
        few = np.broadcast(*arrays).size <= _MOST_KEPT
        values, errors = self._on(arrays, self._watched if few else self._at)
        order = np.argsort(errors[errors > 0])
        pairs = (each[errors > 0][order].tolist() for each in (values, errors))
        self.watch.stated.update(zip(*pairs, strict=True))
        return values

    def with_error(self, *arrays: Any) -> tuple[Floats, Floats]:
        return self._on(arrays, self._watched)

    @property
    def edges(self) -> Floats:
        return np.array(self.watch.edges)

    def look_closer(self) -> bool:
        """Add to `edges` what the values so far have stepped over, and say if there was any."""
        self.session.rest_on(Evidence.SEARCHED)
        return self.watch.look_closer(lambda place: self._watched((place,)))

    def parts(self) -> list[Formula]:
        """The largest parts of the expression that do have a formula in its variables."""
        found, waiting = [], list(self.node.children())
        unknown = {name for name, value in self.scope.names.items() if unknowns_in(value)}
        while waiting:
            node = waiting.pop()
            if unknown.isdisjoint(node.mentions):
                continue
            try:
                is_value = not isinstance(node, nodes.Argument)
                part = evaluator_of(self.session).value(node, self.scope) if is_value else None
            except ProgramError:
                part = None
            if isinstance(part, Formula):
                found.append(part)
            else:
                waiting += node.children()
        return found

    def outline(self, *args: Formula) -> Formula:
        found = outline(evaluator_of(self.session), self.node, self.scope, hash((self, args)))
        return substitute(found, dict(zip(map(var, self.variables), args, strict=False)))

    def _on(
        self, arrays: Sequence[Any], at: Callable[[tuple[Any, ...]], tuple[float, float]]
    ) -> tuple[Floats, Floats]:
        columns = np.broadcast_arrays(*arrays)
        points = list(zip(*(column.ravel().tolist() for column in columns), strict=True))
        description = f"one query at each of {len(points):,} points"
        found = {
            point: at(point[: len(self.variables)])
            for point in self.session.monitor.progress([*dict.fromkeys(points)], description)
            if all(number is not None and number == number for number in point)
        }
        pairs = np.array([found.get(point, (np.nan, 0.0)) for point in points])
        pairs = pairs.reshape(*columns[0].shape, 2)
        return pairs[..., 0], pairs[..., 1]

    def _watched(self, point: tuple[Any, ...]) -> tuple[float, float]:
        compute = partial(self._at, point)
        if len(point) == 1 and isinstance(point[0], float):
            compute = partial(self.watch.during, self.session, point[0], compute)
        try:
            return Place(self.session).cached((self, point), compute)
        except NoAnswer as error:
            if len(point) == 1 and isinstance(point[0], float):
                error.annotate(Note(f"that is with {self.variables[0]} at {point[0]:.10g}"))
            raise

    def _at(self, point: tuple[Any, ...]) -> tuple[float, float]:
        numbers = dict(zip(self.variables, point, strict=True))
        digits = _CELL_DIGITS if self.scope.table else _WRITTEN_DIGITS
        decimals = {name: _as_written(number, digits) for name, number in numbers.items()}
        if any(decimals[name] is not numbers[name] for name in numbers):
            # Exact arithmetic keeps the ties that floats break, but has its own limits.
            with suppress(ProgramError):
                return self._given(partial(_exactly, decimals))
        return self._given(lambda formula: evaluate_formula(formula, numbers).item())

    def _given(self, value_of: Callable[[Formula], Any]) -> tuple[float, float]:
        def known(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(known, value))
            return value_of(value) if isinstance(value, Formula) else value

        scope = replace(
            self.scope,
            names={name: known(value) for name, value in self.scope.names.items()},
            variables={name: known(value) for name, value in self.scope.variables.items()},
        )
        evaluator = evaluator_of(self.session)
        self.session.calls = 0
        with evaluator.at(self.node):
            value = evaluator.value(self.node, scope)
            if self.watch.is_searched and _is_huge(value):
                # A search needs only to know that it is above any other value.
                return math.inf, 0.0
            number = as_float(value, "this expression")
        self.session.rest_on(evidence_of(value))
        return number, float(value.error) if isinstance(value, Estimate) else 0.0


def _is_huge(value: Any) -> bool:
    if not (isinstance(value, Estimate) and value.extended):
        return False
    return bool(np.all(value.extended.value.is_huge & (value.extended.value.mantissa > 0)))


def _as_written(number: Any, digits: int) -> Any:
    """The decimal that a float stands for, if it has so few digits."""
    if type(number) is float and (number == 0 or 10.0**-digits < abs(number) < 10.0**digits):
        text = f"{number:.{digits}g}"
        return Fraction(text) if float(text) == number else number
    return number


def _exactly(numbers: Mapping[str, Any], formula: Formula) -> Any:
    folded = substitute(formula, {var(name): numbers[name] for name in formula.variables})
    value = plain(folded) if folded.is_constant else evaluate_formula(folded, {}).item()
    return bool(value) if formula.is_condition else value
