"""An edge of a graph."""

from collections.abc import Iterable
from typing import Any

import attrs

from dnnl.core.data_type import DataType, as_data_type
from dnnl.core.errors import mismatch
from dnnl.core.layout import RUNTIME_DIM_VAL, Dims, dims_text
from dnnl.core.memory_desc import MAX_BYTES, MemoryDesc
from dnnl.core.spelling import suggestion
from dnnl.core.tags import MAX_DIMS
from dnnl.core.values import as_int, as_int_between, as_tuple, shown
from dnnl.graph.strided import row_major

UNKNOWN_DIM = RUNTIME_DIM_VAL
BOOLEAN = "boolean"
LAYOUT_TYPES = "undef", "any", "strided", "opaque"
PROPERTY_TYPES = "undef", "variable", "constant", "host_scalar"


def as_id(name: str, value: object) -> int:
    return as_int_between(name, value, 0, 2**64 - 1)


def as_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """In any letter case."""
    spellings = {each.lower(): each for each in choices}
    if not isinstance(value, str) or value.lower() not in spellings:
        known = list(spellings.values())
        expected = f"one of {', '.join(known)}" if len(known) < 10 else "a known name"
        raise mismatch(name, expected, shown(value) + suggestion(value, spellings))
    return spellings[value.lower()]


def _as_type(value: Any) -> DataType | str:
    name = str(getattr(value, "__name__", value)).removeprefix("torch.")
    return BOOLEAN if name in (BOOLEAN, "bool", "bool_") else as_data_type("data_type", value)


def _sizes(name: str, values: Iterable[int], lowest: int) -> Dims:
    numbers = (as_int(name, each) for each in as_tuple(name, values, MAX_DIMS))
    return tuple(
        it if it == UNKNOWN_DIM else as_int_between(name, it, lowest, MAX_BYTES) for it in numbers
    )


@attrs.frozen(init=False, repr=False)
class LogicalTensor:
    """A tensor without its data. One id must be described alike wherever it appears.

    `dims` of None is an unknown rank and () a scalar, and a dim may be UNKNOWN_DIM. A `strided`
    tensor is row-major unless it has `strides`. With `any`, compiling chooses an output's layout.
    What follows from `constant` tensors is computed once. A `host_scalar` is a Python number.
    """

    id: int
    data_type: DataType | str  # or "boolean", which takes a byte
    dims: Dims | None
    layout_type: str
    property_type: str
    strides: Dims | None  # None until they are known

    def __init__(
        self,
        id: int,
        data_type: Any,
        dims: Iterable[int] | None = None,
        layout_type: str = "strided",
        property_type: str = "undef",
        *,
        strides: Iterable[int] | None = None,
    ) -> None:
        layout_type = as_choice("layout_type", layout_type, LAYOUT_TYPES)
        property_type = as_choice("property_type", property_type, PROPERTY_TYPES)
        dims = None if dims is None else _sizes("dims", dims, 0)
        if strides is not None:
            strides = _sizes("strides", strides, -MAX_BYTES)
            if dims is None or len(strides) != len(dims) or layout_type != "strided":
                raise mismatch("strides", "one for each dim of a strided tensor", strides)
            strides = None if UNKNOWN_DIM in strides else strides
        if property_type == "host_scalar" and (dims := dims or ()) not in ((), (1,)):
            raise mismatch("dims", "(), as it is a host scalar", dims)
        is_known = dims is not None and UNKNOWN_DIM not in dims
        if strides is None and is_known and layout_type == "strided":
            strides = row_major([max(each, 1) for each in dims or ()])
        own_type = _as_type(data_type)
        self.__attrs_init__(as_id("id", id), own_type, dims, layout_type, property_type, strides)
        if is_known:
            MemoryDesc(dims or (1,), stored_type(self), strides=strides or None)

    @property
    def mem_size(self) -> int:
        """The bytes of its buffer, once its dims and strides are known."""
        return memory_desc(self).size

    def __repr__(self) -> str:
        parts = [str(self.id), repr(str(self.data_type)), str(self.dims)]
        parts += [f"layout_type={self.layout_type!r}"] * (self.layout_type != "strided")
        parts += [f"property_type={self.property_type!r}"] * (self.property_type != "undef")
        parts += [f"strides={self.strides}"] * (
            self.strides not in (None, row_major(self.dims or ()))
        )
        return f"LogicalTensor({', '.join(parts)})".replace(str(UNKNOWN_DIM), "UNKNOWN_DIM")


def stored_type(tensor: LogicalTensor) -> DataType:
    return tensor.data_type if isinstance(tensor.data_type, DataType) else DataType.u8


def has_dims(tensor: LogicalTensor) -> bool:
    return tensor.dims is not None and UNKNOWN_DIM not in tensor.dims


def memory_desc(tensor: LogicalTensor) -> MemoryDesc:
    if tensor.strides is None or not has_dims(tensor):
        raise mismatch(f"tensor {tensor.id}", "known dims and a strided layout", tensor)
    return MemoryDesc(tensor.dims or (1,), stored_type(tensor), strides=tensor.strides or (1,))


def dims_agree(a: Dims | None, b: Dims | None) -> bool:
    """Wherever both are known."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(
        UNKNOWN_DIM in it or it[0] == it[1] for it in zip(a, b, strict=True)
    )


def require_alike(given: LogicalTensor, known: LogicalTensor) -> None:
    if given.data_type != known.data_type or not dims_agree(given.dims, known.dims):
        raise mismatch(f"tensor {given.id}", f"{_text(known)}, as it is elsewhere", _text(given))


def merged(given: LogicalTensor, known: LogicalTensor) -> LogicalTensor:
    """All that two descriptions of one tensor say. They must not contradict each other."""
    if given == known:
        return known
    require_alike(given, known)
    properties = {given.property_type, known.property_type} - {"undef"}
    layouts = {memory_desc(it) for it in (given, known) if has_dims(it) and it.strides}
    if len(properties) > 1 or len(layouts) > 1:
        raise mismatch(f"tensor {given.id}", f"{known}, as it is elsewhere", given)
    ranked = [each.dims for each in (given, known) if each.dims is not None]
    dims = tuple(map(max, zip(*ranked, strict=True))) if ranked else None  # UNKNOWN_DIM is least
    laid_out = given if known.strides is None and given.strides is not None else known
    described = known.id, known.data_type, dims, laid_out.layout_type
    return LogicalTensor(*described, next(iter(properties), "undef"), strides=laid_out.strides)


def _text(tensor: LogicalTensor) -> str:
    dims = "any dims" if tensor.dims is None else dims_text(tensor.dims) or "a scalar"
    return f"{tensor.data_type} of {dims}"
