"""Pickling that refers to what the other side already has, instead of copying it."""

from __future__ import annotations

import importlib
import io
import pickle
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from blythdsl.evaluator.place import Place
from blythdsl.evaluator.session import Session
from blythdsl.interpreter import new_session
from blythdsl.objects.values import Value


def common_objects(session: Session) -> dict[Hashable, Any]:
    """What every process has for itself: its session, and all that its plugins register."""
    registered = session.registry.names.items()
    return {"session": session} | {("name", n): v for n, v in registered if isinstance(v, Value)}


def pack(
    value: Any, known: Mapping[Hashable, Any], send: Callable[[Any], Hashable | None] | None = None
) -> bytes:
    """`send` may take an object to ship apart, and return the key that it will be known by."""
    keys = {id(each): key for key, each in known.items()}

    class Packer(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Hashable | None:
            return keys.get(id(obj)) or (send(obj) if send else None)

    buffer = io.BytesIO()
    Packer(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def unpack(parcel: bytes, known: Mapping[Hashable, Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> Any:
            return known[pid]

    return Unpacker(io.BytesIO(parcel)).load()


def portable(build: Callable[..., Any], context: Place, *parts: Any) -> tuple[Any, ...]:
    """For `__reduce__`: `build(context, *parts)`, in a new session that has the same plugins."""
    session = context.session
    plugins = [p.__name__ if isinstance(p, ModuleType) else p for p in session.registry.given]
    parcel = pack((context, *parts), common_objects(session))
    return _arrived, (build, session.folder, plugins, parcel)


def _arrived(build: Callable[..., Any], folder: Path, plugins: list[Any], parcel: bytes) -> Any:
    modules = [importlib.import_module(p) if isinstance(p, str) else p for p in plugins]
    return build(*unpack(parcel, common_objects(new_session(folder, modules))))
