"""`--prelu`."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

import dnnl
from dnnl import Arg
from dnnl.cli.checking import reference, values
from dnnl.cli.checking.bounds import Bounds, Expected, roundings_in_sum
from dnnl.cli.checking.boxes import Box, boxes, shape_of, sources, target, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DIR, Problem
from dnnl.cli.syntax import lists, options, tags
from dnnl.cli.syntax.options import Option

T = TypeVar("T")

# Lists go src, weights, dst; or backward src, weights, diff_src, diff_weights, diff_dst.
_MODELS = 0, 0, 0, 1, 2  # the earlier tensor whose value each takes when the list ends before it
_TENSORS = len(_MODELS)

SDT = Option("sdt", "f32", options.several(options.data_type, _TENSORS))
STAG = Option("stag", "abx:any", options.several(tags.tag, _TENSORS))
STRIDES = Option("strides", ":", options.several(options.optional(options.strides), _TENSORS))


class Prelu(Problem):
    driver = "prelu"
    own_options = DIR, SDT, STAG, STRIDES
    shape_names = "SRC_DIMS", "WEIGHTS_DIMS"

    @property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DST,) if self.is_forward else (Arg.DIFF_SRC, Arg.DIFF_WEIGHTS)

    @property
    def dst_type(self) -> str:
        return self._for_each(SDT.name, self[SDT])[2]

    def _for_each(self, name: str, given: Sequence[T], *for_weights: T) -> list[T]:
        count = 3 if self.is_forward else _TENSORS
        given = [*given, *for_weights] if len(given) == 1 else given
        return lists.completed(name, given, _MODELS[:count])

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        data_types = self._for_each(SDT.name, self[SDT])
        layouts = self._for_each(STAG.name, self[STAG], "any")
        # Strides that are left out follow the model's only if the tag is left out too.
        given = self[STRIDES] + (None,) * (len(self[STAG]) - len(self[STRIDES]))
        strides = self._for_each(STRIDES.name, given, None)
        descs = list(map(tags.memory_desc, self.shapes * 3, data_types, layouts, strides))
        if self.is_forward:
            src, weights, dst = descs
            kind = self.prop_kind
            return dnnl.PreluForward.PrimitiveDesc(engine, kind, src, weights, dst, attr=self.attr)
        x, w, dx, dw, dy = descs
        return dnnl.PreluBackward.PrimitiveDesc(engine, x, w, dx, dw, dy, attr=self.attr)

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.PreluForward(pd) if self.is_forward else dnnl.PreluBackward(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        # Zero is where the two branches meet. Forward, some integer products saturate.
        src = Values(values.signed(0.25, 64 if self.is_forward else 4), values.among(0), 1 / 16)
        found: dict[int, Values] = {Arg.SRC: src, Arg.WEIGHTS: values.SMALL}
        return found if self.is_forward else found | {Arg.DIFF_DST: values.SMALL}

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        return self._forward(inputs) if self.is_forward else self._backward(inputs)

    def _forward(self, inputs: Inputs) -> Iterator[Expected]:
        for box in boxes(whole(self.shapes[0])):
            dst = self._empty_product(box)
            args = reference.memories({**inputs.parts(box), Arg.DST: dst})
            descs = (args[arg].desc for arg in (Arg.SRC, Arg.WEIGHTS, Arg.DST))
            pd = dnnl.PreluForward.PrimitiveDesc(reference.ENGINE, "forward", *descs)
            reference.run(dnnl.PreluForward(pd), args)
            yield Expected(Arg.DST, box, self._product_bounds(dst, inputs))

    def _backward(self, inputs: Inputs) -> Iterator[Expected]:
        dims, kept = self.shapes
        order = Arg.SRC, Arg.WEIGHTS, Arg.DIFF_SRC, Arg.DIFF_WEIGHTS, Arg.DIFF_DST
        length = math.prod(dims) // max(math.prod(kept), 1)
        reach = math.sqrt(length) * inputs.peaks[Arg.SRC] * inputs.peaks[Arg.DIFF_DST]
        for weights_box in boxes(whole(kept)):
            total = np.zeros(shape_of(weights_box))
            for box in boxes(sources(weights_box, kept, dims)):
                own_total = total[target(box, weights_box)]
                diff_src, share = self._empty_product(box), np.empty_like(own_total)
                outputs = {Arg.DIFF_SRC.value: diff_src, Arg.DIFF_WEIGHTS.value: share}
                args = reference.memories(inputs.parts(box) | outputs)
                x, w, dx, dw, dy = (args[arg].desc for arg in order)
                pd = dnnl.PreluBackward.PrimitiveDesc(reference.ENGINE, x, w, dx, dw, dy)
                reference.run(dnnl.PreluBackward(pd), args)
                own_total += share
                yield Expected(Arg.DIFF_SRC, box, self._product_bounds(diff_src, inputs))
            error = roundings_in_sum(length) * (np.abs(total) + reach)
            yield Expected(Arg.DIFF_WEIGHTS, weights_box, inputs.around(total, error))

    @property
    def _is_exact(self) -> bool:
        """A product of two values of one type is rounded just once, whatever the engine."""
        return len(set(self[SDT])) == 1

    def _empty_product(self, box: Box) -> Array:
        return reference.empty(box, self.dst_type if self._is_exact else "f64")

    def _product_bounds(self, product: Array, inputs: Inputs) -> Bounds | Array:
        return product if self._is_exact else inputs.around(product, np.abs(product))
