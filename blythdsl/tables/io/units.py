"""The units in a column's cells: removing them, converting them, and doubting a mixture."""

from __future__ import annotations

import polars as pl

from blythdsl.tables.io.options import Options

# Brackets, stars and the like may be listed too, but they measure nothing.
_MEASURES = r"[\pL\p{Sc}%‰°]"


def _any_of(options: Options) -> str:
    """The longest first, so that "kg" is not taken for "g"."""
    return "|".join(map(pl.escape_regex, sorted(filter(None, options.unit), key=len, reverse=True)))


def without_units(cells: pl.Series, options: Options) -> pl.Series:
    return cells.str.replace_all(_any_of(options), "").str.strip_chars() if options.unit else cells


def converted(plain: pl.Series, cells: pl.Series, options: Options) -> pl.Series:
    """The `plain` numbers, each times the sizes of the units in its cell."""
    if not options.unit_sizes:
        return plain
    size = pl.element().replace_strict(options.unit, options.unit_sizes, return_dtype=pl.Float64)
    sizes = cells.str.extract_all(_any_of(options)).list.eval(size.product()).list.first()
    products = (plain.cast(pl.Float64, strict=False) * sizes).round_sig_figs(15)
    return plain.zip_with(products.is_null() | (sizes == 1), products.cast(pl.String))


def unlike_units(cells: pl.Series, options: Options) -> pl.Series | None:
    """Each cell's units, if they differ in more than spelling and no sizes convert them."""
    if len(options.unit) < 2 or options.unit_sizes:
        return None
    unit = pl.element()
    found = cells.str.extract_all(_any_of(options))
    measures = found.list.eval(unit.filter(unit.str.contains(_MEASURES)))
    # A plural or a last point changes no unit, and only the case of an m does: mW and MW.
    stem = unit.str.replace(r"^(\pL{2,}?)s?\.?$", "${1}").str.replace("^M", "mega")
    keys = measures.list.eval(stem.str.to_lowercase()).list.sort().list.join(" ")
    return measures.list.join(" ") if keys.filter(keys != "").n_unique() > 1 else None
