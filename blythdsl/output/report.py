"""A run as one self-contained page, and a single result as HTML for a notebook."""

from __future__ import annotations

import base64
import hashlib
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter

from blythdsl import hookspecs
from blythdsl.errors import without_controls
from blythdsl.objects.digits import GRID_DIGITS, cell_text, error_text
from blythdsl.objects.numbers import Estimate
from blythdsl.objects.pictures import Picture
from blythdsl.output.plots import render
from blythdsl.output.report_outline import outline
from blythdsl.output.transcript import Result, Transcript
from blythdsl.syntax.highlighting import BdtLexer

_LIBRARIES = ("numpy", "scipy", "cvxpy", "polars", "matplotlib")
_OUTCOMES = {
    0: "Every statement ran.",
    1: "An assertion failed.",
    2: "The run stopped: the program or its data is wrong.",
    3: "The run stopped: a question has no answer, or its answer could not be verified.",
}


def report_html(transcript: Transcript) -> str:
    """The program with its comments as prose, its results and failures, and how to repeat it."""
    lines = highlight(transcript.source, BdtLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return without_controls(
        _templates()
        .get_template("report.html.jinja")
        .render(
            run=transcript,
            name=Path(transcript.name).name,
            outline=outline(transcript),
            lines=[Markup(line) for line in lines.split("\n")],
            outcome=_OUTCOMES.get(transcript.exit_code, "The run was interrupted."),
            computed=[result for result in transcript.results if result.provenance],
            inputs=_inputs(transcript),
            versions=_versions(),
        )
    )


def result_html(result: Result) -> str:
    """One result, with a style that touches nothing else on the page."""
    template = _templates().get_template("report_cell.html.jinja")
    return without_controls(template.render(result=result))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("blythdsl.output", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        prose=_prose,
        cell=cell_text,
        grid_cell=lambda value: cell_text(value, GRID_DIGITS),
        kind=lambda thing: type(thing).__name__,
        error_size=_error_size,
        image=_image,
        description=_description,
    )
    return environment


def _prose(text: str) -> Markup:
    """Escaped text, in which what stood in backticks is code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _error_size(result: Result) -> str:
    """The error estimate of a number, or the largest in a list."""
    has_error = isinstance(result.value, Estimate) and np.any(result.value.error)
    return error_text(result.value) if has_error else ""


def _image(pictures: Sequence[Picture]) -> str:
    # As an image, a picture shares no ids or styles with the page.
    return "data:image/svg+xml;base64," + base64.b64encode(render(pictures, "svg")).decode()


def _description(pictures: Sequence[Picture]) -> str:
    axes = (" against ".join(filter(None, (p.y_label, p.x_label))) for p in pictures)
    return "; ".join(p.title or names or "a plot" for p, names in zip(pictures, axes, strict=True))


@dataclass(frozen=True)
class _Input:
    name: str
    size: int | None
    checksum: str


def _inputs(transcript: Transcript) -> list[_Input]:
    """The program's file and each file that it read, named from the program's folder."""
    program = Path(transcript.name).absolute()
    inputs = []
    for path in (program, *transcript.files_read):
        name = str(
            path.relative_to(program.parent) if path.is_relative_to(program.parent) else path
        )
        if not path.is_file():
            inputs.append(_Input(name, None, "not a file that can be read"))
            continue
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        inputs.append(_Input(name, path.stat().st_size, checksum))
    return inputs


def _versions() -> dict[str, str]:
    packages = (entry.dist for entry in metadata.entry_points(group=hookspecs.GROUP))
    return {
        "blythdsl": metadata.version("blythdsl"),
        **dict(sorted((package.name, package.version) for package in packages if package)),
        "Python": platform.python_version(),
        **{name: metadata.version(name) for name in _LIBRARIES},
    }
