"""Fast risks for the Bayes rule of a few atoms, under a smooth, convex loss on bounded parameters.

Such a rule is smooth and bounded, so one set of nodes serves every parameter value, and the rule
is computed once. A second, coarser set gives the error. Where the two differ, this declines.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from blythdsl.decisions import BayesActions, Risks, Setting
from blythdsl.errors import NoAnswer
from blythdsl.objects import Points
from blythdsl.objects.context import Context, Declined
from blythdsl.objects.domains import Interval
from blythdsl.objects.numbers import Estimate, Floats
from blythdsl.search import grid_of
from blythdsl_risks.analysis.losses import loss_shape
from blythdsl_risks.analysis.observations import observations_in
from blythdsl_risks.analysis.outcomes import ProductRule
from blythdsl_risks.dominance.space import domains_of, is_compact
from blythdsl_risks.minimax.discretisation import game_of
from blythdsl_risks.minimax.games.game import Game, in_blocks
from blythdsl_risks.rules import BayesRule

TOLERANCE = 1e-9
"""A greater relative error would use up too much of the gap that `minimax` is allowed."""
# The rounding in a sum over the nodes, and in the actions, for the size of its terms.
_ROUNDING = 1e-12
# The chance that the nodes miss lies in the tails, where the loss may be some times its mean.
_TAIL_LOSS = 8


@dataclass(frozen=True, eq=False)
class TabulatedRule:
    """A rule's actions on a product of nodes."""

    game: Game
    nodes: ProductRule
    actions: list[Floats]

    def sums(self, points: Floats) -> Floats:
        """For each parameter value: the risk, the mean size of the loss, and the total chance."""
        chances = self.game.chances(points, self.nodes)
        terms = chances * self.game.losses(points, self.actions)
        return np.column_stack([terms.sum(axis=1), np.abs(terms).sum(axis=1), chances.sum(axis=1)])


def risks(context: Context, problem: Risks, rule: BayesRule) -> Estimate | Declined:
    setting = problem.setting
    tables = context.cached((TabulatedRule, setting, rule), lambda: _tables(context, setting, rule))
    if isinstance(tables, Declined):
        return tables
    if not problem.at.count:
        return Declined("no parameter value is asked for")
    with np.errstate(all="ignore"):
        points = tables[0].game.axes.places_of(problem.at)
        sums = (in_blocks(each.sums, points, len(each.nodes)).T for each in tables)
        (rough, _, _), (values, sizes, totals) = sums
        errors = np.abs(values - rough) + sizes * (_ROUNDING + _TAIL_LOSS * np.abs(totals - 1))
    if not (errors <= TOLERANCE * sizes).all():
        return Declined("two quadrature rules on shared nodes did not agree")
    return Estimate(values, errors, "quadrature on shared nodes")


def _tables(context: Context, setting: Setting, rule: BayesRule) -> list[TabulatedRule] | Declined:
    shape = loss_shape(setting)
    if rule.setting is not setting:
        return Declined("the rule is Bayes for another model or loss")
    if not all(map(is_compact, domains_of(setting).values())):
        return Declined("a parameter has an open or infinite end")
    # Under another loss the rule may jump, or leave its course between two nodes.
    smooth = isinstance(setting.action.axis, Interval) and not shape.kinked
    if not (smooth and shape.convex_on_some_scale):
        return Declined("the loss is not proved smooth and convex in a continuous action")
    try:
        game = game_of(context, setting)
        if not all(each.continuous and not each.kinks for each in game.observations):
            return Declined("an observation is discrete, or its density has a kink that moves")
        return _tabulated(context, rule, game)
    except NoAnswer as failure:
        return Declined(failure.diagnostic.message)


def _tabulated(context: Context, rule: BayesRule, game: Game) -> list[TabulatedRule]:
    setting, grids = rule.setting, game.observations
    orders = (17, 20) if grids[0].coarse else (9, 12)
    products = [ProductRule.on(grids, Points(), order=order) for order in orders]
    columns = np.concatenate([grid_of(*nodes.places) for nodes in products]).T
    statistics = Points({each.name: column for each, column in zip(grids, columns, strict=True)})
    at = observations_in(setting).sample_at(statistics)
    actions = context.solve(BayesActions(setting, rule.prior, at)).answer.value
    parts = np.split(actions, [len(products[0])])
    return [TabulatedRule(game, nodes, list(a.T)) for nodes, a in zip(products, parts, strict=True)]
