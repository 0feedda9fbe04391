"""Tables, their operations and the distances between them."""

from blythdsl.objects.functions import Function, Functional
from blythdsl.sets import Unknown
from blythdsl.tables import Table
from blythdsl_measures.finite import distances, operations, sources

FUNCTIONS: tuple[Function, ...] = (
    Function("table", sources.table),
    Function("read", sources.read),
    Function("stack", sources.stack),
    *distances.FUNCTIONS,
)
FUNCTIONALS: tuple[Functional, ...] = (
    Functional("where", Table, operations.where),
    Functional("with", Table, operations.with_columns, takes_names=True),
    Functional("weighted", Table, operations.weighted),
    Functional("select", Table, operations.select, takes_names=True),
    Functional("column", Table, operations.column),
    *(
        Functional(run.__name__, receiver, run, takes_given=True)
        for run in (operations.share, operations.count, operations.total)
        for receiver in (Table, Unknown)
    ),
)
