"""Lets a process fork while its other threads are in dnnl. The child has none of those threads."""

import importlib
import os
import sys
import threading
from functools import cached_property
from types import ModuleType

_LOCKS = type(threading.Lock()), type(threading.RLock())
_importing = threading.RLock()


def import_lazily(name: str) -> ModuleType:
    """A fork waits for this, since the child would wait for ever for a half-imported module."""
    with _importing:
        return importlib.import_module(name)


def _free_locks(namespace: object, depth: int) -> None:
    for value in list(getattr(namespace, "__dict__", {}).values()):
        if type(value) is cached_property:
            value = getattr(value, "lock", None)  # up to Python 3.11, one for all instances
        owner = value if isinstance(value, type) else type(value)
        if owner in _LOCKS:
            value._at_fork_reinit()
        elif depth and _is_ours(owner.__module__):
            _free_locks(value, depth - 1)


def _is_ours(module: object) -> bool:
    return str(module).partition(".")[0] == "dnnl"


def _in_child() -> None:
    """Frees the locks of our modules, and of their classes and objects."""
    for name in filter(_is_ours, list(sys.modules)):
        _free_locks(sys.modules[name], depth=1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_in_child
    )
