"""The description of an attention problem that every schedule takes."""

from functools import cached_property
from typing import ClassVar

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.codegen.params import Pointer
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.kernel import Misalignment, first_address
from dnnl.ir.operands import Operand


def strides_of(operand: Operand) -> Dims:
    """In elements, and 0 for a dim of 1. Any may be 0 or negative."""
    pairs = zip(operand.desc.dims, layout_of(operand.desc).strides, strict=True)
    return tuple(stride if extent != 1 else 0 for extent, stride in pairs)


def pointer_to(operand: Operand) -> Pointer:
    """To element (0, 0, 0, 0)."""
    return Pointer(operand, operand.desc.offset * ITEM_SIZES[operand.desc.data_type])


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Attention:
    """The forward pass. Every operand is (batch, heads, rows, columns), and any dim may be 0.

    Query head h uses head `h // group` of the keys and values. A row that sees nothing gives zeros.
    """

    INPUTS: ClassVar[tuple[str, ...]] = "query", "key", "value", "mask"
    OUTPUTS: ClassVar[tuple[str, ...]] = "dst", "lse"
    host_scalars: ClassVar[tuple[Operand, ...]] = ()

    query: Operand
    key: Operand
    value: Operand
    mask: Operand | None  # floats are added to the scaled scores, and u8 keeps those where not 0
    dst: Operand
    # Dense (batch, heads, queries, 1): the natural log of a row's sum of exp(score), or -inf.
    lse: Operand | None
    scale: float  # of any sign
    diagonal: int | None  # if it is causal, query q sees the keys up to q + diagonal
    arithmetic: DataType  # f32 or f64
    deterministic: bool
    gpu: DeviceProperties
    misalignment: Misalignment = attrs.Factory(dict)

    @cached_property
    def named(self) -> dict[str, Operand]:
        """The operands that it has."""
        return {name: it for name in (*self.INPUTS, *self.OUTPUTS) if (it := getattr(self, name))}

    @property
    def operands(self) -> list[Operand]:
        return list(self.named.values())

    @property
    def matrices(self) -> dict[str, Operand]:
        """Those whose columns are a head's."""
        others = "mask", "diff_mask", "lse"
        return {name: it for name, it in self.named.items() if name not in others}

    @property
    def batch(self) -> int:
        return self.query.desc.dims[0]

    @property
    def heads(self) -> int:
        return self.query.desc.dims[1]

    @property
    def kv_heads(self) -> int:
        return self.key.desc.dims[1]

    @property
    def group(self) -> int:
        return self.heads // self.kv_heads if self.kv_heads else 0

    @property
    def queries(self) -> int:
        return self.query.desc.dims[2]

    @property
    def keys(self) -> int:
        return self.key.desc.dims[2]

    @property
    def head_size(self) -> int:
        return self.query.desc.dims[3]

    @property
    def value_size(self) -> int:
        return self.value.desc.dims[3]

    @property
    def rows(self) -> int:
        """The queries that share a head of keys."""
        return self.group * self.queries

    @property
    def last_key(self) -> int:
        """Query q sees no key past q + this."""
        return self.keys if self.diagonal is None else self.diagonal

    @property
    def max_offset(self) -> int:
        """Above every offset of an element, and every sum of a row's and a key's number."""
        spans = sum(layout_of(each.desc).span.length for each in self.operands)
        return spans + self.rows + 2 * self.keys

    def is_aligned(self, operand: Operand) -> bool:
        """Whether its rows are dense, and each starts on 16 bytes. They may end anywhere."""
        *outer, inner = strides_of(operand)
        if operand.desc.inner_blks or (inner != 1 and operand.desc.dims[3] != 1):
            return False
        size = ITEM_SIZES[operand.desc.data_type]
        start = first_address(operand, self.misalignment)
        return not any(each % ACCESS_BYTES for each in (start, *(it * size for it in outer)))

    def tensor_core_type(self) -> DataType:
        """That of the products' factors. It declines unless they are all f16, or all bf16."""
        types = {it.desc.data_type for name, it in self.matrices.items() if name in self.INPUTS}
        require(self.arithmetic is DataType.f32, "tensor cores do not add floats up in f64")
        is_narrow = types in ({DataType.f16}, {DataType.bf16})
        require(is_narrow, "its inputs are not all f16, or all bf16")
        return types.pop()


@attrs.frozen(eq=False, slots=False, kw_only=True)
class AttentionBackward(Attention):
    INPUTS = *Attention.INPUTS, *Attention.OUTPUTS, "diff_dst"
    OUTPUTS = "diff_query", "diff_key", "diff_value", "diff_mask"

    lse: Operand
    diff_dst: Operand
    diff_query: Operand
    diff_key: Operand
    diff_value: Operand
    diff_mask: Operand | None  # with the mask's dims
