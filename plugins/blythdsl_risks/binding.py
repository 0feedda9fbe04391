"""`fix` and `restrict`: a rule with some parameters bound, a model on a smaller domain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blythdsl.decisions import Model, Written
from blythdsl.errors import ProgramError
from blythdsl.objects import NeedsNumbers, Signature, Value
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Space, Variable
from blythdsl.objects.numbers import as_formula, is_list, wrong_kind
from blythdsl_risks.arguments import unknown_name


@dataclass(frozen=True, eq=False)
class Bound(Value):
    """A declaration's body, with values for some of its parameters."""

    whole: Written
    values: Mapping[str, Any]

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        rest = tuple(name for name in self.whole.parameters if name not in self.values)
        given = {**Signature(self.whole.name, rest).bind(args, named), **self.values}
        return context.call(self.whole, *(given[name] for name in self.whole.parameters))


def fixed(declaration: Any, values: Mapping[str, Any]) -> Written:
    if not isinstance(declaration, Written):
        raise wrong_kind("the first argument of `fix`", "a written rule or loss", declaration)
    if not values:
        raise ProgramError("`fix` needs a value to bind", hint="as in `fix(above, c = 1.2)`")
    for name in values:
        if name not in declaration.parameters:
            known = dict.fromkeys(declaration.parameters)
            raise unknown_name(name, known, "parameter", f"`{declaration.name}`")
    return replace(
        declaration,
        name=f"{declaration.name}({', '.join(_binding(*pair) for pair in values.items())})",
        parameters=tuple(name for name in declaration.parameters if name not in values),
        domains={name: d for name, d in declaration.domains.items() if name not in values},
        body=Bound(declaration, dict(values)),
    )


def _binding(name: str, value: Any) -> str:
    if is_list(value) or isinstance(value, Value | dict):
        return f"{name} = ..."
    cell = as_formula(value, name).value
    return f'{name} = "{cell}"' if isinstance(cell, str) else f"{name} = {float(cell):.6g}"


def restricted(model: Any, domains: Mapping[str, Domain]) -> Model:
    if not isinstance(model, Model):
        raise wrong_kind("the first argument of `restrict`", "a model", model)
    if not domains:
        raise ProgramError("`restrict` needs a domain", hint="as in `restrict(m, theta = [-2, 2])`")
    known = {each.name: each for each in model.parameters}
    for name, domain in domains.items():
        if name not in known:
            raise unknown_name(name, dict.fromkeys(known), "parameter", f"the model `{model.name}`")
        known[name] = _narrowed(known[name], domain, model)
    return replace(model, parameters=tuple(known.values()))


def _narrowed(variable: Variable, domain: Domain, model: Model) -> Variable:
    if isinstance(domain, Space) and domain.dimension == variable.size:
        domain = domain.axis
    if domain.variables:
        raise NeedsNumbers
    if not variable.axis.includes(domain):
        whole = isinstance(variable.axis, Integers | Finite) and isinstance(domain, Interval)
        raise ProgramError(
            f"{domain} does not lie inside the model `{model.name}`, which has {variable}",
            hint="write `low..high` or `{...}` for a discrete domain" if whole else None,
        )
    return replace(variable, axis=domain)
