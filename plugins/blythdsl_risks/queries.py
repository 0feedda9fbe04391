"""The queries of decision theory. Each imports its method when it is first called."""

from __future__ import annotations

from typing import Any

import numpy as np

from blythdsl.decisions import (
    Admissibility,
    IntegratedRisks,
    Model,
    Prior,
    Risks,
    Rule,
    Setting,
    Weighting,
    prior_of,
)
from blythdsl.errors import ProgramError
from blythdsl.objects import Block, Facts, Points, Record, Verdict
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function
from blythdsl.objects.numbers import Estimate, as_float, as_kind
from blythdsl_risks import floors
from blythdsl_risks.arguments import parameter_batch
from blythdsl_risks.rules import BayesRule, rule_of
from blythdsl_risks.setting import setting_of, weighting_of


def _legal(
    context: Context, setting: Setting, rule: Any, over: Points | Prior | None = None
) -> Rule:
    from blythdsl_risks.action_domain import legal_rule

    return legal_rule(context, setting, rule, over)


def bayes(
    context: Context,
    /,
    prior: Any,
    *,
    max_risk: Any = None,
    over: Any = None,
    model: Any = None,
    loss: Any = None,
) -> Rule:
    """The rule that minimises the integral of loss times likelihood against the prior.

    The prior may be improper, or a table. Call the rule with the observations;
    `.expected_loss(x)` is the least posterior expected loss, and `.cutoffs` are where a step rule
    changes. With `max_risk`, it is the best rule whose risk is at most that throughout the model
    `over`, by default the whole one. Its integrated risk is then `.upper`, no such rule has less
    than `.lower`, and `.prior` is least favourable for the bound.
    """
    setting = setting_of(context, model, loss, prior)
    bound = prior_of(context, setting.model, prior)
    if max_risk is not None:
        from blythdsl_risks.minimax.bounded_risk import bounded_rule

        region = (
            setting if over is None else setting_of(context, as_kind(over, Model, "`over`"), loss)
        )
        return bounded_rule(context, setting, bound, region, as_float(max_risk, "`max_risk`"))
    if over is not None:
        raise ProgramError("`over` says where `max_risk` holds, but there is no `max_risk`")

    def built() -> BayesRule:
        rule = BayesRule(f"bayes({bound.name})", setting, bound)
        if setting.model.future:
            from blythdsl_risks.reductions.futures import predicting

            return predicting(context, rule)
        return rule

    return context.cached((BayesRule, setting, bound), built)


def risk(
    context: Context, /, rule: Any, *, model: Any = None, loss: Any = None, **parameter: Any
) -> Estimate:
    """The rule's expected loss at a parameter value, or a list of them. It may be `inf`."""
    setting = setting_of(context, model, loss)
    rule, batch = rule_of(setting, rule), parameter_batch(setting.model, parameter)
    rule = _legal(context, setting, rule, batch.points)
    return batch.answer(context.solve(Risks(setting, rule, batch.points)).answer)


def integrated_risk(
    context: Context,
    /,
    rule: Any,
    prior: Any,
    weights: Any = None,
    *,
    model: Any = None,
    loss: Any = None,
    **index: Any,
) -> Estimate:
    """The rule's risk integrated against the prior as it stands, unnormalised.

    With `weights =` and their index, such as `k = 4` or a list, the prior is multiplied by them.
    """
    setting = setting_of(context, model, loss, prior)
    rule, bound = rule_of(setting, rule), prior_of(context, setting.model, prior)
    rule = _legal(context, setting, rule, bound)
    weighting, listed = Weighting(), False
    if weights is not None:
        weighting, listed = weighting_of(context, setting.model, weights, index)
        from blythdsl_risks.blyth.weights import require_nonnegative

        require_nonnegative(bound, weighting)
    elif index:
        raise ProgramError(
            f"`integrated_risk` has no parameter `{next(iter(index))}`",
            hint="an index needs its sequence: `weights = ...`",
        )
    found = context.solve(IntegratedRisks(setting, rule, bound, weighting)).answer
    return found if listed else found[0]


def blyth(
    context: Context,
    /,
    rule: Any,
    prior: Any,
    weights: Any = None,
    *,
    model: Any = None,
    loss: Any = None,
    **index: Any,
) -> Record:
    """Blyth's method: does the rule's gap to the Bayes risk vanish under weighted priors?

    Give the index as a list, `k = [4, 16, 64]`. Without `weights`, a taper is built. The lists
    are `.k`, the mass `.Z`, the integrated `.risk` and `.bayes_risk`, the gap `.G`, `.D = G / Z`
    and `.bound`. `.checks` says whether each of the four steps holds, and `.steps` why.
    `.verdict` is "supports", "inconclusive" or "not applicable", with a `.reason`.
    """
    from blythdsl_risks.blyth.method import blyth_method

    setting = setting_of(context, model, loss, prior)
    rule, bound = _legal(context, setting, rule), prior_of(context, setting.model, prior)
    with np.errstate(all="ignore"):
        return blyth_method(context, setting, rule, bound, weights, index)


def admissibility(context: Context, /, rule: Any, *, model: Any = None, loss: Any = None) -> Record:
    """Whether some other rule dominates this one, decided only by a theorem.

    `.verdict` is "admissible", "inadmissible" or "unknown". `.theorem` names the theorem, and
    `.reason` gives the argument, or says which hypotheses could not be settled.
    """
    setting = setting_of(context, model, loss)
    solved = context.solve(Admissibility(setting, _legal(context, setting, rule)))
    found = solved.answer
    fields = {"verdict": found.verdict, "theorem": found.theorem, "reason": found.reason}
    named = [Facts([("theorem", found.theorem)])] if found.theorem else []
    blocks: list[Block] = [Verdict(found.verdict, found.reason), *named]
    return Record("admissibility", fields, blocks, method=solved.backend, evidence=found.evidence)


def compare(
    context: Context, /, first: Any, second: Any, *, model: Any = None, loss: Any = None
) -> Any:
    """Which of two rules has the lower risk, by a search over the parameters.

    `.verdict` is "dominates" (the first is better), "dominated", "crosses", "equal" or
    "unresolved", and `.reason` explains it. `.crossings` are the parameter values at which the
    better rule changes, `.tails` describes each open end, and `.range` is the range searched.
    """
    from blythdsl_risks.dominance.comparison import comparison_record

    setting = setting_of(context, model, loss)
    return comparison_record(
        context, setting, _legal(context, setting, first), _legal(context, setting, second)
    )


def worst_risk(context: Context, /, rule: Any, *, model: Any = None, loss: Any = None) -> Any:
    """The supremum of a rule's risk over the parameters.

    `.value` may be `inf`. `.at` is the place, a list if there are several parameters. If
    `.attained` is false, the value is only approached as the parameters go to `.at`.
    """
    from blythdsl_risks.dominance.worst_risk import worst_risk_record

    setting = setting_of(context, model, loss)
    return worst_risk_record(context, setting, _legal(context, setting, rule))


def minimax(
    context: Context, /, *, priors: Any = None, on: Any = None, model: Any = None, loss: Any = None
) -> Any:
    """The least worst risk that any rule can have, with the rule and a least favourable prior.

    `.lower` is the Bayes risk of `.prior` and `.upper` the worst risk of `.rule`; `.value` lies
    between them. With `priors = set, on = table`, the worst case is over the priors on the table's
    rows that lie in the set. Bounds that are more than 1e-8 apart are an error that shows them.
    """
    from blythdsl_risks.minimax.query import minimax_record

    return minimax_record(context, setting_of(context, model, loss), priors, on)


def fix(context: Context, rule: Any, /, **values: Any) -> Any:
    """A rule, a loss or a model with some of its parameters bound: `fix(above, c = 1.2)`.

    A model's bound parameter needs no prior, and may be the size of an `iid` sample. A loss or a
    rule may still name it.
    """
    from blythdsl_risks.binding import fixed

    return fixed(context, rule, values)


def restrict(context: Context, model: Any, /, **domains: Any) -> Any:
    """A model on a smaller domain: `restrict(m, theta = [-2, 2])`.

    Any domain will do, such as `(0, 1)` or `1..5`; `{2}` holds the parameter still.
    """
    from blythdsl_risks.binding import restricted

    return restricted(model, domains)


FUNCTIONS = (
    Function("bayes", bayes),
    Function("risk", risk, floor=floors.of_a_risk),
    Function("integrated_risk", integrated_risk, floor=floors.of_an_integrated_risk),
    *(Function(run.__name__, run) for run in (blyth, admissibility, compare)),
    *(Function(run.__name__, run, floor=floors.of_a_risk) for run in (worst_risk, minimax)),
    Function("fix", fix, stand_in=floors.unobserved),
    Function("restrict", restrict, as_domain=("domains",)),
)
