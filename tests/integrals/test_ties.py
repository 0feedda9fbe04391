"""Events that an atom meets exactly, levels that fall between modes, and sums that cancel."""

import math
import operator
from fractions import Fraction

import mpmath
import pytest
from programs import assert_covers, estimate, value

ORDERS = {">=": operator.ge, ">": operator.gt, "==": operator.eq}


def binomial_mean(n, p, function):
    p = Fraction(p)
    return sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) * function(k) for k in range(n + 1))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("n", "p", "margin"), [(10, "0.5", "0.2"), (20, "0.35", "0.05"), (100, "0.3", "0.1")]
)
def test_a_proportion_exactly_at_its_margin(n, p, margin, order):
    def misses(k):
        return ORDERS[order](abs(Fraction(k, n) - Fraction(p)), Fraction(margin))

    event, exact = f"abs(x / {n} - {p}) {order} {margin}", binomial_mean(n, p, misses)
    preamble = f"""
        model trials(t in [0, 1]) {{ x ~ Binomial({n}, t) }}
        prior flat(t in [0, 1]) = 1
        loss miss(t, a) = abs(a - t) {order} {margin}
        loss alarm(t, a in {{0, 1}}) = a
        rule share(x) = x / {n}
        rule test(x) = {event}
    """
    assert_covers(estimate(f"Binomial({n}, {p}).P[{event}]"), exact)
    assert_covers(estimate(f"risk(share, t = {p}, loss = miss)", preamble), exact)
    alarms = estimate("integrated_risk(test, flat, loss = alarm)", preamble)
    assert_covers(alarms, sum(map(misses, range(n + 1))) / (n + 1))


@pytest.mark.parametrize(
    ("expression", "function"),
    [
        ("floor(0.29 * x)", lambda k: 29 * k // 100),
        ("ceil(0.07 * x)", lambda k: -(-7 * k // 100)),
        ("sign(0.07 * x - 7)", lambda k: (k > 100) - (k < 100)),
        ("0.07 * x == 7", lambda k: k == 100),
    ],
)
def test_steps_that_land_on_an_atom(expression, function):
    exact = binomial_mean(200, "0.5", function)
    assert_covers(estimate(f"Binomial(200, 0.5).E[{expression}]"), exact, 1e-9)


def test_a_near_miss_is_no_tie():
    assert value("Binomial(10, 0.5).P[x / 10 == 0.3 + 1e-13]") == 0


def test_listed_atoms_tie_too():
    assert value("(0.5 * Point(0.1) + 0.5 * Point(0.7)).P[x + 0.2 <= 0.3]") == pytest.approx(0.5)


@pytest.mark.parametrize("apart", [3, 6, 10, 50])
def test_the_error_of_a_median_between_two_modes(apart):
    mixture = f"0.5 * Normal(1 - {apart}, sd = 1) + 0.5 * Normal(1 + {apart}, sd = 1)"
    assert_covers(estimate(f"({mixture}).quantile[x, 0.5]"), 1, 4 * apart)


def test_a_median_at_a_gap_is_its_lower_end():
    assert_covers(estimate("(0.5 * Uniform(0, 1) + 0.5 * Uniform(2, 3)).quantile[x, 0.5]"), 1)


@pytest.mark.parametrize("shape", [10**5, 10**9])
def test_the_error_of_a_divergence_between_close_laws(shape):
    with mpmath.workdps(40):
        step = mpmath.mpf(1) / 70000
        exact = shape * (step - mpmath.log1p(step))
    found = estimate(f"kl(Gamma({shape}, rate = 7), Gamma({shape}, rate = 7.0001))")
    assert_covers(found, exact, exact / 100)


@pytest.mark.parametrize("count", [74, 108, 111, 122])
@pytest.mark.parametrize("family", ["Poisson(240 * t)", "Binomial(240, t)"])
def test_a_loss_on_one_outcome_of_a_sum_of_middling_length(family, count):
    preamble = f"""
        model counts(t in (0, 1)) {{ x ~ {family} }}
        loss alarm(t, a) = a
        rule test(x) = x == {count}
    """
    with mpmath.workdps(40):
        exact = mpmath.exp(-120) * 120**count / math.factorial(count)
    if family.startswith("Binomial"):
        exact = Fraction(math.comb(240, count), 2**240)
    assert_covers(estimate("risk(test, t = 0.5)", preamble), exact)


@pytest.mark.parametrize("apart", [2, 8, 30])
def test_the_error_of_a_posterior_median_between_two_modes(apart):
    preamble = f"""
        model location(t in Real) {{ x ~ Normal(t, sd = 1) }}
        prior two(t) ~ 0.5 * Normal(1 - {apart}, sd = 1) + 0.5 * Normal(1 + {apart}, sd = 1)
        loss absolute(t, a) = abs(a - t)
    """
    assert_covers(estimate("bayes(two)(1)", preamble), 1, 1e-9 if apart == 2 else 4 * apart)


@pytest.mark.parametrize(
    ("event", "holds"),
    [
        (
            "sort([x / 10 - 0.5, -x - 1, -2 * x - 1, x + 1, 2 * x + 1, 3 * x + 1])[3] < 0.2",
            lambda k: k < 7,
        ),
        ("sum([0.1 for j in 0..x]) * x / 10 <= 0.06", lambda k: k * (k + 1) <= 6),
    ],
)
def test_a_tie_in_a_part_that_has_no_formula(event, holds):
    assert_covers(estimate(f"Binomial(10, 0.5).P[{event}]"), binomial_mean(10, "0.5", holds))


def test_a_point_too_long_for_fractions_is_run_in_floats():
    assert value("t.E[sum([a^(-400) > 1 for j in 1..k])]", t={"a": [0.1, 3], "k": [2, 1]}) == 1


CLAIMS, RETURNS = "Exponential(scale = 1000)", "Normal(0.05, sd = 0.2)"


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        (f"{CLAIMS}.P[0.7 * min(x, 1300) >= 910]", math.exp(-1.3)),
        (f"{CLAIMS}.P[0.7 * min(x, 1300) == 910]", math.exp(-1.3)),
        (f"{CLAIMS}.E[floor(0.7 * min(x, 1300) / 910)]", math.exp(-1.3)),
        (f"{CLAIMS}.E[x | 0.7 * min(x, 1300) < 910]", 1000 - 1300 / math.expm1(1.3)),
        (f"{CLAIMS}.P[0.7 * floor(x / 100) >= 2.1]", math.exp(-0.3)),
        (f"{RETURNS}.P[(1 + max(x, -0.07))^2 >= 0.8649]", 1),
        (f"{RETURNS}.P[(if x > 0 then 0.1 else x) + 0.2 <= 0.3]", 1),
        (f"iid({CLAIMS}, 2).P[0.7 * min(sum(x), 1300) >= 910]", 2.3 * math.exp(-1.3)),
    ],
)
def test_a_plateau_exactly_at_its_threshold(expression, exact):
    assert_covers(estimate(expression), exact)


GAUGE = "Normal(10, sd = 0.02)"


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        ("Normal(500, sd = 5).P[round(x) < 495]", mpmath.ncdf("-1.1")),
        ("Normal(-500, sd = 5).P[round(x) > -495]", mpmath.ncdf("-1.1")),
        (f"{GAUGE}.P[round(x, 2) == 10]", 2 * mpmath.ncdf(0.25) - 1),
        (f"{GAUGE}.P[floor(100 * x) != 1000]", 1.5 - mpmath.ncdf(0.5)),
        (f"{GAUGE}.P[abs(round(x, 2) - 10) <= 0.03]", 2 * mpmath.ncdf(1.75) - 1),
        (f"{GAUGE}.P[abs(round(x, 2) - 10) >= 0.03]", 2 * mpmath.ncdf(-1.25)),
        (f"{GAUGE}.quantile[round(x, 2), 0.95]", 10.03),
        (f"{CLAIMS}.P[round(x, -2) <= 500]", -math.expm1(-0.55)),
    ],
)
def test_a_rounded_measurement_at_its_threshold(expression, exact):
    assert_covers(estimate(expression), exact)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("level", [-1, 0, 1])
def test_a_half_is_rounded_away_from_zero_in_a_test(order, level):
    rounded = [-3, -2, -2, -1, -1, 0, 1, 1, 2, 2, 3]
    exact = binomial_mean(10, "0.3", lambda k: ORDERS[order](rounded[k], level))
    assert_covers(estimate(f"Binomial(10, 0.3).P[round((x - 5) / 2) {order} {level}]"), exact)


def test_beside_a_plateau_a_narrow_law_keeps_its_digits():
    found = estimate("Normal(1e6, sd = 1e-4).P[min(x, 2e6) - 1e6 > 1e-4]")
    assert_covers(found, mpmath.ncdf(-1), 1e-5)


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        (f"{CLAIMS}.P[x - max(x - 2000, 0) >= 2000]", math.exp(-2)),
        (f"{CLAIMS}.P[0.3 * x - 0.3 * (x - 2000) * (x > 2000) >= 600]", math.exp(-2)),
        (f"{CLAIMS}.P[0.8 * x / max(x, 1000) >= 0.8]", math.exp(-1)),
        (f"{CLAIMS}.cvar[x - min(max(x - 2000, 0), 3000), 0.9]", 2000 + 1e4 * math.exp(-5)),
        (f"{CLAIMS}.quantile[max(x - 950, 0) - max(x - 1050, 0), 0.9]", 100),
        (f"{RETURNS}.P[abs(x + 0.1) - abs(x - 0.05) >= 0.15]", 0.5),
        (
            f"iid({CLAIMS}, 2).P[sum(x) - max(sum(x) - 1300.1, 0) >= 1300.1]",
            2.3001 / math.e**1.3001,
        ),
    ],
)
def test_a_plateau_on_which_the_variable_cancels(expression, exact):
    assert_covers(estimate(expression), exact, 1e-9)


def test_a_quantile_on_a_cap_that_reaches_into_a_tail():
    claims = "LogNormal(7, sdlog = 1)"
    assert_covers(estimate(f"{claims}.quantile[min(x, 10000), 0.99]"), 10000)
    assert_covers(estimate(f"{claims}.cvar[min(x, 28750 / 3), 0.99]"), Fraction(28750, 3))


@pytest.mark.parametrize("order", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("stairs", ["floor", "ceil"])
@pytest.mark.parametrize(("price", "bound"), [("0.7", "2.1"), ("0.7", "2"), ("-0.1", "-0.3")])
def test_a_test_of_a_capped_staircase(order, stairs, price, bound):
    holds = {"<": operator.lt, "<=": operator.le, **ORDERS}[order]
    steps = [min(k + (stairs == "ceil"), 6) for k in range(8)]
    exact = Fraction(sum(holds(Fraction(price) * k, Fraction(bound)) for k in steps), 8)
    event = f"{price} * min({stairs}(x / 3), 6) {order} {bound}"
    assert_covers(estimate(f"Uniform(0, 24).P[{event}]"), exact)


@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        ("Normal(1000, sd = 50).quantile[ceil(x / 24), 0.95]", 46),
        ("Normal(0, sd = 1).P[floor(x) < inf]", 1),
        ("Normal(10, sd = 3).median[round(x)^2]", 100),
        ("Normal(10, sd = 3).quantile[floor(x)^3, 0.55]", 1000),
        (
            "Normal(0, sd = 0.2).P[0.7 * min(100 * exp(x), 130) >= 91]",
            mpmath.ncdf(-5 * math.log(1.3)),
        ),
        (f"iid({CLAIMS}, 3).P[0.7 * min(max(x), 1300) >= 910]", 1 + math.expm1(-1.3) ** 3),
        (
            f"{CLAIMS}.cvar[0.1 * min(ceil(x / 250), 7), 0.5]",
            0.3 + 0.2 * sum(math.exp(-k / 4) for k in range(3, 7)),
        ),
    ],
)
def test_a_cap_or_a_staircase_is_tested_from_inside(expression, exact):
    assert_covers(estimate(expression), exact)


@pytest.mark.parametrize("level", ["0.9", "0.25", "1e-30"])
def test_a_quantile_of_a_rising_tariff_is_the_tariff_at_the_quantile(level):
    with mpmath.workdps(60):
        x = 10 + 3 * mpmath.sqrt(2) * mpmath.erfinv(2 * mpmath.mpf(level) - 1)
    found = estimate(f"Normal(10, sd = 3).quantile[5 * ceil(x) + 2 * x, {level}]")
    assert_covers(found, 5 * mpmath.ceil(x) + 2 * x)


def test_a_quantile_of_a_share_of_whole_units():
    # P[|x| <= 6] is 0.091 and P[|x| <= 7] is 0.159.
    found = estimate("Normal(10, sd = 3).quantile[100 / ceil(abs(x)), 0.9]")
    assert_covers(found, Fraction(100, 7))


@pytest.mark.parametrize("order", ["<", "<=", ">", ">="])
@pytest.mark.parametrize(("degree", "bound"), [(2, "0.09"), (2, "0"), (2, "-1"), (3, "-0.027")])
def test_a_test_of_a_power_of_a_staircase(order, degree, bound):
    holds = {"<": operator.lt, "<=": operator.le, **ORDERS}[order]
    exact = Fraction(
        sum(holds(Fraction(k, 10) ** degree, Fraction(bound)) for k in range(-6, 6)), 12
    )
    assert_covers(estimate(f"Uniform(-6, 6).P[(floor(x) / 10)^{degree} {order} {bound}]"), exact)


@pytest.mark.parametrize("root", [2, 3])
def test_a_count_under_a_cap_ties_with_a_rounded_threshold(root):
    found = estimate(f"Poisson(3).P[0.1 * min(x, 5) > sqrt({root}) * sqrt({root}) * 0.3 / {root}]")
    assert_covers(found, 1 - 13 * math.exp(-3))
