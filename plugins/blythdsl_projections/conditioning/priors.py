"""Priors on the simplex, as densities that need not total 1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.analysis import Algebra
from blythdsl.errors import ProgramError
from blythdsl.formula import (
    ONE,
    ZERO,
    Formula,
    add,
    evaluate_formula,
    is_nonnegative,
    log,
    log_of,
    substitute,
)
from blythdsl.objects import Value
from blythdsl.objects.context import Context
from blythdsl.objects.domains import coordinates, simplex
from blythdsl.objects.families import VectorLaw
from blythdsl.objects.numbers import Floats, as_floats, as_formula, describe


@dataclass(frozen=True, eq=False)
class Prior:
    """A Dirichlet density, times a formula in the probabilities if there is one."""

    alpha: Floats
    name: str
    factor: Formula | None = None

    def log_factor(self, probs: Floats) -> Any:
        """Along the last axis."""
        if self.factor is None:
            return np.zeros(probs.shape[:-1])
        names = [each.value for each in coordinates("p", len(self.alpha))]
        values = dict(zip(names, np.moveaxis(probs, -1, 0), strict=True))
        logs = np.broadcast_to(evaluate_formula(log_of(self.factor), values), probs.shape[:-1])
        faults = np.isnan(logs) | (logs == np.inf)
        if not is_nonnegative(self.factor):
            # On the edge of the truth's set, rounding may carry a density just below 0.
            plain = evaluate_formula(self.factor, values).astype(float)
            faults = (
                faults | np.isnan(plain) | (plain < -1e-9 * max(1, np.abs(plain).max(initial=0)))
            )
            logs = np.where(plain < 0, -np.inf, logs)
        if faults.any():
            at = ", ".join(f"{each:.4g}" for each in probs[faults][0])
            raise ProgramError(
                f"the prior must be finite and not negative on the truth's set, "
                f"but is not at [{at}]"
            )
        return logs

    def log_density(self, probs: Floats) -> Any:
        if (self.alpha == 1).all():
            return self.log_factor(probs)
        return np.log(probs) @ (self.alpha - 1) + self.log_factor(probs)


def _dirichlet_parameters(law: VectorLaw) -> tuple[Formula, ...] | None:
    """A law on the simplex is Dirichlet if its log-density is linear in the logs of the chances."""
    logs = [log(x) for x in law.coordinates]
    if law.support != simplex(len(logs)):
        return None
    algebra = Algebra(dict.fromkeys((x.value for x in law.coordinates), (0.0, 1.0)))
    terms = algebra.terms(law.log_density(law.coordinates), add(*logs).variables)
    return tuple(terms.get(x, ZERO) + 1 for x in logs) if terms.keys() <= {ONE, *logs} else None


def prior_of(context: Context, given: Any, size: int) -> Prior:
    if given is None:
        return Prior(np.ones(size), "uniform")
    if isinstance(given, VectorLaw) and (exponents := _dirichlet_parameters(given)):
        alpha = as_floats(exponents, "a Dirichlet's parameters")
        if len(alpha) != size:
            raise ProgramError(
                f"the Dirichlet prior has {len(alpha)} parameters, for {size} outcomes"
            )
        return Prior(alpha, given.family.name)
    if not (isinstance(given, Value) and given.kind == "function"):
        raise ProgramError(
            f"`prior` must be a Dirichlet or a function of the probabilities, "
            f"not {describe(given)}",
            hint="write `prior = Dirichlet([2, 1, 1])`, or `let f(p) = p[1]^2` and `prior = f`",
        )
    probs = coordinates("p", size)
    factor = as_formula(context.call(given, probs), "the prior's value")
    # Near a corner 1 - p has no digits left, but the sum of the others has.
    rests = {1 - p: add(*(q for q in probs if q is not p)) for p in probs if size <= 3}
    return Prior(np.ones(size), "written", substitute(factor, rests))
