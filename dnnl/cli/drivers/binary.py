"""`--binary`."""

import math
from collections.abc import Iterator

import numpy as np

import dnnl
from dnnl import Arg, post_ops
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import Bounds, Expected
from dnnl.cli.checking.boxes import Box, boxes, shape_of, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.post_ops import after_post_ops, after_step
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DDT, DTAG, INPLACE, STRIDES_LIST, Problem
from dnnl.cli.errors import UsageError
from dnnl.cli.syntax import attributes, lists, options, tags
from dnnl.cli.syntax.options import Dims, Option

# A third type, tag or shape is that of select's condition. Its strides come after dst's.
SDT = Option("sdt", "f32:f32", options.several(options.data_type, 3))
STAG = Option("stag", "abx:any", options.several(tags.tag, 3))
ALG = Option("alg", "add", attributes.algorithm("binary"))

_OPERANDS = Arg.SRC_0, Arg.SRC_1
_ROUNDING = {"add", "sub", "mul", "div"}
_CHOOSING = {"max", "min", "select"}


class Binary(Problem):
    driver = "binary"
    own_options = SDT, DDT, STAG, DTAG, STRIDES_LIST, ALG, INPLACE
    shape_names = "SRC0_DIMS", "SRC1_DIMS"
    shape_counts = 2, 3

    @property
    def dst_dims(self) -> Dims:
        columns = zip(*self.shapes, strict=False)  # the library reports ranks that differ
        return tuple(next((each for each in extents if each != 1), 1) for extents in columns)

    @property
    def function(self) -> str:
        return self[ALG].removeprefix("binary_")

    @property
    def _operand_types(self) -> tuple[str, ...]:
        return (self[SDT] * 2)[:2]

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        is_select = self.function == "select"
        if len(self.shapes) > 2 and not is_select:
            raise UsageError("only --alg=select takes a third shape")
        src0_dims, src1_dims, src2_dims = (*self.shapes, self.shapes[0])[:3]
        tag0, tag1, tag2 = lists.padded(STAG.name, self[STAG], 3, "any")
        src0, src1, dst, src2 = lists.descs(
            [src0_dims, src1_dims, self.dst_dims, src2_dims],
            [*self._operand_types, self[DDT], *(self[SDT][2:] or ["s8"])],
            [tag0, tag1, self[DTAG], tag2],
            self[STRIDES_LIST],
        )
        condition = src2 if is_select else None
        return dnnl.Binary.PrimitiveDesc(
            engine, self[ALG], src0, src1, dst, src2_desc=condition, attr=self.attr
        )

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.Binary(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        room = values.ROOM_BEFORE_POST_OPS if self.attr.post_ops else types.room(self[DDT])
        if self.function == "mul":
            room = 1.5 * math.sqrt(room)  # a few integers saturate
        found: dict[int, Values] = {}
        for arg, data_type in zip(_OPERANDS, self._operand_types, strict=True):
            peak = min(room, types.usual_peak(data_type))
            if self.function == "div" and arg == Arg.SRC_1:
                peak = 2 * values.SMALL_PEAK
            # None is zero, and some pairs are equal.
            found[arg] = Values(values.signed(0.6, peak), values.among(1, 2), 1 / 2)
        if self.function == "select":
            found[Arg.SRC_2] = Values(values.among(0, 1, 0, -2))
        return found

    @property
    def _is_exact(self) -> bool:
        if self.attr.post_ops or self.attr.scales_masks or self.function == "div":
            return False
        # f32 has over twice the digits of a shorter float, so rounding to it first does no harm.
        is_one_type = len({*self._operand_types, self[DDT]}) == 1
        in_integers = all(map(types.is_integer, self._operand_types))
        return self.function not in _ROUNDING or is_one_type or in_integers

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        for box in boxes(whole(self.dst_dims)):
            if self._is_exact:
                yield Expected(Arg.DST, box, self._combined(inputs.parts(box), box, self[DDT]))
            else:
                bounds = after_post_ops(self._bounds(inputs, box), self.attr, inputs, box)
                yield Expected(Arg.DST, box, bounds)

    def _bounds(self, inputs: Inputs, box: Box) -> Bounds:
        a, b = (inputs.part(arg, box).astype(np.float64) * inputs.scale(arg) for arg in _OPERANDS)
        rounds = bool(self.attr.scales_masks) & ((a != a.astype("f4")) | (b != b.astype("f4")))
        if self.function in _CHOOSING:
            parts = inputs.parts(box) | {Arg.SRC_0.value: a, Arg.SRC_1.value: b}
            chosen = self._combined(parts, box, "f64")
            return inputs.around(chosen, rounds * np.abs(chosen))
        # The rounding of b's scale counts as one more of a's; they matter where a is near b.
        a = np.broadcast_to(a, shape_of(box))
        step = post_ops.Binary(self[ALG], dnnl.MemoryDesc(b.shape, "f64"))
        return after_step(inputs.around(a, 2 * rounds * np.abs(a)), step, b, inputs)

    def _combined(self, parts: dict[int, Array], box: Box, data_type: str) -> Array:
        dst = reference.empty(box, data_type)
        srcs = {arg: part for arg, part in parts.items() if arg <= Arg.SRC_2}
        args = reference.memories({**srcs, Arg.DST: dst})
        descs = (args[arg].desc for arg in (*_OPERANDS, Arg.DST))
        condition = args[Arg.SRC_2].desc if Arg.SRC_2 in args else None
        pd = dnnl.Binary.PrimitiveDesc(reference.ENGINE, self[ALG], *descs, src2_desc=condition)
        reference.run(dnnl.Binary(pd), args)
        return dst
