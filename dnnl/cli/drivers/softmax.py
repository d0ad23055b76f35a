"""`--softmax`."""

import math
from collections.abc import Iterator

import numpy as np

import dnnl
from dnnl import Algorithm, Arg
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import FUNCTION_ROUNDINGS, Bounds, Expected, roundings_in_sum
from dnnl.cli.checking.boxes import Box, rows
from dnnl.cli.checking.epilogue import finished
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import AXIS, DIR, INPLACE, MB, SDT, STAG, STRIDES_LIST, Problem
from dnnl.cli.syntax import lists, options, tags
from dnnl.cli.syntax.options import Option

_ALGORITHMS = {
    **dict.fromkeys(("softmax", "softmax_accurate"), Algorithm.softmax_accurate),
    **dict.fromkeys(("logsoftmax", "softmax_log"), Algorithm.softmax_log),
    **dict.fromkeys(("softmax_inf_as_zero", "softmax_accurate_inf_as_zero")),
}

# Backward, src's options describe diff_src, and a second entry of dst's describes diff_dst.
DDT = Option("ddt", "f32", options.several(options.data_type, 2))
DTAG = Option("dtag", "any", options.several(tags.tag, 2))
ALG = Option("alg", "softmax", lambda text: _ALGORITHMS[options.one_of(_ALGORITHMS)(text)])

_LEADERS = 4  # in each row, on average: elements well above the rest
_MASKED_TYPES = {"f64", "f32", "f16", "bf16"}


def _exp_roundings(x: Array | float) -> Array:
    """exp(x) is good to 6 + 2|x| ulp, since the rounding of x counts |x| times."""
    return np.asarray(12 + 4 * np.abs(x))


class Softmax(Problem):
    driver = "softmax"
    own_options = DIR, SDT, DDT, STAG, DTAG, STRIDES_LIST, ALG, AXIS, MB, INPLACE

    @property
    def dst_type(self) -> str:
        return self[DDT][0]

    @property
    def algorithm(self) -> Algorithm:
        if (algorithm := self[ALG]) is None:
            raise options.not_offered("softmax_inf_as_zero")
        return algorithm

    @property
    def is_log(self) -> bool:
        return self.algorithm is Algorithm.softmax_log

    @property
    def length(self) -> int:
        return max(self.dst_dims[self[AXIS]], 1)

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        count = 1 if self.is_forward else 2
        data_types = self[SDT], *lists.completed(DDT.name, self[DDT], (0, 0)[:count])
        layouts = [self[STAG], *lists.padded(DTAG.name, self[DTAG], count, "any")]
        if layouts[1] == "any" and not self.is_forward:  # as the forward pass resolved it
            layouts[1] = self[STAG]
        descs = lists.descs([self.dst_dims] * len(layouts), data_types, layouts, self[STRIDES_LIST])
        if self.is_forward:
            src, dst = descs
            return dnnl.SoftmaxForward.PrimitiveDesc(
                engine, self.prop_kind, self.algorithm, src, dst, self[AXIS], attr=self.attr
            )
        dx, dst, dy = descs
        return dnnl.SoftmaxBackward.PrimitiveDesc(
            engine, self.algorithm, dx, dy, dst, self[AXIS], attr=self.attr
        )

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.SoftmaxForward(pd) if self.is_forward else dnnl.SoftmaxBackward(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        if self.is_forward:
            # So far below zero that exp needs the maximum taken off, and stray padding would win.
            is_byte_float = self[SDT].startswith("f8")
            return {Arg.SRC: self._logits(self[SDT], top=0 if is_byte_float else -110)}
        dst = self._logits(self.dst_type, top=0)._replace(derive=self._to_result)
        return {Arg.DST: dst, Arg.DIFF_DST: values.SMALL}

    def _logits(self, data_type: str, top: float) -> Values:
        top = 16 - top if types.is_unsigned(data_type) else top
        common = values.between(top - 12, top - 6)
        if data_type in _MASKED_TYPES:
            common = values.mixed(common, values.among(-math.inf), 1 / 32)
        return Values(common, values.between(top - 6, top), min(_LEADERS / self.length, 1 / 2))

    def _to_result(self, logits: Array, _: object) -> None:
        for box in rows(self.dst_dims, self[AXIS]):
            logits[box] = self._applied(logits[box], self.dst_type)

    def _applied(self, src: Array, data_type: str) -> Array:
        dst = np.empty(src.shape, types.numpy_type(data_type))
        args = reference.memories({Arg.SRC: src, Arg.DST: dst})
        src_desc, dst_desc = args[Arg.SRC].desc, args[Arg.DST].desc
        pd = dnnl.SoftmaxForward.PrimitiveDesc(
            reference.ENGINE, "forward", self.algorithm, src_desc, dst_desc, self[AXIS]
        )
        reference.run(dnnl.SoftmaxForward(pd), args)
        return dst

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        bounds = self._forward if self.is_forward else self._backward
        for box in rows(self.dst_dims, self[AXIS]):
            yield Expected(self.outputs[0], box, bounds(inputs, box))

    def _forward(self, inputs: Inputs, box: Box) -> Bounds:
        y, log_length = self._applied(inputs.part(Arg.SRC, box), "f64"), math.log(self.length)
        # Weighted by their size, the terms lie at most log n below the maximum. A term may be
        # taken against a part's own maximum, and then rescaled by a second exp.
        in_total = roundings_in_sum(self.length) + _exp_roundings(log_length) + _exp_roundings(0)
        if self.is_log:
            error = in_total + FUNCTION_ROUNDINGS * log_length + 2 * np.abs(y)
        else:  # x - max is at least log y
            own = _exp_roundings(np.log(np.where(y > 0, y, 1))) + _exp_roundings(0)
            error = y * (in_total + own + 2)
        return finished(y, error, self.attr, inputs, box)

    def _backward(self, inputs: Inputs, box: Box) -> Bounds:
        dx, parts = reference.empty(box, "f64"), inputs.parts(box)
        args = reference.memories({**parts, Arg.DIFF_SRC: dx})
        dx_desc, dy_desc, desc = (args[arg].desc for arg in (Arg.DIFF_SRC, Arg.DIFF_DST, Arg.DST))
        pd = dnnl.SoftmaxBackward.PrimitiveDesc(
            reference.ENGINE, self.algorithm, dx_desc, dy_desc, desc, self[AXIS]
        )
        reference.run(dnnl.SoftmaxBackward(pd), args)
        y, dy = parts[Arg.DST].astype(np.float64), parts[Arg.DIFF_DST].astype(np.float64)
        # diff_src is the difference of a term and a probability times the row's total.
        terms = dy if self.is_log else dy * y
        total = np.abs(terms.sum(self[AXIS], keepdims=True))
        walk = np.sqrt(np.square(terms).sum(self[AXIS], keepdims=True))
        in_total = roundings_in_sum(self.length) * (total + walk)
        probability = np.exp(y) if self.is_log else np.abs(y)
        own = _exp_roundings(np.where(probability > 0, y, 0)) if self.is_log else 0
        return inputs.around(dx, probability * (in_total + (own + 2) * total) + 2 * np.abs(terms))
