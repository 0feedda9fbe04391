"""Numbers beyond what a double can hold."""

import json

import mpmath
import pytest
from mpmath import exp, mpf
from programs import estimate, failure, value

from blythdsl.cli import main


def covers(found, truth, relative=1e-9):
    number, error = (mpf(str(side.decimal())) for side in found.wide)
    return abs(number - truth) <= error + 1e-16 * abs(truth) and error <= relative * abs(truth)


@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("log(exp(1000))", lambda: 1000),
        ("log(exp(-1000))", lambda: -1000),
        ("exp(1000) / exp(999)", lambda: exp(1)),
        ("exp(-1000) / exp(-999)", lambda: exp(-1)),
        ("exp(710) / 1e300", lambda: exp(710) / 10**300),
        ("2 * exp(1000) + 1", lambda: 2 * exp(1000)),
        ("pi^1000", lambda: mpmath.pi**1000),
        ("pi / 1e-400", lambda: mpmath.pi * 10**400),
        ("1 / (1 + exp(1000))", lambda: 1 / (1 + exp(1000))),
        ("exp(-1000) * exp(1000)", lambda: 1),
        ("0.5^2000", lambda: mpf(2) ** -2000),
        ("0.999^1000000", lambda: mpf("0.999") ** 1000000),
        ("(1 - 1e-20)^(10^25)", lambda: (1 - mpf(10) ** -20) ** 10**25),
        ("(-0.999)^200001", lambda: -(mpf("0.999") ** 200001)),
        ("sqrt(1e-801)", lambda: mpmath.sqrt(mpf("1e-801"))),
        ("sum(exp([-1000, -1001]))", lambda: exp(-1000) + exp(-1001)),
        ("max(exp([-1001, -1000, -1002]))", lambda: exp(-1000)),
        ("min(exp(-1000), exp(-1001))", lambda: exp(-1001)),
        ("normalize(exp([-1000, -1001]))[1]", lambda: 1 / (1 + exp(-1))),
        ("log1p(exp(-1000))", lambda: exp(-1000)),
        ("log(1 + 1e-20)", lambda: mpmath.log1p(mpf("1e-20"))),
    ],
)
def test_arithmetic_keeps_its_range(expression, truth):
    with mpmath.workdps(60):
        assert covers(estimate(expression), truth())


def test_tiny_numbers_are_ordered():
    assert value("0 < exp(-1001) < exp(-1000) < 1e-400 and exp(1000) < inf")
    assert value("exp(-1000) in (0, 1e-400) and all(exp([-1000, 1000]) in (0, inf))")
    assert value("length(unique(exp([-1000, -1001, -1000])))") == 2
    assert "5.07595889754" in failure("assert exp(-1000) == 0 within 1e-500", 1)


def test_true_infinities_stay():
    infinite = value("[1 / 0, -log(0), exp(inf), pi * inf, lgamma(-1), -log1p(-1), pi / 0]")
    assert (infinite == mpmath.inf).all()


@pytest.mark.parametrize("expression", ["1 / (pi - pi)", "log(1 - tanh(30))", "(pi - pi)^-2"])
def test_an_error_that_covers_a_pole_is_refused(expression):
    assert "cannot be told from 0" in failure(f"show {expression}", 3)


def test_the_error_covers_a_rounded_argument():
    found = estimate("sin(10^30 + 1)")
    with mpmath.workdps(60):
        assert abs(found.value - mpmath.sin(10**30 + 1)) <= found.error <= 2


def test_a_long_whole_number_is_a_label():
    assert value("{10^400: 1}[10^400]") == 1


def test_a_target_past_the_floats_is_refused():
    assert "too large" in failure(
        "set s { E[x] <= 10^400 }; show project(table(x = 1..2), onto = s)"
    )


def normal_tail(t):
    return mpmath.erfc(t / mpmath.sqrt(2)) / 2


@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("N.P[x > 40]", lambda: normal_tail(40)),
        ("N.P[x > 60 | x > 40]", lambda: normal_tail(60) / normal_tail(40)),
        ("N.P[x > 45, x > 1][1]", lambda: normal_tail(45)),
        ("N.E[x * (x > 40)]", lambda: mpmath.npdf(40)),
        ("N.E[exp(50 * x)]", lambda: exp(1250)),
        ("N.sd[x > 40]", lambda: mpmath.sqrt(normal_tail(40))),
        ("N.sd[exp(25 * x)]", lambda: mpmath.sqrt(exp(1250) - exp(625))),
        ("N.E[tiny * x^2]", lambda: exp(-1000)),
        ("N.E[x^2 / 1e-400]", lambda: mpf(10) ** 400),
        ("N.P[tiny * x > 0]", lambda: 0.5),
        ("N.P[tiny * exp(x) > 2 * tiny * exp(-x)]", lambda: normal_tail(mpmath.log(2) / 2)),
        ("N.P[exp(-x^2) < tiny]", lambda: 2 * normal_tail(mpmath.sqrt(1000))),
        ("N.P[N.density(x + 50) > exp(50) * N.density(x + 51)]", lambda: normal_tail(-0.5)),
        ("Binomial(5000, 0.5).P[x == 0]", lambda: mpf(2) ** -5000),
        ("iid(N, 3).P[x[1] > 30 and x[2] > 30]", lambda: normal_tail(30) ** 2),
        ("iid(N, 3).E[exp(30 * x[1]) * exp(30 * x[2])]", lambda: exp(900)),
        ("risk(far, mu = [0, 1])[1]", lambda: normal_tail(40)),
        ("N.E[if x > 0 then tiny else 0]", lambda: exp(-1000) / 2),
        ("N.E[tiny / (tiny + exp(x - 1000))]", lambda: 0.5),
        ("mass(tiny * N)", lambda: exp(-1000)),
        ("(tiny * N + tiny / 3 * Normal(1, sd = 1)).E[x]", lambda: 0.25),
        ("mass(big)", lambda: mpmath.factorial(500)),
        ("posterior(Normal(0, sd = 1), x = 80).normalizer", lambda: mpmath.npdf(80, 0, 2**0.5)),
        ("table(y = [1, 1.001]).E[exp(-1000 * y)]", lambda: (exp(-1000) + exp(-1001)) / 2),
        ("table(y = [1, 2]).E[y * exp(1000 * y)]", lambda: exp(2000)),
        ("table(y = [1, 2]).E[tiny * y]", lambda: 1.5 * exp(-1000)),
    ],
)
def test_queries_keep_their_range(expression, truth):
    preamble = """
    let N = Normal(0, sd = 1)
    let tiny = exp(-1000)
    model m(mu in Real) { x ~ Normal(mu, sd = 1) }
    loss alarm(mu, a in {0, 1}) = a
    rule far(x) = x > 40
    """ + ("prior big(u in (0, inf)) = u^500 * exp(-u)" * ("big" in expression))
    with mpmath.workdps(40):
        assert covers(estimate(expression, preamble), truth())


def test_a_chance_too_far_out_for_digits_is_bounded():
    assert 0 < estimate("Normal(0, sd = 1).P[x > 1e9]").error < 1e-290


def test_a_tiny_parameter_is_not_an_exact_zero():
    assert estimate("Binomial(10, exp(-1000)).P[x > 0]").error > 0
    assert "too small for this use" in failure("show Normal(0, sd = 1).quantile[x, exp(-999)]", 3)


def test_text_and_json_hold_any_size(tmp_path, capsys):
    program = tmp_path / "p.bdt"
    program.write_text("show a = [exp(-1000), exp(1000), 1]")
    main(["run", str(program)])
    assert capsys.readouterr().out == "a = [5.07595889755e-435, 1.97007111402e+434, 1]\n"
    main(["run", "--json", str(program)])
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["value"], result["evidence"]) == ([0, "inf", 1], "computed")
    full = result["extended"]
    assert abs(mpf(full["value"][0]) - exp(-1000)) <= mpf(full["error"][0]) < mpf("1e-445")
