"""The `--attr-*` options."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import Dropout, PrimitiveAttr
from dnnl.core.attr_arguments import PREFIXES
from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg, FpmathMode, RoundingMode, ScratchpadMode
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import PostOp
from dnnl.core.quantization import masked_dims
from dnnl.testing import options, tags
from dnnl.testing.entries import arg_of, completed, entries, int32, mask_of, within
from dnnl.testing.errors import expected
from dnnl.testing.options import Option, not_offered, one_of
from dnnl.testing.quantization import QuantizationEntry, quantization_entries

# A post-op is complete only once the destination's dims are known.
PostOpMaker = Callable[[Dims], PostOp]
ValueOf = Callable[[str], Any]  # a case's value of the option of that name

_int64 = options.integer(-(2**63), 2**63 - 1)


def _sum(scale: float, zero_point: int, read_as: str | None, _: Dims) -> PostOp:
    return post_ops.Sum(scale, zero_point, read_as and options.offered_type(read_as))


def _operand(data_type: str, policy: str, tag: str, strides: str) -> Callable[[Dims], MemoryDesc]:
    """Of a binary post-op, given the destination's dims."""
    layout = options.data_type(data_type), tags.tag(tag), options.optional(options.strides)(strides)
    mask = mask_of(policy)
    return lambda dims: tags.memory_desc(masked_dims(dims, mask), *layout)


def _post_op(fields: list[str]) -> PostOpMaker:
    eltwise, binary = options.spellings("eltwise"), options.spellings("binary")
    name = fields[0].lower()
    if name == "sum":
        scale, zero_point, data_type = completed(fields, "1", "0", "")
        read_as = options.optional(options.data_type)(data_type)
        return partial(_sum, options.number(scale), int32(zero_point), read_as)
    if name == "prelu":
        mask = mask_of(*completed(fields, "common"))
        return lambda dims: post_ops.Prelu(within(mask, dims))
    if binary.get(name) is Algorithm.binary_select:
        # Its two tensors are set apart by a colon, so their own fields are by dots.
        first, second = (each.split(".") for each in completed(fields, "", "per_tensor"))
        other = _operand(*completed([name, *first], "", "common", "any", ""))
        condition = _operand("s8", *completed([name, *second], "", "any", ""))
        return lambda dims: post_ops.Binary(binary[name], other(dims), condition(dims))
    if name in binary:
        src1 = _operand(*completed(fields, "", "common", "any", ""))
        return lambda dims: post_ops.Binary(binary[name], src1(dims))
    if name in eltwise:
        # oneDNN too reads a third number, which was once a scale, and leaves it unused.
        alpha, beta, _ = map(options.number, completed(fields, "0", "0", "1"))
        return lambda *_: post_ops.Eltwise(eltwise[name], alpha, beta)
    if name == "dw":
        window, dst_type = completed(fields, "", "f32")
        if not (found := re.fullmatch("k([0-9]+)s([0-9]+)p([0-9]+)", window.lower())):
            raise expected("a kernel, stride and padding, as in dw:k3s1p1", window)
        result_type, sizes = options.data_type(dst_type), tuple(map(int32, found.groups()))
        # The driver gives it the types of its own weights and bias.
        return lambda _: post_ops.Depthwise("f32", None, result_type, *sizes)
    raise expected("a post-op: sum, prelu, dw, or an eltwise or binary algorithm", fields[0])


def _fpmath(text: str) -> tuple[str, bool]:
    """The mode, and whether it applies to integers."""
    mode, applies = (*options.several(str, 2)(text), "false")[:2]
    return one_of(map(str, FpmathMode))(mode), options.boolean(applies)


def _rounding_modes(text: str) -> dict[int, tuple[str, int | None]]:
    """Each argument's mode, and any seed."""
    found = {}
    for fields in entries(text.lower()):
        mode, seed = completed(fields, "", "")
        found[arg_of(fields[0])] = one_of(RoundingMode)(mode), options.optional(int32)(seed)
    return found


class _DropoutEntry(NamedTuple):
    probability: float
    seed: int
    mask_tag: str | None
    offset: int
    is_on_host: bool

    def for_dims(self, dims: Dims) -> Dropout:
        return Dropout(tags.optional_desc(dims, "u8", self.mask_tag), use_offset=self.offset != 0)

    @property
    def numbers(self) -> dict[int, float]:
        found: dict[int, float] = {
            Arg.ATTR_DROPOUT_PROBABILITY: self.probability,
            Arg.ATTR_DROPOUT_SEED: self.seed,
        }
        return found | {Arg.ATTR_DROPOUT_OFFSET: self.offset} if self.offset else found


def _dropout(text: str) -> _DropoutEntry | None:
    fields = text.split(":")
    seed, tag, offset, is_on_host = completed(fields, "0", "any", "0", "false")
    if not 0 <= (probability := options.number(fields[0])) <= 1:
        raise expected("a probability from 0 to 1", fields[0])
    rest = _int64(seed), tags.tag_or_undef(tag), _int64(offset), options.boolean(is_on_host)
    return _DropoutEntry(probability, *rest) if probability else None


OPTIONS: tuple[Option[Any], ...] = (
    Option("attr-scales", "", partial(quantization_entries, options.number)),
    Option("attr-zero-points", "", partial(quantization_entries, int32)),
    Option("attr-post-ops", "", lambda text: tuple(map(_post_op, entries(text)))),
    Option("attr-scratchpad", "library", one_of(ScratchpadMode)),
    Option("attr-deterministic", "false", options.boolean),
    Option("attr-acc-mode", "strict", one_of(("strict", "relaxed", "any", "f32", "s32", "f16"))),
    Option("attr-fpmath", "strict", _fpmath),
    Option("attr-rounding-mode", "", _rounding_modes),
    Option("attr-dropout", "0", _dropout),
    Option("attr-precomputed-reductions", "", partial(quantization_entries, int32)),
    Option("attr-oscale", "", bool),
)


def _quantization(value_of: ValueOf, keyword: str) -> dict[int, QuantizationEntry]:
    found: dict[int, QuantizationEntry] = value_of(f"attr-{keyword.replace('_', '-')}")
    return found


def _chain(makers: Iterable[PostOpMaker], dims: Dims) -> Iterator[PostOp]:
    for make in makers:
        yield (post_op := make(dims))
        if isinstance(post_op, post_ops.Depthwise):
            dims = *dims[:2], *(-(-size // post_op.stride_size) for size in dims[2:])


def attr_of(value_of: ValueOf, dst_dims: Dims) -> PrimitiveAttr:
    if value_of("attr-oscale"):
        raise not_offered("the output scales of oneDNN 2; use --attr-scales")
    quantizations: dict[str, Any] = {
        keyword: {
            arg: it.for_dims(dst_dims) for arg, it in _quantization(value_of, keyword).items()
        }
        for keyword in PREFIXES
    }
    (fpmath_mode, applies_to_integers), dropout = value_of("attr-fpmath"), value_of("attr-dropout")
    return PrimitiveAttr(
        post_ops=_chain(value_of("attr-post-ops"), dst_dims),
        deterministic=value_of("attr-deterministic"),
        scratchpad_mode=value_of("attr-scratchpad"),
        accumulation_mode=value_of("attr-acc-mode"),
        fpmath_mode=fpmath_mode,
        fpmath_apply_to_int=applies_to_integers,
        rounding_modes={arg: mode for arg, (mode, _) in value_of("attr-rounding-mode").items()},
        dropout=dropout and dropout.for_dims(dst_dims),
        **quantizations,
    )


def constants(value_of: ValueOf) -> dict[int, Array]:
    """The arguments whose one value the options give."""
    found = {
        prefix | arg: each.value
        for keyword, prefix in PREFIXES.items()
        for arg, each in _quantization(value_of, keyword).items()
    }
    for mode, seed in value_of("attr-rounding-mode").values():
        found |= {Arg.ATTR_ROUNDING_SEED: seed} if mode == RoundingMode.stochastic else {}
    if dropout := value_of("attr-dropout"):
        found |= dropout.numbers
    return {arg: np.array(value) for arg, value in found.items() if value is not None}


def host_arguments(value_of: ValueOf) -> list[int]:
    """Those that the options ask to have passed as Python numbers."""
    dropout = value_of("attr-dropout")
    return [
        *(dropout.numbers if dropout and dropout.is_on_host else ()),
        *(
            prefix | arg
            for keyword, prefix in PREFIXES.items()
            for arg, each in _quantization(value_of, keyword).items()
            if each.mode == "host_scalar" and not each.mask
        ),
    ]
