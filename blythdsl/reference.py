"""Help on every function, functional and family, from what they register."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from functools import partial

from blythdsl.errors import ProgramError, spelling_hint
from blythdsl.objects.families import Family
from blythdsl.objects.functions import Function, Functional
from blythdsl.objects.measures import METHODS, Measure
from blythdsl.objects.signatures import Signature
from blythdsl.registry import LANGUAGE, Registry

STATEMENTS = {
    "let": ("let n = 10\nlet f(x, c) = x^c", "Name a value or a function."),
    "show": ("show expression\nshow name = expression", "Print a result, and perhaps name it."),
    "assert": ("assert a == b within 1e-9", "Check a claim; the tolerance is absolute."),
    "model": ("model m(p in [0, 1]) { x ~ Binomial(10, p) }", "Parameters and observations."),
    "family": (
        "family Decay(rate in (0, inf)) on x in (0, inf) = rate * exp(-rate * x)",
        "A family by its density or mass function, checked to total 1.",
    ),
    "prior": (
        "prior scale(theta in (0, inf)) = 1 / theta\nprior wide(theta) ~ Normal(0, sd = 10)",
        "A sigma-finite measure, by its density or by families.",
    ),
    "loss": ("loss squared(theta, a) = (a - theta)^2", "The last parameter is the action."),
    "rule": ("rule half(x) = x / 2", "A decision rule. Its parameters are observations."),
    "weights": ("weights box(theta, k) = abs(theta) <= k", "The last parameter is the index."),
    "set": ("set views { E[x] == 3; ratio <= 5 }", "A set of distributions, by comparisons."),
    "save": ('save fit to "weights.csv"', "Write a table's rows and weights."),
    "plot": (
        'plot result to "file.svg"\nplot f(t), g(t) for t in [-4, 4]',
        "Draw a result or some curves, as SVG, PNG or PDF.",
    ),
}


@dataclass(frozen=True)
class Entry:
    name: str
    form: str
    text: str

    def __str__(self) -> str:
        return f"{self.form}\n\n{self.text}"


def _callable_entry(callable_: Function | Family) -> Entry:
    return Entry(callable_.name, str(callable_.signature), callable_.help)


def _functional_entry(name: str, versions: list[Functional]) -> Entry:
    return Entry(name, f"d.{name}[...]", "\n\n".join(dict.fromkeys(each.help for each in versions)))


def _method_entry(name: str) -> Entry:
    signature = Signature.of_python(name, partial(METHODS[name], Measure()))
    return Entry(name, f"d.{signature}", inspect.getdoc(METHODS[name]) or "")


def sections(registry: Registry) -> dict[str, list[Entry]]:
    """The entries under their headings, in the order of the reference page."""
    callables = [each for each in registry.names.values() if isinstance(each, Function | Family)]
    own = [each for each in callables if registry.provider(each.name) == LANGUAGE]
    found = {
        "Numbers and lists": list(map(_callable_entry, own)),
        "Functionals": [
            _functional_entry(name, list(versions.values()))
            for name, versions in registry.functionals.items()
        ],
        "Methods": [_method_entry(name) for name in METHODS],
    }
    for plugin in registry.plugins:
        entries = [*map(_callable_entry, plugin.families), *map(_callable_entry, plugin.functions)]
        found.setdefault(plugin.name.capitalize(), []).extend(entries)
    return {heading: entries for heading, entries in found.items() if entries}


def help_on(registry: Registry, name: str) -> str:
    entries = [entry for group in sections(registry).values() for entry in group]
    entries += [Entry(word, *description) for word, description in STATEMENTS.items()]
    if matches := [str(entry) for entry in entries if entry.name == name.lstrip(".")]:
        return "\n\n".join(matches)
    hint = spelling_hint(name, (entry.name for entry in entries))
    raise ProgramError(f"there is no help on `{name}`", hint=hint or "`help` alone lists the names")


def reference_page(registry: Registry) -> str:
    parts = [
        "# Functions, functionals and families",
        "`blythdsl help NAME` prints one entry, and `blythdsl help --markdown` writes this page.\n"
        "A parameter shown with `=` must be named.",
    ]
    for heading, entries in sections(registry).items():
        parts.append(f"## {heading}")
        parts += [f"**`{entry.form}`**\\\n{entry.text}" for entry in entries]
    return "\n\n".join(parts) + "\n"
