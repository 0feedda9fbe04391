"""The one table of backends for decision problems, in the order in which they are asked.

Reductions come first. Each poses a smaller problem, which starts again at the top of the table,
and maps the answer back. Methods solve what is left. docs/backends.md describes every row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from blythdsl.decisions import (
    Admissibility,
    BayesActions,
    IntegratedRisks,
    Judgement,
    LeastFavourable,
    Risks,
    Signals,
)
from blythdsl.objects.context import Backend, Context, Declined, Late, Problem
from blythdsl.objects.integrals import Integrals, Integration
from blythdsl.objects.measures import Independent
from blythdsl.objects.numbers import Estimate
from blythdsl_risks.problems import (
    BayesFormulas,
    BoundedRisk,
    BuiltTaper,
    Gaps,
    Masses,
    Normalisers,
    PosteriorLosses,
)
from blythdsl_risks.rules import BayesRule, Display
from blythdsl_risks.unsupported import Unsupported


class _Solver(Late):
    """It declines by `Unsupported`, which may be raised at any depth."""

    def __call__(self, context: Context, problem: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return super().__call__(context, problem)
        except Unsupported as reason:
            return Declined(reason.diagnostic.message)


def _shared_nodes(context: Context, problem: Risks) -> Estimate | Declined:
    rule = problem.rule
    if not isinstance(rule, BayesRule) or rule.prior.components:
        return Declined("the rule is not the Bayes rule of a table")
    from blythdsl_risks.minimax.shared_nodes import risks

    return risks(context, problem, rule)


def _judge(context: Context, problem: Admissibility) -> Judgement:
    from blythdsl_risks.admissibility.verdicts import judge

    setting, rule = problem.setting, problem.rule
    return context.cached((Judgement, setting, rule), lambda: judge(context, setting, rule))


def _radial_integrals(context: Context, problem: Integration) -> Integrals | Declined:
    if not any(len(part.domains) > 1 for part in problem.components):
        return Declined("spherical symmetry needs several coordinates")
    from blythdsl_risks.reductions.spherical_measures import by_symmetry

    return by_symmetry(context, problem)


def _sample_integrals(context: Context, problem: Integration) -> Integrals | Declined:
    if not (problem.measure and isinstance(problem.measure.underlying, Independent)):
        return Declined("statistics need an iid sample")
    from blythdsl_risks.reductions.sample_measures import by_statistics

    return by_statistics(context, problem)


def _in_order(
    problem: type[Problem[Any]], *rows: tuple[str, str | Callable[[Context, Any], Any]]
) -> list[Backend]:
    """A plugin's backend is asked first if its priority is above 10; or above 0, for a lone row."""
    priority = 10 if len(rows) > 1 else 0
    return [
        Backend(
            name,
            problem,
            solve if callable(solve) else _Solver(f"blythdsl_risks.{solve}"),
            priority,
        )
        for name, solve in rows
    ]


BACKENDS = (
    *_in_order(
        Risks,
        ("sufficiency", "reductions.sufficiency:of_a_rule"),
        ("like parts", "risk.like_parts:risks"),
        ("separation", "reductions.separation:risks"),
        ("cubature", "risk.cubature:risks"),
        ("separate actions", "reductions.separate_actions:of_a_rule"),
        ("posterior mean", "reductions.bowls:risks"),
        ("shared nodes", _shared_nodes),
        ("quadrature", "risk.quadrature:risks"),
        ("interpolated rule", "risk.interpolated:risks"),
        ("symmetry and independence", "risk.multiple_integrals:by_reduction"),
        ("Sobol points", "risk.sobol:by_sampling"),
    ),
    *_in_order(
        BayesActions,
        ("sufficiency", "reductions.sufficiency:given_data"),
        ("spherical symmetry", "bayes.spherical:actions"),
        ("separation", "reductions.separation:given_data"),
        ("separate actions", "reductions.separate_actions:actions"),
        ("level sets", "bayes.level_sets:actions"),
        ("quadrature", "bayes.one_parameter:bayes_actions"),
        ("posterior means", "bayes.formulas:actions"),
        ("marginal posterior", "reductions.nuisance:by_marginal"),
    ),
    *_in_order(
        BayesFormulas,
        ("sufficiency", "reductions.sufficiency:formulas"),
        ("separate actions", "reductions.separate_actions:formulas"),
        ("quadrature", "risk.interpolated:exact_choices"),
        ("posterior means", "bayes.formulas:as_formulas"),
    ),
    *_in_order(
        PosteriorLosses,
        ("sufficiency", "reductions.sufficiency:given_data"),
        ("spherical symmetry", "bayes.spherical:posterior_losses"),
        ("separation", "reductions.separation:given_data"),
        ("marginal posterior", "reductions.nuisance:by_marginal"),
        ("quadrature", "bayes.one_parameter:posterior_losses"),
        ("posterior means", "bayes.formulas:posterior_losses"),
    ),
    *_in_order(
        Normalisers,
        ("spherical symmetry", "bayes.spherical:normalisers"),
        ("separation", "reductions.separation:given_data"),
        ("quadrature", "bayes.one_parameter:normalisers"),
        ("posterior means", "bayes.formulas:normalisers"),
    ),
    *_in_order(
        Masses,
        ("spherical symmetry", "bayes.spherical:masses"),
        ("quadrature", "risk.masses:by_quadrature"),
        ("independence", "risk.masses:by_independence"),
    ),
    *_in_order(
        IntegratedRisks,
        ("sufficiency", "reductions.sufficiency:of_a_rule"),
        ("separation", "reductions.separation:integrated"),
        ("separate actions", "reductions.separate_actions:of_a_rule"),
        ("shared kinks", "reductions.shared_kinks:integrated_risks"),
        ("gamma shares", "risk.gamma_poisson:integrated_risks"),
        ("posterior loss", "risk.over_data:integrated_risks"),
        ("finite outcomes", "risk.finite_outcomes:integrated_risks"),
        ("closed posteriors", "risk.closed_posteriors:integrated_risks"),
        ("risk function", "risk.over_parameters:integrated_risks"),
    ),
    *_in_order(
        Gaps,
        ("sufficiency", "reductions.sufficiency:of_a_rule"),
        ("spherical symmetry", "bayes.spherical:gaps"),
        ("separation", "reductions.separation:integrated"),
        ("posterior regret", "risk.over_data:gaps"),
        ("difference of risks", "risk.finite_outcomes:gaps"),
    ),
    *_in_order(Admissibility, ("theorems", _judge)),
    *_in_order(BuiltTaper, ("built taper", "admissibility.taper:built_taper")),
    *_in_order(
        LeastFavourable,
        ("sufficiency", "reductions.sufficiency:least_favourable"),
        ("chart", "reductions.charts:least_favourable"),
        ("free atoms", "minimax.least_favourable:solve"),
    ),
    *_in_order(
        BoundedRisk,
        ("sufficiency", "reductions.sufficiency:least_favourable"),
        ("multipliers", "minimax.least_favourable:under_a_bound"),
    ),
    *_in_order(Signals, ("signals", "risk.signals:signals")),
    *_in_order(Display, ("likely observations", "display:portrait")),
)
MEASURE_BACKENDS = (
    Backend("spherical symmetry", Integration, _radial_integrals, 5, nested=False),
    Backend("sample statistics", Integration, _sample_integrals, 4, nested=False),
)
