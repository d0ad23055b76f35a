"""The data of a logical tensor."""

from typing import Any

from dnnl.core.data_type import ITEM_BITS, Array, DataType
from dnnl.core.errors import mismatch
from dnnl.core.values import as_instance, shown
from dnnl.graph.api.logical_tensor import BOOLEAN, LogicalTensor, memory_desc
from dnnl.runtime.engine import Engine, engine_at
from dnnl.runtime.memory import Memory
from dnnl.runtime.numbers import NUMBER_TYPES


class Tensor:
    """A logical tensor's data on an engine. `buffer` is as for `dnnl.Memory`.

    But an array of the tensor's dims must have its type and its strides, which may leave gaps.
    A host scalar's buffer is a Python number.
    """

    def __init__(self, logical_tensor: LogicalTensor, engine: Engine, buffer: Any = None) -> None:
        if not isinstance(logical_tensor, LogicalTensor):
            raise mismatch("logical_tensor", "a dnnl.graph.LogicalTensor", shown(logical_tensor))
        self.logical_tensor, self.engine = logical_tensor, as_instance("engine", engine, Engine)
        self._contents = object()  # replaced by each write, which ends what was derived from them
        desc = memory_desc(logical_tensor)
        if logical_tensor.property_type != "host_scalar":
            self.memory = Memory(desc, engine, _checked(buffer, logical_tensor))
        else:
            self.memory = Memory(desc, engine_at("cpu"))
            self.set_data_handle(buffer)

    def copy_from(self, array: Any) -> None:
        """Stores an array of its dims, converting as Reorder does."""
        self.memory.copy_from([array] if isinstance(array, NUMBER_TYPES) else array)
        self._contents = object()

    def numpy(self) -> Array:
        """Waits for the engine's pending work, then returns a host copy."""
        values = self.memory.numpy().reshape(self.logical_tensor.dims or ())
        return values.astype(bool) if self.logical_tensor.data_type == BOOLEAN else values

    def get_data_handle(self) -> int:
        return self.memory.get_data_handle()

    def set_data_handle(self, buffer: Any) -> None:
        """Views another buffer or address from now on. Earlier bound calls keep the old one."""
        if self.logical_tensor.property_type != "host_scalar":
            self.memory.set_data_handle(_checked(buffer, self.logical_tensor))
        elif isinstance(buffer, NUMBER_TYPES):
            self.memory.copy_from([buffer])
        else:
            raise mismatch("buffer", "a number, as it is a host scalar", shown(buffer))
        self._contents = object()

    def __repr__(self) -> str:
        return f"Tensor({self.logical_tensor!r}, {self.engine!r})"


def _checked(buffer: Any, tensor: LogicalTensor) -> Any:
    """Other buffers are only bytes, and so are unsigned integers that stand for such as bf16."""
    own = memory_desc(tensor)
    if not (own.size and hasattr(buffer, "shape") and tuple(buffer.shape) == tensor.dims):
        return buffer
    is_raw = str(buffer.dtype).endswith(f"uint{ITEM_BITS[own.data_type]}")
    if is_raw and own.data_type is not DataType.u8:
        return buffer
    memory = Memory.from_array(buffer)
    if memory.desc.data_type is not own.data_type:
        raise mismatch("buffer", f"the type of {tensor}", memory.desc.data_type)
    if memory.desc != own:
        raise mismatch("buffer", f"the strides of {tensor}", memory.desc.strides)
    return memory
