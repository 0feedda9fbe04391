"""The value of an expression."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from blythdsl.decisions.declarations import Written
from blythdsl.errors import BlythError, Note, ProgramError
from blythdsl.evaluator import comparisons, lists
from blythdsl.evaluator.brackets import apply_functional, column_in_other_case
from blythdsl.evaluator.closures import Closure, only_where, unknowns_in
from blythdsl.evaluator.comprehensions import comprehension
from blythdsl.evaluator.habits import dotted_column_hint, field_hint
from blythdsl.evaluator.operators import is_number, operate, truth
from blythdsl.evaluator.place import Evaluator, Place
from blythdsl.evaluator.recipes import declared_input
from blythdsl.evaluator.replay import Unevaluated, is_unchanging, remembered
from blythdsl.evaluator.rounding import PARTS_OF_A_PROBLEM, marked, passes_for_exact
from blythdsl.evaluator.scope import Scope, Source
from blythdsl.evaluator.sensitivity import applied
from blythdsl.evaluator.sets import waiting
from blythdsl.evaluator.vocabulary import OVER_A_LIST
from blythdsl.formula import Formula
from blythdsl.formula.nodes import CONDITIONS
from blythdsl.objects.approximations import stand_in
from blythdsl.objects.families import Family
from blythdsl.objects.functions import Distribution, Function
from blythdsl.objects.numbers import Estimate, as_whole, describe, is_list, plain
from blythdsl.objects.values import NeedsNumbers, Value, evidence_passed_on
from blythdsl.syntax import nodes
from blythdsl.tables.codes import Coded
from blythdsl.tables.spelling import ByLabel


class Expressions(Evaluator):
    """A method for each kind of node."""

    def value(self, node: nodes.Node, scope: Scope) -> Any:
        session, before = self.session, self.session.roundings
        if session.memory is not None and is_unchanging(session, node, scope):
            return remembered(self, node, scope)
        try:
            result = _BY_NODE[type(node)](self, node, scope)
        except BlythError as error:
            error.locate(node.span)
            raise
        # A list is looked into only where it is used, since a loop may name a long one often.
        if isinstance(result, Estimate | Value):
            session.rest_on(evidence_passed_on(result))
            session.roundings += not is_list(result) and passes_for_exact(result)
        return marked(result) if session.roundings > before else result

    def _name(self, node: nodes.Name, scope: Scope) -> Any:
        name = node.name
        if name in scope.variables:
            if name in scope.names and name not in scope.borrowed and not node.quoted:
                raise ProgramError(
                    f"`{name}` is both a variable of this distribution and a declared name",
                    hint=f"put it in backticks for the variable, or rename the declared `{name}`",
                )
            return scope.variables[name]
        if node.quoted and scope.bracket:
            return column_in_other_case(self.place(node, scope), name, scope)
        if name in scope.names:
            value = scope.names[name]
            if self.session.inputs.queries and name not in scope.local:
                return declared_input(self.place(node, scope), value)
            return value
        if scope.unknown and name in ("self", "base"):
            return scope.unknown if name == "self" else scope.unknown.base
        if scope.unknown and name in nodes.ROW_QUANTITIES and not scope.bracket:
            return scope.unknown.row_quantity(name)
        known = self.session.registry.names.get(name)
        # On a row, `length` can only mean a column `Length`.
        if known is None or (scope.bracket and isinstance(known, Function | Family)):
            return column_in_other_case(self.place(node, scope), name, scope, known)
        return known

    def _unary(self, node: nodes.Unary, scope: Scope) -> Any:
        operand, context = self.value(node.operand, scope), self.place(node, scope)
        if node.op == "not":
            return operate(context, "not", self._condition(operand, node.operand))
        return operate(context, "*", -1 if node.op == "-" else 1, operand)

    def _arithmetic(self, node: nodes.Arithmetic, scope: Scope) -> Any:
        context = self.place(node, scope)
        values = [self.value(operand, scope) for operand in node.operands]
        if self.session.untraced and node.ops[0] in "*/":
            values = _guarded_factors(values, ("*", *node.ops))
        result = values[0]
        for op, operand in zip(node.ops, values[1:], strict=True):
            result = operate(context, op, result, operand)
        if len(values) > 2 and node.ops[0] in "*/" and not isinstance(result, Formula | Value):
            # A false factor cancels the whole product, wherever it stands.
            for op, operand in zip(("*", *node.ops), values, strict=True):
                if op == "*" and _holds_conditions(operand):
                    result = operate(context, "*", operand, result)
        return result

    def _condition(self, value: Any, node: nodes.Node) -> Any:
        """A number or text as true or false; anything else is for its operator to judge."""
        if not (is_number(value) or isinstance(value, str)):
            return value
        with self.at(node):
            return truth(value, "a condition")

    def _logic(self, node: nodes.Logic, scope: Scope) -> Any:
        op, context = node.ops[0], self.place(node, scope)
        result = self._condition(self.value(node.operands[0], scope), node.operands[0])
        for operand in node.operands[1:]:
            if result is (op == "or"):
                break
            result = operate(
                context, op, result, self._condition(self.value(operand, scope), operand)
            )
        return result

    def _conditional(self, node: nodes.Conditional, scope: Scope) -> Any:
        condition = self.value(node.condition, scope)
        if isinstance(condition, Formula) or is_list(condition):
            context = self.place(node, scope)
            then, otherwise = self.value(node.then, scope), self.value(node.otherwise, scope)
            if self.session.untraced and isinstance(condition, Formula):
                then = only_where(condition, then)
                otherwise = only_where(operate(context, "not", condition), otherwise)
            return comparisons.chosen(context, condition, then, otherwise)
        with self.at(node.condition):
            branch = node.then if truth(condition, "a condition") else node.otherwise
        return self.value(branch, scope)

    def _range(self, node: nodes.Range, scope: Scope) -> Any:
        ends = self.value(node.low, scope), self.value(node.high, scope)
        if any(is_number(end) and abs(stand_in(end)) == math.inf for end in ends):
            return comparisons.whole_numbers(*ends)
        return lists.whole_range(*(as_whole(end, "an end of a range") for end in ends))

    def _interval(self, node: nodes.Interval, scope: Scope) -> Any:
        low, high = self.value(node.low, scope), self.value(node.high, scope)
        return applied(self.place(node, scope), comparisons.interval_of, low, high, node.ends)

    def _list(self, node: nodes.List, scope: Scope) -> Any:
        return lists.checked(tuple([self.value(item, scope) for item in node.items]))

    def _finite_set(self, node: nodes.FiniteSet, scope: Scope) -> Any:
        items = tuple(self.value(item, scope) for item in node.items)
        return applied(self.place(node, scope), comparisons.finite_domain, items)

    def _entry(self, node: nodes.Entry, scope: Scope) -> Any:
        return self.value(node.key, scope), self.value(node.value, scope)

    def _map(self, node: nodes.Map, scope: Scope) -> Any:
        return lists.map_of([self.value(entry, scope) for entry in node.entries])

    def _call(self, node: nodes.Call, scope: Scope) -> Any:
        function = self._callee(node.target, scope)
        args, named = self._arguments(function, node, scope)
        if isinstance(function, Function):
            values = (*args, *named.values())
            _check_function_arguments(function, node, values, scope, self.session.on_rows)
        try:
            result = self._result(function, args, named, node, scope)
        except BlythError as error:
            inner = error.diagnostic.span
            elsewhere = inner and not node.span.line <= inner.line <= node.span.end_line
            if elsewhere and len(error.diagnostic.notes) < 8:
                verb = "called" if isinstance(function, Closure | Written) else "needed"
                error.annotate(Note(f"{verb} on line {node.span.line}", node.span))
            raise
        if isinstance(result, PARTS_OF_A_PROBLEM):
            self.session.roundings += passes_for_exact((*args, *named.values()))
        return result

    def _result(
        self,
        function: Value,
        args: list[Any],
        named: dict[str, Any],
        node: nodes.Call,
        scope: Scope,
    ) -> Any:
        context, sampling = self.place(node, scope), self.session.registry.sampling
        if isinstance(function, Closure) and scope.varies(node, sampling):
            sources = {
                each.name or parameter: Source.of(each.expression, scope)
                for each, parameter in zip(node.arguments, function.parameters, strict=False)
                if scope.varies(each, sampling)
            }
            return plain(function.call(context, args, named, sources, (*scope.path, node.span)))
        if (observer := self.session.observer) and getattr(function, "samples", False):
            assert isinstance(function, Function)
            local = (scope.names.get(name) for name in sorted(node.mentions & scope.local))
            occasion = node.span, *(each for each in local if isinstance(each, int | str))
            return observer.sampled(context, function, args, named, occasion, scope.path)
        if _carries_errors(function):
            return plain(function.call(context, args, named))
        return applied(context, called, function, tuple(args), named)

    def _callee(self, node: nodes.Node, scope: Scope) -> Value:
        # A column cannot be called, so `length(v)` works beside a column named `length`.
        if isinstance(node, nodes.Name) and scope.variables and not node.quoted:
            known = scope.names.get(node.name, self.session.registry.names.get(node.name))
            if isinstance(known, Value):
                return known
        function = self.value(node, scope)
        if not isinstance(function, Value):
            hint = "write `[ ]` to index it" if is_list(function) else "write `*` to multiply"
            raise ProgramError(f"{describe(function)} cannot be called", hint=hint, span=node.span)
        return function

    def _arguments(
        self, function: Value, node: nodes.Call, scope: Scope
    ) -> tuple[list[Any], dict[str, Any]]:
        args, named = [], {}
        for index, argument in enumerate(node.arguments):
            value = self._argument(function, index, argument, scope)
            if argument.name:
                named[argument.name] = value
            else:
                args.append(value)
        return args, named

    def _argument(self, function: Value, index: int, node: nodes.Argument, scope: Scope) -> Any:
        if isinstance(function, Function):
            parameter = function.parameter(index, node.name)
            if parameter in function.as_in_set:
                return waiting(node, scope)
            if parameter in function.unevaluated:
                return Unevaluated.of(self.session, node, scope)
            if parameter in function.as_domain:
                return comparisons.domain_of(self, node.expression, scope)
        return self.value(node.expression, scope)

    def _field(self, node: nodes.Field, scope: Scope) -> Any:
        try:
            return self._field_of(self.value(node.target, scope), node, scope)
        except ProgramError as error:
            if hint := scope.variables and dotted_column_hint(node, scope):
                error.diagnostic = replace(error.diagnostic, hint=hint)
            raise

    def _field_of(self, owner: Any, node: nodes.Field, scope: Scope) -> Any:
        name = node.field.name
        with self.at(node.field):
            if _is_map_of(Value, owner):
                return lists.mapped(owner, lambda item: self._field_of(item, node, scope))
            if not isinstance(owner, Value):
                message = f"{describe(owner)} has no field `{name}`"
                raise ProgramError(message, hint=field_hint(owner, name))
            if name in owner.field_names():
                return applied(self.place(node, scope), field_of, owner, name)
            if isinstance(owner, Distribution) and name in self.session.registry.functionals:
                raise ProgramError(f"`{name}` needs square brackets", hint=f"write .{name}[...]")
            raise owner.no_field(name)

    def _subscript(self, node: nodes.Subscript, scope: Scope) -> Any:
        target, functionals = node.target, self.session.registry.functionals
        if isinstance(target, nodes.Field):
            owner = self.value(target.target, scope)
            name = target.field.name
            apply = partial(apply_functional, self.place(node, scope), name, node=node, scope=scope)
            if isinstance(owner, Distribution) and name in functionals:
                return apply(owner)
            if _is_map_of(Distribution, owner) and name in functionals:
                return lists.mapped(owner, apply)
            return self._indexed(self._field_of(owner, target, scope), node, scope)
        if scope.unknown and isinstance(target, nodes.Name) and target.name in functionals:
            own = scope.names.get(target.name)
            if not (is_list(own) or isinstance(own, dict)):
                context = self.place(node, scope)
                return apply_functional(context, target.name, scope.unknown, node, scope)
        return self._indexed(self.value(target, scope), node, scope)

    def _indexed(self, container: Any, node: nodes.Subscript, scope: Scope) -> Any:
        if node.given or any(argument.name for argument in node.arguments):
            raise ProgramError("only a functional's brackets take `|` or named arguments")
        if isinstance(container, Distribution):
            raise ProgramError(
                f"{describe(container)} cannot be indexed",
                hint="write `.column[name]` for a column, or `.where[condition]` for some rows",
            )
        keys = [self.value(argument.expression, scope) for argument in node.arguments]
        if isinstance(container, ByLabel) and not any(isinstance(key, Formula) for key in keys):
            label = lists.label(keys[0] if len(keys) == 1 else tuple(keys))
            container = container.spelled_like(self.place(node, scope), [label])
        if isinstance(container, dict):
            return lists.entry_of(container, keys)
        if isinstance(container, Value):
            key = keys[0] if len(keys) == 1 else tuple(keys)
            return applied(self.place(node, scope), _item_of, container, key)
        for key in keys:
            if not is_list(container):
                raise ProgramError(f"{describe(container)} cannot be indexed")
            container = lists.item_of(container, key)
        return container


def _is_map_of(kind: type, value: Any) -> bool:
    """Of such objects, or of maps of them."""
    items = value.values() if isinstance(value, dict) else ()
    return bool(items) and all(isinstance(item, kind) or _is_map_of(kind, item) for item in items)


def called(context: Place, function: Value, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    if observer := context.session.observer:
        return plain(observer.call(context, function, args, named))
    return plain(function.call(context, args, named))


def field_of(context: Place, owner: Value, name: str) -> Any:
    if name in (by_field := owner.evidence_by_field or {}):
        context.session.rest_on(by_field[name])
    if observer := context.session.observer:
        return plain(observer.field(context, owner, name))
    return plain(owner.field(context, name))


def _item_of(context: Place, container: Value, key: Any) -> Any:
    return container.index(context, key)


def _carries_errors(function: Value) -> bool:
    """A function of the program does, since each step of its body does."""
    if isinstance(function, Function):
        return function.carries_errors
    return isinstance(function, Closure | Written)


def _guarded_factors(factors: list[Any], ops: tuple[str, ...]) -> list[Any]:
    is_condition = [isinstance(f, Formula) and f.is_condition for f in factors]
    for op, factor, guards in zip(ops, factors, is_condition, strict=True):
        if guards and op == "*":
            pairs = zip(factors, is_condition, strict=True)
            factors = [other if kept else only_where(factor, other) for other, kept in pairs]
    return factors


def _holds_conditions(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(v, bool) or getattr(v, "op", "") in CONDITIONS for v in value)
    return value is False or (isinstance(value, np.ndarray) and value.dtype == bool)


def _check_function_arguments(
    function: Function, node: nodes.Call, values: tuple[Any, ...], scope: Scope, on_rows: bool
) -> None:
    takes_formulas = function.symbolic and not (function.cancels and on_rows)
    if not takes_formulas and unknowns_in(values):
        raise NeedsNumbers
    if function.name == "sort" and scope.table:
        # Formulas order only numbers, so text is sorted row by row.
        columns = scope.table.frame.columns
        if any(isinstance(columns[n].content, Coded) for n in columns.keys() & unknowns_in(values)):
            raise NeedsNumbers
    one_outcome = scope.bracket and len(values) == 1 and isinstance(values[0], Formula)
    if one_outcome and function.name in OVER_A_LIST:
        source = node.arguments[0].source
        functional, meaning = ("median",) * 2 if function.name == "median" else ("E", "mean")
        raise ProgramError(
            f"a bracket sees one outcome at a time, so `{function.name}` has no list to work on",
            hint=f"for a table t, write t.{functional}[{source}] for the {meaning}, "
            f"or {function.name}(t.column[{source}])",
        )


_BY_NODE: dict[type, Callable[[Expressions, Any, Scope], Any]] = {
    nodes.Literal: lambda evaluator, node, scope: node.value,
    nodes.Name: Expressions._name,
    nodes.Unary: Expressions._unary,
    nodes.Arithmetic: Expressions._arithmetic,
    nodes.Logic: Expressions._logic,
    nodes.Comparison: comparisons.comparison,
    nodes.Within: comparisons.within,
    nodes.Conditional: Expressions._conditional,
    nodes.Range: Expressions._range,
    nodes.Interval: Expressions._interval,
    nodes.List: Expressions._list,
    nodes.FiniteSet: Expressions._finite_set,
    nodes.Entry: Expressions._entry,
    nodes.Map: Expressions._map,
    nodes.Figures: lambda evaluator, node, scope: lists.map_of(node.entries),
    nodes.Comprehension: comprehension,
    nodes.Call: Expressions._call,
    nodes.Field: Expressions._field,
    nodes.Subscript: Expressions._subscript,
}
