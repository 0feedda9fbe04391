"""Passes over blocks of rows, shared among the cores. NumPy lets go of the interpreter in each."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from blythdsl.numerics.arrays import Floats

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

A = TypeVar("A")
R = TypeVar("R")

# A pass is bound by memory, which a few cores saturate.
_THREADS = min(
    4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)
# A shorter pass is over before another thread has woken.
_FEWEST_BLOCKS = 12
# NumPy keeps the interpreter for a call with fewer than 500 results, and each run gives some.
_RUN = 1024
# The entries of a matrix that OpenBLAS still multiplies by a vector on one thread.
_LONGEST_PRODUCT = 400_000


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, and so gets its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_THREADS - 1, thread_name_prefix="blythdsl")


def on_each(work: Callable[[A], R], blocks: Iterable[A]) -> list[R]:
    """The results for independent blocks, in their order, and so the same on any machine."""
    items = list(blocks)
    # Other threads, such as a sweep's, already have the cores.
    if (
        len(items) < _FEWEST_BLOCKS
        or _THREADS == 1
        or threading.current_thread() is not threading.main_thread()
    ):
        return [work(each) for each in items]
    waiting, found, errors = iter(enumerate(items)), {}, np.geterr()

    def share() -> None:
        with np.errstate(**errors):
            for place, item in waiting:
                found[place] = work(item)

    others = [_helpers(os.getpid()).submit(share) for _ in range(_THREADS - 1)]
    try:
        share()
    finally:
        for each in others:
            if not each.cancel():
                each.result()
    return [found[place] for place in range(len(items))]


def inner(first: Floats, second: Floats) -> float:
    """`first @ second`, in runs too short for BLAS to wake its threads.

    Those spin between calls, and on a busy machine each call waits a time slice for them.
    """
    whole = len(first) // _RUN * _RUN
    runs = np.vecdot(first[:whole].reshape(-1, _RUN), second[:whole].reshape(-1, _RUN))
    return float(runs.sum() + first[whole:] @ second[whole:])


def product(matrix: Floats, vector: Floats, out: Floats | None = None) -> Floats:
    """`matrix @ vector`, likewise. The runs cut the longer side."""
    vector = np.ascontiguousarray(vector)
    if len(matrix) == 1 and out is None and len(vector) > _RUN:
        # NumPy takes this as a product of two vectors, which BLAS shares out far sooner.
        return np.array([inner(matrix[0], vector)])
    if matrix.size <= _LONGEST_PRODUCT:
        return np.asarray(np.matmul(matrix, vector, out=out))
    rows, columns = matrix.shape
    step = max(1, _LONGEST_PRODUCT // min(rows, columns))
    if columns > rows:
        step = min(step, _RUN)
        whole = columns // step * step
        runs = matrix[:, :whole].reshape(rows, -1, step).swapaxes(0, 1)
        sums = (runs @ vector[:whole].reshape(-1, step, 1)).sum(axis=0, dtype=float)[:, 0]
        return np.asarray(np.add(sums, matrix[:, whole:] @ vector[whole:], out=out))
    out = np.empty(rows) if out is None else out
    for start in range(0, rows, step):
        np.matmul(matrix[start : start + step], vector, out=out[start : start + step])
    return out
