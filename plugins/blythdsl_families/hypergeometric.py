"""The number of marked items among those `drawn` without replacement from a `total`."""

from blythdsl.formula import Formula, Operand, apply, compare, lgamma
from blythdsl.formula.special import log_gamma_ratio
from blythdsl.objects.domains import Domain, integers
from blythdsl.objects.families import Family, Parameter, Requirement
from blythdsl_families._shared import COUNTS, count_scale


def log_density(x: Formula, total: Formula, marked: Formula, drawn: Formula) -> Formula:
    margins = [marked + 1, total - marked + 1, drawn + 1, total - drawn + 1]
    cells = [x + 1, marked - x + 1, drawn - x + 1, total - marked - drawn + x + 1]
    return log_gamma_ratio(margins, [total + 1]) - apply("add", *map(lgamma, cells))


def support(total: Formula, marked: Formula, drawn: Formula) -> Domain:
    return integers(apply("max", 0, marked + drawn - total), apply("min", marked, drawn))


def location_scale(total: Formula, marked: Formula, drawn: Formula) -> tuple[Operand, Operand]:
    items = apply("max", total, 1)
    mean = drawn * marked / items
    return mean, count_scale(mean * (1 - marked / items) * (1 - drawn / items))


def fit_in_total(total: Formula, marked: Formula, drawn: Formula) -> Formula:
    return apply("and", compare("le", marked, total), compare("le", drawn, total))


HYPERGEOMETRIC = Family(
    "Hypergeometric",
    (Parameter("total", COUNTS), Parameter("marked", COUNTS), Parameter("drawn", COUNTS)),
    support,
    log_density,
    help=__doc__,
    totals_one=True,
    location_scale=location_scale,
    requires=Requirement(fit_in_total, "`marked` and `drawn` at most `total`"),
)
