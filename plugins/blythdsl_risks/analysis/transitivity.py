"""Proving that shifts and a change of scale keep a problem, and carry any parameter to any other.

Each coordinate of a location has a shift of its own, and at most one other parameter is a scale.
Such a group is amenable, so the Bayes rule of its right Haar prior is minimax (Hunt and Stein). A
half-line will do for a parameter, since the tapered priors can slide out along it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from blythdsl.analysis import Algebra, derivative
from blythdsl.decisions import Prior, Rule, Setting
from blythdsl.formula import ONE, Formula, const, exp, substitute, var
from blythdsl.objects.context import Context
from blythdsl.objects.domains import POSITIVE, REAL, Interval, Variable
from blythdsl.objects.measures import Component
from blythdsl_risks.analysis.equivariance import DEGREES, Motion, is_cone, keeps
from blythdsl_risks.analysis.future_means import foreseen
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.rules import BayesRule

_UNIT = Fraction(1)


def invariant_form(context: Context, setting: Setting) -> tuple[Setting, Formula] | None:
    """The setting on the group's whole orbit, and the density of the right Haar prior there."""
    return context.cached((invariant_form, setting), lambda: _invariant_form(setting))


def _invariant_form(setting: Setting) -> tuple[Setting, Formula] | None:
    parameters = setting.model.parameters
    if not all(isinstance(each.axis, Interval) for each in (*parameters, setting.action)):
        return None
    parts = [part for factor in observations_in(setting).factors for part in factor.components]
    for scale in (None, *filter(_may_be_scale, parameters)):
        locations = [each for each in parameters if each is not scale]
        if not all(math.isinf(high - low) for low, high in map(_ends, locations)):
            continue
        names = [c.value for each in locations for c in each.coordinates]
        if _shifts_keep(setting, parts, names) and (
            scale is None or _scaling_keeps(setting, parts, names, scale)
        ):
            orbit = tuple(replace(p, axis=POSITIVE if p is scale else REAL) for p in parameters)
            if any(new.axis != old.axis for new, old in zip(orbit, parameters, strict=True)):
                setting = replace(setting, model=replace(setting.model, parameters=orbit))
            return setting, ONE if scale is None else 1 / var(scale.name)
    return None


def constant_risk_at(context: Context, setting: Setting, rule: Rule) -> dict[str, Formula] | None:
    """One parameter value, if the rule is the Haar prior's and so has the same risk at all.

    The Bayes actions move with the group. Under a convex loss so does the rule; under another, it
    may choose differently between distant actions that tie.
    """
    if not isinstance(rule, BayesRule) or len(rule.prior.components) != 1 or len(rule.prior.masses):
        return None
    form = invariant_form(context, setting)
    if form is None or not loss_shape(rule.setting).convex_on_some_scale:
        return None
    haar = form[0], prior_with(*form)
    if not any(
        rule.setting is own and rule.prior.components == prior.components
        for own, prior in (haar, foreseen(context, *haar) or haar)
    ):
        return None
    return {
        c.value: const(_typical(each))
        for each in setting.model.parameters
        for c in each.coordinates
    }


def prior_with(setting: Setting, density: Formula) -> Prior:
    return Prior(str(density), (Component(tuple(setting.parameter_axes), density),))


def _typical(variable: Variable) -> float:
    low, high = _ends(variable)
    if low < 1 < high:
        # Around 0, a location keeps its digits however small the errors are.
        return float(low >= 0)
    return high / 2 if low == 0 else 2 * low if low > 0 else high - max(1.0, abs(high))


def _ends(variable: Variable) -> tuple[float, float]:
    assert isinstance(variable.axis, Interval)
    return variable.axis.bounds()


def _may_be_scale(variable: Variable) -> bool:
    low, high = _ends(variable)
    return variable.size is None and low >= 0 and (low == 0 or high == math.inf)


def _shifts_keep(setting: Setting, parts: Sequence[Component], locations: Sequence[str]) -> bool:
    """Each observation moves with the one location in its law."""
    known = frozenset(locations)
    for part in parts:
        own = known & part.variables
        moved = [*own, *(x.value for x, _ in part.domains)]
        if len(own) > 1 or (own and not keeps(part, Motion("shift", dict.fromkeys(moved, _UNIT)))):
            return False
    actions = setting.action.coordinates
    if setting.action.axis == POSITIVE:
        # A positive action may follow a location by its logarithm, as a lognormal's median does.
        loss = substitute(setting.loss, {a: exp(a) for a in actions})
        setting = replace(setting, action=replace(setting.action, axis=REAL), loss=loss)
    if len(actions) == len(locations) and setting.action.axis == REAL:
        # All at once, since a long vector's loss is too large to go through for each coordinate.
        pairs = enumerate(zip(map(var, locations), actions, strict=True))
        shifted = {x: x + var(f"shift {j}") for j, pair in pairs for x in pair}
        if substitute(setting.loss, shifted) is setting.loss:
            return True
    return all(
        any(
            Motion("shift", {name: _UNIT}).rate_of_loss(setting.loss, rates) == 0
            for rates in _follows(setting, name)
        )
        for name in locations
    )


def _follows(setting: Setting, location: str) -> Iterator[Mapping[str, Fraction]]:
    """The ways in which the action might move with a location. The caller proves one."""
    yield {}
    for a in setting.action.coordinates if setting.action.axis == REAL else ():
        yield {a.value: _UNIT}
        by_location, by_action = (derivative(setting.loss, x) for x in (var(location), a))
        if by_location and by_action and (rate := Algebra().ratio(by_location, by_action)):
            yield {a.value: -rate}


def _scaling_keeps(
    setting: Setting, parts: Sequence[Component], locations: Sequence[str], scale: Variable
) -> bool:
    lengths = dict.fromkeys([*locations, *(x.value for x in setting.observations)], _UNIT)
    actions = [a.value for a in setting.action.coordinates]
    motions = (Motion("scale", {**lengths, scale.name: degree}) for degree in DEGREES)
    return is_cone(setting.action.axis) and any(
        all(keeps(part, motion) for part in parts)
        and any(motion.rate_of_loss(setting.loss, dict.fromkeys(actions, d)) == 0 for d in DEGREES)
        for motion in motions
    )
