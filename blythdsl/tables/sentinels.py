"""Numbers such as -999 that stand for no value, and lie far below the rest of their column."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Runs of one digit (-99.99, -888, -998), and the least short and long.
_CODE = re.compile(r"-(9{2,}[5-8]?(\.\d*9)?|9\.99+|8{2,}|7{2,}|6{3,}|3276[78]|214748364[78])")
# Surveys mark refusals with these too, and well logs their gaps. One alone could be a value.
_WEAK_CODES = (-999.25, -98, -97, -9, -8, -7)
_MOST_CODES = 6
_MANY_ANSWERS = 20


def sentinels(values: NDArray[Any]) -> tuple[float, ...]:
    """The lowest values of a column, if they look like codes and stand apart from the others."""
    codes: list[float] = []
    rest = values
    while len(rest) and values.dtype.kind in "if" and len(codes) < _MOST_CODES:
        least = float(np.fmin.reduce(rest))
        if not (_CODE.fullmatch(f"{least:.12g}") or least in _WEAK_CODES):
            break
        codes.append(least)
        rest = rest[rest > least]
    # The last few may be data, as -8 is below -5 and above -999.
    while codes and not _stands_apart(codes[-1], values):
        codes.pop()
    return tuple(codes)


def singles_out(bound: float, codes: Collection[float], values: NDArray[Any]) -> bool:
    """Whether a comparison with this number is about the codes: it is nearer them than the rest."""
    highest = max(codes)
    rest = values[values > highest]
    return bool(bound <= highest or (len(rest) and bound - highest < rest.min() - bound))


def _stands_apart(code: float, values: NDArray[Any]) -> bool:
    rest = values[(values > code) & (values < np.inf)].astype(float)
    if not len(rest):
        return code <= -99
    least, repeats = rest.min(), np.count_nonzero(values <= code) > 1
    low, high = np.quantile(rest, [0.25, 0.75])
    if code > -10:
        # Among many answers, -1 is a code too: "does not apply".
        from_zero = least >= 0 or (least == -1 and len(rest) >= _MANY_ANSWERS and low > 0)
        scale_of_answers = from_zero and (rest == np.round(rest)).all() and rest.max() <= -code + 1
        return bool(repeats and (scale_of_answers or (code < -9.9 and least > code / 3)))
    if code in _WEAK_CODES and not repeats:
        return False
    if least >= 0:
        return bool(repeats or code <= -999 or least - code > high - low)
    # Twice as far from 0 as any other value, and past Tukey's fence from the nearest.
    return bool(code < 2 * least and least - code > 1.5 * (high - low))
