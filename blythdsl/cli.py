"""The command line's entry. It imports little, so that Ctrl-C is watched from the start."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress

from blythdsl import interrupts


def main(words: Sequence[str] | None = None) -> int:
    try:
        with interrupts.watched():
            with interrupts.deferred():
                from blythdsl.commands.arguments import carry_out
            return carry_out(sys.argv[1:] if words is None else words)
    except KeyboardInterrupt:
        with suppress(OSError):
            print("interrupted", file=sys.stderr)
        return interrupts.EXIT_CODE
    finally:
        if words is None:
            interrupts.end_quietly()
