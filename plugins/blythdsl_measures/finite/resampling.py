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
from blythdsl.objects.numbers import as_items, as_kind, as_text, as_whole, is_list
from blythdsl.tables import Codes, Table
from blythdsl_measures.finite.sources import as_flag, column_of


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
    draws the same rows from the same sample, and independently from different samples.
    """
    source = as_kind(table, Table, "the first argument of `resample`")
    random = _generator(context, source, as_whole(seed, "`seed`", least=0))
    keyed, strata = _keys(context, source, strata, "strata")
    keyed, cluster = _keys(context, keyed, cluster, "cluster")
    stratum = keyed.grouping(*strata).codes if strata else np.zeros(source.rows, np.uint8)
    unit = keyed.grouping(*strata, *cluster).codes if cluster else np.arange(source.rows)
    unit_stratum = np.zeros(int(unit.max(initial=0)) + bool(source.rows), np.intp)
    unit_stratum[unit] = stratum
    sizes = np.bincount(unit_stratum)
    rescaled = bool(strata or cluster) if rescale is None else as_flag(rescale, "rescale")
    if rescaled and (sizes == 1).any():
        _report_lone_units(context, source, np.flatnonzero(sizes[stratum] == 1), rescale is True)
    draws = np.maximum(sizes - rescaled, 1)
    starts = np.cumsum(sizes) - sizes
    places = np.repeat(starts, draws) + random.integers(np.repeat(sizes, draws))
    rows = _rows_of(unit, np.argsort(unit_stratum, kind="stable")[places])
    sample = source.taken(rows)
    if not rescaled:
        return sample
    return sample.reweighted(sample.weights * (sizes / draws)[stratum[rows]], sample.weight_error)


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
        columns = {**table.bracket_variables(), name: column_of(option, given)}
        return table.with_columns(columns), [var(name)]
    names = [as_text(name, f"`{option}`") for name in flattened(given)]
    return table, [var(table.column_meant(context, name)) for name in names]


def _rows_of(unit: Codes, drawn: Codes) -> Codes:
    """Each row, in order, as many times as its unit was drawn."""
    times = np.bincount(drawn, minlength=len(unit))
    return np.repeat(np.arange(len(unit)), times[unit])
