"""Gives torch.compile the name "dnnl" where no installed entry point does, as in a checkout."""

import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from types import ModuleType

ENTRY_POINT = EntryPoint("dnnl", "dnnl.torch.backend.entry:backend", "torch_dynamo_backends")
_REGISTRY = "torch._dynamo.backends.registry"


def register() -> None:
    """Dynamo takes seconds to import, so this waits until something else needs it."""
    if _REGISTRY in sys.modules:
        _add_to(sys.modules[_REGISTRY])
    else:
        sys.meta_path.insert(0, _RegistryFinder())


def _add_to(registry: ModuleType) -> None:
    # `register_backend` refuses a name twice, and Dynamo calls it after loading an entry point.
    registry._BACKENDS.setdefault(ENTRY_POINT.name, ENTRY_POINT)


class _RegistryFinder(MetaPathFinder):
    def __init__(self) -> None:
        self._has_found = False

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != _REGISTRY or self._has_found:
            return None
        self._has_found = True
        if (spec := find_spec(name)) and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_add(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _REGISTRY:
                    _add_to(module)

            spec.loader.exec_module = execute_and_add  # type: ignore[method-assign]
        return spec
