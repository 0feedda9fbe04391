"""Computed rules under a tail that falls like a power."""

import mpmath
import pytest
from blythdsl_risks.bayes.quadrature_nodes import QuadratureNodes
from programs import estimate

from blythdsl.formula import ONE, const, var
from blythdsl.integration import Integral
from blythdsl.objects import Points
from blythdsl.objects.domains import Interval


@pytest.mark.parametrize("shape", [2, 5])
def test_one_pareto_observation_with_a_gamma_prior(shape):
    preamble = """
        model income(t in (0, inf)) { x ~ Pareto(t, scale = 1) }
        prior conjugate(t) ~ Gamma(3, rate = 2)
        loss squared(t, a) = (a - t)^2
    """
    # log(x) is exponential, and the posterior mean is 4 / (2 + log(x)).
    exact = mpmath.quad(
        lambda y: shape * mpmath.exp(-shape * y) * (4 / (2 + y) - shape) ** 2,
        [0, 1, 10, mpmath.inf],
    )
    found = estimate(f"risk(bayes(conjugate), t = {shape})", preamble)
    assert abs(found.value - float(exact)) <= found.error <= 1e-6 * exact


def test_the_nodes_of_an_exact_power_reach_its_remote_quantiles():
    x = var("x")
    law = Integral.over(x, Interval(ONE, const(float("inf"))), x**-3)
    (found,) = QuadratureNodes.of(law, Points(), 1e-11).quantiles([0.5, -1e-4, -1e-10])
    assert found == pytest.approx([2**0.5, 1e2, 1e5], rel=0.5)


def test_the_error_covers_the_steps_of_a_whole_action_in_the_tail():
    preamble = """
        model reading(t in Real) { x ~ StudentT(4, t, scale = 0.5) }
        prior flat(t) ~ Lebesgue(Real)
        loss squared(t, a in -inf..inf) = (a - t)^2
    """

    def beyond(k):
        """The chance that the rounded observation is at least k in size."""
        c = (2 * k - 1) / mpmath.sqrt(4 + (2 * k - 1) ** 2)
        return (1 - c) ** 2 * (2 + c) / 2

    with mpmath.workdps(40):
        exact = float(mpmath.nsum(lambda k: (2 * k - 1) * beyond(k), [1, mpmath.inf]))
    found = estimate("risk(bayes(flat), t = 0)", preamble)
    assert abs(found.value - exact) <= found.error <= 1e-9


def test_the_error_covers_the_end_of_a_stretch_where_a_rule_is_level():
    preamble = """
        model size(t in (0, inf)) { x ~ Uniform(0, t) }
        prior conjugate(t) ~ Pareto(1.2, scale = 100)
        loss absolute(t, a) = abs(a - t)
        let d = bayes(conjugate)
    """
    found = estimate("Uniform(0, 1e5).P[d(x) == d(1)]", preamble)
    assert abs(found.value - 0.001) <= found.error <= 1e-12


@pytest.mark.parametrize("scale", [0.01, 1])
def test_the_bayes_risk_of_a_cauchy_prior(scale):
    preamble = f"""
        model reading(t in Real) {{ x ~ Normal(t, sd = 1) }}
        prior heavy(t) ~ Cauchy(0, scale = {scale})
        loss squared(t, a) = (a - t)^2
    """

    def information(x):
        """Of the marginal law, which is Voigt's. By Brown's identity the risk is 1 less it."""
        z = mpmath.mpc(x, scale) / mpmath.sqrt(2)
        w = mpmath.exp(-z * z) * mpmath.erfc(-1j * z)
        return (z * w).real ** 2 / w.real * mpmath.sqrt(2 / mpmath.pi)

    with mpmath.workdps(30):
        exact = 1 - 2 * mpmath.quad(information, [0, 2, 4, 6, 10, 100, 1e3, 1e4, 1e5])
    found = estimate("integrated_risk(bayes(heavy), heavy)", preamble)
    assert abs(found.value - exact) <= found.error <= 1e-9
