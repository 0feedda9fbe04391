"""Models, losses and rules, and the problems that are posed about them."""

from blythdsl.decisions.declarations import Loss, Model, Rule, Weights, Written, WrittenRule
from blythdsl.decisions.minimax import LeastFavourable, PriorSet, Strategies
from blythdsl.decisions.priors import prior_of, variable_of, with_hyperparameters
from blythdsl.decisions.problems import (
    Admissibility,
    BayesActions,
    IntegratedRisks,
    Judgement,
    Quantities,
    Risks,
)
from blythdsl.decisions.settings import Choice, Prior, Setting, Weighting
from blythdsl.decisions.signals import Signal, Signals

__all__ = [
    "Admissibility",
    "BayesActions",
    "Choice",
    "IntegratedRisks",
    "Judgement",
    "LeastFavourable",
    "Loss",
    "Model",
    "Prior",
    "PriorSet",
    "Quantities",
    "Risks",
    "Rule",
    "Setting",
    "Signal",
    "Signals",
    "Strategies",
    "Weighting",
    "Weights",
    "Written",
    "WrittenRule",
    "prior_of",
    "variable_of",
    "with_hyperparameters",
]
