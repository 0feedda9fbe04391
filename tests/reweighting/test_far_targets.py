"""Targets that are large beside the spread of their column, against mpmath."""

from decimal import Decimal

import mpmath
import pytest
from programs import estimate

CELLS = ["1.1", "2.2", "3.3", "7.7"]


def exact(query, target):
    with mpmath.workdps(40):
        gaps = [mpmath.mpf(cell) - mpmath.mpf(target) for cell in CELLS]
        if query == "project":
            slope = mpmath.findroot(
                lambda t: sum(gap * mpmath.exp(t * gap) for gap in gaps), (-1, 5), solver="bisect"
            )
            return -mpmath.log(sum(mpmath.exp(slope * gap) for gap in gaps) / 4)
        ends = [-(1 - mpmath.mpf("1e-9")) / gap for gap in (gaps[-1], gaps[0])]
        slope = mpmath.findroot(
            lambda t: sum(gap / (1 + t * gap) for gap in gaps), ends, solver="bisect", maxsteps=300
        )
        return sum(mpmath.log1p(slope * gap) for gap in gaps) / 4


@pytest.mark.parametrize("query", ["project", "reverse_project"])
@pytest.mark.parametrize("mean", ["E[x]", "E[x | x > 0]"])
@pytest.mark.parametrize("target", ["7.699", "3.5751"])
@pytest.mark.parametrize("offset", [0, 150, 2000, 10**6, 10**9])
def test_an_offset_changes_no_divergence(query, mean, target, offset):
    cells = ", ".join(str(offset + Decimal(cell)) for cell in CELLS)
    lines = f"let t = table(x = [{cells}])\nset s {{ {mean} == {offset + Decimal(target)} }}"
    found = estimate(f"{query}(t, onto = s).kl", lines)
    assert abs(found.value - exact(query, target)) <= found.error < 1e-9
