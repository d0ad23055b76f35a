"""`--eltwise`."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

import dnnl
from dnnl import Arg, post_ops
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import Bounds, Expected, unit
from dnnl.cli.checking.boxes import Box, boxes, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.post_ops import after_post_ops, after_step, function_of, roundings_in
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DIR, INPLACE, MB, STRIDES_LIST, Problem
from dnnl.cli.errors import Skipped
from dnnl.cli.syntax import attributes, lists, options, tags
from dnnl.cli.syntax.options import Option

# Lists go src, dst; or backward data, diff_src, diff_dst.
DT = Option("dt", "f32", options.several(options.data_type, 3))
TAG = Option("tag", "abx", options.several(tags.tag, 3))
ALG = Option("alg", "relu", attributes.algorithm("eltwise"))
ALPHA = Option("alpha", "0", options.number)
BETA = Option("beta", "0", options.number)

_GATED = {"gelu_erf", "gelu_tanh", "mish", "swish"}  # x times a gate
_FLOAT_PEAK = 8.0  # past it most functions are flat or overflow


class Eltwise(Problem):
    driver = "eltwise"
    own_options = DIR, DT, TAG, STRIDES_LIST, ALG, ALPHA, BETA, MB, INPLACE

    @property
    def dst_type(self) -> str:
        return self[DT][:2][-1]

    @property
    def data_arg(self) -> Arg:
        return Arg.DST if self[ALG].endswith("_bwd") and not self.is_forward else Arg.SRC

    @cached_property
    def function(self) -> post_ops.Eltwise:
        try:
            return post_ops.Eltwise(self[ALG], self[ALPHA], self[BETA])
        except dnnl.InvalidArgumentsError:  # lists cross every algorithm with every parameter
            raise Skipped("invalid: alpha or beta does not suit the algorithm") from None

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        models = (0, 0) if self.is_forward else (0, 0, 1)
        data_types = lists.completed(DT.name, self[DT], models)
        layouts = lists.padded(TAG.name, self[TAG], len(models), "any")
        descs = lists.descs([self.dst_dims] * len(models), data_types, layouts, self[STRIDES_LIST])
        algorithm, alpha, beta = self.function.algorithm, self[ALPHA], self[BETA]
        if self.is_forward:
            src, dst = descs
            return dnnl.EltwiseForward.PrimitiveDesc(
                engine, self.prop_kind, algorithm, src, dst, alpha, beta, attr=self.attr
            )
        data, dx, dy = descs
        return dnnl.EltwiseBackward.PrimitiveDesc(
            engine, algorithm, dx, dy, data, alpha, beta, attr=self.attr
        )

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.EltwiseForward(pd) if self.is_forward else dnnl.EltwiseBackward(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        src = self._src_draw()
        if self.is_forward:
            return {Arg.SRC: Values(src)}
        data = src if self.data_arg == Arg.SRC else lambda *how: self._applied(src(*how))
        return {self.data_arg: Values(data), Arg.DIFF_DST: values.SMALL}

    def _src_draw(self) -> values.Draw:
        function, data_type = function_of(self.function), self[DT][0]
        is_integer = types.is_integer(data_type)
        peak = types.usual_peak(data_type) if is_integer else _FLOAT_PEAK
        least = 1 if is_integer else 1 / 64
        if function in ("log", "sqrt") or (function == "pow" and self[BETA] % 1):
            return values.between(least, peak)
        if function == "pow":
            return values.signed(least, peak)
        spread = values.mixed(values.signed(0, peak), values.signed(0, 2), 1 / 2)
        # Branches meet at zero and at a clip's bounds, and `round` has ties.
        bounds = (each for each in (self[ALPHA], self[BETA]) if abs(each) <= peak)
        return values.mixed(spread, values.among(0, 0.5, -1.5, 2.5, *bounds), 1 / 8)

    def _applied(self, src: Array) -> Array:
        dst, (alpha, beta) = np.empty_like(src), (self[ALPHA], self[BETA])
        args = reference.memories({Arg.SRC: src, Arg.DST: dst})
        desc = args[Arg.SRC].desc
        with dnnl.verbose("none"):
            pd = dnnl.EltwiseForward.PrimitiveDesc(
                reference.ENGINE, "forward", self[ALG], desc, desc, alpha, beta
            )
            reference.run(dnnl.EltwiseForward(pd), args)
        return dst

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        bounds = self._forward if self.is_forward else self._backward
        for box in boxes(whole(self.dst_dims)):
            yield Expected(self.outputs[0], box, bounds(inputs, box))

    def _forward(self, inputs: Inputs, box: Box) -> Bounds:
        src = inputs.around(inputs.part(Arg.SRC, box).astype(np.float64), 0)
        result = after_step(src, self.function, np.zeros(()), inputs)
        return after_post_ops(result, self.attr, inputs, box)

    def _backward(self, inputs: Inputs, box: Box) -> Bounds:
        data, dy = inputs.part(self.data_arg, box), inputs.part(Arg.DIFF_DST, box)
        if not (roundings := roundings_in(self.function)):
            return inputs.around(self._gradient(data, dy), 0)
        # As forward, the roundings amount to an error in the input and one in the result. There
        # are twice as many, since a slope may be the square of a function.
        x, nudge = data.astype(np.float64), 2 * roundings * unit(inputs.in_f32)
        results = np.stack([self._gradient(x * (1 + step), dy) for step in (0, -nudge, nudge)])
        size = np.abs(results[0])
        if function_of(self.function) in _GATED:
            # The slope is gate + x gate', whose terms cancel. x also magnifies a subnormal gate'.
            gate = np.where(x == 0, 1, self._applied(x) / x)
            size += np.abs(dy) * (2 * gate + inputs.smallest_normal * (1 + np.abs(x)) ** 3)
        error = 2 * roundings * (size + inputs.smallest_normal * (size != 0))
        return Bounds.spanning(results).widened(error, error, inputs.in_f32)

    def _gradient(self, data: Array, dy: Array) -> Array:
        dx = np.empty(data.shape)
        args = reference.memories({Arg.DIFF_SRC: dx, Arg.DIFF_DST: dy, self.data_arg: data})
        dx_desc, dy_desc, desc = (memory.desc for memory in args.values())
        pd = dnnl.EltwiseBackward.PrimitiveDesc(
            reference.ENGINE, self[ALG], dx_desc, dy_desc, desc, self[ALPHA], self[BETA]
        )
        reference.run(dnnl.EltwiseBackward(pd), args)
        return dx
