"""The best cut-off on several counts, against the risk on every stretch between two jumps."""

import numpy as np
import pytest
from programs import failure, value
from pytest import approx
from scipy import stats

COUNTS = np.arange(120.0)
LAWS = {
    "Binomial(e, th)": lambda e, th: stats.binom.pmf(COUNTS, e, th),
    "Poisson(e * th)": lambda e, th: stats.poisson.pmf(COUNTS, e * th),
}
MISTAKES = "sum(a != (th > 0.3))"


def sample(seed, size):
    random = np.random.default_rng(seed)
    return random.integers(5, 24, (size, 1)), random.choice([0.1, 0.2, 0.25, 0.4, 0.5], (size, 1))


def program(law, e, th, loss, rule):
    return f"""
        let e = {e.ravel().tolist()}
        model m(th in [0, 1]^{len(e)}) {{ x ~ {law} }}
        loss l(th, a) = {loss}
        rule r(x, c) = {rule}
        let f(c) = risk(fix(r, c = c), th = {th.ravel().tolist()})
    """


def stretches(scores, high):
    """The start and the middle of each. The range's end may be one of its own."""
    ends = np.unique(np.r_[0, high, scores[scores < high].round(12)])
    return ends, (ends + np.r_[ends[1:], high]) / 2


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("seed", "size"), [(7, 4), (1, 8), (2, 20), (3, 36)])
def test_the_fewest_wrong_flags(law, seed, size):
    e, th = sample(seed, size)

    def exact(c):
        return (LAWS[law](e, th) * ((c < COUNTS / e) != (th > 0.3))).sum()

    text = program(law, e, th, MISTAKES, "x / e > c") + "let best = minimize(f, 0, 0.7)"
    least, at = value("[best.value, best.at]", text)
    assert least == approx(min(map(exact, stretches(COUNTS / e, 0.7)[1])), rel=1e-11)
    assert least == approx(exact(at), rel=1e-11)


def test_a_cost_that_rises_between_the_jumps():
    e, th = sample(4, 12)
    chances = LAWS["Binomial(e, th)"](e, th)
    starts, middles = stretches(COUNTS / e, 1)
    risks = [(chances * ((c < COUNTS / e) != (th > 0.3))).sum() for c in middles]
    text = program("Binomial(e, th)", e, th, MISTAKES, "x / e > c") + "let g(c) = f(c) + 3 * c"
    assert value("minimize(g, 0, 1).value", text) == approx(min(risks + 3 * starts), rel=1e-10)


def test_branches_that_meet_only_at_an_end_of_the_range():
    """At c = 0 the rule has no jump, and the best c lies before the next of the first samples."""
    e, th = sample(5, 6)
    scores = abs(COUNTS - 0.3 * e) / e

    def exact(c):
        actions = np.where(scores > c, COUNTS / e, 0.3)
        return (LAWS["Binomial(e, th)"](e, th) * (actions - th) ** 2).sum()

    rule = "[if abs(x[j] - 0.3 * e[j]) > c * e[j] then x[j] / e[j] else 0.3 for j in 1..6]"
    text = program("Binomial(e, th)", e, th, "sum((a - th)^2)", rule)
    least = min(map(exact, stretches(scores, 30)[1]))
    assert value("minimize(f, 0, 30).value", text) == approx(least, rel=1e-11)


def test_every_count_of_a_loss_that_does_not_separate():
    """The square of the number of mistakes has a mean in each one's chance."""
    e, th = sample(6, 8)

    def exact(c):
        chances = (LAWS["Binomial(e, th)"](e, th) * ((c < COUNTS / e) != (th > 0.3))).sum(axis=1)
        return chances.sum() ** 2 + (chances * (1 - chances)).sum()

    text = program("Binomial(e, th)", e, th, f"{MISTAKES}^2", "x / e > c")
    least = min(map(exact, stretches(COUNTS / e, 0.5)[1]))
    assert value("minimize(f, 0, 0.5).value", text) == approx(least, rel=1e-11)


def test_more_jumps_in_all_than_can_be_visited():
    e, th = 10_001 + 2 * np.arange(12), np.linspace(0.28, 0.32, 12)
    text = program("Binomial(e, th)", e, th, MISTAKES, "x / e > c")
    assert "more than a search can visit" in failure(text + "show minimize(f, 0, 1)", 3)
