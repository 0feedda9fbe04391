"""Ctrl-C. Python raises it anywhere, and an import or a finaliser may disguise it or swallow it."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

EXIT_CODE = 130
_RETRY_SECONDS = 0.02

# A signal belongs to the whole process, and so does the record of it.
_pressed = threading.Event()


def check() -> None:
    """Raise a Ctrl-C that nothing has answered yet."""
    if _pressed.is_set():
        raise KeyboardInterrupt


def answered() -> None:
    _pressed.clear()


def _raise(*_: object) -> None:
    _pressed.set()
    raise KeyboardInterrupt


def _press_again() -> None:
    if _pressed.is_set():
        _thread.interrupt_main()


def _is_ours() -> bool:
    ours = signal.getsignal(signal.SIGINT) in (signal.default_int_handler, _raise)
    return ours and threading.current_thread() is threading.main_thread()


@contextmanager
def watched() -> Iterator[None]:
    """After Ctrl-C, whatever becomes of it, this ends with `KeyboardInterrupt`."""
    if not _is_ours():
        yield
        return
    hook = sys.unraisablehook

    def again(lost: sys.UnraisableHookArgs) -> None:
        if lost.exc_type is not KeyboardInterrupt:
            hook(lost)
        else:
            threading.Timer(_RETRY_SECONDS, _press_again).start()

    handler, sys.unraisablehook = signal.signal(signal.SIGINT, _raise), again
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = hook
        if _pressed.is_set():
            answered()
            raise KeyboardInterrupt from None


@contextmanager
def deferred() -> Iterator[None]:
    """Ctrl-C waits for the end of this. Processes that start meanwhile never get it."""
    if not _is_ours():
        yield
        return
    heard = threading.Event()
    handler = signal.signal(signal.SIGINT, lambda *_: heard.set())
    masked = sys.platform != "win32"
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]) if masked else ()
    try:
        yield
    finally:
        if masked:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if heard.is_set():
        signal.raise_signal(signal.SIGINT)


def end_quietly() -> None:
    """While Python shuts down, Ctrl-C ends the process with no traceback."""
    if _is_ours():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
