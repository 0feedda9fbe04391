import itertools
import math

import numpy as np
import pytest
from programs import estimate, failure, value
from scipy.optimize import brentq, linprog, minimize_scalar
from scipy.special import logsumexp

X = np.random.default_rng(0).lognormal(size=40)


def ends(quantity, lines, **columns):
    found = value(f"bounds(t, s, {quantity})", f"set s {{ {lines} }}", t=columns or {"x": X})
    return [found.lower, found.upper]


def test_an_empirical_likelihood_interval_inverts_the_test():
    for end in ends("E[x]", "kl(base, self) <= 0.048"):
        scores = X - end
        limits = -0.999999 / scores.max(), -0.999999 / scores.min()
        slope = brentq(lambda s, g=scores: np.mean(g / (1 + s * g)), *limits, xtol=1e-15)
        assert np.log1p(slope * scores).mean() == pytest.approx(0.048, abs=1e-12)


def test_the_worst_case_over_an_entropy_ball_is_its_dual():
    dual = minimize_scalar(lambda t: t * (0.1 + logsumexp(X / t, b=1 / 40)), bounds=(0.1, 50))
    assert ends("E[x]", "kl(self, base) <= 0.1")[1] == pytest.approx(dual.fun, abs=1e-9)
    assert ends("E[x]", "kl(self, base) <= 10") == pytest.approx([X.min(), X.max()])


def test_unseen_outcomes_gain_mass_unless_the_set_forbids_it():
    preamble = """
    let arm = table(r = 0..1, w = [10, 0]).weighted[w]
    set a { kl(base, self) <= 0.3 }
    set b { kl(self, base) <= 0.3 }
    """
    upper = estimate("bounds(arm, a, E[r]).upper", preamble)
    assert abs(upper.value + math.expm1(-0.3)) <= upper.error < 1e-12
    assert value("bounds(arm, b, E[r]).upper", preamble) == 0


def test_total_variation_and_euclidean_balls():
    low = np.sort(X)
    assert ends("E[x]", "tv(self, base) <= 0.05")[1] == pytest.approx(
        X.mean() + 0.05 * (low[-1] - low[:2].mean())
    )
    reach = 0.01 * np.linalg.norm(X - X.mean())
    assert ends("2 * E[x] + 1", "l2(self, base) <= 0.01") == pytest.approx(
        2 * (X.mean() + np.array([-reach, reach])) + 1
    )


@pytest.mark.parametrize("seed", range(5))
def test_polyhedra_agree_with_a_linear_program(seed):
    x, y, z = np.random.default_rng(seed).standard_normal((3, 30))
    expected = [
        sign * linprog(sign * z, [y], [0.1], [x, np.ones(30)], [0.2, 1], (0, 0.1)).fun
        for sign in (1, -1)
    ]
    assert ends("E[z]", "E[x] == 0.2; E[y] <= 0.1; ratio <= 3", x=x, y=y, z=z) == pytest.approx(
        expected, abs=1e-9
    )


def test_markov_and_a_union():
    assert ends("P[x >= 8]", "E[x] == 2", x=np.arange(11)) == pytest.approx([0, 0.25], abs=1e-13)
    assert ends("E[x]", "E[x] == 2 or E[x] == 5 or E[x] == 50", x=np.arange(11)) == pytest.approx(
        [2, 5]
    )


def test_a_conditional_mean():
    x, g = np.array([1.0, 2, 5, 9]), np.array([1, 1, 1, 0])
    assert ends("E[x | g == 1]", "0.5 <= ratio <= 1.5", x=x, g=g) == pytest.approx([2, 3.6])
    assert ends("E[x | g == 1]", "tv(self, base) <= 0.9", x=x, g=g) == pytest.approx([1, 5])
    assert ends("E[x | g == 1]", "kl(self, base) <= 1.39", x=x, g=g) == pytest.approx([1, 5])


def test_variances():
    assert ends("var[x]", "prob >= 0", x=np.array([0.0, 1, 3])) == pytest.approx(
        [0, 2.25], abs=1e-10
    )
    assert ends("sd[x]", "E[x] == 2.5", x=np.arange(11)) == pytest.approx(
        [0.5, math.sqrt(2.5 * 7.5)]
    )
    # A variance is concave, so its least value is at a corner of the set.
    x = X[:6]
    corners = [np.var(chosen) for chosen in itertools.combinations(x, 3)]
    assert ends("var[x]", "ratio <= 2", x=x)[0] == pytest.approx(min(corners), abs=1e-10)


def test_quantiles_and_tail_means():
    x = np.arange(1.0, 11)
    assert ends("quantile[x, 0.5]", "tv(self, base) <= 0.2", x=x) == [3, 7]
    assert ends("cvar[x, 0.7]", "tv(self, base) <= 0.1", x=x) == pytest.approx(
        [8, 29 / 3], abs=1e-9
    )


def test_an_interval_for_a_correlation_inverts_its_test():
    rng = np.random.default_rng(3)
    x = rng.standard_normal(60)
    data = {"x": x, "y": x + rng.standard_normal(60)}
    preamble = """
    set s { kl(base, self) <= 0.03 }
    let b = bounds(t, s, corr[x, y])
    set at(r) { corr[x, y] == r }
    """
    found = value(
        "[reverse_project(t, onto = at(r)).kl for r in [b.lower, b.upper]]", preamble, t=data
    )
    assert found == pytest.approx([0.03, 0.03], abs=1e-8)


def test_refusals():
    start = "let t = table(x = 1..4)\nset s { ratio <= 2 }\nset none { E[x] >= 5 }\n"
    assert "from 1 to 4" in failure(start + "show bounds(t, none, E[x])", 3)
    assert "depends on the distribution" in failure(start + "show bounds(t, s, 3)")
    assert "not convex" in failure(start + "show bounds(t, s, skew[x])", 3)
    assert "must be a set" in failure(start + "show bounds(t, t, E[x])")


def test_the_greatest_tail_mean_under_two_moments_is_within_its_error():
    # The exact value is that of the linear program in the masses of the tail and of the body.
    found = estimate(
        "bounds(table(x = 0..500), s, cvar[x, 0.99]).upper", "set s { E[x] == 50; sd[x] == 20 }"
    )
    assert abs(found.value - (248 + 200 / 201)) <= found.error < 1e-7
