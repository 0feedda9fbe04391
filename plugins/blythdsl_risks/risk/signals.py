"""The signals of a risk: where the loss of a written rule changes, against where the data lie."""

from __future__ import annotations

from collections.abc import Sequence

from blythdsl.decisions import Choice, IntegratedRisks, Risks, Setting, Signal, Signals
from blythdsl.formula import Formula, substitute
from blythdsl.objects import Points
from blythdsl.objects.context import Context
from blythdsl.objects.measures import Component
from blythdsl_risks.expectations.estimates import MOST_NESTED
from blythdsl_risks.reductions.reduced_loss import reduced_loss
from blythdsl_risks.reductions.separation import distinct_risks
from blythdsl_risks.reductions.sufficiency import through_statistic
from blythdsl_risks.rules import choices_of

# Of more parameter values than this, such as a search's, the outermost two stand for all.
MOST_ROWS = 8
# The joint law of more observations than this costs more to write down than the risk does.
_LONG_SAMPLE = 8


def signals(context: Context, asked: Signals) -> Sequence[Signal]:
    problem = asked.problem
    if not isinstance(problem, Risks | IntegratedRisks):
        return ()
    if isinstance(problem, Risks) and (parts := distinct_risks(context, problem)):
        return [signal for part in parts for signal in signals(context, Signals(part))]
    setting, rule = problem.setting, problem.rule
    if len(setting.observations) > _LONG_SAMPLE:
        setting, rule = through_statistic(context, setting, rule)
    choices = choices_of(context, setting, rule)
    formulas = [setting.incurred(choices) if choices else setting.loss]
    laws: Sequence[Component]
    if len(setting.observations) > _LONG_SAMPLE and choices and len(choices) == 1:
        formulas, laws = _reduced(context, setting, choices[0]) or (formulas, setting.sampling)
    else:
        laws = setting.sampling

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


def _reduced(
    context: Context, setting: Setting, choice: Choice
) -> tuple[list[Formula], Sequence[Component]] | None:
    """The loss in the few statistics that gave its risk, and their law."""
    loss = reduced_loss(context, setting, choice)
    if not (0 < loss.dimension <= MOST_NESTED and loss.joint):
        return None
    return [substitute(loss.integrand, loss.definitions)], loss.joint
