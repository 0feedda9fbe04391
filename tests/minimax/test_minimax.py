import math
import re
from pathlib import Path

import numpy as np
import pytest
from blythdsl_risks.analysis.transitivity import invariant_form
from blythdsl_risks.setting import setting_of
from programs import failure, value
from scipy import integrate, optimize, special, stats

import blythdsl
from blythdsl.interpreter import Interpreter

NORMAL = "Normal(t, sd = 1)"
SQUARED = "loss l(t, a) = (a - t)^2"
ABSOLUTE = "loss l(t, a) = abs(a - t)"
REGRET = "loss l(t, a in [0, 1]) = max(t, 0) - a * t"
LOG_REGRET = "loss l(t, a in [0, 1]) = t * log(t / a) + (1 - t) * log((1 - t) / (1 - a))"


def program(domain, law, loss=SQUARED):
    return f"model m(t in {domain}) {{ x ~ {law} }}\n{loss}\n"


def two_point_normal_risk(bound):
    def integrand(x):
        return stats.norm.pdf(x) / math.cosh(bound * x)

    return bound**2 * math.exp(-(bound**2) / 2) * integrate.quad(integrand, -40, 40)[0]


def matrix_game(chances, losses):
    """The value of a finite game, from chances[point, outcome] and losses[point, action]."""
    costs = (chances[:, :, None] * losses[:, None, :]).reshape(len(chances), -1)
    totals = np.kron(np.eye(chances.shape[1]), np.ones(losses.shape[1]))
    return optimize.linprog(
        np.r_[np.zeros(costs.shape[1]), 1],
        np.c_[costs, -np.ones(len(costs))],
        np.zeros(len(costs)),
        np.c_[totals, np.zeros(len(totals))],
        np.ones(len(totals)),
    ).fun


NORMAL_REGRET = -optimize.minimize_scalar(lambda t: -t * special.ndtr(-t), (0.5, 1), tol=1e-12).fun


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("[-1, 1]", NORMAL), two_point_normal_risk(1)),
        (
            ("[1000, 1000 + 1 / 1024]", "Normal(t, sd = 1 / 1024)"),
            2**-20 * two_point_normal_risk(0.5),
        ),
        (("[-1, 1]", "iid(Normal(t, sd = 10), 25)"), 4 * two_point_normal_risk(0.5)),
        (("[0, 1]", "Binomial(25, t)"), 1 / 144),
        (("(0, 1)", "iid(Bernoulli(t), 4)"), 1 / 36),
        (("[1, 2]", "Uniform(0, t)"), (math.sqrt(2) - 1) ** 2),
        (("[0, 1]", "Bernoulli(t)", ABSOLUTE), 1 / 4),
        (("[-3, 3]", NORMAL, REGRET), NORMAL_REGRET),
        (
            ("[-3, 3]", NORMAL, "loss l(t, a in {0, 1}) = a * (t <= 0) + (1 - a) * (t >= 1)"),
            special.ndtr(-0.5),
        ),
        (("{0, 0.5}", "Uniform(t, t + 1)", "loss l(t, a in {0, 0.5}) = a != t"), 1 / 4),
        (("Real", NORMAL), 1),
        (("[0, inf)", NORMAL), 1),
        (("Real", NORMAL, ABSOLUTE), math.sqrt(2 / math.pi)),
        (("Real^3", NORMAL, "loss l(t, a) = norm(a - t)^2"), 3),
        (("(0, inf)", "iid(Exponential(scale = t), 5)", "loss l(t, a) = (a / t - 1)^2"), 1 / 6),
        (("[0, inf)^3", NORMAL, "loss l(t, a) = sum(abs(a - t))"), 3 * math.sqrt(2 / math.pi)),
        (("Real^3", NORMAL, "loss l(t, a in Real) = (a - mean(t))^2"), 1 / 3),
        (("[5, inf)", "iid(Uniform(0, t), 4)", "loss l(t, a) = (a - t)^2 / t^2"), 1 / 25),
        (("[0, 1]", "Bernoulli(t)", LOG_REGRET), math.log(5 / 4)),
        (("Real", NORMAL, REGRET), NORMAL_REGRET),
        (("Real", NORMAL, "loss l(t, a in (0, inf)) = (a / exp(t) - 1)^2"), 1 - math.exp(-1)),
        (
            (
                "(0, inf)",
                "Exponential(scale = t)",
                "loss l(t, a in {0, 1}) = a * (t <= 1000) + (1 - a) * (t >= 2000)",
            ),
            (3 - math.sqrt(5)) / 2,
        ),
        (("(0, inf)", "Poisson(t)", "loss l(t, a) = (a - t)^2 / t"), 1),
        (("(0, 1)", "Binomial(10, t)", "loss l(t, a) = (a - t)^2 / (t * (1 - t))"), 1 / 10),
    ],
)
def test_known_values_lie_between_the_bounds(parts, expected):
    found = value("minimax()", program(*parts))
    assert found.lower - 1e-11 * expected <= expected <= found.upper + 1e-11 * expected
    assert found.upper - found.lower <= 1e-8 * expected


@pytest.mark.parametrize(
    ("domain", "law", "nodes", "step", "density"),
    [
        ((-5, 5), NORMAL, np.arange(-14, 14, 0.1), 0.1, stats.norm.pdf),
        ((0, 10), "Poisson(t)", np.arange(70), 1, stats.poisson.pmf),
    ],
)
def test_the_prior_and_its_rule_are_a_saddle_point_by_plain_sums(domain, law, nodes, step, density):
    text = program(list(domain), law) + "let best = minimax()"
    best, atoms, masses, at_two = value(
        "[best.value, best.prior.column[t], best.prior.probs, best.rule(2)]", text
    )
    joint = masses[:, None] * density(nodes, atoms[:, None])
    rule = atoms @ joint / joint.sum(axis=0)
    grid = np.linspace(*domain, 1001)[:, None]
    assert (joint * (rule - atoms[:, None]) ** 2).sum() * step == pytest.approx(best, abs=1e-9)
    assert (density(nodes, grid) * (rule - grid) ** 2).sum(axis=1).max() * step < best + 1e-9
    assert at_two == pytest.approx(np.interp(2, nodes, rule), abs=1e-9)


def test_huber_loss_whose_rule_has_corners():
    loss = "loss l(t, a) = if abs(a - t) <= 1 then (a - t)^2 / 2 else abs(a - t) - 1 / 2"
    text = program("[-2, 2]", NORMAL, loss) + "let best = minimax()"
    best, atoms, masses = value("[best.value, best.prior.column[t], best.prior.probs]", text)
    x, step = np.linspace(-10, 10, 8001, retstep=True)
    joint = masses[:, None] * stats.norm.pdf(x, atoms[:, None])
    action = np.zeros_like(x)
    for width in 2.0 ** -np.arange(40):
        action -= width * np.sign((joint * np.clip(action - atoms[:, None], -1, 1)).sum(axis=0))
    plain = (joint * special.huber(1, action - atoms[:, None])).sum() * step
    assert best == pytest.approx(plain, abs=1e-8)


def test_three_hypotheses_have_equal_errors():
    def surplus(error):
        low, high = -special.ndtri(error), 3 + special.ndtri(error)
        return special.ndtr(low - 1) + special.ndtr(1 - high) - error

    found = value(
        "minimax().value", program("{0, 1, 3}", NORMAL, "loss l(t, a in {0, 1, 3}) = a != t")
    )
    assert found == pytest.approx(optimize.brentq(surplus, 0.1, 0.45, xtol=1e-14), abs=1e-10)


def test_random_finite_games_match_a_linear_program():
    generator = np.random.default_rng(11)
    for _ in range(5):
        losses, n = generator.integers(0, 9, (3, 3)), int(generator.integers(2, 12))
        terms = (f"{losses[i, j]} * (t == {i + 1}) * (a == {j})" for i, j in np.ndindex(3, 3))
        text = program(
            "1..3", f"Binomial({n}, t / 4)", f"loss l(t, a in 0..2) = {' + '.join(terms)}"
        )
        chances = stats.binom.pmf(np.arange(n + 1), n, np.arange(1, 4)[:, None] / 4)
        assert value("minimax().value", text) == pytest.approx(
            matrix_game(chances, losses), abs=1e-8
        )


def test_absolute_loss_on_a_binomial_is_just_above_a_grid_game():
    grid = np.linspace(0, 1, 81)
    chances = stats.binom.pmf(np.arange(5), 4, grid[:, None])
    gridded = matrix_game(chances, np.abs(grid - grid[:, None]))
    assert (
        -1e-7
        < value("minimax().value", program("[0, 1]", "Binomial(4, t)", ABSOLUTE)) - gridded
        < 1e-4
    )


def test_a_randomised_rule_has_the_risk_that_is_claimed():
    text = program("{0.3, 0.6}", "iid(Bernoulli(t), 10)", "loss l(t, a in {0.3, 0.6}) = a != t")
    chances = stats.binom.pmf(np.arange(11), 10, [[0.3], [0.6]])
    risks = value("risk(minimax().rule, t = [0.3, 0.6])", text)
    assert list(risks) == pytest.approx([matrix_game(chances, 1 - np.eye(2))] * 2, abs=1e-9)


def test_the_arm_with_more_successes_has_minimax_regret():
    text = """
    model m(p in [0, 1], q in [0, 1]) { x ~ Binomial(1, p); y ~ Binomial(1, q) }
    loss l(p, q, a in [0, 1]) = max(p, q) - ((1 - a) * p + a * q)
    let best = minimax()
    """
    found = value("[best.value, best.rule(0, 1), best.rule(1, 1), best.rule(1, 0)]", text)
    assert list(found) == pytest.approx([1 / 8, 1, 1 / 2, 0], abs=1e-10)


def among(lines, law="Binomial(9, t)", loss=SQUARED):
    return (
        program("[0, 1]", law, loss)
        + f"let rows = table(t = linspace(0, 1, 51))\nset s {{ {lines} }}\n"
    )


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("E[t] == 0.2", 0.16 / 16),
        ("E[t] <= 0.2", 0.16 / 16),
        ("E[t] >= 0.2", 1 / 64),
        # The best linear rule against a mean of 0.3 and a variance of 0.02.
        ("E[t] == 0.3; var[t] <= 0.02", 0.02 * 0.19 / (9 * 0.02 + 0.19)),
    ],
)
def test_sets_of_priors(lines, expected):
    assert value("minimax(priors = s, on = rows).value", among(lines)) == pytest.approx(
        expected, abs=1e-9
    )


def test_a_ball_of_priors_matches_a_direct_search():
    t = np.array([0.1, 0.3, 0.9])
    chances = stats.binom.pmf(np.arange(4), 3, t[:, None])

    def bayes_risk(p):
        return p @ t**2 - (((p * t) @ chances) ** 2 / (p @ chances)).sum()

    inside = {"type": "ineq", "fun": lambda p: 0.01 - special.rel_entr(p, 1 / 3).sum()}
    total = {"type": "eq", "fun": lambda p: p.sum() - 1}
    direct = optimize.minimize(
        lambda p: -100 * bayes_risk(p), [0.32, 0.35, 0.33], constraints=[inside, total], tol=1e-13
    )
    text = program("{0.1, 0.3, 0.9}", "Binomial(3, t)") + "set s { kl(self, base) <= 0.01 }"
    assert value("minimax(priors = s).value", text) == pytest.approx(-direct.fun / 100, abs=1e-8)


@pytest.mark.parametrize(
    ("domain", "loss"),
    [
        ("Real", "loss l(t, a) = abs(a - t) + 20 * ((a > 50) != (t > 50))"),
        ("Real", "loss l(t, a) = (a - t)^2 * (1 + (abs(t - 1e6) < 1e-3))"),
        ("Real", "loss l(t, a in [-1e9, 1e9]) = (a - t)^2"),
        ("Real^2", "loss l(t, a in Real) = (a - t[1])^2 + (a - t[2])^2"),
        ("[-1e9, 1e9]", SQUARED),
    ],
)
def test_what_is_nearly_invariant_is_not_taken_to_be(domain, loss):
    interpreter = Interpreter(Path("p.bdt"))
    interpreter.execute(program(domain, NORMAL, loss))
    context = interpreter.context
    assert invariant_form(context, setting_of(context)) is None


def test_the_upper_bound_is_the_worst_risk_of_the_rule():
    text = program("[0, inf)", NORMAL, ABSOLUTE) + "let best = minimax()"
    upper, worst, far = value(
        "[best.upper, worst_risk(best.rule).value, risk(best.rule, t = 1000)]", text
    )
    assert [upper, worst, far] == pytest.approx([math.sqrt(2 / math.pi)] * 3, abs=1e-9)


def test_a_query_in_the_loss():
    loss = "let w(t) = table(y = [t, 2 - t]).E[y]\nloss l(t, a) = (a - t)^2 * w(t)"
    assert value("minimax().value", program("{0, 1}", "Bernoulli(0.5)", loss)) == pytest.approx(
        0.25
    )


def test_a_minimax_in_the_loss():
    text = program("[-2, 2]", NORMAL)
    text += "let oracle(b) = minimax(model = restrict(m, t = [-b, b]), loss = l).value\n"
    assert value("oracle(0)", text) == 0
    text += "loss adapt(t, a) = (a - t)^2 / (1 + oracle(abs(t)))\nshow minimax(loss = adapt)"
    assert "holds a `minimax` of its own" in failure(text, 3)


def test_bounds_that_do_not_meet_are_shown():
    message = failure(program("(0, inf)", "Poisson(t)") + "show minimax()", 3)
    lower, upper = map(float, re.search(r"between (\S+) and (\S+)", message).groups())
    assert 1 < lower < upper == math.inf


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (
            program("[-2, 2]^4", NORMAL, "loss l(t, a) = norm(a - t)^2") + "show minimax()",
            3,
            "limit is 3",
        ),
        (program("[0, 1]", "Point(t)") + "show minimax()", 3, "moves with a parameter"),
        (
            program("[0, 1]", "Bernoulli(t)", "loss l(t, a) = abs(a - t) > 0.1") + "show minimax()",
            3,
            "not convex",
        ),
        (
            program("{0, 1}", NORMAL, "loss l(t, a) = min((a - t)^2, 0.2)") + "show minimax()",
            3,
            "not convex",
        ),
        (among("E[t] == 2") + "show minimax(priors = s, on = rows)", 3, "no distribution meets"),
        (among("sd[t] <= 0.1") + "show minimax(priors = s, on = rows)", 3, "not linear"),
        (among("E[t] == 0.2") + "show minimax(priors = s)", 2, "needs the rows"),
        (among("E[t] == 0.2") + "show minimax(on = rows)", 2, "no `priors`"),
        (among("E[t] == 0.2") + "show minimax(priors = s, on = table(p = [0, 1]))", 2, "no column"),
        (
            among("E[t] == 0.2") + "show minimax(priors = s, on = table(t = [0, 2]))",
            2,
            "outside the model",
        ),
    ],
)
def test_refusals(text, code, words):
    assert words in failure(text, code)


def test_every_result_has_a_picture(tmp_path):
    text = (
        program("[-2, 2]", NORMAL)
        + """
    rule plain(x) = x
    let best = minimax()
    let both = compare(best.rule, plain)
    plot best to "best.svg"
    plot both to "both.svg"
    plot worst_risk(plain) to "worst.svg"
    """
    )
    (tmp_path / "p.bdt").write_text(text)
    results = blythdsl.run(tmp_path / "p.bdt")
    assert results["both"].verdict == "dominates"
    assert "least favourable prior" in (tmp_path / "best.svg").read_text()
    assert "plain" in (tmp_path / "both.svg").read_text()
    assert "worst case" in (tmp_path / "worst.svg").read_text()


def test_a_location_in_tiny_units():
    text = program("Real", "Normal(t, sd = 2e-12)", "loss l(t, a) = abs(a - t)")
    assert value("minimax().value", text) / 2e-12 == pytest.approx(np.sqrt(2 / np.pi), rel=1e-9)


def test_atoms_on_both_sides_of_a_wall_are_one():
    setup = """model m(lam in (0, inf)) { x ~ Poisson(lam) }
    loss alarm(lam, a in {0, 1}) = a * (lam <= 4) + (1 - a) * (lam >= 12)"""
    assert value("minimax().prior.column[lam]", setup) == pytest.approx([4, 12])
