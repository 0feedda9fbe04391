"""Margins that disagree on the same rows, as those of districts and of their regions may.

Join two labels if a row has both. The labels of one margin in a connected part then cover just
the rows that the other's cover, so the two must give that part the same share.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from blythdsl.numerics import Flags
from blythdsl.sets import TOLERANCE, Empty, Margin, Piece

# With fewer labels, Newton's method finds any clash as quickly.
_MANY_LABELS = 500


def check_nesting(piece: Piece) -> None:
    """Raise `Empty` if two margins of many labels ask different shares for the same rows."""
    for (i, first), (j, second) in combinations(piece.indexed(Margin), 2):
        if len(first.labels) + len(second.labels) > _MANY_LABELS:
            _check_pair({i: first, j: second}, piece.base > 0)


def _check_pair(margins: dict[int, Margin], live: Flags) -> None:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = margins.values()
    split, size = len(first.labels), len(first.labels) + len(second.labels)
    links = first.codes[live].astype(np.intp), second.codes[live].astype(np.intp) + split
    graph = coo_array((np.ones(len(links[0]), bool), links), (size, size))
    count, parts = connected_components(graph, directed=False)
    sides = [*zip(margins.items(), np.split(parts, [split]), strict=True)]
    for ((i, more), own), ((j, less), other) in (sides, sides[::-1]):
        least = np.bincount(own, more.ends[0].clip(0), count)
        most = np.bincount(other, less.ends[1].clip(max=1), count)
        # Each label may miss its target by the tolerance.
        excess = least - most - TOLERANCE * np.bincount(parts)
        if excess[worst := excess.argmax()] > 0:
            raise Empty({i: 1.0 * (own == worst), j: -1.0 * (other == worst)})
