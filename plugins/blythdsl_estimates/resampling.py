"""The bootstrap: of rows, or of clusters within strata.

The rescaled form is that of Rao and Wu (1988) with n - 1 draws from a stratum's n units. It makes
the replicates' variance of a total equal to the usual unbiased estimate, which n draws leave too
small by the factor (n - 1) / n.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from blythdsl.errors import ProgramError
from blythdsl.formula import Formula, var
from blythdsl.objects.context import Context
from blythdsl.objects.functions import flattened
from blythdsl.objects.numbers import Floats, as_flag, as_items, is_list
from blythdsl.sets import Reweighting
from blythdsl.tables import Codes, Listing, Table
from blythdsl_estimates.stages import Stage


def resampled(
    context: Context, table: Table, seed: int, strata: Any, cluster: Any, rescale: Any
) -> Table:
    sample = table
    while isinstance(sample, Reweighting):
        sample = sample.base
    if sample.was_projected:
        raise ProgramError(
            "these weights came from a projection, which each replicate must repeat",
            hint="resample the projection itself, and go on from that: `resample(fit, "
            "...).where[...]`",
        )
    times, factors = _drawn(context, sample, seed, strata, cluster, rescale)
    if sample is not table:
        return _projected_again(
            context, table, times.astype(float) * (1 if factors is None else factors)
        )
    rows = np.repeat(np.arange(sample.rows), times)
    drawn = sample.taken(rows)
    return (
        drawn
        if factors is None
        else drawn.reweighted(drawn.weights * factors[rows], drawn.weight_error)
    )


def _projected_again(context: Context, table: Table, copies: Floats) -> Table:
    """The rows stay in their places, so that a set's lists by row still fit them."""
    if isinstance(table, Reweighting):
        return table.again(context, _projected_again(context, table.base, copies))
    return table.replicated(copies)


def _drawn(
    context: Context, table: Table, seed: int, strata: Any, cluster: Any, rescale: Any
) -> tuple[Codes, Floats | None]:
    """How often each row is drawn, and the factor for its weight."""
    random = _generator(context, table, seed)
    keyed, strata = _keys(context, table, strata, "strata")
    keyed, cluster = _keys(context, keyed, cluster, "cluster")
    stratum = keyed.grouping(*strata).codes if strata else np.zeros(table.rows, np.uint8)
    unit = keyed.grouping(*strata, *cluster).codes if cluster else np.arange(table.rows)
    stage = Stage.of(unit, stratum)
    sizes = stage.sizes
    rescaled = bool(strata or cluster) if rescale is None else as_flag(rescale, "rescale")
    if rescaled and (sizes == 1).any():
        _report_lone_units(context, table, np.flatnonzero(sizes[stratum] == 1), rescale is True)
    draws = np.maximum(sizes - rescaled, 1)
    return stage.times_drawn(random, draws)[unit], (sizes / draws)[stratum] if rescaled else None


def _generator(context: Context, table: Table, seed: int) -> np.random.Generator:
    """Each sample has a stream of its own for each seed."""
    key = table.sample_key()
    first: dict[tuple[int, int], str] = context.cached("first sample by seed and length", dict)
    if first.setdefault((seed, table.rows), key) != key:
        context.note(
            f"two different samples of {table.rows:,} rows share a seed, and are resampled "
            "independently; if their rows are pairs, put them in one table and resample that"
        )
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(key, 16),)))


def _report_lone_units(context: Context, table: Table, rows: Codes, asked: bool) -> None:
    if asked:
        raise ProgramError(
            f"`rescale = true` needs two units in each stratum, but that of "
            f"{table.name_rows(rows)} has one",
            hint="merge it with a similar stratum, using `.with[...]`, or leave out `rescale` to "
            "keep the unit in every replicate",
        )
    context.note(
        f"a stratum with one unit is kept whole in every replicate, and adds no variance: "
        f"{table.name_rows(rows)}"
    )


def _keys(context: Context, table: Table, given: Any, option: str) -> tuple[Table, list[Formula]]:
    """The columns that an option names. A list with a value for each row is added as one."""
    listed = is_list(given) and len(as_items(given, option)) == table.rows > 0
    if listed and not all(item in table.columns for item in flattened(given)):
        name = f"{option} ="
        columns = {**table.bracket_variables(), name: Listing.column(option, given)}
        return table.with_columns(columns), [var(name)]
    return table, table.columns_named(context, given, option)
