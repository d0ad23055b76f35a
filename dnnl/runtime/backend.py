"""What the runtime asks of a kind of engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from dnnl.core.forking import import_lazily
from dnnl.core.op import Op
from dnnl.runtime.implementation import Implementation
from dnnl.runtime.view import View


class Backend(ABC):
    @abstractmethod
    def implementations(self, op: type[Op]) -> Sequence[Implementation]:
        """Best first."""

    @abstractmethod
    def copy(self, dst: View, src: View, stream: int) -> None:
        """Copies and converts as a reorder does, where either side may be on another engine."""

    @abstractmethod
    def export(self, view: View) -> Any:
        """An array of unsigned integers over an unblocked view, with `__dlpack__`."""


class _Backends(dict[str, Backend]):
    """By engine kind. Each is added by its module, which is imported when it is first needed."""

    def __init__(self) -> None:
        self.modules: dict[str, str] = {}

    def __missing__(self, kind: str) -> Backend:
        import_lazily(self.modules[kind])
        return dict(self)[kind]


backends = _Backends()
