"""The functions and functionals of the language. Each imports its work when it is first called."""

from __future__ import annotations

from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.objects import Expression
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function, Functional
from blythdsl.objects.numbers import as_float, as_kind, as_text, as_whole
from blythdsl.tables import Table
from blythdsl_estimates.models.functionals import MODELS
from blythdsl_estimates.tables.attempts import attempt
from blythdsl_estimates.tables.groups import by

_METHODS = ("linear", "jackknife", "bootstrap")


def design(
    context: Context,
    /,
    table: Any,
    *,
    strata: Any = (),
    cluster: Any = (),
    fpc: Any = (),
    replicates: Any = None,
    scale: Any = None,
) -> Table:
    """Say that a table's rows are a sample, and how it was drawn, so that `estimate` can use it.

    With no options the rows are independent draws. `strata` and `cluster` name columns, and `fpc`
    gives the number of units in the population; lists give the stages. Or `replicates = "rep*"`
    names columns of replicate weights, and the variance is `scale` times their sum of squares.
    """
    from blythdsl_estimates.designs import designed

    rows = as_kind(table, Table, "the first argument of `design`")
    return designed(context, rows, strata, cluster, fpc, replicates, scale)


def reported(context: Context, /, value: Any, *, se: Any) -> Any:
    """A published figure with its standard error, independent of all else; or a list or a map.

    It is its value, anywhere in an expression or a target. `estimate` adds its variance.
    """
    from blythdsl_estimates.sources import Figures

    Figures.of(value, se)
    return value


def estimate(
    context: Context,
    /,
    e: Expression,
    *,
    level: Any = 0.95,
    method: Any = None,
    replicates: Any = None,
    seed: Any = None,
) -> Any:
    """Any expression in samples, with its sampling error: `estimate(fit.E[y])`.

    Gives `.value`, `.se`, `.lower`, `.upper` and `.df`, each a list or a map if the value is one;
    `.cov`; and `.deff` for a mean or a chance. `method` is "linear", "jackknife" or "bootstrap",
    with 500 `replicates` from `seed`. A design with replicate weights uses those.
    """
    from blythdsl_estimates.estimation import Options, estimated

    confidence = as_float(level, "`level`")
    if not 0 < confidence < 1:
        hint = f"for {confidence:g}%, write {confidence / 100:g}" if 1 < confidence < 100 else None
        raise ProgramError(f"`level` must be between 0 and 1, not {confidence:g}", hint=hint)
    if method is not None and as_text(method, "`method`") not in _METHODS:
        raise ProgramError('`method` must be "linear", "jackknife" or "bootstrap"')
    if method != "bootstrap" and not (replicates is None and seed is None):
        raise ProgramError('`replicates` and `seed` go with `method = "bootstrap"`')
    count = as_whole(500 if replicates is None else replicates, "`replicates`", least=2)
    options = Options(confidence, method, count, as_whole(seed or 0, "`seed`", least=0))
    return estimated(context, e, options)


def resample(
    context: Context,
    /,
    table: Any,
    *,
    seed: Any,
    strata: Any = (),
    cluster: Any = (),
    rescale: Any = None,
) -> Table:
    """A bootstrap sample: rows drawn with replacement, with their weights.

    `strata = "region"` draws within each stratum, and `cluster = "school"` draws whole clusters;
    each takes names of columns, or a value per row. With either, a stratum of n units gives n - 1,
    weighted up by n / (n - 1): the Rao-Wu bootstrap, which `rescale` turns on or off. One `seed`
    draws the same rows from the same sample, and independently from different samples. For a
    projection, its base is resampled and projected again.
    """
    from blythdsl_estimates.resampling import resampled

    rows = as_kind(table, Table, "the first argument of `resample`")
    return resampled(context, rows, as_whole(seed, "`seed`", least=0), strata, cluster, rescale)


def join(context: Context, /, a: Any, b: Any, *, on: Any, unmatched: Any = None) -> Table:
    """The rows of `a`, in order, with their weights and design, and the columns of `b`.

    `on` names the key, in one column or several. A key that `b` repeats is an error. So is one that
    it lacks, unless `unmatched` is "drop" or "missing". A column in both must agree.
    """
    from blythdsl_estimates.tables.joins import joined

    tables = (as_kind(each, Table, "each of the first two arguments of `join`") for each in (a, b))
    return joined(context, *tables, on=on, unmatched=unmatched)[0]


def balance(context: Context, /, fit: Any, target: Any, names: Any) -> Table:
    """How near a projection's columns are to a target table's, before and after.

    A table of `variable`, and of `smd`, `variance_ratio` and `ks`, each `_before` and `_after`.
    `smd` is the target's mean less the fit's, over the target's sd. `plot` gives a Love plot.
    """
    from blythdsl_estimates.tables.balance import balance_table

    return balance_table(context, fit, as_kind(target, Table, "the target of `balance`"), names)


FUNCTIONS = (
    Function("design", design, samples=True),
    Function("estimate", estimate, unevaluated=("e",), carries_errors=True),
    Function("reported", reported, samples=True, carries_errors=True),
    Function("attempt", attempt, unevaluated=("e",), carries_errors=True),
    *(Function(run.__name__, run) for run in (resample, join, balance)),
)
FUNCTIONALS = (Functional("by", Table, by), *MODELS)
