"""Families with no formula for their tails, and families that do not total 1."""

import math
import pickle
from dataclasses import replace

import blythdsl_families as bundled
import numpy as np
import pytest
from programs import failure

import blythdsl
from blythdsl.formula import log
from blythdsl.hookspecs import hookimpl
from blythdsl.objects.domains import POSITIVE
from blythdsl.objects.families import Family, Parameter


def support(scale):
    return POSITIVE


def log_density(x, scale):
    return log(x) - 2 * log(scale) - (x / scale) ** 2 / 2


def right_at_one(x, scale):
    return log(x) - (x / scale) ** 2 / 2


def cdf(t, scale):
    return -np.expm1(-((t / scale) ** 2) / 2)


def survival(t, scale):
    return np.exp(-((t / scale) ** 2) / 2)


def unscaled(x, rate):
    return -rate * x


RAYLEIGH = Family("D", (Parameter("scale", POSITIVE),), support, log_density)
PROBLEM = "model m(s in (0, inf)) { x ~ D(s) }\nloss l(s, a) = (a / s - 1)^2\nrule r(x) = x\n"


def answer(family, expression, preamble=""):
    plugin = type("Plugin", (), {"blythdsl_families": hookimpl(lambda self: [family])})()
    results = blythdsl.evaluate(f"{preamble}\nlet answer_ = {expression}", plugins=[plugin])
    return results.estimate("answer_")


@pytest.mark.parametrize("forms", [{}, {"cdf": cdf}, {"cdf": cdf, "survival": survival}])
def test_tails_fall_back_to_the_integrator(forms):
    family = replace(RAYLEIGH, **forms)
    for expression, expected in {
        "log(D(2).cdf(1e-150))": -300 * math.log(10) - math.log(8),
        "D(2).E[log(1 - D(2).cdf(x))]": -1,
        "Normal(200, sd = 1).E[log(1 - D(2).cdf(x))]": -40001 / 8,
        "D(2).inverse_cdf(1 - 1e-20)": math.sqrt(160 * math.log(10)),
    }.items():
        found = answer(family, expression)
        assert abs(found.value - expected) <= found.error <= 1e-9 * abs(expected), expression
    assert answer(family, "D(2).E[1 / D(2).cdf(x)]").value == math.inf


@pytest.mark.parametrize(
    ("preamble", "expression"),
    [
        ("", "D(2).E[x]"),
        ("", "D(2).cdf(1)"),
        ("", "(0.5 * D(2) + 0.5 * Point(0)).E[x]"),
        ("", "Uniform(1, 2).E[D(x).density(1)]"),
        (PROBLEM, "risk(r, s = 1)"),
        (PROBLEM.replace("D(s)", "iid(D(s), 3)"), "1"),
    ],
)
def test_a_family_that_totals_one_at_one_value_only_is_refused(preamble, expression):
    with pytest.raises(blythdsl.BlythError, match=r"density of D\(2\) must total 1.* totals 4"):
        answer(replace(RAYLEIGH, log_density=right_at_one, cdf=cdf), expression, preamble)


def test_a_sound_family_passes():
    found = answer(RAYLEIGH, "risk(r, s = 3)", PROBLEM)
    assert found.value == pytest.approx(3 - math.sqrt(2 * math.pi), rel=1e-10)


def test_a_changed_copy_of_a_bundled_family_is_checked():
    assert not any(pickle.loads(pickle.dumps(each)).needs_check for each in bundled.FAMILIES)
    with pytest.raises(blythdsl.BlythError, match=r"totals 0\.5"):
        answer(replace(bundled.EXPONENTIAL, name="D", log_density=unscaled), "D(rate = 2).E[x]")


@pytest.mark.parametrize("where", ["s > 77 and s < 78", "s == 77.5"])
@pytest.mark.parametrize("use", ["show D(77.5).E[x]", PROBLEM])
def test_a_declared_family_is_checked_on_each_of_its_pieces(where, use):
    family = (
        f"family D(s in (0, inf)) on x in (0, inf) = (if {where} then 2 else 1) * s * exp(-s * x)"
    )
    assert "totals 2" in failure(f"{family}\n{use}")
