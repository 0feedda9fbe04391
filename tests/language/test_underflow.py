"""Numbers below the least float, in roots, Bayes rules and tables: right, or refused."""

import mpmath as mp
import pytest
from programs import estimate, failure, value

NORMAL = "let Z = Normal(0, sd = 1)\n"
LOCATION = """
model m(mu in Real) { x ~ Normal(mu, sd = 2) }
prior flat(mu in Real) = 1
"""
TINY = "let t = table(y = [1, 2]).with[p = exp(-1000 * y), q = exp(-1001 * y)]\n"


def assert_covers(found, truth, widest=1e-9):
    assert abs(found.value - truth) <= found.error <= widest * abs(truth)


@pytest.mark.parametrize("gap", ["Z.cdf(-t) - 1e-400", "Z.P[x > t] / 1e-400 - 1"])
def test_a_root_at_a_level_below_the_floats(gap):
    truth = mp.findroot(lambda t: mp.log(mp.ncdf(-t)) + 400 * mp.log(10), 42)
    assert_covers(estimate("root(g, 0, 100)", f"{NORMAL}let g(t) = {gap}"), truth)


def test_a_tiny_expected_loss_keeps_its_logarithm():
    preamble = f"{LOCATION}loss l(mu, a in {{0, 1}}) = a != (mu > 0)"
    found = estimate("log(bayes(flat).expected_loss([100, -1]))", preamble)
    assert_covers(found[0], mp.log(mp.ncdf(-50)))
    assert_covers(found[1], mp.log(mp.ncdf(-0.5)))


def test_a_tiny_bayes_action_is_no_exact_zero():
    program = f"{LOCATION}loss l(mu, a in [0, 1]) = (a - (mu > 0))^2\nshow log(bayes(flat)(-100))"
    assert "cannot be told from 0" in failure(program, 3)


@pytest.mark.parametrize(
    "query",
    [
        "log(t.E[p])",
        "log(t.total[p])",
        "t.E[log(p)]",
        "t.E[p / q]",
        "t.E[p^0.001]",
        "log(t.column[p])",
        "t.with[r = 2 * p].where[y > 1].E[log(r)]",
        "stack([t, t]).E[1 / p]",
        "t.weighted[p].E[y]",
    ],
)
def test_a_column_that_underflowed_is_not_taken_for_zero(query):
    failure(f"{TINY}show {query}", 3)


def test_an_underflow_that_does_not_matter_is_allowed():
    table = "let t = table(y = [0, 2]).with[p = exp(-1000 * y)]"
    assert value("t.E[p]", table) == 0.5
    assert value("t.weighted[p].E[log(p)]", table) == 0
    assert value("t.E[log(y)]", table) == -mp.inf


def test_the_log_of_a_mixture_of_tiny_terms_on_rows():
    truth = -1500 + (mp.log1p(mp.exp(-1)) + mp.log1p(mp.exp(-2))) / 2
    assert_covers(estimate("t.E[log(exp(-1000 * y) + exp(-1001 * y))]", TINY), truth)


def test_the_entropy_of_a_law_that_crowds_its_upper_end():
    with mp.workdps(50):
        a, b = mp.mpf(10) ** 13, 2
        truth = mp.log(mp.beta(a, b)) - (a - 1) * mp.psi(0, a) - (b - 1) * mp.psi(0, b)
        truth += (a + b - 2) * mp.psi(0, a + b)
    assert_covers(estimate("entropy(Beta(1e13, 2))"), truth, 1e-7)


def test_the_least_of_two_tiny_chances():
    errors = f"{NORMAL}let g(c) = Z.P[x > c] + Normal(100, sd = 1).P[x < c]"
    assert_covers(estimate("minimize(g, 0, 100).at", errors), 50)


@pytest.mark.parametrize(
    ("event", "counts"),
    [("x < k", range(3)), ("x <= k", range(4)), ("k < x", range(4, 9)), ("x >= k", range(3, 9))],
)
def test_a_tail_with_unknowns_counts_its_threshold_rightly(event, counts):
    chance = f"let f(p, k) = Binomial(8, p).P[{event}]"
    truth = sum(mp.binomial(8, k) * mp.beta(k + 2, 11 - k) for k in counts) / mp.beta(2, 3)
    assert_covers(estimate("Beta(2, 3).E[f(x, 3)]", chance), truth)


@pytest.mark.parametrize("query", ["E[d(x)]", "P[d(x) == 1]"])
def test_the_doubt_at_a_computed_jump_reaches_a_bracket(query):
    preamble = """
        model m(t in Real) { x ~ Normal(t, sd = 2e-12) }
        loss l(t, a in {0, 1}) = if a == 1 then 19 * (t <= 6.3e-7) else t > 6.3e-7
        let d = bayes(Lebesgue(Real))
    """
    truth = mp.ncdf(-mp.sqrt(2) * mp.erfinv(mp.mpf("0.9")))
    assert_covers(estimate(f"Normal(6.3e-7, sd = 2e-12).{query}", preamble), truth, 1e-7)


def test_a_risk_below_the_floats_is_no_exact_zero():
    program = f"{LOCATION}loss l(mu, a in {{0, 1}}) = a != (mu > 0)\n"
    failure(f"{program}show log(risk(bayes(flat), mu = 100))", 3)


@pytest.mark.parametrize(("loss", "widest"), [("(a - mu)^2", 1e-8), ("abs(a - mu)", 1e-6)])
def test_a_bayes_action_where_prior_and_data_clash(loss, widest):
    found = estimate("bayes(Normal(0, sd = 3))(524288)", f"{LOCATION}loss l(mu, a) = {loss}")
    assert_covers(found, 524288 * 9 / 13, widest)


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        ("Z.E[(1e-200 * x)^2]", -400 * mp.log(10)),
        ("Z.var[1e-200 * x]", -400 * mp.log(10)),
        ("Z.cov[1e-200 * x, 1e-150 * x]", -350 * mp.log(10)),
        ("Z.sd[1e200 * x]", 200 * mp.log(10)),
        ("Z.var[exp(30 * x)]", 1800),
        ("Z.E[(1e-195 * exp(30 * x) - 1)^2]", 1800 - 390 * mp.log(10)),
    ],
)
def test_a_square_may_leave_the_range_of_floats(query, truth):
    assert_covers(estimate(f"log({query})", NORMAL), truth)


@pytest.mark.parametrize(
    ("integrand", "truth"),
    [
        ("1e-200 * x * (1e-200 * x + 1e-200)", -400 * mp.log(10)),
        ("(1e-200 * x + 1e-200)^2", mp.log(2) - 400 * mp.log(10)),
        ("1 - exp(-exp(x - 900))", -899.5),
        ("tanh(exp(x - 900))", -899.5),
    ],
)
def test_a_tiny_part_keeps_its_range_inside_an_integrand(integrand, truth):
    assert_covers(estimate(f"log(Z.E[{integrand}])", NORMAL), truth)


def test_values_that_underflow_do_not_tie():
    assert value("minimize(g, over = 10..5000).at", "let g(n) = n * 0.5^n") == 5000
    accepted = "let g(n) = Binomial(n, 0.5).cdf(3)"
    assert value("minimize(g, over = {1200, 1300}).at", accepted) == 1300
    assert_covers(estimate("root(g, 0, 3000)", "let g(t) = exp(-t) - exp(t - 3000)"), 1500)
    loss = "loss l(mu, a in {0, 1, 2}) = if a == 0 then 1 else mu > 100 + 10 * a"
    assert value("bayes(flat)(0)", LOCATION + loss) == 2


def test_a_root_below_the_floats_is_named():
    assert "nearer to 0" in failure("let g(t) = log(t) + 1000\nshow root(g, 0, 1)", 3)


def test_a_remote_window_of_a_rule_is_no_exact_zero():
    program = f"{LOCATION}loss l(mu, a in {{0, 1}}) = a != (mu > 0)\nlet d = bayes(flat)\n"
    failure(f"{program}show log(Normal(-50, sd = 1).E[d(x)])", 3)
