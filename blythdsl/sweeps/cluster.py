"""Starting or joining a cluster, and spreading a comprehension over it."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from blythdsl import interrupts
from blythdsl.errors import ProgramError, Unverified
from blythdsl.evaluator.session import Session
from blythdsl.parcels import common_objects, pack, unpack
from blythdsl.sweeps.worker import Outcome, declared_objects, run_share
from blythdsl.tables.columns import Frame

MOST_WORKERS = 256
_SHARES_PER_WORKER = 16
_CONNECT_SECONDS = 10
# As often as Dask itself lets a task outlive its worker.
_RESENDS = 3
_WAIT_FOR_WORKERS_SECONDS = 60
_LOCAL_SETTINGS = {
    # By default a worker hands each freed array back to the system, and faults it in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.worker.profile.enabled": False,
    # It would drop the copies of the tables on idle workers.
    "distributed.scheduler.active-memory-manager.start": False,
}


@contextmanager
def cluster(session: Session, workers: int | None, address: str | None) -> Iterator[None]:
    """While this lasts, the session's top-level comprehensions run on the cluster."""
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise ProgramError(f"--workers must be from 1 to {MOST_WORKERS}")
    try:
        with interrupts.deferred():
            import distributed
    except ImportError:
        raise ProgramError(
            "--workers and --scheduler need Dask, which is not installed",
            hint='install the extra: pip install ".[dask]" in the checkout',
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    stack = ExitStack()
    try:
        target = address or _local_cluster(stack, workers)
        try:
            client = stack.enter_context(distributed.Client(target, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError, TypeError) as error:
            raise ProgramError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        session.spread = Spreader(client)
        yield
    finally:
        session.spread = None
        with interrupts.deferred():
            stack.close()


def _local_cluster(stack: ExitStack, workers: int | None) -> Any:
    import dask
    from distributed import LocalCluster

    if os.name == "posix":
        resource_tracker.ensure_running()  # Its start would let Ctrl-C through to the workers.
    # Dask cannot close a half-started cluster.
    with interrupts.deferred(), dask.config.set(_LOCAL_SETTINGS):
        local = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(local)


@dataclass(eq=False)
class _Share:
    """Some consecutive items, packed, and the keys of the tables that they need."""

    items: bytes
    frames: tuple[Hashable, ...]
    priority: int
    future: Any = None


class Spreader:
    """Sends each table's columns once, however many steps and comprehensions use them."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._frames: dict[Hashable, Any] = {}
        self._on_workers: dict[Hashable, Any] = {}

    def __call__(self, session: Session, step: Any, items: Sequence[Any]) -> Iterator[Any]:
        if not items:
            return
        size = math.ceil(len(items) / (self._worker_count() * _SHARES_PER_WORKER))
        known = common_objects(session)
        used: dict[Hashable, None] = {}

        def send(obj: Any) -> Hashable | None:
            if not isinstance(obj, Frame):
                return None
            key = ("frame", id(obj))
            self._frames[key], used[key] = obj, None
            return key

        job = pack(step, known, send)
        known |= declared_objects(step)
        shares = [
            _Share(pack(items[start : start + size], known, send), tuple(used), -start)
            for start in range(0, len(items), size)
        ]
        try:
            for share in session.monitor.progress(shares, "on the cluster"):
                parcel = self._awaited(share, shares, session.folder, job)
                yield from _received(session, unpack(parcel, known | self._frames))
        finally:
            self._client.cancel([share.future for share in shares if share.future])

    def _awaited(self, share: _Share, shares: Sequence[_Share], folder: Path, job: bytes) -> bytes:
        """Dask repeats the tasks of a lost worker, but cancels them if it had the last copy of
        their data. An existing cluster may keep only one copy, so the data is sent again."""
        failure: Exception | None = None
        for _ in range(1 + _RESENDS):
            try:
                if failure or not share.future:
                    self._submit(shares[shares.index(share) :], folder, job)
                parcel: bytes = share.future.result()
            except (CancelledError, OSError) as error:
                failure = error
                self._on_workers.clear()
                self._worker_count()
            except Exception as error:  # The program's own failures come back inside the parcel.
                failure = error
                break
            else:
                return parcel
        raise Unverified(
            f"the cluster could not finish this: {type(failure).__name__}: {failure}",
            hint="each worker needs the same blythdsl and plugins, and enough memory",
        ) from failure

    def _submit(self, shares: Sequence[_Share], folder: Path, job: bytes) -> None:
        sent = self._scattered(job)
        for share in shares:
            if not share.future or share.future.status != "finished":
                frames = {key: self._sent(key) for key in share.frames}
                share.future = self._client.submit(
                    run_share,
                    folder,
                    sent,
                    share.items,
                    frames,
                    pure=False,
                    priority=share.priority,
                )

    def _worker_count(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            raise ProgramError("the Dask cluster has no workers") from None
        return max(1, len(self._client.nthreads()))

    def _scattered(self, value: Any) -> Any:
        # Every worker gets a copy, so that losing one loses nothing.
        return self._client.scatter([value], broadcast=True, hash=False)[0]

    def _sent(self, key: Hashable) -> Any:
        if key not in self._on_workers or self._on_workers[key].status != "finished":
            self._on_workers[key] = self._scattered(self._frames[key])
        return self._on_workers[key]


def _received(session: Session, outcome: Outcome) -> list[Any]:
    for diagnostic in outcome.diagnostics:
        session.report(diagnostic)
    session.files_read |= dict.fromkeys(outcome.files_read)
    session.rest_on(outcome.evidence)
    if outcome.failure:
        raise outcome.failure
    return outcome.values
