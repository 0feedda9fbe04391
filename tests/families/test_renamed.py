"""No answer depends on a family's name: what a family is follows from its formula."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from blythdsl_families import FAMILIES
from blythdsl_families.normal import NORMAL

import blythdsl
from blythdsl import registry
from blythdsl.formula import log
from blythdsl.hookspecs import hookimpl
from blythdsl.objects.domains import POSITIVE, REAL
from blythdsl.objects.families import Family, Parameter

NAMES = re.compile(rf"\b({'|'.join(family.name for family in FAMILIES)})\b")
FIVE = """
model m(theta in Real^5) {{ x ~ {} }}
loss l(theta, a in Real^5) = sum((a - theta)^2)
rule plain(x) = x
rule stein(x) = (1 - 3 / sum(x^2)) * x
let r = risk(stein, theta = [1, 0, 0, 0, 0])
let v = admissibility(plain).verdict
"""
CONJUGATE = """
model m(t in {}) {{ x ~ iid({}, 4) }}
loss l(t, a in Real) = (a - t)^2
let b = bayes({})
let action = b([1, 0, 1, 1])
let r = risk(b, t = 0.4)
"""
PROGRAMS = {
    "James and Stein": FIVE.format("Normal(theta, sd = 1)"),
    "sample mean and variance": """
        model m(mu in Real, s in (0, inf)) { x ~ iid(Normal(mu, sd = s), 9) }
        loss l(mu, s, a in (0, inf)) = (a / s^2 - 1)^2
        rule d(x) = sum((x - mean(x))^2) / 10
        let r = risk(d, mu = 1, s = 2)
    """,
    "a spherical measure": "let r = Normal([1, 0, 0, 0, 2], sd = 2).E[1 / sum(x^2)]",
    "normal": CONJUGATE.format("Real", "Normal(t, sd = 2)", "Normal(0, var = 3)"),
    "Poisson": CONJUGATE.format("(0, inf)", "Poisson(t)", "Gamma(2, rate = 3)"),
    "binomial": CONJUGATE.format("[0, 1]", "Binomial(3, t)", "Beta(2, 3)"),
    "Bernoulli": CONJUGATE.format("[0, 1]", "Bernoulli(t)", "Uniform(0, 1)"),
    "gamma": """
        model m(t in (0, inf)) { x ~ iid(Gamma(2, scale = t), 5) }
        loss l(t, a in (0, inf)) = (a / t - 1)^2
        rule d(x) = sum(x) / 11
        let r = risk(d, t = 3)
        let v = admissibility(d).verdict
    """,
    "Dirichlet": "let r = Dirichlet([1, 2, 3, 4, 5, 6]).E[x[2] * x[5]]",
}


def plugin_of(*families):
    return SimpleNamespace(blythdsl_families=hookimpl(lambda: families))


def answers(results):
    return {
        name: results[name] if name == "v" else f"{results.estimate(name).value:.9g}"
        for name in ("r", "v", "action")
        if name in list(results)
    }


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_bundled_family_under_another_name(name, monkeypatch):
    original = blythdsl.evaluate(PROGRAMS[name])
    others = tuple(replace(plugin, families=()) for plugin in registry._installed())
    monkeypatch.setattr(registry, "_installed", lambda: others)
    copies = plugin_of(*(replace(family, name=f"My{family.name}") for family in FAMILIES))
    renamed = blythdsl.evaluate(NAMES.sub(r"My\1", PROGRAMS[name]), plugins=[copies])
    assert answers(renamed) == answers(original)
    assert renamed.estimate("r").method == original.estimate("r").method


def test_a_normal_law_by_its_precision_keeps_the_theorems():
    gauss = Family(
        "Gauss",
        (Parameter("mu"), Parameter("tau", POSITIVE)),
        lambda mu, tau: REAL,
        lambda x, mu, tau: (log(tau / (2 * math.pi)) - tau * (x - mu) ** 2) / 2,
    )
    found = blythdsl.evaluate(FIVE.format("Gauss(theta, 1 / 4)"), plugins=[plugin_of(gauss)])
    expected = blythdsl.evaluate(FIVE.format("Normal(theta, sd = 2)"))
    assert answers(found) == answers(expected)
    assert found["v"] == "inadmissible"


def test_a_copy_with_another_density_is_not_taken_for_normal():
    def laplace(x, mean, sd):
        return -abs(x - mean) / sd - log(2 * sd)

    program = """
        model m(t in Real) { x ~ iid(Peaked(t, sd = 1), 2) }
        loss l(t, a in Real) = (a - t)^4
        rule d(x) = mean(x)
        let r = risk(d, t = 0)
        let tail = Peaked(0, sd = 1).P[x > 3]
    """
    peaked = replace(NORMAL, name="Peaked", log_density=laplace)
    results = blythdsl.evaluate(program, plugins=[plugin_of(peaked)])
    assert results["r"] == pytest.approx((2 * 24 + 6 * 4) / 16, rel=1e-8)
    assert results["tail"] == pytest.approx(math.exp(-3) / 2, rel=1e-9)
