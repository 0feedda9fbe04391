"""The options of `read`, checked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from blythdsl.errors import ProgramError
from blythdsl.formula.labels import number_in
from blythdsl.tables.dates import ORDERS

USUAL_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>")


@dataclass(frozen=True)
class Options:
    """`usual_decimal` is no option: it is the decimal mark that the whole file shows, if any.

    Each item of `unit` has the names of one unit.
    """

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    percent: bool = False
    unit: tuple[tuple[str, ...], ...] = ()
    missing: tuple[str, ...] | None = None
    labels: tuple[str, ...] = ()
    ignore_case: bool = False
    skip: int | None = None
    footer: int = 0
    totals: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    dates: str | None = None
    real: tuple[float, ...] = ()
    usual_decimal: str | None = None

    def __post_init__(self) -> None:
        _choose("decimal", self.decimal, (".", ","))
        _choose("thousands", self.thousands, (",", ".", " ", "'"))
        _choose("totals", self.totals, ("drop", "keep"))
        _choose("dates", self.dates, ORDERS)
        if self.thousands == (self.decimal or "."):
            other = "," if self.thousands == "." else "."
            raise ProgramError(
                f'"{self.thousands}" cannot mark both thousands and decimals',
                hint=f'add `decimal = "{other}"`',
            )
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ProgramError('`separator` must be one character, such as ";", " " or "\\t"')

    @cached_property
    def blanks(self) -> frozenset[str]:
        """The cells that count as missing."""
        return frozenset(("", *(USUAL_MISSING if self.missing is None else self.missing)))

    @property
    def missing_numbers(self) -> list[float]:
        return [number for number in map(number_in, self.missing or ()) if number == number]

    @property
    def has_plain_numbers(self) -> bool:
        """Whether a cell that a program would read as a number means that number."""
        return self.decimal != "," and self.missing is None

    @property
    def are_usual(self) -> bool:
        """Whether cells mean what they would with no option."""
        changes = (self.thousands, self.percent, self.unit, self.ignore_case, self.dates)
        return self.has_plain_numbers and not any(changes)


def _choose(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        listed = " or ".join(f'"{choice}"' for choice in choices)
        raise ProgramError(f'`{name}` must be {listed}, not "{value}"')
