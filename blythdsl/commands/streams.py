"""Standard output and error that may be closed or full. The run goes on, and saves its files."""

from __future__ import annotations

import errno
import io
import os
from contextlib import suppress
from typing import Any, TextIO


class Outlet:
    """A text stream that keeps its first `failure`, and drops all that is written after it."""

    def __init__(self, stream: TextIO | None) -> None:
        self.failure: OSError | None = None
        self._is_closed = stream is None
        self._stream = stream or io.StringIO()
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if self._is_closed:
            self.failure = OSError(errno.EBADF, "it is closed")
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Any, *arguments: str) -> None:
        if self.failure:
            return
        try:
            action(*arguments)
        except OSError as error:
            self.failure = error
            # Python would try the unwritten text again on its way out, and complain.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
