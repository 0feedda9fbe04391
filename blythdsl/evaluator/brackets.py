"""Functionals: `d.E[f | event]`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.evaluator.closures import free_variables, only_where, traced, unknowns_in
from blythdsl.evaluator.place import Evaluator, Place, evaluator_of
from blythdsl.evaluator.pointwise_labels import with_columns_respelled
from blythdsl.evaluator.recipes import received
from blythdsl.evaluator.scope import Quotation, Scope
from blythdsl.formula import Formula, substitute, var
from blythdsl.measures.closed_forms import half_line, tails
from blythdsl.measures.totals import check_over_own_domain
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Stretch
from blythdsl.objects.families import Law
from blythdsl.objects.functions import Bracket, Distribution
from blythdsl.objects.numbers import as_formula, is_list, plain
from blythdsl.objects.values import NeedsNumbers
from blythdsl.sets.written import Unknown
from blythdsl.syntax import nodes
from blythdsl.tables.spelling import column_meant, with_labels_meant
from blythdsl.tables.table import Table

_OUTCOME = var("the outcome")


def unknown_variable(name: str, scope: Scope, *others: str) -> ProgramError:
    seen = scope.bracket.base if isinstance(scope.bracket, Unknown) else scope.bracket
    kind = seen.kind if seen and not (scope.unknown and scope.table) else "table"
    noun = "column" if scope.table or not seen else "variable"
    names = list(scope.variables)
    listing = ", ".join(names[:15]) + ", ..." * (len(names) > 15)
    hint = spelling_hint(name, [*names, *others]) or f"its {noun}s are {listing}"
    return ProgramError(f"this {kind} has no {noun} `{name}`", hint=hint)


def column_in_other_case(context: Context, name: str, scope: Scope, otherwise: Any = None) -> Any:
    """The one column that a name matches but for its letter case."""
    meant = column_meant(context, name, scope.variables) if scope.table else name
    if meant in scope.variables:
        return scope.variables[meant]
    if otherwise is None:
        raise unknown_variable(name, scope, *scope.names)
    return otherwise


def apply_functional(
    context: Place, name: str, receiver: Distribution, node: nodes.Subscript, scope: Scope
) -> Any:
    return context.applied(_functional, name, receiver, Quotation(node, scope))


def _functional(context: Place, name: str, receiver: Distribution, written: Quotation) -> Any:
    evaluator, node, scope = evaluator_of(context.session), written.node, written.scope
    functional = evaluator.session.registry.functional(name, receiver)
    if node.given and not functional.takes_given:
        raise ProgramError(f"`{name}` takes no condition after `|`", span=node.given.span)
    for argument in node.arguments:
        if argument.name and not functional.takes_names:
            raise ProgramError(
                f"`{name}` takes no named arguments",
                hint="write `==` to compare",
                span=argument.span,
            )
    inner = scope.inside(receiver)
    parts = [argument.expression for argument in node.arguments]
    mentioned = frozenset().union(*(p.mentions for p in (*parts, node.given) if p))
    # An unknown of an enclosing declaration must not be mistaken for one of these variables.
    unknowns = free_variables if inner.table else unknowns_in
    if unknowns((receiver, *(scope.names[n] for n in mentioned if n in scope.names))):
        if name == "P" and (chance := _tail(context, receiver, node, inner)) is not None:
            return chance
        if name == "quantile" and (point := _quantile(context, receiver, node, inner)) is not None:
            return point
        raise NeedsNumbers
    arguments = _arguments(evaluator, node, inner)
    given = None
    if node.given:
        given = as_formula(
            _traced_inside(evaluator, node.given, inner, inner.variables), "a condition"
        )
        arguments = only_where(given, arguments)
    bracket = Bracket(
        arguments,
        tuple(argument.name for argument in node.arguments),
        tuple(argument.source for argument in node.arguments),
        given,
        name,
    )
    context.ask((receiver, bracket))
    if observer := context.session.observer:
        return plain(observer.functional(context, functional, receiver, bracket))
    return plain(functional.run(context, receiver, bracket))


def _plain_arguments(
    context: Place, law: Distribution, node: nodes.Subscript, scope: Scope, count: int
) -> list[Any] | None:
    """In the one outcome of a law that has tails, if there are so many and no condition."""
    if not (isinstance(law, Law) and law.family.tails and isinstance(law.support, Stretch)):
        return None
    if node.given or len(node.arguments) != count or len(scope.variables) != 1:
        return None
    own = replace(scope, variables=dict.fromkeys(scope.variables, _OUTCOME))
    return [evaluator_of(context.session).value(each.expression, own) for each in node.arguments]


def _tail(context: Place, law: Distribution, node: nodes.Subscript, scope: Scope) -> Formula | None:
    """`P[x > t]` and its like as a formula in the unknowns, as `.cdf(t)` is."""
    x, (event,) = _OUTCOME, _plain_arguments(context, law, node, scope, 1) or [None]
    if not (isinstance(event, Formula) and isinstance(law, Law)):
        return None
    if not (found := half_line(law, event, x)):
        return None
    check_over_own_domain(context, law)
    return tails(law, found[0])[found[1]]


def _quantile(context: Place, law: Distribution, node: nodes.Subscript, scope: Scope) -> Any:
    """`quantile[x, a]` as a formula in the unknowns, as `.inverse_cdf(a)` is."""
    quantity, level = _plain_arguments(context, law, node, scope, 2) or [None, None]
    if quantity is not _OUTCOME or not isinstance(level, Fraction) or not 0 < level < 1:
        return None
    return context.call(law.field(context, "inverse_cdf"), level)


def _arguments(evaluator: Evaluator, node: nodes.Subscript, scope: Scope) -> tuple[Any, ...]:
    """In `with[a = ..., b = a + 1]`, a later argument sees an earlier one's new column."""
    columns, values = scope.variables, []
    for argument in node.arguments:
        values.append(_traced_inside(evaluator, argument.expression, scope, columns))
        name = argument.name
        if name and name not in columns and name not in scope.names and not is_list(values[-1]):
            scope = replace(scope, variables={**scope.variables, name: values[-1]})
    return tuple(values)


def _traced_inside(
    evaluator: Evaluator, node: nodes.Node, scope: Scope, own: Mapping[str, Any]
) -> Any:
    with evaluator.at(node):
        context = evaluator.place(node, scope)
        session = evaluator.session
        outer, session.on_rows = session.on_rows, scope.table is not None
        try:
            value = received(context, traced(evaluator, node, scope))
        finally:
            session.on_rows = outer
        unknowns = free_variables if scope.table else unknowns_in
        strangers = sorted(unknowns(value) - unknowns_in(tuple(own.values())))
        if (table := scope.table) is None:
            if strangers:
                raise unknown_variable(strangers[0], scope)
            return value
        columns = {var(name): column_in_other_case(context, name, scope) for name in strangers}
        return _as_meant(context, value, columns, table)


def _as_meant(context: Place, item: Any, columns: Mapping[Formula, Formula], table: Table) -> Any:
    # As a closure that calls itself, this would keep the table's rows until the next collection.
    if type(item) is tuple:
        return tuple(_as_meant(context, each, columns, table) for each in item)
    if not isinstance(item, Formula):
        return item
    formula = substitute(item, columns) if columns else item
    formula = with_labels_meant(context, formula, table.spellings)
    return with_columns_respelled(context, formula, table)
