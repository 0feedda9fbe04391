"""Cells that are probably mistakes, and the option of `read` that would settle each."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blythdsl.formula.labels import number_in
from blythdsl.tables.codes import Coded, Doubt, joined, merged, unit_in
from blythdsl.tables.io.options import Options
from blythdsl.tables.spelling import spelling_key

# A text cell among numbers is a mistake if it is this rare; "5+" beside 1 to 4 is a category.
_RARE = 0.02
_CATEGORY = re.compile(
    r"[<>≤≥]|\d\s*\+|\d\s*(-|–|to)\s*\d|\d\s+or\s|^(others?|more|rest)\b", re.IGNORECASE
)
# A mark for no value, or a spreadsheet's error such as #DIV/0!
_NO_VALUE = re.compile(r"[\W_]+|#[A-Z/0]+[!?]")
_SHEET_ERRORS = frozenset(
    ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!")
)
_SHEET_ERROR = Doubt(
    "a spreadsheet's error",
    "mend the formula that gave it, or list it in `read`'s option `missing` if it means no value",
)
_NUMERAL = re.compile(r"\0\s*+[-+]?+[\d.]++(?:[eE][-+]?\d+)?\s*\0")
_AMONG_NUMBERS = "but its other cells are numbers"
_SIGN = r"[-+\u2212]?"
_STYLES = (
    (r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?", "thousands", 'thousands = ","'),
    (r"\d*,\d+([eE][-+]?\d+)?", "a decimal comma", 'decimal = ","'),
    (r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?", "thousands", 'thousands = ".", decimal = ","'),
    (r"[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?", "thousands", 'thousands = " "'),
    (r"[1-9]\d{0,2}(['’]\d{3})+(\.\d+)?", "thousands", 'thousands = "\'"'),
    (r"[\d.,]*\d\s?%", "a percent sign", "percent = true"),
    (r"\d*\.\d+", "a decimal point", 'decimal = "."'),
)
_CURRENCY = re.compile(rf"{_SIGN}(?:([$€£¥₹])\s?-?[\d.,\s]*\d|[\d.,\s]*\d\s?([$€£¥₹]))")


def has_numerals(coded: Coded) -> bool:
    return _NUMERAL.search(joined(coded.levels)) is not None


def number_doubts(
    coded: Coded, plain: Sequence[str | None], bare: Sequence[str], options: Options
) -> Coded:
    """If the column is one of numbers, doubt each cell that is not read as a number.

    `plain` has each level as a program would write it, if it is a number; `bare` has it
    without its units.
    """
    numbers = [number_in(level) for level in plain]
    is_number = ~np.isnan(numbers)
    others = [code for code, level in enumerate(coded.levels) if level and not is_number[code]]
    styled = {code: doubt for code in others if (doubt := _style_doubt(bare[code] or "-"))}
    if (strays := _strays(coded, [*np.flatnonzero(is_number), *styled])) is None:
        return coded
    styled |= {code: _text_doubt(coded.levels[code]) for code in strays}
    listed = options.missing_numbers
    # 2.00 is 2 in a column of whole numbers; beside 2.5 it may be a code that differs from 2.0.
    are_whole = not any(number % 1 > 0 for number in numbers)
    levels = list(coded.levels)
    for code in np.flatnonzero(is_number).tolist():
        written = re.sub(r"\.0*$" if are_whole else r"\.0$", "", plain[code] or "")
        levels[code] = None if numbers[code] in listed else written
    kept = merged(coded.codes, levels)
    doubted = {levels[code]: doubt for code, doubt in styled.items()}
    doubts = {code: doubted[level] for code, level in enumerate(kept.levels) if level in doubted}
    return Coded(kept.codes, kept.levels, doubts)


def could_be_a_value(cell: str) -> bool:
    """Whether text among numbers is a mark for no value, or a class such as "5+"."""
    return bool(_NO_VALUE.fullmatch(cell) or _CATEGORY.match(cell) or cell[:1].isdigit())


def _strays(coded: Coded, numerals: Any) -> list[int] | None:
    """The text levels that are no categories beside the numerals; None if text prevails."""
    others = np.delete(np.arange(len(coded.levels)), numerals).tolist()
    text, counts = [code for code in others if coded.levels[code]], coded.counts()
    numeric, textual = counts[numerals].sum(), counts[text].sum()
    if numeric <= textual:
        return None
    if textual <= _RARE * numeric:
        return text
    # Labels come in groups of rows, as "3a" and "3b" do. Slips are few, and each is different.
    are_slips = textual == 1 or (textual == len(text) and 8 * textual <= numeric)
    return [
        code
        for code in text
        if _NO_VALUE.fullmatch(level := coded.levels[code])
        or (are_slips and not _CATEGORY.search(level))
    ]


def with_strays_doubted(coded: Coded, remedy: str) -> Coded:
    """For a typed column, which one text cell has turned from numbers into text."""
    strays = _strays(coded, ~np.isnan(coded.numbers())) if has_numerals(coded) else None
    doubt = Doubt(_AMONG_NUMBERS, f"mend the cell, or {remedy} if the column holds categories")
    return replace(coded, doubts={**coded.doubts, **dict.fromkeys(strays or (), doubt)})


def error_doubts(coded: Coded) -> dict[int, Doubt]:
    found = _SHEET_ERRORS.intersection(coded.levels)
    return {coded.levels.index(level): _SHEET_ERROR for level in found}


def point_doubts(coded: Coded) -> dict[int, Doubt]:
    doubt = Doubt(
        "where the point could mark decimals or thousands",
        'say which: give `read` either `decimal = "."` or `thousands = ".", decimal = ","`',
        is_lost_in_saving=True,
    )
    return {code: doubt for code, level in enumerate(coded.levels) if level and "." in level}


def percent_doubts(coded: Coded) -> dict[int, Doubt]:
    """Beside 12%, which is now 12e-2, the cell 0.15 is a share, but 15 has lost its sign."""
    doubt = Doubt(
        "which has no percent sign, though most cells do",
        'add the sign, or give `read` the option `unit = "%"` to take each number as it is written',
    )
    return {
        code: doubt
        for code, level in enumerate(coded.levels)
        if abs(number_in(level)) > 1 and not level.endswith("e-2")
    }


def unit_doubts(coded: Coded, units: Sequence[str | None]) -> dict[int, Doubt]:
    """Each level that has another unit than the commonest."""
    rows: Counter[str] = Counter()
    for unit, count in zip(units, coded.counts().tolist(), strict=False):
        rows.update({unit: count} if unit else {})
    usual = max(rows, key=rows.__getitem__)
    doubt = Doubt(
        f'whose unit is not that of "{coded.levels[units.index(usual)]}"',
        "units are not converted, so write the column in one; if these are two names of one unit, "
        'put them in a list of their own, as in `unit = [["years", "yrs"]]`, with "" for no name',
    )
    return {code: doubt for code, unit in enumerate(units) if unit and unit != usual}


def _style_doubt(cell: str) -> Doubt | None:
    if not cell[-1].isdigit() and cell[-1] not in "%$€£¥₹":
        return None
    if re.fullmatch(rf"{_SIGN}[1-9]\d{{0,2}},\d{{3}}", cell):
        return Doubt(
            "where the comma could mark decimals or thousands",
            'say which: give `read` either `decimal = ","` or `thousands = ","`',
        )
    if found := _CURRENCY.fullmatch(cell):
        option = f'unit = "{found[1] or found[2]}"'
        return Doubt("a number with a currency sign", f"give `read` the option `{option}`")
    for pattern, feature, option in _STYLES:
        if re.fullmatch(_SIGN + pattern, cell):
            feature = "a thousands separator" if feature == "thousands" else feature
            other = ', or `labels = "{column}"` if it is a list of answers' * ("comma" in feature)
            return Doubt(f"a number with {feature}", f"give `read` the option `{option}`{other}")
    return None


def _text_doubt(cell: str) -> Doubt:
    if cell in _SHEET_ERRORS:
        return _SHEET_ERROR
    if found := re.fullmatch(r"\(([\d.,]+)\)|([\d.,]+)-", cell):
        other = ', or give `read` the option `unit = ["(", ")"]` if it is positive' * bool(found[1])
        return Doubt(
            "which may be an accountant's negative number",
            f"write it as -{found[1] or found[2]}{other}",
        )
    if unit := unit_in(cell):
        hint = f'if "{unit}" is its unit, list that in `read`\'s option `unit`; or mend the cell, '
        return Doubt(_AMONG_NUMBERS, hint + 'or give `labels = "{column}"` if these are categories')
    return Doubt(
        _AMONG_NUMBERS,
        f'mend the cell, or give `read` the option `missing = ["NA", "{cell}"]` if it means no '
        'value, or `labels = "{column}"` if the column holds categories',
    )


def usual_spellings(coded: Coded) -> dict[int, int]:
    """For each level that is another spelling of a commoner one, the code of that one."""
    text = spelling_key(joined(coded.levels)).replace(" \0", "\0").replace("\0 ", "\0")
    keys = text.replace(".\0", "\0").split("\0")[1:-1]
    if len(set(keys)) == len(keys):
        return {}
    alike = defaultdict(list)
    for code, level in enumerate(coded.levels):
        if isinstance(level, str):
            alike[spelling_key(level)].append(code)
    clashes = [codes for codes in alike.values() if len(codes) > 1]
    counts = coded.counts() if clashes else np.empty(0)
    usual = {code: max(codes, key=lambda c: counts[c]) for codes in clashes for code in codes}
    return {code: other for code, other in usual.items() if code != other}


def _difference(label: str, other: str) -> str:
    return "case" if label.casefold() == other.casefold() else "spacing, width or a last point"


def case_doubts(coded: Coded, usual: dict[int, int]) -> dict[int, Doubt]:
    return {
        code: Doubt(
            f"which differs only in {_difference(coded.levels[code], coded.levels[other])} from "
            f'"{coded.levels[other]}"',
            "give `read` the option `ignore_case = true` to make them one label, or "
            '`labels = "{column}"` to keep them apart',
        )
        for code, other in usual.items()
    }
