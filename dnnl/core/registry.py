"""How a package supplies something for every op, without a central list of them."""

from collections.abc import Callable
from typing import Generic, TypeVar

from dnnl.core.forking import import_lazily
from dnnl.core.op import Op

T = TypeVar("T")


class Registry(Generic[T]):
    """The entry of an op in `primitives/NAME.py` is added by `NAME.py` in `package`.

    That module is imported when the op is first used.
    """

    def __init__(self, package: str) -> None:
        self._package = package
        self._entries: dict[type[Op], T] = {}

    def __setitem__(self, op: type[Op], entry: T) -> None:
        self._entries[op] = entry

    def __getitem__(self, op: type[Op]) -> T:
        if op not in self._entries:
            import_lazily(f"{self._package}.{op.__module__.rpartition('.')[2]}")
        return self._entries[op]

    def of(self, *ops: type[Op]) -> Callable[[T], T]:
        """A decorator that adds an entry."""

        def add(entry: T) -> T:
            self._entries.update(dict.fromkeys(ops, entry))
            return entry

        return add
