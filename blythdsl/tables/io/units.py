"""The units in a column's cells: removing them, and telling whether they are all one."""

from __future__ import annotations

import re

import polars as pl

from blythdsl.tables.io.options import Options

# Brackets, stars and the like may be listed too, but they measure nothing.
_MEASURES = r"[\pL\p{Sc}%‰°]"
# Beside 70 kg a bare 80 is in kilograms, but beside 1.2M a bare 950000 is not in millions.
_MULTIPLES = r"^(?:[kKMB]|MM|(?i:bn|mn|thousand|[mb]illion))$"


def _names(options: Options) -> list[str]:
    """The longest first, so that "kg" is not taken for "g"."""
    return sorted((name for names in options.unit for name in names if name), key=len, reverse=True)


def without_units(cells: pl.Series, options: Options) -> pl.Series:
    """A cell stays whole if its unit may be part of the number, as in 1h30, 12€50 or Rs.500."""
    if not (names := _names(options)):
        return cells
    units = "|".join(map(pl.escape_regex, names))
    bare = cells.str.replace_all(units, "").str.strip_chars()
    is_whole = bare.str.starts_with(".") & cells.str.contains(r"^\pL+\.[0-9]")
    if inner := "|".join(pl.escape_regex(name) for name in names if name not in (",", " ")):
        is_whole |= cells.str.contains(rf"[0-9]\s*(?:{inner})+\s*[0-9]")
    # In accounts a dash stands for no cents, or beside a currency sign for 0.
    amounts = bare.str.replace(r"([0-9])[.,][-\u2013]$", "${1}")
    amounts = amounts.set((bare == "-") & cells.str.contains(r"\p{Sc}"), "0")
    return cells.zip_with(is_whole, amounts.zip_with(bare != cells, bare))


def _spelling(name: str) -> str:
    """A plural or a last point changes no unit, and only the case of an m does: mW and MW."""
    return re.sub(r"^([^\W\d]{2,}?)s?\.?$", r"\1", name).replace("M", "mega", 1).casefold()


def unlike_units(cells: pl.Series, options: Options) -> pl.Series | None:
    """Each cell's units, if they differ in more than name."""
    if not (names := _names(options)):
        return None
    meant = {name: _spelling(max(own, key=len)) for own in options.unit for name in own}
    unit = pl.element()
    found = cells.str.extract_all("|".join(map(pl.escape_regex, names)))
    found = found.list.eval(unit.filter(unit.str.contains(_MEASURES)))
    keys = found.list.eval(unit.replace(meant)).list.unique().list.sort().list.join(" ")
    is_bare = (keys == "") & cells.str.contains("[1-9]")
    if is_bare.any() and found.explode().str.contains(_MULTIPLES).any():
        keys = keys.set(is_bare, meant.get("", "no unit"))
    return keys if keys.filter(keys != "").n_unique() > 1 else None
