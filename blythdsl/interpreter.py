"""Running a program's statements."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from blythdsl import interrupts
from blythdsl.check.statements import check_program
from blythdsl.decisions.declarations import Loss, Model
from blythdsl.errors import AssertionFailed, BlythError, Diagnostic, Note, ProgramError, Unverified
from blythdsl.evaluator import vocabulary
from blythdsl.evaluator.assertions import failure_of
from blythdsl.evaluator.closures import outside_brackets, unknowns_in
from blythdsl.evaluator.comprehensions import comprehension
from blythdsl.evaluator.declarations import declare
from blythdsl.evaluator.expressions import Expressions
from blythdsl.evaluator.place import Place
from blythdsl.evaluator.replay import Unevaluated, remembering
from blythdsl.evaluator.scope import Scope, Source
from blythdsl.evaluator.session import Monitor, Session
from blythdsl.objects.evidence import Evidence
from blythdsl.objects.numbers import as_text
from blythdsl.objects.pictures import Picture
from blythdsl.objects.values import evidence_passed_on
from blythdsl.output.transcript import Result, Transcript
from blythdsl.registry import Registry
from blythdsl.syntax import nodes
from blythdsl.syntax.parser import parse, plain_lines
from blythdsl.tables.table import Table, name_sources

_PICTURE_FORMATS = (".svg", ".png", ".pdf")


def new_session(
    folder: Path, plugins: Iterable[object] = (), monitor: Monitor | None = None
) -> Session:
    return Session(load_registry(plugins), folder, Expressions, monitor or Monitor())


class Listener(Monitor):
    """Hears of each result and diagnostic as it comes. This one ignores them."""

    shows_pictures = False
    """Whether a plot with no `to` can be shown without a file."""

    def working(self, description: str) -> AbstractContextManager[None]:
        """Lasts while a statement runs."""
        return nullcontext()

    def result(self, result: Result) -> None:
        pass

    def diagnostic(self, diagnostic: Diagnostic, transcript: Transcript) -> None:
        pass


def load_registry(plugins: Iterable[object] = ()) -> Registry:
    return Registry(vocabulary.CONSTANTS | {f.name: f for f in vocabulary.FUNCTIONS}, plugins)


class Interpreter:
    """Owns the plugins, the caches and the declared names.

    An interactive one keeps its names from one `execute` to the next, and lets them be redeclared.
    """

    def __init__(
        self,
        path: Path,
        listener: Listener | None = None,
        *,
        interactive: bool = False,
        plugins: Iterable[object] = (),
    ) -> None:
        self.path, self.listener, self.interactive = path, listener or Listener(), interactive
        self.session = new_session(path.absolute().parent, plugins, self.listener)
        self.session.diagnostics += self.session.registry.failures
        self.session.files_read[path.absolute()] = None
        self.names: dict[str, Any] = {}
        self.transcript = Transcript(str(path), "")
        self._defaults: dict[str, Model | Loss] = {}
        self._borrowed: frozenset[str] = frozenset()
        self._evaluator = Expressions(self.session)
        self._sources: dict[str, Source] = {}
        self._plots = count(1)

    @property
    def scope(self) -> Scope:
        defaults = tuple(self._defaults.values())
        return Scope(self.names, defaults, borrowed=self._borrowed, sources=self._sources)

    @property
    def context(self) -> Place:
        return Place(self.session, None, self.scope.defaults)

    def check(self, text: str, inputs: Iterable[str] = ()) -> Sequence[nodes.Node]:
        """Start a new transcript, and return the program's statements if they are sound."""
        # Earlier entries stay in the source, since their functions' errors point into it.
        before = self.transcript.source + "\n" if self.transcript.source else ""
        text = plain_lines(text)
        self.transcript = Transcript(str(self.path), before + text)
        with self.reporting():
            statements = parse("\n" * before.count("\n") + text)
            self.transcript.statements = [statement.span for statement in statements]
            earlier = self.names if self.interactive else None
            for name, note in self.session.registry.hidden.items():
                if re.search(rf"\b{name}\b", text):
                    self.session.report(Diagnostic(note, severity="note"))
            check_program(statements, self.session.registry, list(inputs), earlier)
        return statements

    def execute(self, text: str, inputs: Mapping[str, Any] | None = None) -> None:
        """Run a program. A failure is raised after the listener has heard of it."""
        inputs = inputs or {}
        statements = self.check(text, inputs)
        self.names.update(inputs)
        for name, value in inputs.items():
            name_sources(name, value, anew=True)
            self.session.statements[name] = None, isinstance(value, Table)
        with self.reporting():
            for statement in statements:
                if not (isinstance(statement, nodes.Let) and statement.target.name in inputs):
                    working = self.listener.working(f"line {statement.span.line}")
                    with working, self._evaluator.at(statement), guarded(), self._kept(statement):
                        self._run(statement)
                    self._pass_on_diagnostics()
        diagnostics = self.transcript.diagnostics
        if failed := [each for each in diagnostics if each.severity == "error"]:
            self.transcript.exit_code = AssertionFailed.exit_code
            error = AssertionFailed(failed[-1].message, span=failed[-1].span)
            error.earlier = tuple(each for each in diagnostics if each is not failed[-1])
            raise error

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Put a failure into the transcript, after all that was reported before it."""
        try:
            yield
        except BlythError as error:
            interrupts.check()  # A library may have turned Ctrl-C into a failure of its own.
            self.session.diagnostics += error.diagnostics
            self._pass_on_diagnostics()
            self.transcript.exit_code = error.exit_code
            error.earlier = tuple(self.transcript.diagnostics[:-1])
            raise
        self._pass_on_diagnostics()

    def _pass_on_diagnostics(self) -> None:
        fresh, self.session.diagnostics = self.session.diagnostics, []
        self.transcript.files_read = list(self.session.files_read)[1:]
        for diagnostic in fresh:
            self.transcript.diagnostics.append(diagnostic)
            self.listener.diagnostic(diagnostic, self.transcript)

    def _kept(self, statement: nodes.Node) -> AbstractContextManager[None]:
        if self.scope.varies(statement, self.session.registry.sampling):
            return remembering(self.session, self.session.unchanging)
        return nullcontext()

    def _run(self, statement: nodes.Node) -> None:
        self.session.calls, self.session.loop_size = 0, 1
        self.session.evidence = Evidence.PROVED
        self.session.rest_on_names(statement.mentions)
        match statement:
            case nodes.Let():
                self.bind(statement.target.name, self._value(statement.value), statement.value)
            case nodes.Declaration():
                value = declare(self._evaluator, statement, self.scope)
                self.bind(statement.target.name, value, statement)
                if isinstance(value, Model | Loss):
                    self._defaults[statement.target.name] = value
            case nodes.Show():
                self._show(statement)
            case nodes.Assert():
                self._assert(statement)
            case nodes.Save():
                self._save(statement)
            case nodes.Plot():
                self._plot(statement)

    def bind(
        self, name: str, value: Any, node: nodes.Node | None = None, *, borrowed: bool = False
    ) -> None:
        """`node` is the expression or the declaration that gave the value."""
        if node and self.scope.varies(node, self.session.registry.sampling):
            self._sources[name] = Source.of(node, self.scope)
        else:
            self._sources.pop(name, None)
        self.session.statements[name] = node, isinstance(value, Table)
        self._borrowed = self._borrowed | {name} if borrowed else self._borrowed - {name}
        self._defaults.pop(name, None)
        name_sources(name, value, anew=borrowed)
        self.names[name] = value
        self.session.evidence_by_name[name] = Evidence.PROVED if borrowed else self.session.evidence

    def _value(self, node: nodes.Node) -> Any:
        if isinstance(node, nodes.Comprehension):
            value = comprehension(self._evaluator, node, self.scope, top_level=True)
        else:
            value = self._evaluator.value(node, self.scope)
        if columns := unknowns_in(value):
            with self._evaluator.at(node):
                raise outside_brackets(columns)
        self.session.rest_on(evidence_passed_on(value))
        return value

    def _emit(self, name: str, statement: nodes.Node, **parts: Any) -> None:
        context = replace(self.context, span=statement.span)
        result = Result(name, statement.span, context, rests_on=self.session.evidence, **parts)
        self.listener.result(result)
        self.transcript.results.append(result)

    def _show(self, statement: nodes.Show) -> None:
        value = self._value(statement.value.expression)
        if statement.target:
            self.bind(statement.target.name, value, statement.value.expression)
        name = statement.target.name if statement.target else statement.value.source
        self._emit(name, statement, value=value)

    def _assert(self, statement: nodes.Assert) -> None:
        if why := failure_of(self._evaluator, statement.claim, self.scope):
            self.session.report(Diagnostic(f"assertion failed: {why}", statement.claim.span))
        else:
            self.transcript.assertions_held += 1

    def _file_name(self, node: nodes.Node) -> str:
        with self._evaluator.at(node):
            return as_text(self._value(node), "the name of a file")

    def _save(self, statement: nodes.Save) -> None:
        from blythdsl.tables.io.saving import save_table
        from blythdsl.tables.tabulation import tabulated

        value, context = self._value(statement.value), replace(self.context, span=statement.span)
        written = nodes.Quoted(statement.span, statement.value, "")
        with self._evaluator.at(statement.value):
            table, has_weights = tabulated(context, value)
            for design in table.frame.origin.designs:
                table = design.saved(
                    context, table, Unevaluated.of(self.session, written, self.scope)
                )
        save_table(context, table, self._file_name(statement.path), with_weights=has_weights)

    def _plot(self, statement: nodes.Plot) -> None:
        from blythdsl.evaluator.plotting import pictures_of

        name = self._file_name(statement.path) if statement.path else None
        if name is None and not self.listener.shows_pictures:
            name = f"{self.path.stem.strip('<>')}-plot-{next(self._plots)}.svg"
        file = None if name is None else self.context.output_path(name)
        if file and file.suffix.lower() not in _PICTURE_FORMATS:
            raise ProgramError(
                f'cannot write a picture to "{name}"', hint="end the name in .svg, .png or .pdf"
            )
        with self.session.inputs.ignored():
            pictures = pictures_of(self._evaluator, statement, self.scope)
        if file:
            _draw(pictures, file)
        sources = ", ".join(curve.source for curve in statement.curves)
        self._emit(sources, statement, pictures=pictures, file=file)


def _draw(pictures: Sequence[Picture], file: Path) -> None:
    from blythdsl.output.plots import render
    from blythdsl.tables.io.paths import replacing

    picture_format: Any = file.suffix.lower()[1:]
    with replacing(file, file.name) as draft:
        draft.write_bytes(render(pictures, picture_format))


@contextmanager
def guarded() -> Iterator[None]:
    """Turn whatever else goes wrong into a diagnostic."""
    try:
        yield
    except BlythError:
        raise
    except RecursionError:
        raise ProgramError("the calls or expressions here nest too deeply") from None
    except OverflowError as error:  # An exact number may meet a float in any query.
        raise ProgramError(
            "a number here is too large to compute with: it is past 1.8e308",
            hint="change its units, or work with its logarithm",
        ) from error
    except MemoryError:
        raise ProgramError("there is not enough memory for this") from None
    except Exception as error:
        raise InternalError(
            f"internal error: {type(error).__name__}: {error}",
            notes=map(Note, getattr(error, "__notes__", ())[:1]),
            hint="this is a fault of blythdsl or of a plugin: please report it with the program",
        ) from error


class InternalError(Unverified):
    """A fault of the implementation. Python's own exception is its `__cause__`."""
