"""Lines on a sample of n draws: counts are the sample's, and an undefined statistic meets none."""

from math import comb, sqrt

import pytest
from programs import failure, value
from scipy.stats import binom, multinomial

RARE = "let t = table(x = [0, 1], w = [0.98, 0.02]).weighted[w]"


def skew(k, n):
    return (n - 2 * k) / sqrt(k * (n - k))


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("skew[x] <= 1", lambda k: skew(k, 50) <= 1),
        ("kurtosis[x] <= 3", lambda k: 1 + skew(k, 50) ** 2 <= 3),
    ],
)
def test_a_constant_sample_has_no_shape(line, holds):
    wanted = sum(binom.pmf(k, 50, 0.02) for k in range(1, 50) if holds(k))
    found = value("sanov(t, s, n = 50).probability", f"{RARE}\nset s {{ {line} }}")
    assert found == pytest.approx(wanted, rel=1e-9)


def test_a_constant_sample_has_no_correlation():
    n, chances = 12, [0.81, 0.09, 0.09, 0.01]
    samples = [
        (n - a - b - both, a, b, both)
        for both in range(n + 1)
        for a in range(n + 1 - both)
        for b in range(n + 1 - both - a)
        if 0 < a + both < n and 0 < b + both < n and n * both >= (a + both) * (b + both)
    ]
    table = f"let t = table(a = [0, 1, 0, 1], b = [0, 0, 1, 1], w = {chances}).weighted[w]"
    found = value(f"sanov(t, s, n = {n}).probability", f"{table}\nset s {{ corr[a, b] >= 0 }}")
    assert found == pytest.approx(multinomial.pmf(samples, n, chances).sum(), rel=1e-9)


THREE = 'let t = table(g = ["a", "b", "c"], x = [1, 0, 0]).weighted[200]'


@pytest.mark.parametrize("line", ['count[g]["a"] >= 10', "total[x] >= 10"])
def test_counts_and_totals_are_of_the_draws(line):
    found = value("sanov(t, s, n = 20).probability", f"{THREE}\nset s {{ {line} }}")
    assert found == pytest.approx(binom.sf(9, 20, 1 / 3), rel=1e-12)


def test_a_whole_margin_of_counts():
    lines = f'{THREE}\nset s {{ count[g] == {{"a": 3, "b": 2, "c": 1}} }}'
    assert value("sanov(t, s, n = 6).probability", lines) == pytest.approx(comb(6, 3) * 3 / 3**6)
    assert "another total than the 12 draws" in failure(f"{lines}\nshow sanov(t, s, n = 12)", 3)


def test_the_evidence_of_a_count_under_a_flat_prior():
    sets = "set seen { total[x] >= 8 }\nset any { E[x] >= 0 }"
    found = value("condition(t, sample = seen, truth = any, n = 10).evidence", f"{RARE}\n{sets}")
    assert found == pytest.approx(3 / 11)
