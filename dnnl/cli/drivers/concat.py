"""`--concat`."""

from collections.abc import Iterator

import numpy as np

import dnnl
from dnnl import Arg
from dnnl.cli.checking import reference, values
from dnnl.cli.checking.bounds import Expected
from dnnl.cli.checking.boxes import boxes, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import AXIS, DDT, OPTIONAL_DTAG, STRIDES_LIST, Problem
from dnnl.cli.syntax import lists, options, tags
from dnnl.cli.syntax.options import Dims, Option

SDT = Option("sdt", "f32", options.several(options.data_type))
STAG = Option("stag", "abx", options.several(tags.tag))


class Concat(Problem):
    driver = "concat"
    own_options = SDT, DDT, STAG, OPTIONAL_DTAG, STRIDES_LIST, AXIS
    shape_names = "DIMS", "..."
    shape_counts = range(1, options.MAX_INPUTS + 1)

    @property
    def dst_dims(self) -> Dims:
        dims = list(self.shapes[0])
        if -len(dims) <= self[AXIS] < len(dims):  # else the library says what is wrong
            dims[self[AXIS]] = sum(shape[self[AXIS]] for shape in self.shapes)
        return tuple(dims)

    @property
    def dst_type(self) -> str:
        has_desc = self[OPTIONAL_DTAG] or lists.inputs_then_dst(self[STRIDES_LIST])[-1]
        return self[DDT] if has_desc else self[SDT][0]

    @property
    def _src_types(self) -> dict[int, str]:
        data_types = lists.for_each_input(SDT.name, self[SDT], len(self.shapes))
        return dict(enumerate(data_types, Arg.MULTIPLE_SRC.value))

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        count, tag = len(self.shapes), self[OPTIONAL_DTAG] or ""
        *src_strides, strides = lists.inputs_then_dst(self[STRIDES_LIST])
        srcs = lists.descs(
            self.shapes,
            list(self._src_types.values()),
            lists.for_each_input(STAG.name, self[STAG], count),
            lists.for_each_input(STRIDES_LIST.name, src_strides, count),
        )
        dst = tags.memory_desc(self.dst_dims, self[DDT], tag, strides) if tag or strides else None
        return dnnl.Concat.PrimitiveDesc(engine, dst, self[AXIS], srcs, attr=self.attr)

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.Concat(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        return {
            arg: values.to_convert(data_type, self.dst_type, arg not in self.attr.scales_masks)
            for arg, data_type in self._src_types.items()
        }

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        axis, start = self[AXIS] % len(self.dst_dims), 0
        for arg, dims in zip(self._src_types, self.shapes, strict=True):
            for box in boxes(whole(dims)):
                side = slice(start + box[axis].start, start + box[axis].stop)
                place, part = (*box[:axis], side, *box[axis + 1 :]), inputs.part(arg, box)
                if arg in self.attr.scales_masks:
                    product = part.astype(np.float64) * inputs.scale(arg)
                    yield Expected(Arg.DST, place, inputs.around(product, np.abs(product)))
                else:
                    yield Expected(Arg.DST, place, reference.converted(part, self.dst_type))
            start += dims[axis]
