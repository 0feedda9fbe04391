"""Parquet files, through Polars; Stata, SPSS and SAS files, through ReadStat.

Each library gets an open file, never a path: it would expand `*`, `[1]` and `~`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from blythdsl.errors import ProgramError

_READERS = {
    ".dta": ("read_dta", "Stata"),
    ".sav": ("read_sav", "SPSS"),
    ".zsav": ("read_sav", "SPSS"),
    ".sas7bdat": ("read_sas7bdat", "SAS"),
    ".xpt": ("read_xport", "SAS transport"),
}
_STATA_NAME = re.compile(
    r"(?!(?:_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_rc|_skip|str\d+"
    r"|strL|using|with)$)[A-Za-z_][A-Za-z0-9_]{0,31}"
)
_SPSS_NAME = re.compile(
    r"(?!(?i:all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with)$)[^\W\d_][\w.@#$]{0,63}(?<!\.)"
)
_NAMES = {
    "Stata": (_STATA_NAME, "up to 32 plain letters, digits and _, and no word such as `in`"),
    "SPSS": (_SPSS_NAME, "a letter, then letters, digits, . or _, and no word such as `all`"),
}
# Stata keeps the doubles above this for its missing values.
_LARGEST_NUMBER = 8.988e307


def read_parquet(file: str, path: Path) -> pl.DataFrame:
    try:
        with path.open("rb") as source:
            return pl.read_parquet(source, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise ProgramError(f"{file} cannot be read as Parquet: {reason}") from None


def read_statistics(
    file: str, path: Path, encoding: str | None
) -> tuple[pl.DataFrame, dict[str, Mapping[Any, str]]]:
    """The table, and the labels that replaced codes. A user-defined missing code is missing."""
    import pyreadstat

    reader, maker = _READERS[Path(file).suffix.lower()]
    try:
        with path.open("rb") as source:
            read = getattr(pyreadstat, reader)
            table, about = read(source, encoding=encoding, output_format="polars")
    except _faults() as error:
        hint = 'if its text is not UTF-8, give `read` its encoding, as in `encoding = "cp1252"`'
        raise ProgramError(
            f"{file} cannot be read in {maker} format: {error}",
            hint=hint if re.search("encod|decod|character", str(error)) else None,
        ) from None
    labels, kinds = about.variable_value_labels, about.readstat_variable_types
    meant = pl.DataFrame(
        [_meant(cells, kinds.get(cells.name), labels.get(cells.name, {})) for cells in table]
    )
    return meant, {cells.name: labels[cells.name] for cells in meant if cells.dtype == pl.Enum}


def _faults() -> tuple[type[Exception], ...]:
    import pyreadstat

    own = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
    return (*own, ValueError, OverflowError, pl.exceptions.PolarsError)


def _meant(cells: pl.Series, kind: str | None, labels: Mapping[Any, str]) -> pl.Series:
    """A column's labels, in the order of their codes, if each value has one of its own."""
    if cells.dtype == pl.String:
        cells = cells.replace("", None)
    if kind == "float" and cells.dtype == pl.Float64:
        cells = cells.cast(pl.Float32)
    codes = cells.drop_nulls().unique().sort().to_list() if labels else []
    names = [labels.get(code) for code in codes]
    if not codes or not all(names) or len(set(names)) < len(names):
        return cells.cast(pl.Float64) if cells.dtype == pl.Null else cells
    return cells.replace_strict(codes, names, return_dtype=pl.Enum(map(str, names)))


def write_statistics(table: pl.DataFrame, path: Path) -> None:
    import pyreadstat

    maker = _READERS[path.suffix.lower()][1]
    _refuse_names(table.columns, maker)
    for cells in table:
        _refuse_cells(cells, maker)
    table = table.with_columns(
        pl.col(pl.Boolean).cast(pl.Int32),
        pl.col(pl.String).fill_null(""),
        pl.col(pl.Int64).cast(pl.Float64),
    )
    try:
        (pyreadstat.write_dta if maker == "Stata" else pyreadstat.write_sav)(table, path)
    except _faults() as error:
        raise ProgramError(f"this table cannot be written in {maker} format: {error}") from None


def _refuse_names(names: list[str], maker: str) -> None:
    pattern, rule = _NAMES[maker]
    hint = "rename it, as in `.select[new_name = `old name`, ...]`"
    seen: dict[str, str] = {}
    for name in names:
        if not pattern.fullmatch(name) or len(name.encode()) > 64:
            raise ProgramError(
                f"`{name}` cannot name a column in {maker}: it takes {rule}", hint=hint
            )
        if maker == "SPSS" and (other := seen.setdefault(name.lower(), name)) != name:
            raise ProgramError(f"`{other}` and `{name}` are one name in SPSS", hint=hint)


def _refuse_cells(cells: pl.Series, maker: str) -> None:
    if cells.dtype.is_float():
        faulty, what = cells.abs() > _LARGEST_NUMBER, "an infinite number, or one above 8.988e307"
    elif cells.dtype == pl.String:
        longest = 2045 if maker == "Stata" else 32767
        faulty = cells.str.contains(r" $|\x00") | (cells.str.len_bytes() > longest)
        what = f"text that ends in a space, has a zero byte or is longer than {longest:,} bytes"
    else:
        return
    for row in faulty.arg_true()[:1]:
        raise ProgramError(
            f"`{cells.name}` in row {row + 1} is {what}, which {maker} would not keep",
            hint="mend the cell, or save the table as .parquet",
        )
