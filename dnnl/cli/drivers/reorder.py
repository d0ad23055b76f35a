"""`--reorder`."""

from collections.abc import Iterator

import attrs
import numpy as np

import dnnl
from dnnl import Arg
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import Bounds, Expected
from dnnl.cli.checking.boxes import Box, boxes, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DDT, SDT, STAG, STRIDES, Problem
from dnnl.cli.errors import Skipped
from dnnl.cli.syntax import options, tags
from dnnl.cli.syntax.options import Option

_flag = options.one_of(("none", "s8s8_comp", "zp_comp"))

DTAG = Option("dtag", "abx", tags.tag)
OFLAG = Option("oflag", "none", lambda text: {_flag(f.partition(":")[0]) for f in text.split("+")})
RUNTIME_DIMS = Option("runtime-dim-mask", "0", options.integer())
CROSS_ENGINE = Option("cross-engine", "none", options.one_of(("none", "cpu2gpu", "gpu2cpu")))

_ROUNDINGS = 6  # two zero points, two scales, and the sum post-op's product and addition
_DST_ZERO_POINTS = Arg.ATTR_ZERO_POINTS | Arg.DST


class Reorder(Problem):
    driver = "reorder"
    own_options = SDT, DDT, STAG, DTAG, STRIDES, OFLAG, RUNTIME_DIMS, CROSS_ENGINE

    def engine_of(self, arg: int, engine: dnnl.Engine) -> dnnl.Engine:
        on_host = {"cpu2gpu": Arg.SRC, "gpu2cpu": Arg.DST}.get(self[CROSS_ENGINE])
        return reference.ENGINE if arg == on_host else engine

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        src_strides, dst_strides = (*self[STRIDES], None)[:2]
        src = tags.memory_desc(self.dst_dims, self[SDT], self[STAG], src_strides)
        dst = tags.memory_desc(self.dst_dims, self[DDT], self[DTAG], dst_strides)
        if self[OFLAG] != {"none"}:
            raise options.not_offered("compensation flags")
        if self[RUNTIME_DIMS] % (1 << len(self.dst_dims)):
            raise options.not_offered("run-time dims")
        for arg, desc in ((Arg.SRC, src), (Arg.DST, dst)):
            if arg in self.attr.zero_points_masks and not types.is_integer(desc.data_type):
                raise Skipped("invalid: zero points on a float tensor")
        src_engine, dst_engine = (self.engine_of(arg, engine) for arg in (Arg.SRC, Arg.DST))
        return dnnl.Reorder.PrimitiveDesc(src_engine, src, dst_engine, dst, attr=self.attr)

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.Reorder(pd)

    @property
    def _only_converts(self) -> bool:
        return not (self.attr.post_ops or self.attr.scales_masks or self.attr.zero_points_masks)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        return {Arg.SRC: values.to_convert(self[SDT], self[DDT], self._only_converts)}

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        in_integers = types.is_integer(self[SDT]) and types.is_integer(self[DDT])
        is_scaled = self.attr.post_ops or self.attr.scales_masks
        for box in boxes(whole(self.dst_dims)):
            if self._only_converts or (in_integers and not is_scaled):
                dst = reference.empty(box, self[DDT])
                yield Expected(Arg.DST, box, _reordered(inputs.parts(box), dst, self.attr))
            else:
                yield Expected(Arg.DST, box, self._bounds(inputs, box))

    def _bounds(self, inputs: Inputs, box: Box) -> Bounds:
        parts, dst = inputs.parts(box), reference.empty(box, "f64")
        # The terms may cancel, so the error follows their sizes as well as the result's.
        sizes = np.zeros_like(dst)
        for post_op in self.attr.post_ops:
            assert isinstance(post_op, dnnl.post_ops.Sum)
            dst[...] = parts.pop(Arg.DST)
            sizes += np.abs(post_op.scale) * (np.abs(dst) + abs(post_op.zero_point))
            sizes /= np.abs(parts.get(Arg.ATTR_SCALES | Arg.DST, 1))
        # An f64 tensor takes no zero points.
        shift = parts.pop(_DST_ZERO_POINTS, np.zeros(())).astype(np.float64)
        masks = {arg: m for arg, m in self.attr.zero_points_masks.items() if arg != Arg.DST}
        _reordered(parts, dst, attrs.evolve(self.attr, zero_points_masks=masks))
        return inputs.around(dst + shift, _ROUNDINGS * (np.abs(dst) + sizes + np.abs(shift)))


def _reordered(parts: dict[int, Array], dst: Array, attr: dnnl.PrimitiveAttr) -> Array:
    flat = {arg: part if arg == Arg.SRC else part.ravel() for arg, part in parts.items()}
    args = reference.memories({**flat, Arg.DST: dst})
    engine = reference.ENGINE
    pd = dnnl.Reorder.PrimitiveDesc(
        engine, args[Arg.SRC].desc, engine, args[Arg.DST].desc, attr=attr
    )
    reference.run(dnnl.Reorder(pd), args)
    return dst
