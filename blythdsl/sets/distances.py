"""A divergence as a function of the language: of two distributions, or of a set's unknown."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import const
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import Estimate, Floats, as_floats, is_list, wrong_kind
from blythdsl.sets.divergences import Divergence
from blythdsl.sets.supplied import fault
from blythdsl.sets.written import Unknown
from blythdsl.tables.sums import SUM_ERROR
from blythdsl.tables.table import Mixture, Table

_METHOD = "sum over rows"
# Probabilities that are typed to ten digits add up this closely.
_SUM_TOLERANCE = 1e-9


def divergence_function(
    divergence: Divergence,
    *,
    help: str | None = None,
    error: Callable[[Floats, Floats, float], float] | None = None,
    of_measures: Callable[[Context, Any, Any], Estimate] | None = None,
) -> Function:
    """`name(v, p)`, of two tables, lists or maps, or in a set of `self` and a table.

    The help is the docstring of the divergence's `terms`, unless it is given. `error(v, p, e)` is
    a sharper bound than the general one, where each probability has the relative error e.
    `of_measures(context, v, p)` extends the function to families.
    """
    if not isinstance(divergence, Divergence):
        raise TypeError(f"`divergence_function` needs a Divergence, not {divergence!r}")
    run = _Call(divergence, error, of_measures)
    run.__doc__ = help or divergence.terms.__doc__ or "A divergence between two tables."
    return Function(divergence.name, run)


@dataclass(eq=False)
class _Call:
    divergence: Divergence
    error: Callable[[Floats, Floats, float], float] | None
    of_measures: Callable[[Context, Any, Any], Estimate] | None

    def __call__(self, context: Context, /, v: Any, p: Any) -> Any:
        for side in (v, p):
            if isinstance(side, Unknown):
                return side.distance(self.divergence, v, p)
        if self.of_measures and (isinstance(v, Measure) or isinstance(p, Measure)):
            return self.of_measures(context, v, p)
        first, second, relative = _paired_probs(self.divergence.name, v, p)
        terms = self.divergence.row_terms(first, second)
        if (terms == math.inf).any():
            row = int(np.argmax(terms))
            side = "second" if second[row] < first[row] else "first"
            reason = f"outcome {row + 1} has probability 0 under the {side} distribution only"
            return Estimate(math.inf, 0.0, _METHOD, reason)
        total = float(terms.sum())
        error = (self.error or self._general_error)(first, second, relative)
        value = max(total, 0.0) ** self.divergence.power
        if total < -error:
            raise fault(self.divergence.name, f"its `terms` have a negative sum, {total:.6g}")
        return Estimate(value, error, _METHOD)

    def _general_error(self, first: Floats, second: Floats, relative: float) -> float:
        """How far the terms move as the probabilities move apart, and what rounding may hide.

        A term may be a difference of numbers as large as its probabilities.
        """
        divergence = self.divergence
        terms = divergence.row_terms(first, second)
        moves = (
            np.abs(divergence.row_terms(first * (1 + a), second * (1 + b)) - terms)
            for a in (-relative, relative)
            for b in (-relative, relative)
        )
        error = float(np.max([*moves], axis=0).sum() + SUM_ERROR * (np.abs(terms).sum() + 2))
        totals = np.maximum(terms.sum() + np.array([0, -error, error]), 0)
        return float(np.ptp(totals**divergence.power))


def _paired_probs(name: str, v: Any, p: Any) -> tuple[Floats, Floats, float]:
    if isinstance(v, Table) and isinstance(p, Table):
        v.check_paired(p)
    if isinstance(v, dict) != isinstance(p, dict):
        raise ProgramError(
            f"`{name}` cannot pair a map's labels with rows", hint="use `t.share[...]` for a table"
        )
    if isinstance(v, dict):
        labels = {**v, **p}
        v, p = ({label: side.get(label, 0) for label in labels} for side in (v, p))
    (first, first_error), (second, second_error) = (
        probabilities_of(name, v),
        probabilities_of(name, p),
    )
    if len(first) != len(second):
        raise ProgramError(
            f"`{name}` needs the same outcomes on both sides, not {len(first):,} and "
            f"{len(second):,}"
        )
    return first, second, first_error + second_error


def probabilities_of(name: str, value: Any) -> tuple[Floats, float]:
    """Those of a table, list or map given to the function `name`, and their relative error."""
    if isinstance(value, Mixture):
        raise value.unfinished()
    if isinstance(value, Table):
        return value.probs, 2 * value.weight_error + SUM_ERROR
    listed = tuple(value.values()) if isinstance(value, dict) else value
    if not is_list(listed):
        raise wrong_kind(f"an argument of `{name}`", "a table or a list of probabilities", value)
    probs = as_floats(listed, f"the argument of `{name}`")
    total = float(probs.sum())
    if probs.ndim != 1 or (probs < 0).any():
        raise ProgramError(f"`{name}` needs one list of probabilities, none of them negative")
    if not abs(total - 1) <= _SUM_TOLERANCE:
        raise ProgramError(
            f"the probabilities given to `{name}` add up to {const(total)}, not 1",
            hint="`normalize` rescales a list or a map",
        )
    return probs / total, abs(total - 1) + _relative_error(listed, probs) + SUM_ERROR


def _relative_error(listed: Any, probs: Floats) -> float:
    if isinstance(listed, np.ndarray):
        return 0.0
    own = listed.error if isinstance(listed, Estimate) else [getattr(x, "error", 0) for x in listed]
    return 2 * float((np.broadcast_to(own, probs.shape)[probs > 0] / probs[probs > 0]).max())
