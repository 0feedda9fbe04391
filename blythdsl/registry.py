"""What the installed plugins provide."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import Any

import pluggy

from blythdsl import hookspecs
from blythdsl.errors import Diagnostic, ProgramError
from blythdsl.measures.backends import BACKENDS as MEASURE_BACKENDS
from blythdsl.objects.context import Area, Backend
from blythdsl.objects.families import Family
from blythdsl.objects.functions import Distribution, Function, Functional
from blythdsl.objects.numbers import describe

_BACKEND_HOOKS: Mapping[Area, str] = {
    "measures": "blythdsl_measure_backends",
    "risks": "blythdsl_risk_backends",
    "projections": "blythdsl_projection_backends",
}
LANGUAGE = "the language"
_BUNDLED = {
    f"blythdsl_{name}" for name in ("estimates", "families", "measures", "projections", "risks")
}
# Bundled names that are newer than 0.1.0. A plugin that had one first keeps it.
_NEWER = frozenset(
    """Hypergeometric Intervals Multinomial Phi Simplex atan attempt balance by cox design digamma
    dot draw estimate join linear logistic median predictive reported round sort survival
    text""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Plugin:
    name: str
    origin: str
    families: tuple[Family, ...]
    functions: tuple[Function, ...]
    functionals: tuple[Functional, ...]
    backends: Mapping[Area, tuple[Backend, ...]]

    @property
    def named(self) -> tuple[Family | Function | Functional, ...]:
        return *self.families, *self.functions, *self.functionals

    def without(self, taken: Container[tuple[str, bool]]) -> Plugin:
        """`taken` has names, each with whether it is a functional's."""
        return replace(
            self,
            families=tuple(each for each in self.families if (each.name, False) not in taken),
            functions=tuple(each for each in self.functions if (each.name, False) not in taken),
            functionals=tuple(each for each in self.functionals if (each.name, True) not in taken),
        )


def _read(name: str, origin: str, module: object) -> Plugin:
    manager = pluggy.PluginManager(hookspecs.GROUP)
    manager.add_hookspecs(hookspecs)
    manager.register(module, name)
    manager.check_pending()

    def provided(hook: str, kind: type) -> tuple[Any, ...]:
        items = tuple(item for group in getattr(manager.hook, hook)() for item in group)
        if not all(isinstance(item, kind) for item in items):
            raise TypeError(f"{hook} must give {kind.__name__} objects")
        return items

    return Plugin(
        name,
        origin,
        provided("blythdsl_families", Family),
        provided("blythdsl_functions", Function),
        provided("blythdsl_functionals", Functional),
        {area: provided(hook, Backend) for area, hook in _BACKEND_HOOKS.items()},
    )


def _loaded(name: str, origin: str, load: Callable[[], object]) -> Plugin | Diagnostic:
    try:
        return _read(name, origin, load())
    except (Exception, SystemExit) as error:  # A third party's fault must not stop the rest.
        message = f"the plugin `{name}` failed to load: {type(error).__name__}: {error}"
        return Diagnostic(message, severity="warning")


@cache
def _installed() -> tuple[Plugin | Diagnostic, ...]:
    """Read once, like an import: what a plugin provides is immutable."""
    entries = sorted(metadata.entry_points(group=hookspecs.GROUP), key=lambda entry: entry.name)
    return tuple(_loaded(entry.name, entry.module, entry.load) for entry in entries)


def _given(module: object) -> Plugin | Diagnostic:
    name = getattr(module, "__name__", type(module).__name__)
    return _loaded(name, name, lambda: module)


class Registry:
    """A plugin that fails to load is left out, with a warning in `failures`."""

    def __init__(self, own_names: Mapping[str, Any], extra: Iterable[object] = ()) -> None:
        self.names, self.given = dict(own_names), tuple(extra)
        self.functionals: dict[str, dict[type, Functional]] = {}
        self.backends: dict[Area, list[Backend]] = {area: [] for area in _BACKEND_HOOKS}
        self.backends["measures"] += MEASURE_BACKENDS
        self.plugins: list[Plugin] = []
        self.failures: list[Diagnostic] = []
        found = (*_installed(), *map(_given, self.given))
        self.failures += [each for each in found if isinstance(each, Diagnostic)]
        plugins = [each for each in found if isinstance(each, Plugin)]
        taken = {
            (each.name, isinstance(each, Functional)): plugin.name
            for plugin in plugins
            for each in plugin.named
            if each.name in _NEWER and plugin.origin not in _BUNDLED
        }
        self.hidden = {
            name: f"`{name}` is that of the plugin `{plugin}`, which hides blythdsl's own"
            for (name, _), plugin in taken.items()
        }
        """A note for each bundled name that a plugin hides."""
        self.names = {name: v for name, v in self.names.items() if (name, False) not in taken}
        self._providers: dict[object, str] = dict.fromkeys(self.names, LANGUAGE)
        for plugin in plugins:
            self._add(plugin.without(taken) if plugin.origin in _BUNDLED else plugin)
        self.sampling = frozenset(n for n, v in self.names.items() if getattr(v, "samples", False))

    def _add(self, plugin: Plugin) -> None:
        self._claim(("plugin", plugin.name), plugin.origin, f"a plugin named `{plugin.name}`")
        self.plugins.append(plugin)
        provider = f"the plugin `{plugin.name}`"
        callables: tuple[Family | Function, ...] = (*plugin.families, *plugin.functions)
        for each in callables:
            self._claim(each.name, provider, f"`{each.name}`")
            self.names[each.name] = each
        for functional in plugin.functionals:
            self._claim((functional.name, functional.receiver), provider, f"`{functional.name}`")
            self.functionals.setdefault(functional.name, {})[functional.receiver] = functional
        for area, backends in plugin.backends.items():
            self.backends[area].extend(backends)
            self.backends[area].sort(key=lambda backend: -backend.priority)

    def _claim(self, key: object, provider: str, what: str) -> None:
        if key in self._providers:
            raise ProgramError(
                f"both {self._providers[key]} and {provider} provide {what}",
                hint="uninstall one of them",
            )
        self._providers[key] = provider

    def provider(self, key: object) -> str:
        return self._providers[key]

    def functional(self, name: str, receiver: Distribution) -> Functional:
        by_receiver = self.functionals[name]
        for kind in type(receiver).__mro__:
            if kind in by_receiver:
                return by_receiver[kind]
        raise ProgramError(f"`{name}` does not apply to {describe(receiver)}")
