"""`minimax`: trying each way to bound the minimax risk, until two bounds meet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.decisions import LeastFavourable, PriorSet, Setting
from blythdsl.errors import Note, Unverified
from blythdsl.formula import evaluate_formula, walk
from blythdsl.objects import Record
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Integers, Interval, integers, interval
from blythdsl_risks.analysis.outcomes import TooManyScales
from blythdsl_risks.dominance.space import domains_of, free_names, is_bounded, is_compact, space_of
from blythdsl_risks.minimax.certificates import Bounds, bounds_by_atoms
from blythdsl_risks.minimax.equalisers import invariant_bounds, tapered_bounds
from blythdsl_risks.minimax.prior_sets import prior_set
from blythdsl_risks.minimax.report import solution_record


def minimax_record(context: Context, setting: Setting, priors: Any, on: Any) -> Record:
    among = None if priors is None and on is None else prior_set(setting, priors, on)
    if among is None:
        _refuse_inner_games(setting)
    reached: list[Bounds] = []
    failures: list[Unverified] = []
    for attempt in _attempts(context, setting, among):
        try:
            for bounds in attempt():
                if bounds.closed:
                    return solution_record(setting, bounds, among)
                reached.append(bounds)
        except Unverified as failure:
            failures.append(failure)
    if not reached:
        raise failures[-1]
    raise _open_bounds(setting, reached, failures, among)


def _refuse_inner_games(setting: Setting) -> None:
    """A search tries the loss at thousands of values, and cannot afford a minimax at each."""
    domains = domains_of(setting)
    for node in walk(setting.loss):
        domain = domains.get(min(node.variables, default=""))
        if (
            node.op == "opaque"
            and node.value.watch
            and len(node.args) == 1
            and isinstance(domain, Interval)
        ):
            inner = np.clip(domain.bounds(), *np.clip(0, *domain.bounds()) + np.array([-1, 1]))
            point = {min(node.variables): np.array([inner @ [0.3, 0.7]])}
            node.value.with_error(evaluate_formula(node.args[0], point))
            if LeastFavourable in node.value.watch.kinds:
                raise Unverified(
                    f"the loss `{setting.loss_name}` holds a `minimax` of its own, which would "
                    f"have to be solved at thousands of values of `{min(node.variables)}`",
                    hint="give the parameter a finite domain, or use a formula for the inner value",
                )


def _attempts(
    context: Context, setting: Setting, among: PriorSet | None
) -> Iterator[Callable[[], Iterable[Bounds]]]:
    if among or all(map(is_compact, domains_of(setting).values())):
        yield lambda: [bounds_by_atoms(context, setting, LeastFavourable(setting, among))]
        return

    def on_a_window() -> list[Bounds]:
        def within(window: Setting) -> list[Bounds]:
            return [bounds_by_atoms(context, setting, LeastFavourable(window, whole=setting))]

        try:
            return within(window_of(context, setting))
        except TooManyScales:
            return within(window_of(context, setting, to_the_ends=False))

    yield lambda: filter(None, [invariant_bounds(context, setting)])
    # A bounded action cannot follow an unbounded parameter, so the hard cases lie in a window.
    is_local = is_bounded(setting.action.axis) and not all(
        map(is_bounded, domains_of(setting).values())
    )
    if is_local:
        yield on_a_window
    if isinstance(setting.action.axis, Interval):
        yield lambda: tapered_bounds(context, setting)
    if not is_local:
        yield on_a_window


def window_of(context: Context, setting: Setting, *, to_the_ends: bool = True) -> Setting:
    """The setting on a closed and bounded part of its parameters, where the model changes most.

    Towards a finite end that is open, it goes all but `to_the_ends`, or as far as the scales do.
    """
    free_names(domains_of(setting))
    if any(each.size for each in setting.model.parameters if not is_bounded(each.axis)):
        raise Unverified(
            "an unbounded vector is covered only if the problem is invariant under shifts"
        )
    axes = {axis.name: axis for axis in space_of(context, setting, [], reduce=False).lines}
    parameters = []
    for each in setting.model.parameters:
        domain, places = each.axis, axes[each.coordinates[0].value].places
        if isinstance(domain, Interval | Integers) and not is_compact(domain):
            ends, margin = np.array(domain.bounds()), np.array([1, -1]) * np.ptp(places)
            inset = ends + 1e-13 * margin if isinstance(domain, Interval) else ends
            inset = inset if to_the_ends else places[[0, -1]]
            low, high = np.where(np.isinf(ends), places[[0, -1]] + 0.3 * margin, inset)
            whole = isinstance(domain, Integers)
            domain = integers(int(low), int(high)) if whole else interval(low, high, "[]")
        parameters.append(replace(each, axis=domain))
    return replace(setting, model=replace(setting.model, parameters=tuple(parameters)))


def _open_bounds(
    setting: Setting, reached: list[Bounds], failures: list[Unverified], among: PriorSet | None
) -> Unverified:
    lower, upper = max(each.lower for each in reached), min(each.upper for each in reached)
    notes = [Note(each.diagnostic.message) for each in failures]
    if lower > upper:
        return Unverified(
            f"the bounds on the minimax risk disagree: {lower:.10g} from below and "
            f"{upper:.10g} from above",
            notes=notes,
        )
    if among is None and not all(map(is_bounded, domains_of(setting).values())):
        hint = "no vanishing gap was found on the unbounded parameter; bound it with `restrict`"
    elif among is None and not all(map(is_compact, domains_of(setting).values())):
        hint = "the worst case may lie at an open end of the domain; close it with `restrict`"
    else:
        hint = (
            "the least favourable prior may need infinitely many atoms, as under absolute loss; "
            "or the loss is not convex, and a rule must randomise over a finite set of actions"
        )
    return Unverified(
        "the bounds on the minimax risk did not meet: "
        f"it lies between {lower:.10g} and {upper:.10g}",
        hint=hint,
        notes=notes,
    )
