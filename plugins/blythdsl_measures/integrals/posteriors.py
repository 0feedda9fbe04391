"""The posterior of any prior, proper or not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from blythdsl.decisions import Model, Weights, prior_of, with_hyperparameters
from blythdsl.errors import ProgramError
from blythdsl.measures import posterior_components
from blythdsl.objects.context import Context
from blythdsl.objects.integrals import Integrals, Integration
from blythdsl.objects.measures import Component, Measure
from blythdsl.objects.numbers import as_kind
from blythdsl_measures.integrals.arguments import Point, for_each
from blythdsl_measures.integrals.normalised import Normalised
from blythdsl_measures.integrals.priors import weighted


def _updated(
    context: Context, prior: Sequence[Component], model: Model, point: Point
) -> tuple[tuple[Component, ...], Integrals]:
    """The prior times the likelihood, and its mass. An atom of the marginal outweighs a density."""
    components: tuple[Component, ...] = ()
    mass = Integrals.zeros(1, 1)
    observed = [(law, point[name]) for name, law in model.observations.items()]
    for components in posterior_components(prior, observed):
        mass = context.solve(Integration(components)).answer
        if mass.sizes[0, 0] > 0:
            break
    return components, mass


def posterior(
    context: Context, /, prior: Any, *, model: Any = None, weights: Any = None, **observations: Any
) -> Any:
    """The distribution of a model's parameters, given its observations.

    Observations go by their names, as in `posterior(flat, x = 1.3)`; a list for a single one gives
    a list. `.normalizer` is the integral of the likelihood against the prior, and may be 0 or
    `inf`; `.log_normalizer` is its logarithm; `.proper` is true if it is neither. With
    `weights =` and their index, such as `k =`, the prior is first multiplied by that weight.
    Hyperparameters stay among its variables.
    """
    chosen = with_hyperparameters(context, context.declared(Model, model), prior)
    sequence = None if weights is None else as_kind(weights, Weights, "`weights`")
    parameters = {each.name: each.size for each in chosen.parameters}
    shape = dict(chosen.shape)
    if sequence:
        index = sequence.parameters[-1]
        if index in shape:
            raise ProgramError(
                f"`{index}` is both an observation and the index of `{sequence.name}`"
            )
        shape[index] = None
    bound = prior_of(context, chosen, prior)
    components = context.cached((posterior, bound), bound.parts)

    def at(point: Point) -> Measure:
        parts: Sequence[Component] = components
        if sequence:
            parts = weighted(context, parameters, parts, sequence, point[index][0])
        updated = _updated(context, parts, chosen, point)
        return Normalised("posterior", parameters, *updated, getattr(prior, "has_levels", False))

    return for_each("posterior", observations, shape, at)
