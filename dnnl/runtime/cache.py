"""The primitive cache."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import attrs

from dnnl.core.values import as_int_between
from dnnl.runtime.implementation import Program

T = TypeVar("T")
_DEFAULT_CAPACITY = 1024


class LruCache(Generic[T]):
    """Thread-safe and bounded. Values are made outside the lock, as making one may nest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.hits = self.misses = 0
        self._entries: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable, make: Callable[[], T]) -> tuple[T, bool]:
        """The value, and whether it was cached."""
        with self._lock:
            if (value := self._entries.get(key)) is not None:
                self.hits += 1
                self._entries.move_to_end(key)
                return value, True
            self.misses += 1
        value = make()
        with self._lock:
            self._entries[key] = value
            self._evict()
        return value, False

    def resize(self, capacity: int) -> None:
        with self._lock:
            self.capacity = capacity
            self._evict()

    def _evict(self) -> None:
        while len(self._entries) > self.capacity:
            self._entries.popitem(last=False)


def _initial_capacity() -> int:
    for prefix in ("ONEDNN", "DNNL"):
        text = os.environ.get(f"{prefix}_PRIMITIVE_CACHE_CAPACITY", "").strip()
        if text.isdecimal():
            return int(text)
    return _DEFAULT_CAPACITY


choices: LruCache[Any] = LruCache(_initial_capacity())  # dispatch's
programs: LruCache[Program] = LruCache(_initial_capacity())
on_resize: list[Callable[[], None]] = []  # for caches that share the capacity
_compilations = 0
_compilations_lock = threading.Lock()


def count_compilation() -> None:
    global _compilations
    with _compilations_lock:
        _compilations += 1


@attrs.frozen
class CacheInfo:
    """The primitive cache's counters. `compilations` counts the kernels that NVRTC compiled."""

    hits: int
    misses: int
    size: int
    capacity: int
    compilations: int


def cache_info() -> CacheInfo:
    """The primitive cache's counters since the process started."""
    return CacheInfo(
        programs.hits, programs.misses, len(programs), programs.capacity, _compilations
    )


def set_primitive_cache_capacity(n: int) -> None:
    """Keeps at most `n` primitives, dropping the least recently used. 0 turns the cache off."""
    capacity = as_int_between("capacity", n, 0, 2**63 - 1)
    choices.resize(capacity)
    programs.resize(capacity)
    for trim in on_resize:
        trim()
