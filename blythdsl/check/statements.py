"""Checking a whole program."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from blythdsl.check.expressions import Visible, check_expression
from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.objects.signatures import Signature
from blythdsl.registry import Registry
from blythdsl.syntax import nodes

_MOST_ERRORS = 10


def check_program(
    statements: Sequence[nodes.Node],
    registry: Registry,
    inputs: Collection[str] = (),
    earlier: Collection[str] | None = None,
) -> None:
    """Raise the program's mistakes as one error.

    `earlier` has the names of an interactive session, in which any name may be declared again.
    """
    names: dict[str, Signature | None] = dict.fromkeys([*inputs, *(earlier or ())])
    lines = {t.name: t.span.line for s in reversed(statements) if (t := declared_by(s))}
    visible = Visible(registry, names, lines)
    errors: list[ProgramError] = []
    declared: set[str] = set()
    for statement in statements:
        target = declared_by(statement)
        try:
            if target and earlier is None:
                _check_fresh(statement, target, declared, inputs, lines)
            _check_statement(statement, visible)
        except ProgramError as error:
            errors.append(error)
            if len(errors) == _MOST_ERRORS:
                break
        if target:
            declared.add(target.name)
            names[target.name] = _signature(statement)
    if errors:
        errors[-1].earlier = tuple(error.diagnostic for error in errors[:-1])
        raise errors[-1]
    _check_inputs_used(statements, inputs)


def declared_by(statement: nodes.Node) -> nodes.Binder | None:
    named = isinstance(statement, nodes.Let | nodes.Show | nodes.Declaration)
    return statement.target if named else None  # type: ignore[attr-defined]


def _signature(statement: nodes.Node) -> Signature | None:
    if isinstance(statement, nodes.Definition | nodes.Family) or (
        isinstance(statement, nodes.Set) and statement.parameters
    ):
        return Signature(statement.target.name, tuple(p.name for p in statement.parameters))
    return None


def _check_fresh(
    statement: nodes.Node,
    target: nodes.Binder,
    declared: Collection[str],
    inputs: Collection[str],
    lines: Mapping[str, int],
) -> None:
    if target.name in declared:
        raise ProgramError(
            f"`{target.name}` is already declared on line {lines[target.name]}",
            hint="a name is declared once: choose another",
            span=target.span,
        )
    if target.name in inputs and not isinstance(statement, nodes.Let):
        raise ProgramError(
            f"`{target.name}` is an input, which can replace only a `let {target.name} = ...`",
            span=target.span,
        )


def _check_inputs_used(statements: Sequence[nodes.Node], inputs: Collection[str]) -> None:
    lets = [statement for statement in statements if isinstance(statement, nodes.Let)]
    replaced = {let for let in lets if let.target.name in inputs}
    used = {name for s in statements if s not in replaced for name in s.mentions}
    for name in inputs:
        if name not in used and all(let.target.name != name for let in replaced):
            raise ProgramError(
                f"the program never uses the input `{name}`",
                hint=spelling_hint(name, [let.target.name for let in lets]),
            )


def _check_statement(statement: nodes.Node, visible: Visible) -> None:
    if isinstance(statement, nodes.Declaration):
        _check_declaration(statement, visible)
    elif isinstance(statement, nodes.Plot) and statement.sweep:
        for part in (statement.sweep, statement.path):
            if part:
                check_expression(part, visible)
        for curve in statement.curves:
            check_expression(curve, visible.binding(statement.sweep))
    else:
        check_expression(statement, visible)


def _check_declaration(node: nodes.Declaration, visible: Visible) -> None:
    _check_parameters(node)
    for parameter in node.parameters:
        check_expression(parameter, visible)
    inner = replace(visible.binding(*node.parameters), in_set=isinstance(node, nodes.Set))
    match node:
        case nodes.Family():
            check_expression(node.variable, inner)
            check_expression(node.body, inner.binding(node.variable))
        case nodes.Prior():
            check_expression(node.body, inner if node.by_density else visible)
        case nodes.Definition():
            check_expression(node.body, inner)
        case nodes.Model():
            for observation in node.observations:
                check_expression(observation.law, inner)
        case nodes.Hierarchy():
            lines = {level.variable.name: level.span.line for level in node.levels}
            inner = replace(inner, later={**inner.later, **lines})
            for level in node.levels:
                check_expression(level.law, inner)
                inner = inner.binding(level.variable)
        case nodes.Set():
            for line in node.lines:
                check_expression(line, inner)


def _check_parameters(node: nodes.Declaration) -> None:
    binders = list(node.parameters)
    if isinstance(node, nodes.Family):
        binders.append(node.variable)
    if isinstance(node, nodes.Model | nodes.Family) or (
        isinstance(node, nodes.Prior) and node.by_density
    ):
        _require_domains(binders)
    if isinstance(node, nodes.Model):
        binders += [observation.variable for observation in node.observations]
    if isinstance(node, nodes.Hierarchy):
        binders += [level.variable for level in node.levels]
    seen = set()
    for binder in binders:
        if binder.name in seen:
            raise ProgramError(f"`{binder.name}` is named twice here", span=binder.span)
        seen.add(binder.name)
    if lack := _lack(node):
        raise ProgramError(lack, span=node.target.span)


def _require_domains(binders: Sequence[nodes.Binder]) -> None:
    for binder in binders:
        if binder.domain is None:
            raise ProgramError(
                f"`{binder.name}` needs a domain",
                hint=f"write `{binder.name} in Real`, or (0, inf), [0, 1], 1..inf, {{0, 1}}",
                span=binder.span,
            )


def _lack(node: nodes.Declaration) -> str | None:
    if isinstance(node, nodes.Model) and all(line.is_future for line in node.observations):
        return "a model needs an observation, such as `x ~ Normal(theta, sd = 1)`"
    if isinstance(node, nodes.Hierarchy) and not node.levels:
        return "a prior needs a line, such as `mu ~ Normal(0, sd = 1)`"
    if isinstance(node, nodes.Model | nodes.Prior) and not node.parameters:
        return "this needs at least one parameter"
    if isinstance(node, nodes.Definition) and len(node.parameters) < 2:
        return {
            "loss": "a loss takes the model's parameters and then the action: l(theta, a)",
            "weights": "weights take the prior's parameters and then the index: w(theta, k)",
        }.get(node.word)
    return None
