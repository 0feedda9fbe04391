"""docs/api.md is the plugin API: its names exist, and no plugin takes any other."""

import ast
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from blythdsl.objects.context import Late
from blythdsl.registry import Registry

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/api.md").read_text("utf-8")
SHORT_LIST = {
    module: set(row.split("`")[1::2])
    for module, row in re.findall(r"^\| `(blythdsl\S+)` \| (.*) \|$", PAGE, re.MULTILINE)
}
TOOLKIT = {
    module: {name for row in re.findall(r"\| ([^|]*) \|\n", text) for name in row.split("`")[1::2]}
    for module, text in re.findall(r"### `(\S+)`\n(.*?)(?=\n#|\Z)", PAGE, re.DOTALL)
}
API = {m: SHORT_LIST.get(m, set()) | TOOLKIT.get(m, set()) for m in SHORT_LIST | TOOLKIT}
SOURCES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8") for path in ROOT.glob("plugins/**/*.py")
}
GUIDES = {
    page.name: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for page in ROOT.glob("docs/plugins*.md")
}
# What the guide and the template of release 0.1.0 show.
RELEASED = {
    "blythdsl.errors": "ProgramError Unverified",
    "blythdsl.formula": "ONE Formula apply compare exp lgamma log log1p where",
    "blythdsl.hookspecs": "hookimpl",
    "blythdsl.integration": "Integral",
    "blythdsl.objects.context": "Backend Context Declined",
    "blythdsl.objects.domains": "POSITIVE REAL Domain integers interval",
    "blythdsl.objects.families": "Family Law Parameter Reduction Requirement Stable",
    "blythdsl.objects.functions": "Function Functional",
    "blythdsl.objects.integrals": "Integrals Integration",
    "blythdsl.objects.measures": "as_measure",
    "blythdsl.objects.numbers": "EPSILON Estimate Floats as_float as_scalar",
    "blythdsl.objects.python_families": "from_arrays scipy_family",
    "blythdsl.testing": "check_family",
}


def taken_from_the_core(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "blythdsl":
            yield from ((node.module, each.name) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (
                (each.name, "*") for each in node.names if each.name.startswith("blythdsl.")
            )


def test_the_api_has_few_modules():
    assert 0 < len(API) <= 25


def test_the_toolkit_lists_nothing_that_no_solver_uses():
    used = {pair for source in SOURCES.values() for pair in taken_from_the_core(source)}
    assert {(module, name) for module in TOOLKIT for name in TOOLKIT[module]} <= used


@pytest.mark.parametrize("name", API)
def test_a_module_has_its_listed_names(name):
    module = importlib.import_module(name)
    assert set(getattr(module, "__all__", API[name])) == API[name]
    values = [getattr(module, each) for each in API[name]]
    undescribed = [
        each.__name__
        for each in values
        if (inspect.isfunction(each) or inspect.isclass(each))
        and each.__module__.startswith("blythdsl")
        # A dataclass with no docstring is given its signature for one.
        and (each.__doc__ or each.__name__ + "(").startswith(each.__name__ + "(")
    ]
    assert undescribed == []


def unlisted(sources, listed):
    return [
        (where, module, name)
        for where, source in sources.items()
        for module, name in taken_from_the_core(source)
        if name not in listed.get(module, ())
    ]


def test_plugins_take_only_listed_names():
    assert unlisted(SOURCES, API) == []


def test_families_the_template_and_the_guides_need_only_the_short_list():
    plain = {k: v for k, v in SOURCES.items() if re.search("blythdsl_families|template", k)}
    assert unlisted(plain | GUIDES, SHORT_LIST) == []
    assert sum(map(len, SHORT_LIST.values())) <= 75


def test_released_names_stay():
    assert {module: set(names.split()) - API[module] for module, names in RELEASED.items()} == {
        module: set() for module in RELEASED
    }


def test_every_late_solver_exists():
    solvers = [each.solve for area in Registry({}).backends.values() for each in area]
    late = [each.name for each in solvers if isinstance(each, Late)]
    assert len(late) > 30
    assert [name for name in late if not callable(pkgutil.resolve_name(name))] == []


def test_every_bundled_backend_that_declines_says_why():
    silent = [where for where, source in SOURCES.items() if re.search(r'Declined\(("")?\)', source)]
    assert silent == []
