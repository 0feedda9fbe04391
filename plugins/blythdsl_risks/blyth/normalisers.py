"""The second check, on the posteriors, and whether the rule is the prior's Bayes rule."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blythdsl.decisions import BayesActions, Prior, Rule, Setting
from blythdsl.errors import NoAnswer, Unverified
from blythdsl.formula import ONE, const
from blythdsl.objects import Points, cell_text
from blythdsl.objects.context import Context
from blythdsl.objects.domains import Finite
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.blyth.points import observation_points
from blythdsl_risks.problems import Normalisers, PosteriorLosses
from blythdsl_risks.rules import BayesRule, choices_of

# The tolerance of the posterior integrals; their own errors are allowed for besides.
_AGREEMENT = 1e-11
# Actions this far apart, for their size, are different actions, which may still tie.
_PLAINLY_APART = 1e-3
# Two posterior losses that agree to this share differ by rounding alone.
_TIED = 1e-13
# A limit on effort: the difference after so many ties counts as a mismatch.
_TIES_TRIED = 12
_DIGITS_SHOWN = 10


@dataclass(frozen=True)
class Examined:
    """`holds` and `text` are the check. `mismatch` says why the rule is not the Bayes rule."""

    holds: bool
    text: str
    mismatch: str = ""


def examine(context: Context, setting: Setting, rule: Rule, prior: Prior) -> Examined:
    """Observations reach 1e3 and 1e-3, or only 10 and 0.1 if those cannot be verified."""
    failure = None
    for decades in (3, 1):
        try:
            return _examined(context, setting, rule, prior, decades)
        except Unverified as error:
            failure = error
        except NoAnswer as error:
            return Examined(False, error.diagnostic.message)
    assert failure is not None
    raise failure


def _examined(
    context: Context, setting: Setting, rule: Rule, prior: Prior, decades: float
) -> Examined:
    choices = choices_of(context, setting, rule) or ()
    formulas = [f for choice in choices for f in (*choice.action, choice.probability)]
    at = observation_points(setting, prior, formulas, decades)
    logs = context.solve(Normalisers(setting, prior, at)).answer.value
    at, logs = at.rows(logs > -np.inf), logs[logs > -np.inf]
    if not len(logs):
        return Examined(False, "m(x) is zero at every observation tried")
    best = context.solve(BayesActions(setting, prior, at)).answer
    text = f"m(x) is finite and positive at the {len(logs)} observations tried"
    if np.isinf(logs).any():
        where = at.text(at.plainest(np.isinf(logs)))
        text = f"m(x) is infinite at {where}, but the Bayes action is still defined there"
    if isinstance(rule, BayesRule) and rule.prior is prior and rule.setting is setting:
        return Examined(True, text)
    return Examined(True, text, _mismatch(context, setting, rule, prior, at, best))


def _mismatch(
    context: Context, setting: Setting, rule: Rule, prior: Prior, at: Points, best: Estimate
) -> str:
    for taken, chance in _actions(context, setting, rule, at):
        differs = _differ(taken, best) & (chance > 0)
        for _ in range(_TIES_TRIED):
            if not differs.any():
                break
            row = at.plainest(differs)
            if not _ties(
                context, setting, prior, at.rows([row]), taken.value[row], best.value[row]
            ):
                break
            differs[row] = False
        if differs.any():
            row = at.plainest(differs)
            return (
                f"at {at.text(row)} it gives {_text(taken.value[row])}, "
                f"where the Bayes rule gives {_text(best.value[row])}"
            )
    return ""


def _actions(
    context: Context, setting: Setting, rule: Rule, at: Points
) -> list[tuple[Estimate, Any]]:
    """Each of the rule's choices at the observations, with its chances."""
    if isinstance(rule, BayesRule):
        return [
            (context.solve(BayesActions(rule.setting, rule.prior, at)).answer, at.evaluate(ONE))
        ]
    found = []
    for choice in choices_of(context, setting, rule) or ():
        cells = np.stack([at.evaluate(formula) for formula in choice.action], axis=1)
        cells = cells.astype(float if cells.dtype.kind in "fb" else object)
        found.append((Estimate(cells, 0.0, "formula"), at.evaluate(choice.probability)))
    return found


def _differ(first: Estimate, second: Estimate) -> Any:
    if object in (first.value.dtype, second.value.dtype):
        return (first.value != second.value).any(axis=1)
    slack = _AGREEMENT * abs(second.value).max(axis=1, keepdims=True)
    return (~(abs(first.value - second.value) <= slack + 4 * (first.error + second.error))).any(
        axis=1
    )


def _ties(
    context: Context, setting: Setting, prior: Prior, at: Points, taken: Any, best: Any
) -> bool:
    """Whether a plainly different action is as good as the best one."""
    action = taken[0]
    numeric = not isinstance(action, str) and not isinstance(best[0], str)
    apart = not numeric or abs(action - best[0]) > _PLAINLY_APART * (1 + abs(best[0]))
    if setting.action.size or not apart:
        return False
    forced = replace(setting, action=replace(setting.action, axis=Finite((const(action),))))
    try:
        mine, least = (
            context.solve(PosteriorLosses(s, prior, at)).answer[0] for s in (forced, setting)
        )
    except NoAnswer:
        return False
    return bool(mine.value - least.value <= _TIED * abs(least.value))


def _text(action: Any) -> str:
    cells = action.tolist()
    return cell_text(cells[0] if len(cells) == 1 else tuple(cells), _DIGITS_SHOWN, quoted=True)
