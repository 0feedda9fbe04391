"""Binding a program's declarations by name: a loss, a prior and weights to a model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from blythdsl.decisions import (
    Loss,
    Model,
    Setting,
    Weighting,
    Weights,
    Written,
    variable_of,
    with_hyperparameters,
)
from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, var, walk
from blythdsl.objects import Product
from blythdsl.objects.context import Context
from blythdsl.objects.domains import REAL, Variable
from blythdsl.objects.numbers import as_formula, is_list, wrong_kind
from blythdsl_risks.arguments import read_batch, unknown_name
from blythdsl_risks.entropies import with_entropies_defined, without_idle_guards


def setting_of(context: Context, model: Any = None, loss: Any = None, prior: Any = None) -> Setting:
    """The setting of a query's `model =` and `loss =`, either of which may be left out.

    The hyperparameters of a `prior` join the parameters.
    """
    model = with_hyperparameters(context, context.declared(Model, model), prior)
    loss = context.declared(Loss, loss)
    return context.cached((Setting, model, loss), lambda: _averaged(context, model, loss))


def _averaged(context: Context, model: Model, loss: Loss) -> Setting:
    """The loss of a future observation counts by its mean, given the parameters."""
    future = {y: law for y, law in model.future.items() if y in loss.parameters[:-1]}
    if not (model.shape and future):
        return _bound(context, model, loss)
    from blythdsl_risks.reductions.futures import mean_over_future

    more = (variable_of(y, law, model.parameters) for y, law in future.items())
    wider = _bound(context, replace(model, parameters=(*model.parameters, *more), future={}), loss)
    return replace(wider, model=model, loss=mean_over_future(wider, model))


def _bound(context: Context, model: Model, loss: Loss) -> Setting:
    parameters = _parameters_of(loss, model)
    declared = loss.parameters[-1]
    if len(loss.parameters) == 1 and any(declared == each.name for each in model.parameters):
        raise ProgramError(
            f"the loss `{loss.name}` has no action: `{declared}` is a parameter of `{model.name}`",
            hint=f"the action comes last, as in `loss {loss.name}({declared}, a) = ...`",
        )
    name = _unused(declared, model)

    def with_action(action: Variable) -> Setting:
        before = context.roundings
        value = context.call(loss, *_arguments(loss, model), action.symbol)
        rounded = model.rounded or loss.rounded or context.roundings > before
        domains = ((c, each.axis) for each in (*parameters, action) for c in each.coordinates)
        formula = without_idle_guards(_one_number(value, loss), (*parameters, action))
        if any(node.op == "log" for node in walk(formula)):
            formula = with_entropies_defined(formula, Product(domains).exact_box())
        return Setting(model, loss.name, action, formula, rounded)

    if declared in loss.domains:
        return with_action(Variable.over(name, loss.domains[declared]))
    sizes = [each.size for each in parameters if each.size]
    if len(sizes) != 1:
        return with_action(Variable(name, REAL))
    # The action is a vector like the parameter, unless the loss makes sense only for a number.
    try:
        return with_action(Variable(name, REAL, sizes[0]))
    except ProgramError:
        with suppress(ProgramError):
            return with_action(Variable(name, REAL))
        raise


def _unused(name: str, model: Model) -> str:
    taken = {each.name for each in model.parameters} | {*model.observations, *model.future}
    return f"{name}'" if name in taken else name


def _parameters_of(declaration: Written, model: Model) -> list[Variable]:
    """The model's parameters that a loss or weights name before their last one."""
    known = {each.name: each for each in model.parameters}
    for name in declaration.parameters[:-1]:
        if name not in known and name not in model.bound:
            owner = f"`{declaration.name}` does not fit the model `{model.name}`, which"
            raise unknown_name(name, dict.fromkeys(known), "parameter", owner)
    return [known[name] for name in declaration.parameters[:-1] if name in known]


def _arguments(declaration: Written, model: Model) -> list[Any]:
    known = {
        **model.bound,
        **{each.name: each.symbol for each in _parameters_of(declaration, model)},
    }
    return [known[name] for name in declaration.parameters[:-1]]


def _one_number(value: Any, declaration: Written) -> Formula:
    what = f"the {declaration.kind} `{declaration.name}`"
    if is_list(value):
        raise ProgramError(f"{what} must give one number, not a list", hint="use `sum` or `norm`")
    return as_formula(value, what)


def weighting_of(
    context: Context, model: Model, weights: Any, given: Mapping[str, Any]
) -> tuple[Weighting, bool]:
    """The weights at the indices given by name, and whether those came as a list."""
    if not isinstance(weights, Weights):
        raise wrong_kind("`weights`", "a sequence of weights", weights)
    index = weights.parameters[-1]
    if _unused(index, model) != index:
        raise ProgramError(
            f"the index `{index}` of `{weights.name}` is also a name in the model `{model.name}`",
            hint=f"the index comes last, as in `weights {weights.name}(theta, k) = ...`",
        )
    batch = read_batch({index: None}, given, "index", f"`{weights.name}`")
    symbols = _arguments(weights, model)
    formula = _one_number(context.call(weights, *symbols, var(index)), weights)
    return Weighting(weights.name, formula, batch.points), batch.listed
