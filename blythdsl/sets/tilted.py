"""The base under the tilt of some multipliers, built and measured by the verifier in one pass.

On many rows a pass is the whole cost. A solver that takes its last step from here is checked
without another, and still hands in nothing but multipliers.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from blythdsl.numerics.arrays import keep_freed_memory
from blythdsl.numerics.threads import on_each, product
from blythdsl.objects.numbers import Floats
from blythdsl.sets.constraints import Linear, Margin, Piece
from blythdsl.sets.duality import Multipliers, Tilt
from blythdsl.tables.codes import blocks

_CACHED_NUMBERS = 400_000


@dataclass(frozen=True, eq=False)
class Tilted:
    """`means` has, under `probs`, those of each line's rows, or a margin's shares.

    `total` is their sum, `kl` is I(probs, base), and `bound` is the multipliers' `dual_bound`.
    """

    multipliers: Multipliers
    probs: Floats
    means: Multipliers
    total: float
    kl: float
    bound: float

    @staticmethod
    def of(piece: Piece, multipliers: Multipliers) -> Tilted:
        """For means alone, or margins alone. The multipliers of margins must give a total of 1."""
        keep_freed_memory()
        own = {index: each.copy() for index, each in multipliers.items()}
        tilt, probs = Tilt.of(piece, own), np.empty(len(piece.base))
        if tilt.margins:
            means, log_mass, shift = *_by_labels(piece, tilt, probs), 0.0
        else:
            sums, log_mass = _by_columns(piece.base, tilt, probs)
            ends = np.cumsum([len(each) for each in own.values()])
            means, shift = dict(zip(own, np.split(sums, ends[:-1]), strict=True)), log_mass
        probs.flags.writeable = False
        kl = math.fsum(float(each @ means[index]) for index, each in own.items()) - shift
        asked = math.fsum(slope * end for slope, _, end in tilt.rows) - tilt.constant
        total = float(np.exp(log_mass - shift))
        found = _LAST[piece] = Tilted(own, probs, means, total, max(kl, 0.0), asked - log_mass)
        return found

    @staticmethod
    def behind(piece: Piece, probs: Floats, multipliers: Multipliers) -> Tilted | None:
        """The last one made on this piece, if an answer is that one and it covers each line."""
        found = _LAST.pop(piece, None)
        if not (found and found.probs is probs and found.multipliers is multipliers):
            return None
        plain = [each for each in piece.of(Linear) if each.per is None]
        is_whole = len(piece.constraints) in (len(plain), len(piece.of(Margin)))
        return found if is_whole and len(found.means) == len(piece.constraints) else None


_LAST: WeakKeyDictionary[Piece, Tilted] = WeakKeyDictionary()


def _by_columns(base: Floats, tilt: Tilt, probs: Floats) -> tuple[Floats, float]:
    """Fills `probs`. Gives the columns' means, and the logarithm of the normaliser."""
    slopes = np.array([slope for slope, _, _ in tilt.rows])

    def of_part(part: slice) -> tuple[float, float, Floats]:
        block = tilt.columns.block(part)
        weights = product(block.T, slopes, out=probs[part])
        weights -= (top := weights.max())
        np.exp(weights, out=weights)
        weights *= base[part]
        return top, weights.sum(), product(block, weights)

    parts = [*blocks(len(base), max(2048, _CACHED_NUMBERS // (len(slopes) + 2)))]
    tops, masses, sums = map(np.array, zip(*on_each(of_part, parts), strict=True))
    factors = np.exp(tops - tops.max())
    mass = factors @ masses
    # Beside a row of weight 0 with a far higher score, the others have underflowed.
    factors /= (mass := mass if mass > 1e-200 else np.nan)
    for part, factor in zip(parts, factors, strict=True):
        probs[part] *= factor
    return factors @ sums, float(tops.max() + np.log(mass))


def _by_labels(piece: Piece, tilt: Tilt, probs: Floats) -> tuple[Multipliers, float]:
    """Fills `probs`. Gives the margins' shares, and the logarithm of the total."""
    tables = [np.exp(table) for table, _ in tilt.margins]

    def of_part(part: slice) -> list[Floats]:
        some = [fusion.within(part) for fusion in piece.fusions]
        weights = piece.base[part]
        for fusion, table in zip(some, tables, strict=True):
            weights = np.multiply(weights, fusion.by_row(table, slice(None)), out=probs[part])
        return [fusion.block_sums(slice(None), weights) for fusion in some]

    longest = max(piece.fusions, key=lambda fusion: fusion.cells)
    cells = [np.sum(parts, 0) for parts in zip(*on_each(of_part, longest.blocks()), strict=True)]
    shares: dict[int, Floats] = {}
    for fusion, own in zip(piece.fusions, cells, strict=True):
        shares |= fusion.by_member(own)
    return shares, float(np.log(cells[0].sum()))
