"""A problem: one value for each of a driver's options, and the shapes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import attrs

import dnnl
from dnnl import Arg
from dnnl.cli.checking import types, values
from dnnl.cli.checking.bounds import Expected
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.post_ops import operand_of
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.implementations import filtered
from dnnl.cli.errors import Skipped
from dnnl.cli.syntax import attributes, options, settings, tags
from dnnl.cli.syntax.options import Dims, Option, not_offered

T = TypeVar("T")

DIR = Option("dir", "FWD_D", options.direction)
SDT = Option("sdt", "f32", options.data_type)
DDT = Option("ddt", "f32", options.data_type)
STAG = Option("stag", "abx", tags.tag)
DTAG = Option("dtag", "any", tags.tag)
OPTIONAL_DTAG = Option("dtag", "undef", tags.tag_or_undef)
STRIDES = Option("strides", ":", options.several(options.optional(options.strides), 2))
STRIDES_LIST = Option("strides", ":", options.several(options.optional(options.strides)))
AXIS = Option("axis", "1", options.integer(-options.MAX_DIMS, options.MAX_DIMS - 1))
MB = Option("mb", "0", options.integer())
INPLACE = Option("inplace", "false", options.boolean)

ATTRIBUTES: tuple[Option[Any], ...] = (
    attributes.SCALES,
    attributes.ZERO_POINTS,
    attributes.POST_OPS,
    attributes.SCRATCHPAD,
    attributes.DETERMINISTIC,
    attributes.ACC_MODE,
    attributes.FPMATH,
    attributes.STOCHASTIC,
    attributes.DROPOUT,
)


@attrs.frozen(slots=False)
class Problem(ABC):
    """`problem[option]` is an option's value, and `str(problem)` the arguments that repeat it."""

    driver: ClassVar[str]
    own_options: ClassVar[tuple[Option[Any], ...]]
    shape_names: ClassVar[tuple[str, ...]] = ("DIMS",)
    shape_counts: ClassVar[Container[int]] = ()  # where it may differ from the number of names

    shapes: tuple[Dims, ...]
    name: str
    texts: Mapping[str, str]  # by option name; empty or absent for the default

    @abstractmethod
    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        """The descriptor that dispatch picks. Raises Skipped for a problem that is not run."""

    @abstractmethod
    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive: ...

    @abstractmethod
    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        """The data for each input that does not come from an attribute."""

    @abstractmethod
    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        """What every part of every output may hold, according to the reference engine."""

    @property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DST if self.is_forward else Arg.DIFF_SRC,)

    @property
    def is_forward(self) -> bool:
        return self[DIR].startswith("FWD")

    @property
    def prop_kind(self) -> str:
        if self.is_forward:
            return "forward_inference" if self[DIR] == "FWD_I" else "forward_training"
        return "backward_data" if self[DIR] == "BWD_D" else "backward"

    @property
    def dst_dims(self) -> Dims:
        return (self[MB] or self.shapes[0][0], *self.shapes[0][1:])

    @property
    def dst_type(self) -> str:
        return self[DDT]

    @property
    def in_place(self) -> Mapping[int, int]:
        """The outputs that share memory with an input, and that input."""
        source = Arg.SRC if self.is_forward else Arg.DIFF_DST
        return {self.outputs[0]: source} if self[INPLACE] else {}

    def engine_of(self, arg: int, engine: dnnl.Engine) -> dnnl.Engine:
        """Where an argument lies when the problem runs on `engine`."""
        return engine

    @classmethod
    def all_options(cls) -> tuple[Option[Any], ...]:
        return *cls.own_options, *ATTRIBUTES

    def __getitem__(self, option: Option[T]) -> T:
        return option.parse(self.texts.get(option.name) or option.default)

    def __str__(self) -> str:
        before = [] if self[settings.MODE] == "L" else self._changed(settings.MODE)
        before += self._changed(settings.ENGINE)
        after = self._changed(*self.all_options(), settings.IMPL, settings.SKIP_IMPL)
        shapes = ":".join("x".join(map(str, shape)) for shape in self.shapes)
        name = f'_n"{self.name}"' if self.name else ""
        return " ".join([*before, f"--{self.driver}", *after, shapes + name])

    def _changed(self, *among: Option[Any]) -> list[str]:
        texts = ((option, self.texts.get(option.name)) for option in among)
        return [f"--{each.name}={text}" for each, text in texts if text and text != each.default]

    def engine(self) -> dnnl.Engine:
        return dnnl.Engine(*self[settings.ENGINE])

    def primitive_desc(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        """`describe`, under `--inplace`, `--impl` and `--skip-impl`."""
        pd = self.describe(engine)
        if any(pd.arg_desc(output) != pd.arg_desc(arg) for output, arg in self.in_place.items()):
            raise Skipped("invalid: in place with unequal descriptors")
        return filtered(pd, self[settings.IMPL], self[settings.SKIP_IMPL])

    @cached_property
    def attr(self) -> dnnl.PrimitiveAttr:
        if self[attributes.DROPOUT]:
            raise not_offered("dropout")
        if self[attributes.STOCHASTIC]:
            raise not_offered("stochastic rounding")
        return dnnl.PrimitiveAttr(
            post_ops=[make(self.dst_dims, self.dst_type) for make in self[attributes.POST_OPS]],
            scales_masks=self._masks(attributes.SCALES, "grouped or non-f32 scales"),
            zero_points_masks=self._masks(attributes.ZERO_POINTS, "grouped or non-s32 zero points"),
            deterministic=self[attributes.DETERMINISTIC],
            scratchpad_mode=self[attributes.SCRATCHPAD],
            accumulation_mode=self[attributes.ACC_MODE],
            fpmath_mode=self[attributes.FPMATH],
        )

    def _masks(
        self, option: Option[dict[int, attributes.Quantization]], unusual: str
    ) -> dict[int, int]:
        return {arg: each.mask_for(self.dst_dims, unusual) for arg, each in self[option].items()}

    def inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        """The data for every argument that is read, which with a sum post-op includes dst."""
        found = self.own_inputs(pd)
        for prefix, option, varied in (
            (Arg.ATTR_SCALES, attributes.SCALES, values.SCALES),
            (Arg.ATTR_ZERO_POINTS, attributes.ZERO_POINTS, values.SMALL),
        ):
            for arg, each in self[option].items():
                found[prefix | arg] = varied if each.value is None else values.constant(each.value)
        for index, post_op in enumerate(self.attr.post_ops):
            if (operand := operand_of(index, post_op)) is not None:
                found[operand] = values.SMALL
        return found

    def bytes_moved(self, pd: dnnl.PrimitiveDesc) -> int:
        """Every input and output counts once, without padding or gaps."""
        descs = filter(None, map(pd.arg_desc, (*self.inputs(pd), *self.outputs)))
        return sum(math.prod(md.dims) * types.numpy_type(md.data_type).itemsize for md in descs)

    def dims_of(self, arg: int, desc: dnnl.MemoryDesc) -> Dims:
        """An argument's dims for broadcasting: those that a mask shapes are passed flat."""
        masks = {Arg.ATTR_SCALES | each: mask for each, mask in self.attr.scales_masks.items()}
        for each, mask in self.attr.zero_points_masks.items():
            masks[Arg.ATTR_ZERO_POINTS | each] = mask
        for index, post_op in enumerate(self.attr.post_ops):
            if isinstance(post_op, dnnl.post_ops.Prelu):
                masks[Arg.post_op(index) | Arg.WEIGHTS] = post_op.mask
        return attributes.masked_dims(self.dst_dims, masks[arg]) if arg in masks else desc.dims
