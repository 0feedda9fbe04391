"""With several parameters, a Bayes rule that has no action at some data must say so."""

import math

import pytest
from programs import failure, value


def normal_sample(size, prior="1 / s", loss="loss l(mu, a) = (a - mu)^2"):
    return f"""
model m(mu in Real, s in (0, inf)) {{ x ~ iid(Normal(mu, sd = s), {size}) }}
prior j(mu in Real, s in (0, inf)) = {prior}
{loss}
"""


@pytest.mark.parametrize("prior", ["1 / s", "1 / (1 + s)"])
def test_a_posterior_with_cauchy_tails_has_no_mean(prior):
    assert "no Bayes action" in failure(normal_sample(2, prior) + "show bayes(j)([1, 2])", 3)


def test_a_mean_that_is_not_shown_to_exist_is_refused():
    program = normal_sample(2, "(2 + sin(log(s))) / s") + "show bayes(j)([1, 4])"
    assert "whether it converges" in failure(program, 3)


def test_a_spread_with_no_closed_mean_is_integrated():
    # Given x = 2, r is Gamma(3, rate 2), so exp(k r) has a mean just if k < 2.
    program = """
model m(mu in Real, r in (0, inf)) { x ~ Poisson(r) }
prior j(mu in Real, r in (0, inf)) = exp(-r - (mu - 1)^2 / (2 * exp(2 * K * r))) / exp(K * r)
loss l(mu, a) = (a - mu)^2
"""
    assert value("bayes(j)(2)", program.replace("K", "0.5")) == pytest.approx(1)
    assert "no Bayes action" in failure(program.replace("K", "3") + "show bayes(j)(2)", 3)


def test_a_rule_with_no_action_has_no_risk():
    assert "lacks a mean" in failure(normal_sample(2) + "show risk(bayes(j), mu = 0, s = 1)", 3)


@pytest.mark.parametrize(("data", "prior"), [([1, 2, 6], "1 / s"), ([1, 5], "1 / (1 + s^2)")])
def test_lighter_tails_have_their_mean(data, prior):
    assert value(f"bayes(j)({data})", normal_sample(len(data), prior)) == pytest.approx(3)


def test_a_weight_in_the_loss_can_restore_the_mean():
    program = normal_sample(2, loss="loss l(mu, s, a) = (a - mu)^2 / s^2")
    assert value("risk(bayes(j), mu = 1, s = 2)", program) == pytest.approx(1 / 2)


def test_a_refusal_names_the_data():
    assert "at x[1] = 1, " in failure(
        normal_sample(3) + "show bayes(j).expected_loss([1, 2, 4])", 3
    )


@pytest.mark.parametrize(
    "loss",
    [
        "loss l(mu, a in (0, inf)) = (a - mu)^2",
        "loss l(s, a in (1, inf)) = a / s^2 - log(a / s^2) - 1",
    ],
)
def test_a_rule_may_not_pass_an_open_end(loss):
    program = normal_sample(5, loss=loss) + "show risk(bayes(j), mu = 0, s = 1)"
    assert "open end" in failure(program, 3)


def test_a_rule_stops_at_a_closed_end():
    program = normal_sample(5, loss="loss l(mu, a in [0, inf)) = (a - mu)^2")
    assert value("risk(bayes(j), mu = 0, s = 1)", program) == pytest.approx(1 / 5 / 2)


HALDANE = """
model m(p in (0, 1), q in (0, 1)) { x ~ Binomial(3, p); y ~ Binomial(2, q) }
prior h(p in (0, 1), q in (0, 1)) = 1 / (p * (1 - p) * q * (1 - q))
prior flat(p in (0, 1), q in (0, 1)) = 1
loss squared(p, q, a) = (a - p + q)^2
loss positive(p, a) = a > 0
loss arm(p, q, a in {0, 1}) = if a == 1 then p else q
"""


@pytest.mark.parametrize(
    "query",
    [
        "risk(bayes(h, loss = squared), loss = squared, p = 0.5, q = 0.5)",
        "risk(bayes(h, loss = squared), loss = positive, p = 0.5, q = 0.5)",
        "risk(bayes(h, loss = arm), loss = arm, p = 0.5, q = 0.5)",
        "integrated_risk(bayes(h, loss = arm), flat, loss = arm)",
    ],
)
def test_a_posterior_that_is_improper_at_some_counts(query):
    assert "no action" in failure(f"{HALDANE}show {query}", 3)


def test_an_improper_prior_with_proper_posteriors_still_decides():
    program = normal_sample(5, loss="loss l(mu, a in {0, 1}) = if a == 1 then -mu else 0")
    chance = (1 + math.erf(0.3 * math.sqrt(5 / 2))) / 2
    assert value("risk(bayes(j), mu = 0.3, s = 1)", program) == pytest.approx(-0.3 * chance)
