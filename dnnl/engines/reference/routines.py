"""The routine that computes each op, which the module named after the op adds."""

from collections.abc import Callable
from typing import Any

from dnnl.core.registry import Registry
from dnnl.engines.reference.tensor import Tensors

routines: Registry[Callable[[Any, Tensors], None]] = Registry(__package__)
