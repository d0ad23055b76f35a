"""The data of a logical tensor."""

from typing import Any

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.errors import mismatch
from dnnl.core.values import as_instance, shown
from dnnl.graph.api.logical_tensor import BOOLEAN, LogicalTensor, memory_desc
from dnnl.runtime.engine import Engine, engine_at
from dnnl.runtime.memory import Memory, view_of
from dnnl.runtime.numbers import NUMBER_TYPES


class Tensor:
    """A logical tensor's data on an engine. `buffer` is as for `dnnl.Memory`.

    A host scalar's is a Python number.
    """

    def __init__(self, logical_tensor: LogicalTensor, engine: Engine, buffer: Any = None) -> None:
        if not isinstance(logical_tensor, LogicalTensor):
            raise mismatch("logical_tensor", "a dnnl.graph.LogicalTensor", shown(logical_tensor))
        self.logical_tensor, self.engine = logical_tensor, as_instance("engine", engine, Engine)
        self._contents = object()  # replaced by each write, which ends what was derived from them
        desc = memory_desc(logical_tensor)
        if logical_tensor.property_type != "host_scalar":
            self.memory = Memory(desc, engine, _flat(buffer, logical_tensor))
        elif isinstance(buffer, NUMBER_TYPES):
            self.memory = Memory(desc, engine_at("cpu"))
            self.copy_from(buffer)
        else:
            raise mismatch("buffer", "a number, as it is a host scalar", shown(buffer))

    def copy_from(self, array: Any) -> None:
        """Stores an array of its dims, converting as Reorder does."""
        self.memory.copy_from([array] if isinstance(array, NUMBER_TYPES) else array)
        self._contents = object()

    def numpy(self) -> Array:
        """Waits for the engine's pending work, then returns a host copy."""
        values = self.memory.numpy().reshape(self.logical_tensor.dims or ())
        return values.view(np.bool_) if self.logical_tensor.data_type == BOOLEAN else values

    def get_data_handle(self) -> int:
        return self.memory.get_data_handle()

    def set_data_handle(self, buffer: Any) -> None:
        """Views another buffer or address from now on. Earlier bound calls keep the old one."""
        self.memory.set_data_handle(_flat(buffer, self.logical_tensor))
        self._contents = object()

    def __repr__(self) -> str:
        return f"Tensor({self.logical_tensor!r}, {self.engine!r})"


def _flat(buffer: Any, tensor: LogicalTensor) -> Any:
    """A buffer is only bytes, so an array of the tensor's dims must have its strides too."""
    if hasattr(buffer, "shape") and tuple(buffer.shape) == tensor.dims:
        given, own = view_of(buffer).desc, memory_desc(tensor)
        if given.data_type is own.data_type and given != own:
            raise mismatch("buffer", f"the strides of {tensor}", given.strides)
    return buffer
