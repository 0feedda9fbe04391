"""How a column of text writes its numbers: the decimal mark, grouped digits and signs."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from blythdsl.tables.io.options import Options
from blythdsl.tables.io.units import without_units

_SPACES = " \u00a0\u202f\u2009"
_OTHER_GROUPERS = {" ": _SPACES, "'": "'\u2019"}
_WIDE = {chr(0xFEE0 + ord(each)): each for each in "0123456789.,+-"} | {"\u2212": "-"}
_NUMERAL = rf"^[-+]?[0-9.,][0-9.,'\u2019{_SPACES}]*(?:[eE][-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Style:
    """`in_doubt` is for a column such as 1.234 and 5, whose points might mark thousands."""

    decimal: str = "."
    thousands: str = ""
    in_doubt: bool = False


def _grouped(marks: str, decimal: str) -> str:
    """Whole groups of three, or of two as in India: "1,5" must stay a fault."""
    mark = f"[{marks}]"
    groups = rf"(?:(?:{mark}[0-9]{{3}})*|(?:,[0-9]{{2}})+){mark}[0-9]{{3}}"
    return rf"^[-+]?[1-9][0-9]{{0,2}}{groups}(?:[{decimal}][0-9]*)?(?:e-2)?$"


def _all_fit(numerals: pl.Series, style: Style) -> bool:
    plain = rf"^[-+]?[0-9]*[{style.decimal}]?[0-9]*(?:[eE][-+]?[0-9]+)?$"
    either = f"{plain}|{_grouped(style.thousands, style.decimal)}"
    return numerals.str.contains(either).all()


def bare(cells: pl.Series, options: Options) -> pl.Series:
    """Trimmed cells without their units, and with plain digits and signs."""
    cells = without_units(cells, options)
    if (cells.str.len_bytes() != cells.str.len_chars()).any():
        cells = cells.str.replace_many(_WIDE)
    if options.unit:
        cells = cells.str.replace(r"^([-+])\s+", "${1}")
    if options.percent:
        cells = cells.str.replace(r"([0-9])\s?%$", "${1}e-2")
    # A ledger's 12.50- is negative; 5- may be a grade.
    if cells.str.ends_with("-").any():
        cells = cells.str.replace(r"^([0-9.,]*[.,][0-9]{2})-$", "-${1}")
    if cells.str.starts_with("(").any() and _brackets_negate(cells):
        cells = cells.str.replace(r"^\( ?([0-9][0-9.,]*) ?\)$", "-${1}")
    return cells


def _brackets_negate(cells: pl.Series) -> bool:
    """Whether they are an accountant's: around amounts, among numbers that have no minus sign.

    (1) may be a footnote, (5.3) an unreliable figure and (0.123) a standard error.
    """
    amount = r"^\( ?(?:[1-9][0-9]{2,}|[1-9][0-9]*(?:,[0-9]{3})+|[0-9.,]+[.,][0-9]{2}) ?\)$"
    return (
        cells.str.contains(amount).any()
        and cells.str.contains("^[0-9]").any()
        and not cells.str.contains("^-[0-9.]").any()
    )


def may_mark_thousands(options: Options) -> bool:
    """Whether points often do so in a file of this kind, and nothing says that they do not."""
    is_common = options.separator == ";" or options.usual_decimal == ","
    return is_common and not options.decimal and options.usual_decimal != "."


def points_in_doubt(cells: pl.Series, options: Options) -> bool:
    """Whether each point in a column could mark thousands."""
    if not may_mark_thousands(options):
        return False
    numerals = cells.filter(cells.str.contains(_NUMERAL))
    return (
        numerals.str.contains(".", literal=True).any()
        and numerals.str.contains(r"^[-+]?(?:[0-9]{1,3}|[1-9][0-9]{0,2}\.[0-9]{3})$").all()
    )


def style_of(cells: pl.Series, options: Options) -> Style:
    """The style that the options state, or else the only one that all the numerals fit."""
    if options.thousands:
        marks = _OTHER_GROUPERS.get(options.thousands, options.thousands)
        return Style(options.decimal or ".", marks)
    if points_in_doubt(cells, options):
        return Style(in_doubt=True)
    numerals = cells.filter(cells.str.contains(_NUMERAL))
    others = "".join(_OTHER_GROUPERS.values())
    point, comma = Style(".", "," + others), Style(",", "." + others)
    if options.decimal:
        stated = point if options.decimal == "." else comma
        return stated if _shows_groups(numerals, stated) else Style(stated.decimal, others)
    fitting = [style for style in (point, comma) if _all_fit(numerals, style)]
    if fitting == [comma] and options.separator not in (",", None):
        return comma if _shows_groups(numerals, comma) else Style(",", others)
    if fitting == [point] and (options.separator == "," or _shows_groups(numerals, point)):
        return point
    if len(fitting) == 2 and numerals.str.contains(",", literal=True).any():
        if options.separator == "," and _shows_thousands(numerals):
            return point
        if options.separator not in (",", None) and options.usual_decimal == ",":
            return comma
    return Style(".", others)


def _shows_groups(numerals: pl.Series, style: Style) -> bool:
    """Whether a cell has two marks, as 1.234,5 has, or no cell has three decimals.

    Among 0,125 and 2,375, a cell 1.250 may be a slip of the decimal mark.
    """
    has_two = numerals.str.contains(rf"[{style.thousands[0]}][0-9]+[.,]").any()
    return has_two or not numerals.str.contains(rf"[{style.decimal}][0-9]{{3}}").any()


def _shows_thousands(numerals: pl.Series) -> bool:
    """15,000 is not two answers; and a column that padded its decimals would not also have 800."""
    return (
        numerals.str.contains(",0[0-9]0$").any()
        and not numerals.str.contains(",", literal=True).all()
    )


def plain(cells: pl.Series, style: Style) -> pl.Series:
    """Bare cells, with their numbers as a program would write them."""
    cell = pl.first()
    if style.thousands:
        is_grouped = cell.str.contains(_grouped(style.thousands, style.decimal))
        ungrouped = cell.str.replace_many(list(style.thousands), [""] * len(style.thousands))
        cell = pl.when(is_grouped).then(ungrouped).otherwise(cell)
    if style.decimal == ",":
        cell = cell.str.replace_many([",", "."], [".", ","])
    return cells.to_frame().select(cell).to_series()
