"""What the runtime owes to the libraries whose arrays it is given. It never imports them."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from dnnl.core.errors import OutOfMemoryError
from dnnl.runtime.device import Allocation, Device


def class_of(module: str, name: str) -> Any:
    """For `isinstance`. No class if the module is not imported, or another thread is midway."""
    return getattr(sys.modules.get(module), name, ())


def is_tensor(array: object) -> bool:
    return isinstance(array, class_of("torch", "Tensor"))


def mark_written(array: object) -> None:
    """Autograd then refuses a backward pass that saved what a tensor held before."""
    if is_tensor(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


def out_of_memory(message: str, theirs: Any) -> OutOfMemoryError:
    """Our error, which the users of a library also catch as that library's."""
    return _also(theirs)(message)


@cache
def _also(theirs: Any) -> type[OutOfMemoryError]:
    members = {
        "__module__": "dnnl",
        "__init__": Exception.__init__,
        "__reduce__": lambda self: (OutOfMemoryError, self.args),
    }
    return type("OutOfMemoryError", (OutOfMemoryError, theirs), members)


class LibraryStream:
    """Makes a stream wait for a library's current one. It refers to no array."""

    def __init__(self, device: Device, current: Callable[[], int]) -> None:
        self.device, self.current = device, current

    def __call__(self, stream: int) -> None:
        if (producing := self.current()) != stream:
            self.device.order(producing, stream)


class TorchStream(LibraryStream):
    """PyTorch's cache may hold the whole card, so a call on its tensors gets scratch from it."""

    def __init__(self, device: Device, current: Callable[[], int], torch_device: object) -> None:
        super().__init__(device, current)
        self._torch, self._torch_device = sys.modules["torch"], torch_device

    def allocate(self, size: int, zeroed: bool) -> Allocation:
        """For the current stream. During a capture it lies in the pool of PyTorch's graph."""
        make = self._torch.zeros if zeroed else self._torch.empty
        try:
            tensor = make(size, dtype=self._torch.uint8, device=self._torch_device)
        except self._torch.OutOfMemoryError as error:
            raise out_of_memory(str(error), self._torch.OutOfMemoryError) from None
        return Allocation(tensor.data_ptr(), tensor)

    def make_room(self, allocate: Callable[[], Allocation]) -> Allocation:
        """Runs another allocator, and if that fails, again after PyTorch has emptied its cache."""
        try:
            return allocate()
        except OutOfMemoryError:
            self._torch.cuda.empty_cache()
        try:
            return allocate()
        except OutOfMemoryError as error:
            message = f"CUDA out of memory. {error}"  # the words that batch size finders look for
            raise out_of_memory(message, self._torch.OutOfMemoryError) from None
