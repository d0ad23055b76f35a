"""Group normalization, forward and backward."""

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.normalization import normalize, normalize_backward
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensor, Tensors
from dnnl.primitives.group_normalization import GroupNormBackwardOp, GroupNormForwardOp, GroupNormOp


class GroupedTensor(Tensor):
    """A tensor whose dim 1 is indexed as two: a group, and one of its `size` channels.

    A chunk must hold whole groups or lie within one, as those of `chunks` do.
    """

    def __init__(self, tensor: Tensor, size: int) -> None:
        self._tensor, self._size, self.desc = tensor, size, tensor.desc

    def joined(self, chunk: Chunk) -> Chunk:
        samples, groups, channels, *spatial = chunk
        if self._size == 1:
            return samples, groups, *spatial
        first, last = groups[0] * self._size + channels[0], groups[-1] * self._size + channels[-1]
        return samples, range(first, last + 1), *spatial

    def split(self, chunk: Chunk) -> Chunk:
        """The inverse of `joined`."""
        samples, channels, *spatial = chunk
        first, last = divmod(channels[0], self._size), divmod(channels[-1], self._size)
        return samples, *(range(a, b + 1) for a, b in zip(first, last, strict=True)), *spatial

    def stored(self, chunk: Chunk) -> Array:
        values = self._tensor.stored(self.joined(chunk))
        samples, channels, *spatial = values.shape
        return values.reshape(samples, min(len(chunk[1]), channels), -1, *spatial)

    def write(self, chunk: Chunk, values: Array) -> None:
        samples, _, _, *spatial = values.shape
        self._tensor.write(self.joined(chunk), values.reshape(samples, -1, *spatial))


def grouped(problem: GroupNormOp, arg: int, tensor: Tensor) -> GroupedTensor:
    return GroupedTensor(tensor, 1 if arg in (Arg.MEAN, Arg.VARIANCE) else problem.dims[2])


@routines.of(GroupNormForwardOp, GroupNormBackwardOp)
def normalize_groups(problem: GroupNormOp, tensors: Tensors) -> None:
    routine = normalize if isinstance(problem, GroupNormForwardOp) else normalize_backward
    routine(problem, {arg: grouped(problem, arg, each) for arg, each in tensors.items()})
