import math

import numpy as np
import pytest
from blythdsl_projections.conditioning import result as posterior
from blythdsl_projections.conditioning import sampling
from programs import failure, value
from scipy.special import betainc, gammaln
from scipy.stats import dirichlet_multinomial

import blythdsl

SETS = """
let t = table(i = 0..2)
let g = table(i = 0..2, w = [0.2, 0.3, 0.5]).weighted[w]
set le(u) { E[i] <= u }
set ge(u) { E[i] >= u }
set disc(r) { l2(self, g) <= r }
set first(a, b) { a <= P[i == 0] <= b }
set anything { prob >= 0 }
"""


def given(arguments, table="t", more=""):
    return value(f"condition({table}, {arguments})", SETS + more)


def samples(n):
    return np.array([(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)])


def on_disc(n, centre, radius, holds=lambda counts: True):
    """Integrals over a disc of the event's chance and its moments, in polar coordinates."""
    counts = samples(n)
    counts = counts[(counts @ [0, 1, 2] * 10 <= 6 * n) & holds(counts)]
    nodes, weights = np.polynomial.legendre.leggauss(40)
    r, angles = radius * (nodes + 1) / 2, np.arange(128) * np.pi / 64
    plane = np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)])
    probs = (
        centre + r[:, None, None] * (np.column_stack([np.cos(angles), np.sin(angles)]) @ plane)
    ).reshape(-1, 3)
    terms = np.exp(gammaln(n + 1) - gammaln(counts + 1).sum(axis=1) + np.log(probs) @ counts.T)
    terms *= np.repeat(weights * r / radius / 128, 128)[:, None]
    return (
        terms.sum(),
        terms.sum(axis=1) @ probs / terms.sum(),
        terms.sum(axis=0) @ counts / n / terms.sum(),
    )


def test_a_disc_against_polar_quadrature():
    program = (
        SETS
        + """
    let c = condition(t, sample = le(0.6), truth = disc(0.15), n = 60)
    let chances = [c.near(0.1, to = g), c.sample_near(0.05), c.near(2), c.near(0)]
    """
    )
    results, centre = blythdsl.evaluate(program), np.array([0.2, 0.3, 0.5])
    evidence, truth, sample = on_disc(60, centre, 0.15)
    found, limit = results["c"], [0.577076843247, 0.245846313506, 0.177076843247]
    assert found.evidence == pytest.approx(evidence, rel=1e-8)
    assert found.truth.probs == pytest.approx(truth, abs=1e-9)
    assert found.sample.probs == pytest.approx(sample, abs=1e-9)
    inner = on_disc(60, centre, 0.1)[0] * (0.1 / 0.15) ** 2
    close = on_disc(60, centre, 0.15, lambda k: np.linalg.norm(k / 60 - limit, axis=1) <= 0.05)[0]
    assert results["chances"] == pytest.approx([inner / evidence, close / evidence, 1, 0], abs=1e-8)


def in_strips(counts, alpha, strips):
    """Under a Dirichlet prior, the first probability is a beta variable given the counts."""

    def mass(a, b):
        return sum(betainc(b, a, 1 - low) - betainc(b, a, 1 - high) for low, high in strips)

    n, rest = counts[0].sum(), sum(alpha[1:])
    a, b = alpha[0] + counts[:, 0], rest + n - counts[:, 0]
    chances = dirichlet_multinomial.pmf(counts, alpha, n)
    weights = chances * mass(a, b)
    first = chances @ (mass(a + 1, b) * a / (a + b)) / weights.sum()
    return weights.sum() / mass(alpha[0], rest), first, weights @ counts / n / weights.sum()


@pytest.mark.parametrize(
    ("n", "alpha", "prior"),
    [
        (1000, [1, 1, 1], ""),
        (40, [0.3, 0.5, 4], ", prior = Dirichlet([0.3, 0.5, 4])"),
        (40, [3, 0.5, 1], ", prior = f"),
    ],
)
def test_a_union_of_strips_against_beta_functions(n, alpha, prior):
    counts = samples(n)
    counts = counts[(counts @ [0, 1, 2] * 2 >= 3 * n) | (counts[:, 1] * 10 >= 8 * n)]
    evidence, first, sample = in_strips(counts, alpha, [(0.4, 0.6), (0.8, 1)])
    truth = "first(0.4, 0.5) or first(0.45, 0.6) or first(0.8, 1)"
    more = "set middling { P[i == 1] >= 0.8 }\nlet f(p) = 7 * p[1]^2 / sqrt(p[2])"
    found = given(f"sample = ge(1.5) or middling, truth = {truth}, n = {n}{prior}", more=more)
    assert found.evidence == pytest.approx(evidence, rel=1e-7)
    assert found.truth.probs[0] == pytest.approx(first, abs=1e-8)
    assert found.sample.probs == pytest.approx(sample, abs=1e-8)


def test_two_outcomes_with_jeffreys_prior_written_out():
    counts = np.array([(k, 1000 - k) for k in range(301)])
    evidence, first, sample = in_strips(counts, [0.5, 0.5], [(0.5, 1)])
    more = "let f(p) = 1 / sqrt(p[1] * (1 - p[1]))"
    found = given("sample = ge(0.7), truth = le(0.5), n = 1000, prior = f", "table(i = 0..1)", more)
    assert found.evidence == pytest.approx(evidence, rel=1e-8)
    assert [found.truth.probs[0], found.sample.probs[0]] == pytest.approx(
        [first, sample[0]], abs=1e-9
    )


def test_a_polygon_gives_its_centroid_when_nothing_is_learnt():
    found = given("sample = anything, truth = ge(1.5), n = 25")
    assert found.evidence == pytest.approx(1, abs=1e-8)
    corners = np.array([[0, 0, 1], [0, 0.5, 0.5], [0.25, 0, 0.75]])
    assert found.truth.probs == pytest.approx(corners.mean(axis=0), abs=1e-8)


def test_the_posterior_closes_in():
    chances = value(
        "[condition(t, sample = le(0.6), truth = ge(1.2), n = n).near(0.1) for n in [5, 80]]",
        SETS,
    )
    assert 0 < chances[0] < 0.5 < chances[1] < 1


def test_sampling_agrees_with_quadrature(monkeypatch):
    arguments = "sample = le(0.6), truth = disc(0.1) or disc(0.15) and le(1.2), n = 100, prior = f"
    more = "let f(p) = exp(5 * p[2])"
    exact = given(arguments, more=more)
    monkeypatch.setattr(posterior, "LARGEST_N", {})
    monkeypatch.setattr(sampling, "DRAWS_PER_BATCH", 4000)
    found = given(arguments, more=more)
    assert 0 < found.relative_error < 0.01
    assert abs(found.evidence - exact.evidence) < 4 * found.standard_error
    assert (abs(found.truth.probs - exact.truth.probs) < 4 * found.truth_errors).all()
    assert (abs(found.sample.probs - exact.sample.probs) < 4 * found.sample_errors).all()


def test_five_outcomes_against_beta_functions():
    counts = np.array([(k, 200 - k) for k in range(41)])
    evidence, first, _ = in_strips(counts, [1, 4], [(0.5, 1)])
    found = given("sample = first(0, 0.2), truth = first(0.5, 1), n = 200", "table(i = 0..4)")
    assert abs(math.log(found.evidence / evidence)) < 4 * found.relative_error < 0.1
    assert abs(found.truth.probs[0] - first) < 4 * found.truth_errors[0]


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("sample = le(0.6), truth = le(1) and ge(1), n = 5)", 3, "no volume"),
        ("sample = le(0.6), truth = disc(0), n = 5)", 3, "no volume"),
        ("sample = le(0.5) and ge(0.5), truth = ge(1), n = 5)", 3, "no sample of size 5"),
        ("sample = le(1), truth = ge(0.5), n = 5).near(0.1)", 3, "no one p*"),
        ("sample = le(0.6), truth = ge(1), n = 5).near(-1)", 2, "at least 0"),
        ("sample = le(0.6), truth = ge(1), n = 5, prior = Dirichlet([1, 1]))", 2, "2 parameters"),
        ("sample = le(0.6), truth = ge(1), n = 5, prior = g)", 2, "Dirichlet or a function"),
        ("sample = le(0.6), truth = ge(1), n = 5, prior = improper)", 3, "infinite"),
        ("sample = le(0.6), truth = ge(1), n = 5, prior = signed)", 2, "not negative"),
        ("sample = le(0.6), truth = ge(1), n = 5, prior = cut_off).near(0.1)", 3, "prior is 0"),
    ],
)
def test_refusals(call, code, words):
    priors = "let improper(p) = 1 / p[1]\nlet signed(p) = p[1] - 0.1\nlet cut_off(p) = p[1] < 0.2\n"
    assert words in failure(f"{SETS}{priors}show condition(t, {call}", code)
