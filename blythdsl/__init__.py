"""A small language for statistical decision theory and relative-entropy projection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from blythdsl.api import Results, evaluate, run
    from blythdsl.errors import (
        AssertionFailed,
        BlythError,
        Diagnostic,
        NoAnswer,
        ProgramError,
        Unverified,
    )

__all__ = [
    "AssertionFailed",
    "BlythError",
    "Diagnostic",
    "NoAnswer",
    "ProgramError",
    "Results",
    "Unverified",
    "evaluate",
    "run",
]


def __getattr__(name: str) -> Any:
    # Late, so that a plugin or `--version` can import this package without the interpreter.
    if name in ("Results", "evaluate", "run"):
        from blythdsl import api

        return getattr(api, name)
    if name in __all__:
        from blythdsl import errors

        return getattr(errors, name)
    if name == "__version__":
        from importlib.metadata import version

        return version("blythdsl")
    raise AttributeError(f"module 'blythdsl' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext blythdsl` adds the `%%bdt` cell magic."""
    from blythdsl.interactive.notebook import register

    register(shell)
