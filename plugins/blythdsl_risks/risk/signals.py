"""The signals of a risk: where the loss of a written rule changes, against where the data lie."""

from __future__ import annotations

from collections.abc import Sequence

from blythdsl.decisions import Choice, IntegratedRisks, Risks, Rule, Setting, Signal, Signals
from blythdsl.formula import Formula, substitute
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Component
from blythdsl_risks.expectations.estimates import MOST_NESTED
from blythdsl_risks.reductions.reduced_loss import reduced_loss
from blythdsl_risks.reductions.separation import distinct_risks
from blythdsl_risks.reductions.sufficiency import through_statistic
from blythdsl_risks.risk.cubature import is_quadratic
from blythdsl_risks.risk.like_parts import like_terms
from blythdsl_risks.risk.multiple_integrals import tuned_losses
from blythdsl_risks.rules import choices_of
from blythdsl_risks.tuned_rules import in_general

# Of more parameter values than this, such as a search's, the outermost two stand for all.
MOST_ROWS = 8
# The joint law of more observations than this costs more to write down than the risk does.
_LONG_SAMPLE = 8


def signals(context: Context, asked: Signals) -> Sequence[Signal]:
    problem = asked.problem
    if not isinstance(problem, Risks | IntegratedRisks):
        return ()
    is_long = len(problem.setting.observations) > _LONG_SAMPLE
    if isinstance(problem, Risks):
        if (together := _of_like_terms(context, problem)) is not None:
            return together
        if parts := distinct_risks(context, problem):
            return [signal for part in parts for signal in signals(context, Signals(part))]
        # What gave the risk has the signals, and a cubature has made no reduction.
        if (is_plain := is_quadratic(context, problem)) or tuned_losses(context, problem):
            problem = Risks(problem.setting, *in_general(context, problem))
            is_long &= not is_plain
    setting, rule = problem.setting, problem.rule
    formulas, laws = context.cached(
        (Signal, setting, rule), lambda: _loss(context, setting, rule, reduces=is_long)
    )

    def at_rows(points: Points) -> list[Signal]:
        count = points.count
        rows = range(count) if count <= MOST_ROWS else (0, count - 1)
        each = ({name: cells[row] for name, cells in points.items()} for row in rows)
        return [s for values in each for s in Signal.of_law(laws, formulas, values)]

    if isinstance(problem, Risks):
        return at_rows(problem.at)
    prior = problem.prior
    joint: Sequence[Component] = Component.product([prior.components, laws])
    return [*Signal.of_law(joint, formulas, {}), *(at_rows(prior.atoms) if prior.atoms else ())]


def _of_like_terms(context: Context, problem: Risks) -> list[Signal] | None:
    if problem.at.count > 1 or not (like := like_terms(context, problem)):
        return None
    means, at = like
    each = (Signal.of_law(b.components, [b.formula], b.values(at)) for b in means.batches)
    return [signal for signals in each for signal in signals]


def _loss(
    context: Context, setting: Setting, rule: Rule, *, reduces: bool
) -> tuple[list[Formula], Sequence[Component]]:
    if reduces:
        setting, rule = through_statistic(context, setting, rule)
    choices = choices_of(context, setting, rule) or ()
    is_long = reduces and len(setting.observations) > _LONG_SAMPLE
    if is_long and len(choices) == 1 and (few := _reduced(context, setting, choices[0])):
        return few
    return [setting.incurred(choices) if choices else setting.loss], setting.sampling


def _reduced(
    context: Context, setting: Setting, choice: Choice
) -> tuple[list[Formula], Sequence[Component]] | None:
    """The loss in the few statistics that gave its risk, and their law."""
    loss = reduced_loss(context, setting, choice)
    if not (0 < loss.dimension <= MOST_NESTED and loss.joint):
        return None
    return [substitute(loss.integrand, loss.definitions)], loss.joint
