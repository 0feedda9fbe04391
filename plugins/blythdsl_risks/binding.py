"""`fix` and `restrict`: some parameters bound, or a model on a smaller domain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blythdsl.decisions import Model, Written
from blythdsl.errors import ProgramError
from blythdsl.objects import NeedsNumbers, Signature, Value
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Domain, Finite, Integers, Interval, Space, Variable
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import as_formula, is_list, wrong_kind
from blythdsl_risks.arguments import parameter_batch, unknown_name


@dataclass(frozen=True, eq=False)
class Bound(Value):
    """A declaration's body, with values for some of its parameters."""

    whole: Written
    values: Mapping[str, Any]

    def call(self, context: Context, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        rest = tuple(name for name in self.whole.parameters if name not in self.values)
        given = {**Signature(self.whole.name, rest).bind(args, named), **self.values}
        return context.call(self.whole, *(given[name] for name in self.whole.parameters))


def fixed(context: Context, declaration: Any, values: Mapping[str, Any]) -> Written | Model:
    if not isinstance(declaration, Written | Model):
        raise wrong_kind(
            "the first argument of `fix`", "a model, or a written rule or loss", declaration
        )
    if not values:
        raise ProgramError("`fix` needs a value to bind", hint="as in `fix(above, c = 1.2)`")
    if isinstance(declaration, Model):
        return _fixed_model(context, declaration, values)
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


def _fixed_model(context: Context, model: Model, values: Mapping[str, Any]) -> Model:
    chosen = replace(model, parameters=tuple(v for v in model.parameters if v.name in values))
    for name in values.keys() - {each.name for each in chosen.parameters}:
        known = dict.fromkeys(each.name for each in model.parameters)
        raise unknown_name(name, known, "parameter", f"the model `{model.name}`")
    if parameter_batch(chosen, values).listed:
        raise ProgramError("`fix` takes one value for each parameter, not a list of them")
    if len(values) == len(model.parameters):
        raise ProgramError(
            f"`fix` would leave the model `{model.name}` with no parameter",
            hint="`sampling(...)` gives its law at one value, and `restrict` keeps it a model",
        )
    cells = {
        x: as_formula(item, f"`{each.name}`")
        for each in chosen.parameters
        for x, item in zip(each.coordinates, flattened(values[each.name]), strict=True)
    }

    def built() -> Model:
        observed, future = (
            {name: law.substituted(cells) for name, law in laws.items()}
            for laws in (model.observations, model.future)
        )
        name = f"{model.name}({', '.join(_binding(*pair) for pair in values.items())})"
        rest = tuple(each for each in model.parameters if each.name not in values)
        return Model(name, rest, observed, future, {**model.bound, **values})

    return context.cached((_fixed_model, model, *cells.items()), built)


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
    if variable.tie:
        raise ProgramError(
            f"`restrict` cannot narrow {variable}", hint="`fix` holds it at one value"
        )
    if isinstance(domain, Space) and domain.dimension == variable.size:
        if (tied := Variable.over(variable.name, domain)).tie and variable.axis.includes(tied.axis):
            return tied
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
