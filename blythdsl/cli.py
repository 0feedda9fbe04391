"""The command line's entry. It imports little, so that Ctrl-C is watched from the start."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from contextlib import suppress

from blythdsl import interrupts

# Start-up makes many objects and little garbage, so at the usual 700 the collector only costs time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(words: Sequence[str] | None = None) -> int:
    if words is None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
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
            # The process is about to end, and need not search its heap first.
            gc.freeze()
