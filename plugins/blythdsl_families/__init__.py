"""The bundled families of distributions, one to a file."""

from collections.abc import Iterable

from blythdsl.hookspecs import hookimpl
from blythdsl.measures import MULTINOMIAL
from blythdsl.objects.families import Family
from blythdsl_families.bernoulli import BERNOULLI
from blythdsl_families.beta import BETA
from blythdsl_families.binomial import BINOMIAL
from blythdsl_families.cauchy import CAUCHY
from blythdsl_families.chi_squared import CHI_SQUARED
from blythdsl_families.dirichlet import DIRICHLET
from blythdsl_families.exponential import EXPONENTIAL
from blythdsl_families.gamma import GAMMA
from blythdsl_families.geometric import GEOMETRIC
from blythdsl_families.hypergeometric import HYPERGEOMETRIC
from blythdsl_families.inverse_gamma import INVERSE_GAMMA
from blythdsl_families.laplace import LAPLACE
from blythdsl_families.log_normal import LOG_NORMAL
from blythdsl_families.logistic import LOGISTIC
from blythdsl_families.negative_binomial import NEGATIVE_BINOMIAL
from blythdsl_families.normal import NORMAL
from blythdsl_families.pareto import PARETO
from blythdsl_families.point import POINT
from blythdsl_families.poisson import POISSON
from blythdsl_families.student_t import STUDENT_T
from blythdsl_families.uniform import UNIFORM

FAMILIES = (
    BERNOULLI,
    BETA,
    BINOMIAL,
    CAUCHY,
    CHI_SQUARED,
    DIRICHLET,
    EXPONENTIAL,
    GAMMA,
    GEOMETRIC,
    HYPERGEOMETRIC,
    INVERSE_GAMMA,
    LAPLACE,
    LOG_NORMAL,
    LOGISTIC,
    MULTINOMIAL,
    NEGATIVE_BINOMIAL,
    NORMAL,
    PARETO,
    POINT,
    POISSON,
    STUDENT_T,
    UNIFORM,
)


@hookimpl
def blythdsl_families() -> Iterable[Family]:
    return FAMILIES
