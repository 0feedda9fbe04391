"""What the formulas show of a risk function, in the terms that a search asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from blythdsl.analysis import Switch
from blythdsl.formula import substitute, walk
from blythdsl.objects import Points
from blythdsl.objects.numbers import Floats
from blythdsl.search import (
    Axis,
    Edge,
    Ladder,
    along,
    grid_of,
    past_far_scales,
)
from blythdsl_risks.analysis.invariants import names_of
from blythdsl_risks.analysis.losses import is_smooth, loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.dominance.discrete_kinks import (
    TooManyCases,
    likely_ranges,
    outcome_edges,
    own_edges,
    switches_with_actions,
)
from blythdsl_risks.dominance.ends import RiskFormulas, with_ends
from blythdsl_risks.dominance.envelope import envelope_of
from blythdsl_risks.dominance.risk_function import RiskFunction
from blythdsl_risks.risk.polynomial import written_form
from blythdsl_risks.rules import BayesRule

MOST_CASES = 250_000
CASES_ON_A_LADDER = 2500
"""Along a ladder, breaks are listed for as long as they come from this few outcomes."""


class RiskRegion:
    """The `Region` of one rule's risk, or of a difference of two."""

    def __init__(self, risk: RiskFunction, cases: int = CASES_ON_A_LADDER) -> None:
        self._cases, self.was_cut_short = cases, False
        self.risk, self.context, self.rules = risk, risk.context, risk.rules
        self.space, self.setting, self.axes = risk.space, risk.space.setting, risk.axes

    def line(self, column: int, through: Floats) -> Axis:
        """One axis through a point, with the risk's seeds, ends and breaks on it."""
        axis = self.space.lines[column]
        if axis.kind == "listed":
            return axis
        if self.risk.formula or len(through) > 1:
            axis = self.space.line(self.context, column, through, self.rules, self.risk.formula)
        if axis.ladders:
            axis = with_ends(axis, replace(self._formulas, held=self.space.held(column, through)))
        if axis.ladders and self._holds_a_query:
            axis = past_far_scales(along(self.risk, through, column), axis)
        infinite = any(each.limit and each.limit.value == np.inf for each in axis.ladders)
        if infinite and len(self.rules) == 1:
            return axis
        try:
            return self._with_breaks(axis, column, through)
        except TooManyCases as failure:
            return replace(axis, unlisted=failure.diagnostic.message)

    @cached_property
    def _holds_a_query(self) -> bool:
        nodes = walk(self.setting.loss, *self._formulas.losses)
        return any(node.op == "opaque" and node.value.watch for node in nodes)

    @cached_property
    def _formulas(self) -> RiskFormulas:
        setting, losses, priors = self.setting, [], []
        for rule, sign in zip(self.rules, (1, -1), strict=False):
            if choices := written_form(self.context, setting, rule):
                losses.append(sign * setting.incurred(choices))
            elif isinstance(rule, BayesRule):
                priors.append(rule.prior)
        one_risk = len(self.rules) == 1 and self.risk.losses[0] > -np.inf
        laws = observations_in(setting).laws
        return RiskFormulas({}, self.risk.formula, losses, laws, priors, one_risk)

    @cached_property
    def _own_edges(self) -> list[Edge]:
        return self._on_axes(own_edges(self.context, self.setting, self.rules))

    def _on_axes(self, edges: Sequence[Edge]) -> list[Edge]:
        path = self.space.path
        if not path:
            return list(edges)
        return [
            Edge(Switch(substitute(edge.switch.gap, path), edge.switch.change), edge.cases)
            for edge in edges
        ]

    def _outcome_edges(self, pilot: Floats, most: int) -> list[Edge]:
        setting, points = self.setting, self.space.points(pilot)
        found = (
            outcome_edges(self.context, setting, rule, sign, points, most)
            for rule, sign in zip(self.rules, (1, -1), strict=False)
        )
        return self._on_axes([edge for edges in found for edge in edges])

    def _with_breaks(self, axis: Axis, column: int, through: Floats) -> Axis:
        def pilot_on(places: Floats) -> Floats:
            pilot = np.tile(through, (len(places), 1))
            pilot[:, column] = places
            return pilot

        def ranges(rungs: Floats) -> object:
            points = self.space.points(pilot_on(np.r_[axis.places, rungs]))
            return likely_ranges(self.setting, points)

        # Only a ladder that makes more outcomes likely is cut short.
        grid, cuts = axis.grid, [each.rungs for each in axis.ladders]
        if cuts and switches_with_actions(self.setting):
            cuts = [rungs for rungs in cuts if ranges(rungs) != ranges(rungs[:1])]
        while True:
            pilot = pilot_on(grid)
            outermost = [rungs[np.isin(rungs, grid)][1:][-1:] for rungs in cuts]
            shorter = np.setdiff1d(grid, np.concatenate([[], *outermost]))
            last_try = len(shorter) == len(grid)
            try:
                edges = self._outcome_edges(pilot, MOST_CASES if last_try else self._cases)
                break
            except TooManyCases:
                if last_try:
                    raise
                grid, self.was_cut_short = shorter, True
        others = Points(
            {n: c for n, c in self.axes.points(through[None]).items() if n != axis.name}
        )
        axis = axis.cut_by([*edges, *self._own_edges], grid, others)
        if len(self.rules) == len(through) == 1 and not self.space.path:
            return replace(axis, ladders=tuple(self._with_tops(e, axis) for e in axis.ladders))
        return axis

    def _with_tops(self, ladder: Ladder, axis: Axis) -> Ladder:
        if not ladder.ripple or axis.kind != "real":
            return ladder
        envelope = envelope_of(self.context, self.setting, self.rules[0], axis.name)
        last = ladder.rungs[-1]
        past = last + (last - ladder.before(last)) / 8
        span = np.sort([ladder.before(ladder.listed), past])
        return replace(ladder, tops=partial(envelope.tops, span)) if envelope else ladder

    def edges(self, through: Floats, free: Sequence[int]) -> tuple[list[Edge], str]:
        """Those in a plane, and why they are not all, if they are not."""
        names = {self.axes[column].name for column in free}
        grid = grid_of(*(self.axes[column].places for column in free))
        pilot = np.tile(through, (len(grid), 1))
        pilot[:, free] = grid
        try:
            found, reason = list(map(_distinct, self._outcome_edges(pilot, MOST_CASES))), ""
        except TooManyCases as failure:
            found, reason = [], failure.diagnostic.message
        edges = [*self._own_edges, *found]
        return [edge for edge in edges if edge.switch.gap.variables & names], reason

    def peaks_are_smooth(self, through: Floats) -> bool:
        """Whether the risk has no jump, and any kink of it is the floor of a valley."""
        edges, unlisted = self.edges(through, self.axes.free)
        if not (edges or unlisted):
            return True
        names, laws = names_of(self.setting.parameters), self.setting.sampling
        regular = all(
            is_smooth(part.density, names) and names.isdisjoint(domain.variables)
            for part in laws
            for _, domain in part.domains
        )
        return regular and len(self.rules) == 1 and loss_shape(self.setting).has_only_valleys


def _distinct(edge: Edge) -> Edge:
    """Without the cases that differ only by rounding in what the switch holds."""
    cases: Points = Points({n: c for n, c in edge.cases.items() if n in edge.switch.gap.variables})
    if cases.count == 1 or any(column.dtype == object for column in cases.values()):
        return Edge(edge.switch, cases)
    table = np.nan_to_num(np.column_stack(list(cases.values())), posinf=0, neginf=0)
    keys = np.round(table / np.maximum(np.abs(table).max(axis=0), 1e-300), 14)
    return Edge(edge.switch, cases.rows(np.unique(keys, axis=0, return_index=True)[1]))
