"""Checking one expression."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.objects.families import Family
from blythdsl.objects.functions import Function
from blythdsl.objects.signatures import Signature
from blythdsl.objects.values import HABITS
from blythdsl.registry import Registry
from blythdsl.syntax import nodes
from blythdsl.syntax.nodes import SET_NAMES

_OTHER_NAMES = {
    "ln": "log",
    "True": "true",
    "TRUE": "true",
    "False": "false",
    "FALSE": "false",
    "len": "length",
    "std": "stdev",
    "read_csv": "read",
    "Gaussian": "Normal",
    "R": "Real",
    "π": "pi",
    "e": "exp(1)",
    "factorial": "exp(lgamma(n + 1))",
}


@dataclass(frozen=True)
class Visible:
    """The declared names in reach, each with its signature if it is known to be a function."""

    registry: Registry
    names: Mapping[str, Signature | None]
    later: Mapping[str, int]
    """The line on which each of the program's names is declared."""
    in_bracket: bool = False
    in_set: bool = False

    def binding(self, *binders: nodes.Binder) -> Visible:
        return replace(self, names={**self.names, **{binder.name: None for binder in binders}})


def check_expression(node: nodes.Node, visible: Visible) -> None:
    match node:
        case nodes.Name():
            if not visible.in_bracket:
                _check_name(node, visible)
        case nodes.Call():
            _check_call(node, visible)
        case nodes.Subscript():
            _check_subscript(node, visible)
        case nodes.Comprehension():
            for clause in node.clauses:
                check_expression(clause.items, visible)
                visible = visible.binding(clause.variable)
                if clause.condition:
                    check_expression(clause.condition, visible)
            check_expression(node.element, visible)
        case _:
            for child in node.children():
                check_expression(child, visible)


def _check_name(node: nodes.Name, visible: Visible) -> None:
    name, registry = node.name, visible.registry
    if name in visible.names or name in registry.names or (visible.in_set and name in SET_NAMES):
        return
    if name in visible.later:
        line = visible.later[name]
        raise ProgramError(
            f"`{name}` is used before it is declared",
            hint=f"it is declared on line {line}"
            if line > node.span.line
            else "a declaration cannot refer to itself",
            span=node.span,
        )
    raise ProgramError(f"unknown name `{name}`", hint=_name_hint(node, visible), span=node.span)


def _name_hint(node: nodes.Name, visible: Visible) -> str | None:
    name = node.name
    if name in visible.registry.functionals:
        if visible.in_set:
            return f"`{name}` takes square brackets: {name}[...]"
        return f"`{name}` is a functional: write d.{name}[...] for a distribution d"
    if name in SET_NAMES and name not in ("weight", "prob"):
        return f"`{name}` has a meaning only inside a set"
    if name in HABITS:
        return HABITS[name]
    if name in _OTHER_NAMES:
        return f"write `{_OTHER_NAMES[name]}`"
    known = [*visible.names, *visible.registry.names]
    if visible.in_set:
        known += [*SET_NAMES, *visible.registry.functionals]
    spelling = spelling_hint(name, known)
    if node.quoted or (visible.in_set and not spelling):
        return f"a column can be named only inside a functional's brackets, as in E[{name}]"
    return spelling


def _check_call(node: nodes.Call, visible: Visible) -> None:
    target, function = node.target, None
    if isinstance(target, nodes.Name):
        _check_name(target, visible)
        if target.name in visible.names:
            signature = visible.names[target.name]
        else:
            function = visible.registry.names.get(target.name)
            signature = function.signature if isinstance(function, Function | Family) else None
        if signature:
            _check_arguments(node, signature)
    else:
        check_expression(target, visible)
    for index, argument in enumerate(node.arguments):
        as_in_set = isinstance(function, Function) and (
            function.parameter(index, argument.name) in function.as_in_set
        )
        try:
            check_expression(argument, replace(visible, in_set=True) if as_in_set else visible)
        except ProgramError as error:
            word = argument.expression
            if argument.name and isinstance(word, nodes.Name) and not error.diagnostic.hint:
                hint = f'text, such as the name of a column, goes in quotes: "{word.name}"'
                error.diagnostic = replace(error.diagnostic, hint=hint)
            raise


def _check_arguments(node: nodes.Call, signature: Signature) -> None:
    names = [argument.name for argument in node.arguments if argument.name]
    count = len(node.arguments) - len(names)
    try:
        signature.check(count, names)
    except ProgramError as error:
        known = (*signature.positional, *signature.named)
        extra = (
            [] if signature.more_positional else node.arguments[len(signature.positional) : count]
        )
        strange = [a for a in node.arguments if a.name and a.name not in known]
        culprits = [*extra, *([] if signature.more_named else strange), node]
        error.locate(culprits[0].span)
        raise


def _check_subscript(node: nodes.Subscript, visible: Visible) -> None:
    target, functionals = node.target, visible.registry.functionals
    bare = isinstance(target, nodes.Name) and visible.in_set and target.name in functionals
    if not bare:
        check_expression(target, visible)
    if bare or (isinstance(target, nodes.Field) and target.field.name in functionals):
        visible = replace(visible, in_bracket=True)
    try:
        for part in (*node.arguments, node.given):
            if part:
                check_expression(part, visible)
    except ProgramError:
        if not visible.in_bracket and isinstance(target, nodes.Field):
            _refuse_misspelt_functional(target.field, visible)
        raise


def _refuse_misspelt_functional(field: nodes.Binder, visible: Visible) -> None:
    if field.name in ("probs", "weights", "columns"):
        return
    others = {"mean": "write `E`", "filter": "write `where`", "mutate": "write `with`", **HABITS}
    if hint := others.get(field.name) or spelling_hint(field.name, visible.registry.functionals):
        raise ProgramError(f"unknown functional `{field.name}`", hint=hint, span=field.span)
