from dataclasses import replace
from math import exp, inf, nan, pi

import blythdsl_families as bundled
import numpy as np
import pytest
from blythdsl_families._shared import by_sum

from blythdsl.objects.families import Stable
from blythdsl.testing import check_family

MEMBERS = [
    ("Bernoulli", {"p": 0.3}, 0.3, 0.21),
    ("Bernoulli", {"p": 1}, 1, 0),
    ("Beta", {"a": 2, "b": 3}, 0.4, 0.04),
    ("Beta", {"a": 0.5, "b": 1}, 1 / 3, 4 / 45),
    ("Beta", {"a": 10**7, "b": 3 * 10**7}, 0.25, 3 / 16 / (4e7 + 1)),
    ("Binomial", {"n": 12, "p": 0.3}, 3.6, 2.52),
    ("Binomial", {"n": 5, "p": 0}, 0, 0),
    ("Binomial", {"n": 5, "p": 1}, 5, 0),
    ("Binomial", {"n": 10**6, "p": 0.3}, 3e5, 2.1e5),
    ("Cauchy", {"location": 1, "scale": 2}, nan, nan),
    ("ChiSquared", {"df": 1}, 1, 2),
    ("Exponential", {"scale": 4}, 4, 16),
    ("Gamma", {"shape": 2.5, "rate": 2}, 1.25, 0.625),
    ("Gamma", {"shape": 10**8, "scale": 2}, 2e8, 4e8),
    ("Geometric", {"p": 0.2}, 4, 20),
    ("Geometric", {"p": 1}, 0, 0),
    ("Hypergeometric", {"total": 20, "marked": 15, "drawn": 8}, 6, 18 / 19),
    ("Hypergeometric", {"total": 10**4, "marked": 5000, "drawn": 100}, 50, 25 * 9900 / 9999),
    ("Multinomial", {"n": 4, "p": [0.5, 0.25, 0.25]}, [2, 1, 1], [1, 0.75, 0.75]),
    ("InverseGamma", {"shape": 4, "scale": 6}, 2, 2),
    ("InverseGamma", {"shape": 2, "scale": 1}, 1, inf),
    ("Laplace", {"location": -1, "scale": 3}, -1, 18),
    ("LogNormal", {"meanlog": 0.5, "sdlog": 1}, exp(1), exp(3) - exp(2)),
    ("Logistic", {"location": 2, "scale": 3}, 2, 3 * pi**2),
    ("NegativeBinomial", {"r": 2.5, "p": 0.2}, 10, 50),
    ("Normal", {"mean": 3, "var": 4}, 3, 4),
    ("Pareto", {"shape": 3, "scale": 2}, 3, 3),
    ("Pareto", {"shape": 1, "scale": 2}, inf, None),
    ("Point", {"c": 2}, 2, 0),
    ("Poisson", {"mean": 3.5}, 3.5, 3.5),
    ("Poisson", {"mean": 0}, 0, 0),
    ("Poisson", {"mean": 10**6}, 1e6, 1e6),
    ("StudentT", {"df": 5, "location": 1, "scale": 3}, 1, 15),
    ("StudentT", {"df": 10**9, "location": 0, "scale": 1}, 0, 1 / (1 - 2e-9)),
    ("Uniform", {"low": 1, "high": 7}, 4, 3),
    ("Dirichlet", {"alpha": [1, 2, 3]}, [1 / 6, 1 / 3, 1 / 2], [5 / 252, 8 / 252, 9 / 252]),
]
BY_NAME = {family.name: family for family in bundled.FAMILIES}


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "variance"), MEMBERS, ids=[f"{m[0]}{m[1]}" for m in MEMBERS]
)
def test_bundled_family_conforms(name, parameters, mean, variance):
    check_family(BY_NAME[name], parameters, mean=mean, variance=variance)


def test_every_family_is_checked():
    assert {member[0] for member in MEMBERS} == set(BY_NAME)


def unnormalised(x, rate):
    return -rate * x


def far_away(rate):
    return 1000 / rate, 1 / rate


def by_scale(t, rate):
    return np.exp(-t / rate)


def wrong_law(sample, rate):
    return by_sum(sample, bundled.GAMMA(shape=len(sample) + 1, rate=rate))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"log_density": unnormalised}, "total mass"),
        ({"location_scale": far_away}, "miss its bulk"),
        ({"cdf": by_scale}, "the cdf"),
        ({"survival": by_scale}, "the survival"),
        ({"inverse_cdf": by_scale}, "the inverse_cdf"),
        ({"stable": Stable(by_scale, ("rate",))}, "stable log-density"),
        ({"sufficient": wrong_law}, "the law of the sufficient statistic"),
        ({"cdf": lambda t, rate: 1 - np.exp(-rate * t)}, "not lambdas"),
        ({"help": ""}, "no help"),
    ],
)
def test_the_suite_finds_faults(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_family(replace(bundled.EXPONENTIAL, **fault), {"rate": 2})


@pytest.mark.parametrize("moment", ["mean", "variance"])
def test_the_suite_finds_wrong_moments(moment):
    with pytest.raises(AssertionError, match=moment):
        check_family(bundled.EXPONENTIAL, {"rate": 2}, **{moment: 2})
