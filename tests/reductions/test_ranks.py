"""Rules that use a sample through one or two order statistics."""

import mpmath
import numpy as np
import pytest
from programs import estimate, value

MEDIAN = "sum(x) - min(x) - max(x)"
MIDRANGE = "(min(x) + max(x)) / 2"
SPACINGS = 1 / np.arange(1, 30)


def program(law, size, rule, loss="(a - t)^2"):
    model = f"model m(t in (0, inf)) {{ x ~ iid({law}, {size}) }}"
    return f"{model}\nloss l(t, a) = {loss}\nrule d(x) = {rule}"


@pytest.mark.parametrize(
    ("law", "size", "rule", "risk"),
    [
        ("Normal(t, sd = 1)", 3, MEDIAN, 1 - 3**0.5 / np.pi),
        ("Laplace(t, scale = 1)", 3, "max(min(x[1], x[2]), min(max(x[1], x[2]), x[3]))", 23 / 36),
        ("Uniform(t - 1, t + 1)", 300, MIDRANGE, 2 / (301 * 302)),
        ("Exponential(rate = 1 / t)", 50, "50 * min(x)", 1),
        (
            "Exponential(rate = 1 / t)",
            30,
            "max(x) - min(x)",
            SPACINGS @ SPACINGS + (SPACINGS.sum() - 1) ** 2,
        ),
    ],
)
def test_closed_forms(law, size, rule, risk):
    found = estimate("risk(d, t = 1)", program(law, size, rule))
    assert abs(found.value - risk) <= found.error + 1e-14 < 1e-8
    assert "order statistics" in found.method


def test_the_median_of_three_cauchy_observations():
    def weighted(angle):
        return 12 * mpmath.tan(angle) * (0.25 - (angle / mpmath.pi) ** 2) / mpmath.pi

    cauchy = "Cauchy(t, scale = 1)", 3, MEDIAN
    assert value("risk(d, t = 2)", program(*cauchy)) == np.inf
    expected = float(mpmath.quad(weighted, [0, mpmath.pi / 2]))
    assert value("risk(d, t = 2)", program(*cauchy, "abs(a - t)")) == pytest.approx(expected, 1e-9)


def test_a_rule_that_favours_one_observation_is_not_ranked():
    found = estimate("risk(d, t = 1)", program("Uniform(0, t)", 3, "max(x[1], x[2])"))
    assert found.value == pytest.approx(1 / 6, abs=1e-9)
