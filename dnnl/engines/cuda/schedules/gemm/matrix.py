"""Factors as tensor cores take them: of one type, in aligned lines. Others are packed first."""

from collections.abc import Container, Sequence
from typing import NamedTuple, Protocol

from dnnl.core.data_type import INTEGERS, ITEM_BITS, ITEM_SIZES, DataType
from dnnl.core.errors import Declined, require
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import (
    Index,
    Pointer,
    Struct,
    TensorLayout,
    TensorMap,
)
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES, REGISTER_BYTES
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm, is_strided, stride_of
from dnnl.engines.cuda.schedules.gemm.passes import dims_of, storing
from dnnl.engines.cuda.schedules.gemm.realign import realigning
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, first_address
from dnnl.ir.dot import Dot
from dnnl.ir.operands import Operand
from dnnl.ir.values import Call, Convert, Load, Value

FP8 = {DataType.f8_e4m3, DataType.f8_e5m2}
BOX_SIDE = 64  # the most lines, and the most of K, that TMA copies at once across K
# By the names of fpmath mode. f32 in memory is TF32 to a tensor core.
_FORMATS = {"bf16": DataType.bf16, "f16": DataType.f16, "tf32": DataType.f32}
_MAX_TMA_DIM = 2**31 - 1024  # its coordinates have 32 bits and a sign, and a tile may overhang
_MAX_TMA_STRIDE = 2**40


def _is_exact_in(name: str, value: Value) -> bool:
    match value:
        case Call(function="sub", args=(Convert(args=(x,)), Convert(args=(y,)))):
            # A difference of two bytes needs 9 bits, and bf16 has 8.
            is_small = {x.type, y.type} <= INTEGERS and ITEM_BITS[x.type] + ITEM_BITS[y.type] <= 16
            return is_small and (name != "bf16" or x.type is y.type)
    bits = ITEM_BITS[value.type]
    return bits <= 8 or (bits == 16 and name in (value.type, "tf32"))


def float_format(dot: Dot, a: Value, b: Value) -> DataType:
    """One that holds both values exactly, or that they may be rounded to. Their own comes first."""

    def takes(name: str, value: Value) -> bool:
        may_round = value.type is DataType.f32 and name in dot.may_round_to
        return may_round or _is_exact_in(name, value)

    require(dot.type is DataType.f32, f"tensor cores do not add floats up in {dot.type}")
    formats = [it for name, it in _FORMATS.items() if takes(name, a) and takes(name, b)]
    if not formats:
        wide = max(a.type, b.type, key=ITEM_BITS.__getitem__)
        raise Declined(f"tensor cores would round {wide} factors, and fpmath_mode forbids that")
    stored = [each.type for each in (a, b) if isinstance(each, Load)]
    return max(formats, key=lambda it: (stored.count(it), -ITEM_BITS[it]))


def tensor_core_types(gemm: Gemm) -> tuple[DataType, DataType]:
    a, b = gemm.a.value, gemm.b.value
    is_integer = gemm.dot.type is DataType.s32
    return integer_types(a, b) if is_integer else (float_format(gemm.dot, a, b),) * 2


def integer_types(a: Value, b: Value) -> tuple[DataType, DataType]:
    is_narrow = max(ITEM_BITS[a.type], ITEM_BITS[b.type]) <= 8
    require(is_narrow, "tensor cores take no integers wider than 8 bits")
    first, second = (it.type if it.type is DataType.u8 else DataType.s8 for it in (a, b))
    return first, second


class Loader(Protocol):
    """What the mainloops ask of a factor. Its structs stand for a Matrix and a TmaMatrix."""

    @property
    def operand(self) -> Operand: ...
    @property
    def data_type(self) -> DataType: ...
    @property
    def is_k_major(self) -> bool: ...
    @property
    def packing(self) -> Sequence[Kernel]: ...
    def to_struct(self) -> Struct: ...
    def for_tma(self, depth: int, lines: int) -> Struct: ...


class Matrix(NamedTuple):
    """Lines that are contiguous along K, or else across the factor. Strides are in bytes."""

    operand: Operand
    is_k_major: bool
    extent: int
    start: int  # of the first element, in the operand's buffer
    pitch: int
    batch_axes: Sequence[tuple[int, int]]  # extents and strides, from the innermost
    packing: Sequence[Kernel] = ()
    alignment: int = ACCESS_BYTES  # of its lines' starts; only gemm_mma takes less
    box_bytes: int = LINE_BYTES  # of a line, that TMA copies at once
    box_depth: int = BOX_SIDE  # of K, that it copies at once across K
    via_l1: bool = False  # for gemm_mma

    @classmethod
    def of(
        cls, gemm: Gemm, factor: Factor, data_type: DataType, transposable: Container[int] = (16,)
    ) -> "Matrix":
        """Only elements of some sizes, in bits, can be transposed on their way to tensor cores."""
        is_k_major = factor.is_k_major or ITEM_BITS[data_type] not in transposable
        if factor.value.type is data_type:
            given = gemm, factor, is_k_major
            if matrix := cls.in_place(*given) or cls.realigned(*given):
                return matrix
        uses = gemm.uses_of(factor)
        if uses < min(gemm.gpu.tuning(GemmTuning).min_packed_reuse, factor.extent):
            name = factor.operands[0].name
            raise Declined(f"{name} needs packing, which its {uses} uses would not repay")
        packed = _packed(factor, data_type, is_k_major)
        kernels = storing(packed, factor.value, packed.dims, gemm.gpu, gemm.misalignment)
        return cls._over(packed, factor, is_k_major)._replace(packing=kernels)

    @classmethod
    def realigned(cls, gemm: Gemm, factor: Factor, is_k_major: bool) -> "Matrix | None":
        """A copy, if the factor has contiguous lines. Zeros pad its own to whole vectors."""
        if (source := cls._lines(gemm, factor, is_k_major)) is None:
            return None
        packed = _packed(factor, source.data_type, is_k_major)
        target, sides = cls._over(packed, factor, is_k_major), (gemm.depth, factor.extent)
        length, lines = sides if is_k_major else sides[::-1]
        batches = zip(source.batch_axes, target.batch_axes, strict=True)
        axes = [
            (lines, source.pitch, target.pitch),
            *((n, a, b) for (n, a), (_, b) in batches if b),
        ]
        return target._replace(packing=[realigning(source.operand, packed, length, axes)])

    @classmethod
    def as_stored(cls, gemm: Gemm, factor: Factor, data_type: DataType) -> "Matrix | None":
        """The factor in place, at any alignment that gemm_mma reads."""
        size = ITEM_SIZES[data_type]
        if factor.value.type is not data_type:
            return None
        # With one line or a K of 1, it may be contiguous only the other way.
        ways = (factor.is_k_major, not factor.is_k_major) if size > 1 else (True,)
        if not (matrix := next(filter(None, (cls._lines(gemm, factor, it) for it in ways)), None)):
            return None
        # A single row counts as one of several, so that it needs no kernel of its own.
        is_one_row = matrix.is_k_major and factor is gemm.a and gemm.rows == 1
        pitch = gemm.depth * size * is_one_row
        # Across K, 16-bit elements are read singly whether or not they start on words.
        words = [max(size, REGISTER_BYTES)] * (size != 2 or matrix.is_k_major)
        for alignment in ACCESS_BYTES, *words, *[2] * (size == 2):
            if not pitch % alignment and matrix._starts_on(alignment, gemm):
                return matrix._replace(alignment=alignment)
        return None

    @classmethod
    def in_place(cls, gemm: Gemm, factor: Factor, is_k_major: bool) -> "Matrix | None":
        matrix = cls._lines(gemm, factor, is_k_major)
        return matrix if matrix and matrix._starts_on(ACCESS_BYTES, gemm) else None

    def _starts_on(self, alignment: int, gemm: Gemm) -> bool:
        first = first_address(self.operand, gemm.misalignment)
        places = first, self.pitch, *(stride for _, stride in self.batch_axes)
        return not any(each % alignment for each in places)

    @classmethod
    def _lines(cls, gemm: Gemm, factor: Factor, is_k_major: bool) -> "Matrix | None":
        """The factor as it is stored, if its lines are contiguous and start on bytes."""
        if not (isinstance(factor.value, Load) and is_strided(operand := factor.value.operand)):
            return None
        inner, length = (
            (factor.k_dim, gemm.depth) if is_k_major else (factor.line_dim, factor.extent)
        )
        outer = factor.line_dim if is_k_major else factor.k_dim
        places = (
            operand.desc.offset,
            *(stride_of(operand, it) for it in (outer, *factor.batch_dims)),
        )
        if any(each * ITEM_BITS[operand.desc.data_type] % 8 for each in places):
            return None
        is_contiguous = stride_of(operand, inner) == 1 or length == 1
        return cls._over(operand, factor, is_k_major) if is_contiguous else None

    @classmethod
    def _over(cls, operand: Operand, factor: Factor, is_k_major: bool) -> "Matrix":
        bits = ITEM_BITS[operand.desc.data_type]
        pitch = stride_of(operand, factor.line_dim if is_k_major else factor.k_dim) * bits // 8
        axes = [
            (factor.dims[dim], stride_of(operand, dim) * bits // 8) for dim in factor.batch_dims
        ]
        return cls(operand, is_k_major, factor.extent, operand.first_byte, pitch, axes)

    @property
    def data_type(self) -> DataType:
        return self.operand.desc.data_type

    @property
    def is_shifted(self) -> bool:
        """Misaligned lines of 16 bits are staged as they lie. Others are copied in words."""
        return self.alignment < ACCESS_BYTES and ITEM_SIZES[self.data_type] == 2

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.operand.buffer, self.start)

    def to_struct(self) -> Struct:
        name = "Matrix" if self.alignment == ACCESS_BYTES else "WordMatrix"
        return Struct(
            "ShiftedMatrix" if self.is_shifted else name,
            (
                self.data_type,
                ITEM_BITS[self.data_type],
                self.is_k_major,
                *[self.alignment] * self.is_shifted,
            ),
            self.pointer,
            Index(self.extent),
            Index(self.pitch),
            int(self.via_l1),
            Indexer.over(self.batch_axes).to_general_struct(),
        )

    def for_tma(self, depth: int, lines: int) -> Struct:
        """Its batch dims become one, with a stride that divides theirs. `lines` make one load."""
        name, size = self.operand.name, ITEM_SIZES[self.data_type]
        inner, outer = (depth, self.extent) if self.is_k_major else (self.extent, depth)
        inner = ceil_div(inner * ITEM_BITS[self.data_type], 8 * size)  # two nibbles count as one
        axes = [(extent, stride) for extent, stride in self.batch_axes if extent > 1]
        is_forwards = self.pitch >= inner * size and all(stride >= 0 for _, stride in axes)
        require(is_forwards, f"TMA cannot take the overlapping or negative strides of {name}")
        unit = gcd(*(stride for _, stride in axes)) or self.pitch * outer
        axes = [(extent, stride // unit) for extent, stride in axes]
        dims = inner, outer, 1 + sum((extent - 1) * step for extent, step in axes)
        fits = max(dims) <= _MAX_TMA_DIM and max(unit, self.pitch) < _MAX_TMA_STRIDE
        require(fits, f"{name} is too large for TMA")
        step = self.box_bytes // size
        box = (step, lines, 1) if self.is_k_major else (min(lines, step), self.box_depth, 1)
        strides = self.pitch, unit
        layout = TensorLayout(size, dims, strides, box, is_tf32=size == 4, swizzle=self.box_bytes)
        return Struct(
            "TmaMatrix",
            (self.data_type, self.is_k_major),
            TensorMap(self.pointer, layout),
            Indexer.over(axes).to_general_struct(),
        )


def _packed(factor: Factor, data_type: DataType, is_k_major: bool) -> Operand:
    """Each line takes whole cache lines. Short ones adjoin, as gaps would make L2 read DRAM."""
    dims, stride = dims_of(factor.value), 1
    strides, order = [0] * len(dims), factor.order(is_k_major)
    last_of_line = order[0 if is_k_major else len(factor.line_dims) - 1]
    for dim in order:
        strides[dim], stride = stride, stride * dims[dim]
        if dim == last_of_line:
            line, vector = (8 * each // ITEM_BITS[data_type] for each in (LINE_BYTES, ACCESS_BYTES))
            stride = round_up(stride, line if stride > line else vector)
    name = f"packed {factor.operands[0].name}"
    buffer = Operand(name, MemoryDesc((stride,), data_type))
    return Operand(name, describe(Layout(dims, tuple(strides)), data_type), view_of=buffer)
