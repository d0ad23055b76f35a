"""Random cases of any op, drawn from its schema. On dyadic data, their attributes round nothing."""

import contextlib
import math
import random
from collections.abc import Sequence

import attrs

from dnnl.core import post_ops
from dnnl.core.data_type import INTEGERS, SMALL_TYPES, DataType
from dnnl.core.errors import Error
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims, dims_text
from dnnl.core.op import Op
from dnnl.core.tags import Block, Tag
from dnnl.runtime.engine import Engine
from dnnl.testing import schema
from dnnl.testing.case import Case, drivers
from dnnl.testing.checker import checkers
from dnnl.testing.entries import ARG_NAMES
from dnnl.testing.logged import LoggedTensor

_EXTENTS = [1, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 32, 49, 64, 67, 128, 200, 257, 1000, 1024, 4099]
_TYPES = ["f32", "f32", "bf16", "bf16", "f16", "u8", "s8"]
_TYPES += [str(it) for it in DataType if it not in SMALL_TYPES]
_NARROW_TYPES = ["s4", "u4", "f4_e2m1", "s8", "u8", "f8_e4m3"]
_SCALE_TYPES = ["f32", "bf16", "f16", "e8m0", "f8_e4m3"]
_ZERO_POINT_TYPES = ["s32", "s8", "u8", "s4", "u4"]
_GROUPS = [2, 3, 16, 32, 64, 128]
_ATTEMPTS = 5000  # attention takes only 4-D draws, and few of those
_SETTINGS = {
    "attr-scratchpad": "user",
    "attr-deterministic": "true",
    "attr-acc-mode": "relaxed",
    "attr-fpmath": "bf16",
}

_Tensors = Sequence[tuple[TensorField, LoggedTensor]]


def random_case(op: type[Op], seed: int, sizes: Sequence[int] = (2_000, 30_000, 120_000)) -> Case:
    """A valid one, whose tensors have at most about one of `sizes` elements."""
    draw = _CaseDraw(f"{op.__name__} {seed}")
    for _ in range(_ATTEMPTS):
        # Only the op knows which values go together.
        with contextlib.suppress(Error):
            case = draw.case(op, draw.dims(draw.choice(sizes)))
            problem = case.executed(case.primitive_desc(Engine("cpu")))._problem
            checkers[type(problem)](problem).forward_pass()  # which must write what it is to read
            return case
    raise RuntimeError(f"no random case of {op.__name__} is valid; give its driver `samples`")


class _CaseDraw(random.Random):
    def case(self, op: type[Op], dims: Dims) -> Case:
        driver, axis = drivers[op], self.randrange(len(dims))
        lists = {**schema.samples(op), **driver.samples, "axis": str(axis)}.items()
        texts = {name: self.choice(it.split(",")) for name, it in lists if name in driver.options}
        case = driver(tuple(driver.random_shapes(self, dims, axis)), "", texts)
        # The fast kernels need tensors that are alike.
        odds = self.choice([0.6, 0.6, 1])
        like = LoggedTensor("", self.choice(_TYPES), "blocked", str(self.tag(len(dims))), "", "")
        tensors = [
            (field, model if odds == 1 else self.tensor(field, own, model))
            for field, own in case.tensors
            for model in [
                like._replace(tag=str(self.tag(len(own)))) if len(own) != len(dims) else like
            ]
        ]
        texts |= driver.spell_tensors(tensors)
        if self.random() < 0.4:
            texts |= self.attributes(tensors, len(dims))
        return attrs.evolve(case, texts=texts)

    def dims(self, most: int) -> Dims:
        while True:
            dims = self.choices(_EXTENTS, k=self.choice([1, 2, 2, 3, 3, 4, 4, 5, 6]))
            if most // 40 <= math.prod(dims) <= most:
                return tuple(dims)

    def tag(self, rank: int) -> Tag:
        count = self.choice([0, 0, 0, 0, 0, 1, 1, 2])
        sizes = self.choices([2, 4, 8, 16, 16, 3] if count == 1 else [2, 4, 4], k=count)
        order = range(rank) if self.random() < 0.25 else self.sample(range(rank), rank)
        return Tag(tuple(order), tuple(Block(self.randrange(rank), size) for size in sizes))

    def tensor(self, field: TensorField, dims: Dims, like: LoggedTensor) -> LoggedTensor:
        tag = like.tag if self.random() < 0.6 else str(self.tag(len(dims)))
        tensor = like._replace(data_type=self.choice(_TYPES), tag=tag)
        if field.small_types and self.random() < 0.4:
            tensor = tensor._replace(data_type=self.choice(_NARROW_TYPES))
        if field.any_like and self.random() < 0.25:
            return tensor._replace(tag="any")
        if not tag.islower() or self.random() < 0.75:
            return tensor
        strides, stride = [0] * len(dims), self.choice([1, 1, 1, 2])
        for dim in (ord(letter) - ord("a") for letter in reversed(tag)):
            strides[dim] = stride * self.choice([1, 1, 1, 1, -1, field.is_output])
            stride = stride * dims[dim] + self.choice([0, 0, 0, 1, 8, 16])
        return tensor._replace(strides=dims_text(tuple(strides)))

    def attributes(self, tensors: _Tensors, rank: int) -> dict[str, str]:
        def mask(rule: str = "any") -> int:
            return self.randrange(1 << rank) if rule != "common" else 0

        def quantization(rule: str, types: Sequence[str]) -> str:
            if rule != "grouped" or rank < 2 or self.random() < 0.4:
                return str(mask(rule))
            groups = dims_text(tuple(self.sample([1, self.choice(_GROUPS)], 2)))
            return f"{mask() | 3 << rank - 2}:{self.choice(types)}:{groups}"

        layout, data_type = self.choice(["any", self.tag(rank)]), self.choice(_TYPES)
        select = f"select:{data_type}.{mask()}.{layout}:{mask()}.{self.tag(rank)}"
        steps = {
            post_ops.Sum: self.choice(["sum", "sum:2", "sum:-0.5:3"]),
            post_ops.Eltwise: self.choice(["relu", "linear:0.5:2"]),
            post_ops.Binary: self.choice([f"sub:{data_type}:{mask()}:{layout}", select]),
            post_ops.Prelu: f"prelu:{mask()}",
        }
        chain = [steps[kind] for field, _ in tensors for kind in field.post_ops]
        scales, zero_points = [], []
        for index, (field, tensor) in enumerate(tensors):
            name = f"msrc{index}" if field.is_variadic else ARG_NAMES.get(field.arg or 0)
            if field.scales != "none" and self.random() < 0.6:
                scales.append(f"{name}:{quantization(field.scales, _SCALE_TYPES)}")
            if field.zero_points != "none" and tensor.data_type in INTEGERS and self.random() < 0.6:
                zero_points.append(f"{name}:{quantization(field.zero_points, _ZERO_POINT_TYPES)}")
        return {name: text for name, text in _SETTINGS.items() if self.random() < 0.2} | {
            "attr-post-ops": "+".join(self.sample(chain, min(len(chain), self.randrange(3)))),
            "attr-scales": "+".join(scales),
            "attr-zero-points": "+".join(zero_points),
        }
