"""Scaled dot-product attention: softmax(scale * Q K^T + mask) V, for each head."""

from functools import cached_property

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType, float_arithmetic
from dnnl.core.enums import Arg, PropKind
from dnnl.core.errors import UnimplementedError, mismatch
from dnnl.core.fields import Condition, broadcast, direction, input, output, param, same
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, ordered
from dnnl.core.op import Op
from dnnl.core.values import as_float, as_instance, shown
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

CAUSAL_CORNERS = "top_left", "bottom_right"
_SHAPE = {"any_like": "row_major", "is_shape": True, "cli": ""}
_DIMS = {"query": "(B, H, Sq, D)", "key": "(B, Hkv, Skv, D)", "value": "(B, Hkv, Skv, Dv)"}


def as_causal(name: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value in CAUSAL_CORNERS):
        return value
    raise mismatch(name, "None, 'top_left' or 'bottom_right'", shown(value))


def require_heads(**dims: Dims) -> None:
    """The query's, the key's and the value's, under the caller's names."""
    for (name, given), expected in zip(dims.items(), _DIMS.values(), strict=True):
        if len(given) != 4:
            raise mismatch(name, f"4 dims, {expected}", dims_text(given) or "none")
    (first, query), (second, key), (third, value) = dims.items()
    because = f"as {first} is {dims_text(query)}"
    if (key[0], key[3]) != (query[0], query[3]):
        raise mismatch(second, f"({query[0]}, Hkv, Skv, {query[3]}), {because}", dims_text(key))
    if query[1] % key[1] if key[1] else query[1]:
        raise mismatch(second, f"heads that divide {query[1]}, {because}", dims_text(key))
    if value[:3] != key[:3]:
        expected = f"({key[0]}, {key[1]}, {key[2]}, Dv), as {second} is {dims_text(key)}"
        raise mismatch(third, expected, dims_text(value))


def require_types(name: str, data_type: DataType, is_mask: bool = False) -> None:
    if data_type in INTEGERS and not (is_mask and data_type is DataType.u8):
        takes = "a mask of floats, u8 or bool" if is_mask else "floats"
        raise UnimplementedError(f"{name}: attention takes {takes}, got {data_type}")


def _scale(name: str, value: object, problem: "SdpaOp") -> float:
    default: float = max(problem.head_dims[0][3], 1) ** -0.5
    return default if value is None else as_float(name, value)


class SdpaOp(Op):
    causal = param(str, lambda name, value, _: as_causal(name, value), "causal")
    scale = param(float, _scale, "scale")
    query = input(Arg.QUERIES, "query", **_SHAPE)
    key = input(Arg.KEYS, "key", logs_transposed=True, **_SHAPE)
    value = input(Arg.VALUES, "val", **_SHAPE)
    mask = input(
        Arg.ATTN_MASK,
        "msk",
        dims=broadcast("scores", "the scores"),
        any_like="row_major",
        is_optional=True,
        logs_mask=True,
    )
    dst: MemoryDesc

    @cached_property
    def head_dims(self) -> tuple[Dims, ...]:
        """Of the query, the key and the value. Checked before any layout is resolved."""
        names = (f"{each}_desc" for each in _DIMS)
        dims = {name: as_instance(name, self.given[name], MemoryDesc).dims for name in names}
        require_heads(**dims)
        return tuple(dims.values())

    @property
    def row_major(self) -> MemoryDesc:
        """row-major"""
        return ordered(range(4))

    @property
    def scores(self) -> MemoryDesc:
        query, key, _ = self.head_dims
        return MemoryDesc((*query[:3], key[2]), DataType.u8, "any")

    @property
    def result(self) -> MemoryDesc:
        query, _, value = self.head_dims
        return MemoryDesc((*query[:3], value[3]), DataType.u8, "any")

    @property
    def log_sum_exp(self) -> MemoryDesc:
        """(B, H, Sq, 1), in f32, or in f64 if a tensor of the forward pass is"""
        tensors = filter(None, (self.query, self.key, self.value, self.mask, self.dst))
        return MemoryDesc((*self.query.dims[:3], 1), float_arithmetic(t.data_type for t in tensors))

    @property
    def diagonal(self) -> int | None:
        """If it is causal, query q sees the keys up to q + diagonal."""
        if self.causal == "bottom_right":
            return self.key.dims[2] - self.query.dims[2]
        return 0 if self.causal else None

    def check(self) -> None:
        for field in self.tensor_fields:
            for desc in field.descs(self):
                require_types(f"{field.name}_desc", desc.data_type, field.name == "mask")

    def shapes_text(self) -> str:
        query, (*heads, keys, size), value = self.head_dims
        return ":".join(map(dims_text, (query, (*heads, size, keys), value)))


_RESULT = {"dims": same("result", "the result"), "any_like": "query", "cli": ""}


class SdpaForwardOp(SdpaOp, kind="sdpa"):
    prop_kind = direction("forward")
    dst = output(Arg.DST, "dst", **_RESULT)
    workspace = output(
        Arg.WORKSPACE,
        desc="log_sum_exp",
        when=[Condition("in training", lambda problem: problem.prop_kind is PropKind.forward)],
    )


class SdpaBackwardOp(SdpaOp, kind="sdpa"):
    prop_kind = PropKind.backward_data
    dst = input(Arg.DST, "dst", **_RESULT)
    workspace = input(Arg.WORKSPACE, desc="log_sum_exp")
    diff_query = output(
        Arg.DIFF_QUERIES, "diff_query", dims=same("query"), any_like="query", cli=""
    )
    diff_key = output(
        Arg.DIFF_KEYS, "diff_key", dims=same("key"), any_like="key", logs_transposed=True, cli=""
    )
    diff_value = output(Arg.DIFF_VALUES, "diff_val", dims=same("value"), any_like="value", cli="")
    diff_dst = input(Arg.DIFF_DST, "diff_dst", dims=same("dst"), any_like="dst", cli="")
    diff_mask = output(
        Arg.DIFF_ATTN_MASK, "diff_msk", dims=same("mask"), any_like="mask", is_optional=True
    )

    def check(self) -> None:
        super().check()
        if self.diff_mask and self.mask.data_type is DataType.u8:
            raise mismatch("diff_mask_desc", "None, as the mask is boolean", self.diff_mask)


class SdpaForward(Primitive):
    """Computes Arg.DST from Arg.QUERIES, Arg.KEYS, Arg.VALUES and any Arg.ATTN_MASK.

    Training also fills Arg.WORKSPACE.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The query is (B, H, Sq, D), the key (B, Hkv, Skv, D) and the value (B, Hkv, Skv, Dv).

        A mask broadcasts to (B, H, Sq, Skv). One of floats is added to the scores, and one of u8
        keeps them where it is not 0. `scale` defaults to 1 / sqrt(D). `causal` is None,
        "top_left" or "bottom_right".
        """

        _op = SdpaForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            query_desc: MemoryDesc,
            key_desc: MemoryDesc,
            value_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            *,
            mask_desc: MemoryDesc | None = None,
            scale: float | None = None,
            causal: str | None = None,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class SdpaBackward(Primitive):
    """Computes Arg.DIFF_QUERIES, Arg.DIFF_KEYS, Arg.DIFF_VALUES and any Arg.DIFF_ATTN_MASK.

    It reads Arg.DIFF_DST, and every argument of the forward pass.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The mask, `scale` and `causal` are the forward pass's, and must match a hint's."""

        _op = SdpaBackwardOp
        _hint = SdpaForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            diff_query_desc: MemoryDesc,
            diff_key_desc: MemoryDesc,
            diff_value_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            query_desc: MemoryDesc,
            key_desc: MemoryDesc,
            value_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            hint_fwd_pd: SdpaForward.PrimitiveDesc | None = None,
            *,
            mask_desc: MemoryDesc | None = None,
            diff_mask_desc: MemoryDesc | None = None,
            scale: float | None = None,
            causal: str | None = None,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
            # A keyword that was left out here would give wrong gradients, and no sign of it.
            for name in ("mask", "scale", "causal") if hint_fwd_pd else ():
                own, wanted = (getattr(it._problem, name) for it in (self, hint_fwd_pd) if it)
                if (bool(own) != bool(wanted)) if name == "mask" else str(own) != str(wanted):
                    raise mismatch(name.replace("mask", "mask_desc"), f"the hint's, {wanted}", own)
