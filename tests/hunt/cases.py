"""What a generated case is, and the random quantities that cases are made of."""

import random
from dataclasses import dataclass

import mpmath as mp

MAKERS = []

# A typical value and its spread, as each field writes them.
UNITS = {
    "standard": (0, 1),
    "shaft, mm": (25.4, 0.002),
    "fill, ml": (500, 2),
    "pressure, mmHg": (120, 15),
    "offset, V": (3e-6, 4e-7),
    "wavelength, m": (6.328e-7, 2e-12),
    "revenue, $": (2.5e9, 3e7),
    "date, years": (2024, 3),
    "daily return": (0.0004, 0.012),
    "freezer, C": (-80, 0.5),
}


@dataclass(frozen=True)
class Is:
    """The expression is this number. The truth itself is good to `rtol` of its size and `atol`."""

    expression: str
    truth: object
    rtol: float = 1e-12
    atol: float = 0.0


@dataclass(frozen=True)
class Agree:
    """Two expressions differ by no more than their errors."""

    expression: str
    other: str


@dataclass(frozen=True)
class Among:
    """The expression, such as a verdict, has one of these values."""

    expression: str
    allowed: tuple


@dataclass(frozen=True)
class Invalid:
    """The program is at fault, and must end with exit 2."""

    expression: str


def maker(kind):
    """Register a function from a `Dice` to the lines of a program and the claims about it."""

    def register(function):
        MAKERS.append((kind, function))
        return function

    return register


class Number(mp.mpf):
    """A short decimal: exact in mpmath, and written as a user would in a program."""

    def __format__(self, _):
        text = mp.nstr(mp.mpf(self), 15, min_fixed=-4, max_fixed=7).replace("e+", "e")
        text = text.removesuffix(".0").replace(".0e", "e")
        return f"({text})" if self < 0 else text


def short(value, digits=3):
    return Number(mp.nstr(mp.mpf(value), digits))


def listed(values):
    return "[" + ", ".join(f"{value}" for value in values) + "]"


class Dice(random.Random):
    def number(self, low, high, digits=3):
        return short(self.uniform(low, high), digits)

    def size(self, low, high, digits=2):
        """Uniform in its logarithm."""
        return short(mp.exp(self.uniform(float(mp.log(low)), float(mp.log(high)))), digits)

    def units(self):
        """A function from standard units to the field's, and the field's spread."""
        centre, spread = (short(each, 6) for each in self.choice(list(UNITS.values())))
        return (lambda z: short(centre + spread * short(z), 15)), spread
