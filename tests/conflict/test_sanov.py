import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from blythdsl_projections.sanov import importance
from blythdsl_projections.sanov import unions as chances
from programs import estimate, failure, value
from scipy.special import logsumexp
from scipy.stats import binom

import blythdsl
from blythdsl.objects.evidence import Evidence

WEIGHTS = (1, 2, 3, 4)
FOUR = """
let p = table(i = 0..3, w = [1, 2, 3, 4]).weighted[w]
let g = table(i = 0..3, w = [4, 3, 2, 1]).weighted[w]
"""
G = [Fraction(w, 10) for w in WEIGHTS[::-1]]


def mean(v, power=1):
    return sum(i**power * share for i, share in enumerate(v))


EVENTS = {
    "E[i] <= 1.1": lambda v: mean(v) <= Fraction(11, 10),
    "E[i / 10] == 0.12": lambda v: mean(v) == Fraction(12, 10),
    "E[i] <= 1.1 - 1e-18": lambda v: mean(v) < Fraction(11, 10),
    "E[sqrt(2) * i] <= sqrt(2)": lambda v: mean(v) <= 1,
    "E[i] <= 1.5; E[i^2] >= 3.5": lambda v: mean(v) <= 1.5 and mean(v, 2) >= 3.5,
    "E[i] <= 1.2 or P[i == 0] >= 0.4": lambda v: (
        mean(v) <= Fraction(6, 5) or v[0] >= Fraction(2, 5)
    ),
    "E[i | i >= 2] <= 2.2": lambda v: v[2] + v[3] > 0 and v[3] * 4 <= v[2],
    "prob <= 0.3": lambda v: max(v) <= Fraction(3, 10),
    "share[i >= 2] == {0: 0.6, 1: 0.4}": lambda v: v[2] + v[3] == Fraction(2, 5),
    "self == g": lambda v: v == G,
    "tv(self, g) <= 0.2": lambda v: (
        sum(abs(a - b) for a, b in zip(v, G, strict=True)) <= Fraction(2, 5)
    ),
    "l2(self, g) <= 0.2": lambda v: (
        sum((a - b) ** 2 for a, b in zip(v, G, strict=True)) <= Fraction(1, 25)
    ),
    "kl(self, g) <= 0.1": lambda v: (
        sum(a * math.log(a / b) for a, b in zip(v, G, strict=True) if a) <= 0.1
    ),
    "var[i] >= 1.44": lambda v: mean(v, 2) - mean(v) ** 2 >= Fraction(36, 25),
    "quantile[i, 0.5] <= 1": lambda v: v[0] + v[1] >= 0.5,
    "quantile[i, 0.5] >= 3": lambda v: v[3] > 0.5,
}


def by_fractions(holds, n):
    """The chance, the mean sample and the lattice rate, from every sample in exact arithmetic."""
    chance, sums, rate = Fraction(0), np.zeros(4), math.inf
    for first in itertools.product(range(n + 1), repeat=3):
        counts = (*first, n - sum(first))
        if counts[-1] >= 0 and holds(v := [Fraction(k, n) for k in counts]):
            terms = (
                Fraction(w, 10) ** k / math.factorial(k)
                for w, k in zip(WEIGHTS, counts, strict=True)
            )
            each = math.factorial(n) * math.prod(terms)
            chance, sums = chance + each, sums + float(each) * np.array(v, float)
            rate = min(
                rate, sum(a * math.log(10 * a / w) for a, w in zip(v, WEIGHTS, strict=True) if a)
            )
    return float(chance), sums / float(chance), rate


def chance_of(lines, n, preamble=FOUR, table="p"):
    return value(f"sanov({table}, s, n = {n})", f"{preamble}\nset s {{ {lines} }}")


@pytest.mark.parametrize("lines", EVENTS)
def test_against_exact_arithmetic(lines):
    chance, sample, rate = by_fractions(EVENTS[lines], 20)
    found = chance_of(lines, 20)
    assert found.probability == pytest.approx(chance, rel=1e-12)
    assert found.sample.probs == pytest.approx(sample, abs=1e-12)
    assert found.lattice_rate == pytest.approx(rate, abs=1e-12)
    assert 0 < found.lower <= chance <= found.upper
    assert found.rate <= rate + 1e-12


@pytest.mark.parametrize("lines", [*list(EVENTS)[:2], *list(EVENTS)[4:7]])
def test_convolution_and_integer_programming_agree_with_exact_arithmetic(lines, monkeypatch):
    monkeypatch.setattr(chances, "FEW_CELLS", 0)
    chance, sample, rate = by_fractions(EVENTS[lines], 20)
    found = chance_of(lines, 20)
    assert found.method == "convolution"
    assert found.probability == pytest.approx(chance, rel=1e-11)
    assert found.sample.probs == pytest.approx(sample, abs=1e-11)
    assert found.lattice_rate == pytest.approx(rate, abs=1e-7)


@pytest.mark.parametrize(
    "lines",
    [
        "E[sqrt(i)] <= 1",
        "E[i] == 1.5; P[i == 1] >= 0.3",
        "l2(self, g) <= 0.2",
        "tv(self, g) <= 0.2 or E[i] <= 1.3",
    ],
)
def test_importance_sampling_agrees_with_enumeration(lines, monkeypatch):
    exact = chance_of(lines, 200)
    monkeypatch.setattr(chances, "enumerated", lambda question, cells: None)
    monkeypatch.setattr(chances, "convolved", lambda question: None)
    monkeypatch.setattr(importance, "TARGET", 0.009)
    found = chance_of(lines, 200)
    assert found.method == "importance sampling" and 0 < found.relative_error < 0.01
    assert abs(found.log_probability - exact.log_probability) < 4 * found.relative_error
    assert found.sample.probs == pytest.approx(exact.sample.probs, abs=1e-3)


@pytest.mark.parametrize("n", [1000, 10**6])
def test_a_far_binomial_tail(n):
    expected = logsumexp(binom.logpmf(np.arange(3 * n // 4, n + 1), n, 0.5))
    found = estimate(
        f"sanov(table(h = 0..1), s, n = {n}).log_probability", "set s { E[h] >= 0.75 }"
    )
    assert found.value == pytest.approx(expected, rel=1e-13) and found.error < 1e-8


def test_twenty_outcomes_whose_total_is_binomial():
    preamble = "let b = table(i = 0..19).weighted[Binomial(19, 0.5).density(i)]"
    expected = logsumexp(binom.logpmf(np.arange(100_000, 190_001), 190_000, 0.5))
    found = chance_of("E[i] >= 10", 10_000, preamble, "b")
    assert found.method == "convolution"
    assert found.log_probability == pytest.approx(expected, abs=1e-7)
    assert found.log_lower < expected < found.log_upper


def test_sampling_is_seeded_and_handles_more_rows_than_draws():
    x = np.random.default_rng(0).standard_normal(300)
    pairs = np.add.outer(x, x)
    runs = [
        value(
            f"sanov(t, s, n = 2, seed = {seed})",
            "set s { E[x] >= 1.5 }",
            t={"x": np.tile(x, 8) + 1e-9 * np.arange(2400)},
        )
        for seed in (1, 1, 2)
    ]
    assert runs[0].probability == runs[1].probability != runs[2].probability
    assert abs(runs[0].probability - (pairs >= 3).mean()) < 4 * runs[0].standard_error


def test_rows_that_the_set_does_not_tell_apart_are_merged():
    found = chance_of("P[k <= 100] >= 0.2", 500, "let t = table(k = 1..1000)", "t")
    assert found.probability == pytest.approx(binom.sf(99, 500, 0.1), rel=1e-11)
    assert found.lattice_rate == pytest.approx(math.log(2), abs=1e-7)


@pytest.mark.parametrize("lines", ["E[i] == 1.25", "self == g", "l2(self, g) <= 0.01"])
def test_a_set_that_no_sample_meets(lines):
    found = chance_of(lines, 7)
    assert (found.probability, found.log_probability, found.lower) == (0, -math.inf, 0)
    assert found.lattice_rate == math.inf > found.rate


def test_outcomes_of_probability_zero_and_bounds_that_are_attained():
    preamble = "let t = table(i = 0..2, w = [1, 1, 0]).weighted[w]"
    assert chance_of("E[i] >= 1.5", 10, preamble, "t").rate == math.inf
    found = chance_of("E[i] >= 1", 10, preamble, "t")
    assert found.probability == pytest.approx(2**-10) and found.probability <= found.upper


def test_refusals():
    start = FOUR + "set s { E[i] == 1.25 }\nset none { E[i] >= 4 }\n"
    assert "whole number" in failure(start + "show sanov(p, s, n = 2.5)")
    assert "at most" in failure(start + "show sanov(p, s, n = 1e12)")
    assert "no sample of size 7" in failure(start + "show sanov(p, s, n = 7).sample", 3)
    assert "from 0 to 3" in failure(start + "show sanov(p, none, n = 7)", 3)


@pytest.mark.parametrize("more", ["", "; E[i] <= 2.88", "; tv(self, h) <= 0.2", "; prob <= 0.39"])
def test_sampling_at_the_kinks_of_a_ball_in_total_variation(more, monkeypatch):
    preamble = """
    let t = table(i = 1..4)
    let g = t.weighted[i^2 + 4]
    let h = t.weighted[i]
    """
    exact = chance_of(f"tv(self, g) <= 0.06{more}", 150, preamble, "t")
    assert exact.method == "enumeration"
    monkeypatch.setattr(chances, "enumerated", lambda question, cells: None)
    monkeypatch.setattr(chances, "convolved", lambda question: None)
    monkeypatch.setattr(importance, "TARGET", 0.009)
    found = chance_of(f"tv(self, g) <= 0.06{more}", 150, preamble, "t")
    assert 0 < found.relative_error < 0.01
    assert abs(found.log_probability - exact.log_probability) < 4 * found.relative_error
    assert found.sample.probs == pytest.approx(exact.sample.probs, abs=1e-3)


def test_the_bounds_of_a_sampled_chance_are_not_sampled(monkeypatch):
    monkeypatch.setattr(importance, "BUDGET", 2e6)
    results = blythdsl.evaluate("""
        let t = table(i = 1..20)
        let g = t.weighted[i]
        set near { tv(self, g) <= 0.05 }
        let s = sanov(t, near, n = 10000)
        let rate = s.rate
        let upper = s.log_upper
        let chance = s.log_probability
        let mean = s.sample.E[i]""")
    sampled = [name for name in results if results.evidence(name) == Evidence.SAMPLED]
    assert sorted(sampled) == ["chance", "mean", "s"]


def test_many_kinks_are_sampled_to_one_per_cent(monkeypatch):
    monkeypatch.setattr(importance, "BUDGET", 2e6)
    preamble = "let t = table(i = 1..20)\nlet g = t.weighted[i]"
    assert chance_of("tv(self, g) <= 0.05", 10_000, preamble, "t").relative_error < 0.01
