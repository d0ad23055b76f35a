"""`--binary`."""

import math
from typing import Any

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, Array
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims
from dnnl.engines.reference.functions import BINARY
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.binary import BinaryOp
from dnnl.testing import values
from dnnl.testing.bounds import Bounds, roundings_of
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.epilogue import after_post_ops
from dnnl.testing.errors import UsageError
from dnnl.testing.values import Values

_OPERANDS = Arg.SRC_0, Arg.SRC_1


class BinaryCase(Case, ops=(BinaryOp,)):
    """A third type, tag or shape is that of select's condition."""

    usage = (
        "--binary --sdt=f32:f32 --ddt=f32 --stag=abx:any --dtag=any --strides=: --alg=add"
        " --inplace=false SRC0_DIMS:SRC1_DIMS"
    )
    examples = (
        "--alg=add,div --sdt=bf16:f32 8x7x5:1x7x1",
        "--alg=select --sdt=s8:f16 --attr-scales=src1:common:0.3 3x7:1x7:3x1",
    )
    common = (
        "--sdt={dt}:{dt} --ddt={dt} --alg=add,sub,mul,div {m}x{n}:{m}x{n}",
        "--sdt={dt}:{dt} --ddt={dt} --alg=add,mul {m}x{n}:1x{n}",
        "--sdt={dt}:f32 --ddt={dt} --alg=add,mul,div {m}x{n}:1x1",
    )
    numbers = Arg.SRC_0, Arg.SRC_1
    samples = {"alg": "add,mul,min,gt,div,select,select"}
    one_entry_serves = False

    def dims_of(self, field: TensorField, index: int) -> Dims:
        if not field.is_output:
            return super().dims_of(field, index)
        columns = zip(*self.shapes, strict=False)  # the library reports ranks that differ
        return tuple(next((each for each in extents if each != 1), 1) for extents in columns)

    def left_out(self, name: str, field: TensorField, model: Any) -> Any:
        return "s8" if name == "sdt" and field.is_optional else super().left_out(name, field, model)

    def descs(self) -> dict[str, Any]:
        if self["alg"] is Algorithm.binary_select:
            return super().descs()
        if len(self.shapes) > 2:
            raise UsageError("only --alg=select takes a third shape")
        return super().descs() | {"src2_desc": None}


@checkers.of(BinaryOp)
class BinaryChecker(Checker[BinaryOp]):
    @property
    def function(self) -> str:
        return forward_function(self.problem.algorithm)

    @property
    def rounds_dyadic_data(self) -> bool:
        return self.function == "div"

    def data(self) -> dict[int, Values]:
        room = values.room_in(self.problem)
        if self.function == "mul":
            room = 1.5 * math.sqrt(room)  # a few integers saturate
        found: dict[int, Values] = {Arg.SRC_2: values.CONDITIONS}
        for arg in _OPERANDS:
            peak = min(room, values.usual_peak(self.problem.tensors[arg].data_type))
            if self.function == "div" and arg == Arg.SRC_1:
                peak = 2 * values.SMALL_PEAK
            # None is zero, and some pairs are equal.
            found[arg] = Values(values.signed(0.6, peak), values.among(1, 2), 1 / 2)
        return found

    @property
    def reference_attr(self) -> PrimitiveAttr:
        return PrimitiveAttr(scales_masks=self.problem.attr.scales_masks)

    @property
    def _is_exact(self) -> bool:
        if self.has_arithmetic or self.function == "div":
            return False
        types = {self.problem.src0.data_type, self.problem.src1.data_type}
        # f32 has over twice the digits of a shorter float, so rounding to it first does no harm.
        is_one_type = types == {self.problem.dst.data_type}
        return self.function not in ("add", "sub", "mul") or is_one_type or types <= INTEGERS

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        if self._is_exact:
            return None
        a, b = (
            self.read(it, chunk) * self.read(Arg.ATTR_SCALES | it, chunk, 1) for it in _OPERANDS
        )
        is_scaled = bool(self.problem.attr.scales_masks)
        rounds = is_scaled & ((a != a.astype("f4")) | (b != b.astype("f4")))
        if self.function in ("max", "min", "select"):
            return after_post_ops(self, self.around(result, rounds * np.abs(result)), chunk)
        # The rounding of b's scale counts as one more of a's; they matter where a is near b.
        first = self.around(np.broadcast_to(a, result.shape), 2 * rounds * np.abs(a))
        combined = first.through(
            lambda x: BINARY[self.function](x, b), roundings_of(self.function), b
        )
        return after_post_ops(self, combined, chunk)
