"""The queries on sets of distributions. Each imports its solver when it is first called."""

from __future__ import annotations

from typing import Any

from blythdsl.errors import ProgramError
from blythdsl.objects.context import Context
from blythdsl.objects.functions import Function
from blythdsl.objects.measures import Measure
from blythdsl.objects.numbers import as_kind, as_whole
from blythdsl.sets import OverSelf, Set, lower_on
from blythdsl.tables import Table
from blythdsl_projections.explain.results import forward_projection

MOST_DRAWS = 10**9


def project(context: Context, /, base: Any, onto: Any, *, together: Any = ()) -> Any:
    """Reweight a table as little as possible: the v in the set `onto` that minimises I(v, base).

    The result is a table with `.kl`; `.ess`, Kish's effective size; `.multipliers`, each
    d kl / d target, in line order; `.residual` and `.gap`, from verification; `.status`,
    "boundary" if the set forces a row to 0, else "interior"; and `.optimum`, "global" or "local".
    `.audit` is a table of the targets. Rows of weight 0 stay 0. With `together = "household"`, all
    rows of a group get one ratio. If the set is empty, the error names the lines that clash.

    The base may also be a family, a prior or a posterior, and the result is then a distribution.
    If no member is the closest, `.attained` is false, `.kl` is the infimum, `.reason` says why, and
    `.limit` is what members approach. On a base of infinite mass this is maximum entropy.
    """
    if isinstance(base, Measure):
        from blythdsl_projections.tilts.results import projection

        if together != ():
            raise ProgramError("`together` groups the rows of a table, and this base has none")
        return projection(context, base, as_kind(onto, Set, "`onto`"))
    table = as_kind(base, Table, "the first argument of `project`")
    columns = table.columns_named(context, together, "together")
    codes = table.grouping(*columns).codes if columns else None
    return forward_projection(context, table, as_kind(onto, Set, "`onto`"), codes)


def feasible(context: Context, /, base: Any, onto: Any) -> bool:
    """Whether some reweighting of a table or a family is in the set."""
    if isinstance(base, Measure):
        from blythdsl_projections.tilts.pieces import is_met

        lines = lower_on(context, as_kind(onto, Set, "the second argument of `feasible`"), base)
        return any(is_met(context, base, each) for each in lines)
    from blythdsl_projections.bounds.totals import has_member, over_totals

    table = as_kind(base, Table, "the first argument of `feasible`")
    pieces = over_totals(context, as_kind(onto, Set, "the second argument of `feasible`"), table)
    return any(has_member(context, piece, at) for piece, at in pieces.items())


def reverse_project(context: Context, /, v: Any, *, onto: Any) -> Any:
    """The p in a set that minimises I(v, p): the truth that best explains the sample v.

    This is empirical likelihood: `2 * n * .kl` is the test statistic. The result is a table with
    the fields of `project`. Rows of weight 0 may gain mass. If every member has I = inf, `.kl` is
    `inf` and there is no `.probs`.
    """
    from blythdsl_projections.joint.reverse import reverse_projection

    return reverse_projection(
        context, as_kind(v, Table, "the sample"), as_kind(onto, Set, "`onto`")
    )


def bounds(context: Context, /, table: Any, over: Any, quantity: OverSelf) -> Any:
    """The least and the greatest value of a quantity, such as `E[x]`, over a set.

    Gives `.lower` and `.upper`, and the distributions `.at_lower` and `.at_upper` that attain them.
    Over `kl(base, self) <= r` this is an empirical-likelihood interval. Rows of weight 0 may gain
    mass unless the set forbids it. `.optimum` is "local" where the problem is not convex.

    On a family, a bound may be infinite, and `.attained` says whether a member has each.
    """
    if isinstance(table, Measure):
        from blythdsl_projections.tilts.ranges import bounds_on

        return bounds_on(context, table, as_kind(over, Set, "the second argument"), quantity)
    from blythdsl_projections.bounds.ranges import bounds_of

    table, over = (
        as_kind(table, Table, "the first argument"),
        as_kind(over, Set, "the second argument"),
    )
    return bounds_of(context, table, over, quantity)


def reconcile(context: Context, /, table: Any, *, sample: Any, truth: Any) -> Any:
    """The v* in `sample` and the p* in `truth` that minimise I(v, p), on the rows of a table.

    Gives the tables `.sample` and `.truth`, the value `.kl`, the duality `.gap`, `.unique` and its
    `.reason`. If the optimum is not unique, `.other_sample` and `.other_truth` are a second one.
    `.conflict` is false if the sets meet; `.caveats` lists the theorems' hypotheses that fail.
    """
    from blythdsl_projections.joint.reconciliation import reconciliation

    sets = as_kind(sample, Set, "`sample`"), as_kind(truth, Set, "`truth`")
    return reconciliation(context, as_kind(table, Table, "the first argument"), *sets)


def sanov(context: Context, /, p: Any, event: Any, *, n: Any, seed: Any = 0) -> Any:
    """The chance that n draws from a table have their empirical distribution in a set.

    Gives `.probability` and `.log_probability`; the proven bounds `.lower` and `.upper`, with
    `.log_lower` and `.log_upper`; `.rate`, the least I(v, p) over the set, and `.lattice_rate`, the
    least over samples of size n; and `.sample`, the conditional mean of the empirical distribution.
    `.method` is enumeration or convolution, which are exact, or importance sampling from `seed`,
    with a `.standard_error` and a `.relative_error`.

    On a family it gives `.rate`, `.upper` and, for a set on one mean, `.probability`.
    """
    if isinstance(p, Measure):
        from blythdsl_projections.tilts.sanov import Deviation

        return Deviation.of(context, p, as_kind(event, Set, "the second argument"), _size(n))
    from blythdsl_projections.sanov.result import Chance

    table, event = (
        as_kind(p, Table, "the first argument"),
        as_kind(event, Set, "the second argument"),
    )
    return Chance.of(context, table, event, _size(n), as_whole(seed, "`seed`", least=0))


def condition(
    context: Context,
    /,
    table: Any,
    *,
    sample: Any,
    truth: Any,
    n: Any,
    prior: Any = None,
    seed: Any = 0,
) -> Any:
    """The posterior of the truth, given only that n draws fell in the set `sample`.

    The prior lives on the set `truth`. It is uniform unless `prior` is a `Dirichlet` or a function
    of the list of probabilities. Gives the posterior means `.truth` and `.sample`; `.evidence`, the
    chance of the event, and `.log_evidence`; `.limit`, which is `reconcile`; and `.near(r)` and
    `.sample_near(r)`, the chances of lying within Euclidean distance r of p* and of v*, or of the
    table `to =`. Two or three outcomes are integrated; more are sampled from `seed`, which gives
    `.standard_error` (of the evidence), `.truth_errors` and `.sample_errors`.
    """
    from blythdsl_projections.conditioning.result import conditioned

    sets = as_kind(sample, Set, "`sample`"), as_kind(truth, Set, "`truth`")
    table, seed = as_kind(table, Table, "the first argument"), as_whole(seed, "`seed`", least=0)
    return conditioned(context, table, sets, _size(n), prior, seed)


def _size(n: Any) -> int:
    size = as_whole(n, "`n`", least=1)
    if size > MOST_DRAWS:
        raise ProgramError(
            f"`n` may be at most {MOST_DRAWS:,}",
            hint="the limits as n grows are what `project` and `reconcile` give",
        )
    return size


FUNCTIONS = (
    *(Function(run.__name__, run) for run in (project, feasible, reverse_project)),
    Function("bounds", bounds, as_in_set=("quantity",)),
    *(Function(run.__name__, run) for run in (reconcile, sanov, condition)),
)
