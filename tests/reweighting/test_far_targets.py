"""Targets that are large beside the spread of their column, against mpmath."""

from decimal import Decimal

import mpmath
import pytest
from programs import estimate, failure, value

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


def fitted(offset, lines, field):
    cells = ", ".join(str(offset + Decimal(cell)) for cell in [*CELLS, "4.9", "5.3", "8.6"])
    table = f"let t = table(x = [{cells}], y = [1, 5, 2, 4, 9, 3, 7])\nlet c = {offset}"
    return estimate(f"project(t, onto = s).{field}", f"{table}\nset s {{\n{lines}\n}}")


@pytest.mark.parametrize(
    "lines",
    [
        "E[x] == c + 5.999\nvar[x] == 3",
        "E[x] == c + 5.999\nE[y^2] == 30",
        "sd[x] == 2",
        "cvar[x, 0.6] >= c + 7.999",
        "corr[x, y] == 0.2",
        "E[x | y > 3] - E[x | y <= 3] == 0.5",
    ],
)
def test_an_offset_changes_no_view(lines):
    near, far = (fitted(offset, lines, "E[y^3]") for offset in (0, 1767225600123))
    assert far.value == pytest.approx(near.value, rel=1e-12)


@pytest.mark.parametrize(
    ("lines", "offset"),
    [
        ("E[x * y] == 4 * c + 20\nE[y] == 4", 10**9),
        ("E[x] == c + 5.999\nE[x^2] == (c + 5.999)^2 + 3", 10**5),
        ("E[x] == c + 5.999\nE[(x - c)^2] == 5.999^2 + 3", 10**9),
        ("E[x / 3 + y / 7] == c / 3 + 2.5", 10**10),
        ("E[x] == c + 5.999", 10**13),
    ],
)
def test_what_cannot_be_centred_has_an_error_that_covers_it(lines, offset):
    near, far = (fitted(each, lines, "E[y^3]") for each in (0, offset))
    assert abs(far.value - near.value) <= far.error


def test_a_far_view_is_reported_as_it_was_written():
    program = (
        "let t = table(x = 1000000000 + [1.1, 2.2, 7.7])\nset s { cvar[x, 0.5] >= 1000000009 }"
    )
    message = failure(f"{program}\nshow project(t, onto = s)", exit_code=3)
    assert "about 1000000007.7, not >= 1000000009" in message


@pytest.mark.parametrize("quantity", ["cvar[x, 0.5] - c", "sd[x]"])
def test_an_offset_changes_no_bounds(quantity):
    def ends(offset):
        lines = f"let c = {offset}\nlet t = table(x = c + [1, 2, 2, 3, 5, 8, 13, 21])"
        lines += f"\nset ball {{ kl(self, base) <= 0.1 }}\nlet b = bounds(t, ball, {quantity})"
        return value("[b.lower, b.upper]", lines)

    assert ends(1700000000) == pytest.approx(ends(0), rel=1e-9)
