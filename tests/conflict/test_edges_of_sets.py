"""Sets that are met only at an edge, in any units, and what each result says that it rests on."""

import math

import numpy as np
import pytest
from blythdsl_projections.sanov.closest import lattice_rate
from blythdsl_projections.sanov.lattice import Lattice, total_of
from programs import estimate, failure, value
from scipy.special import rel_entr

from blythdsl.objects.evidence import Evidence

QUERIES = {
    "bounds(t, s, P[row == 2]).lower": 1,
    "reconcile(t, sample = s, truth = s).truth.probs[2]": 1,
    "project(t, onto = s).kl": math.log(3),
    "sanov(t, s, n = 4).probability": 3**-4,
}


@pytest.mark.parametrize(("query", "expected"), QUERIES.items())
@pytest.mark.parametrize(
    ("columns", "line"),
    [
        ("x = [-0.2, -0.1, 0.9], y = [0.2, 0.2, 0.5]", "E[x * y] >= -0.02"),
        ("x = [1000.1, 1000.3, 1009], y = [1000, 1000.1, 1000]", "E[x - y] >= 0.2"),
    ],
)
def test_a_set_that_one_row_meets_exactly_is_not_empty(columns, line, query, expected):
    preamble = f"let t = table({columns}, row = 1..3)\nset s {{ P[row == 3] == 0; {line} }}"
    assert value(query, preamble) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("unit", [1e-15, 1, 1e15])
def test_the_closest_sample_does_not_depend_on_units(unit):
    n, values = 30, np.sqrt([1, 2, 3])
    counts = np.array([(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)])
    shares = counts[counts @ values >= 1.5 * n] / n
    least = rel_entr(shares, 1 / 3).sum(axis=1).min()
    limits = np.zeros(3, int), np.full(3, n)
    lattice = Lattice(n, (total_of(values * unit, 1.5 * unit, math.inf, n),), *limits, (), ())
    found = lattice_rate(lattice, np.full(3, 1 / 3), np.full(3, 1 / 3), 0.0)
    assert (found.low, found.high) == pytest.approx((least, least), abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "mass", "centre"),
    [
        ("1 + 1e6 * exp(-((p[1] - 0.4137) / 1e-6)^2 / 2)", math.sqrt(2 * math.pi), 0.4137),
        ("1 + 1e5 * (abs(p[1] - 0.4137) < 5e-6)", 1, 0.4137),
        ("1 * (abs(p[1] - 0.4137) > 5e-5)", -1e-4, 0.4137),
    ],
)
def test_a_narrow_feature_of_a_prior_is_integrated(prior, mass, centre):
    preamble = f"set seen {{ E[i] == 0 }}\nset any {{ prob >= 0 }}\nlet f(p) = {prior}"
    query = "condition(table(i = 0..1), sample = seen, truth = any, n = 3, prior = f).evidence"
    expected = (1 / 4 + mass * centre**3) / (1 + mass)
    assert value(query, preamble) == pytest.approx(expected, rel=1e-8)


def test_sampled_results_say_so():
    preamble = """
        let t = table(k = 1..4)
        set seen { E[k] >= 2.6 }
        set any { prob >= 0 }"""
    found = estimate("condition(t, sample = seen, truth = any, n = 3).truth.E[k]", preamble)
    assert found.evidence == Evidence.SAMPLED


def test_a_tiny_chance_keeps_its_size():
    coin = "let t = table(x = 0..1)\nset s { E[x] == 1 }"
    found = estimate("log(sanov(t, s, n = 5000).probability)", coin)
    assert found.value == pytest.approx(-5000 * math.log(2), rel=1e-12)
    assert found.evidence == Evidence.COMPUTED


@pytest.mark.parametrize(
    "query",
    [
        "project(t, onto = s).kl",
        "reverse_project(t, onto = s).kl",
        "reconcile(t, sample = here, truth = s).kl",
        "bounds(t, near, corr[x, y]).upper",
    ],
)
def test_a_local_optimum_says_so(query):
    preamble = """
        let t = table(x = [1, 2, 3, 4, 5], y = [2, 1, 4, 3, 5])
        set s { corr[x, y] == 0.7 }
        set here { self == base }
        set near { kl(self, base) <= 0.01 }"""
    found = estimate(query, preamble)
    assert found.evidence == Evidence.SEARCHED
    assert "local optimum" in found.method


def test_repeated_intersections_stay_small():
    chain = "".join(f"let s{k + 1} = s{k} and s{k}\n" for k in range(60))
    preamble = f"set s0 {{ E[x] == 0.75 }}\n{chain}"
    assert value("project(table(x = 0..1), onto = s60).probs[2]", preamble) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("[t.with[y = x + k] for k in 1..100000]", "would take about 800 GB"),
        ("{k: 1..1000000 for k in 1..100000}", "would take about 800 GB"),
        ("t.column[[x + k for k in 1..600]]", "600 computed columns"),
        ("project(t, onto = many)", "600 computed quantities"),
        ("reconcile(table(x = 1..9), sample = union, truth = union)", "4,096 pairs"),
    ],
)
def test_work_past_a_limit_is_refused(expression, words):
    union = " and ".join(f"(E[x] <= {k} or P[x == {k}] >= 0.1)" for k in range(1, 8))
    preamble = f"""
        let t = table(x = 1..1000000)
        set many {{ P[[x > k for k in 1..600]] <= 1 }}
        set union {{ {union} }}"""
    assert words in failure(f"{preamble}\nshow {expression}")


def test_what_the_steps_of_a_loop_share_is_counted_once():
    assert (
        value("length([[t, t.select[x]] for k in 1..2000])", "let t = table(x = 1..1000000)")
        == 2000
    )
