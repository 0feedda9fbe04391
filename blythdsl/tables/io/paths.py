"""Paths: each is one local file, and a file is written whole or not at all."""

from __future__ import annotations

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blythdsl.errors import ProgramError


def refuse_address(name: str) -> None:
    if re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]+://", name):
        raise ProgramError(
            f"{name} is a URL, but a path must be a local file",
            hint="a program reaches no network: copy the file beside it, and give its name",
        )
    if not name.strip() or "\0" in name:
        raise ProgramError("a path must name a file")


@contextmanager
def replacing(path: Path, name: str) -> Iterator[Path]:
    """An empty draft beside `path`, which takes its place once it is complete.

    The draft is an ordinary file of that folder. One made by `tempfile` would be private, and stay
    so when it is moved.
    """
    try:
        if not path.parent.is_dir():
            raise ProgramError(f"{name} cannot be written: its folder does not exist")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise ProgramError(f"{name} cannot be written: it is read-only, or not a file")
        draft = path.with_name(f".saving-{secrets.token_hex(8)}{path.suffix}")
        draft.touch(exist_ok=False)
        try:
            if path.exists():
                shutil.copymode(path, draft)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ProgramError(f"{name} cannot be written: {error.strerror or error}") from None
