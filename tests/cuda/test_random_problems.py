"""Seeded random shapes, layouts, types, alignments and attributes."""

import math
import random

import pytest

from dnnl import Arg, MemoryDesc, post_ops
from dnnl.core.tags import LETTERS

from . import compare

EXTENTS = [1, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 32, 49, 64, 67, 128, 200, 257, 1000, 1024, 4099]
TYPES = ["f32", "f32", "bf16", "bf16", "f16", "u8", "s8", *compare.TYPES]


class Draw(random.Random):
    def dims(self):
        limit = self.choice([2_000, 30_000, 120_000])
        while True:
            dims = [self.choice(EXTENTS) for _ in range(self.choice([1, 2, 2, 3, 3, 4, 4, 5, 6]))]
            if limit // 40 <= math.prod(dims) <= limit:
                return dims

    def broadcast(self, dims):
        return [self.choice([1, extent]) for extent in dims]

    def desc(self, dims, is_input=True, like=None):
        data_type, rank = self.choice(TYPES), len(dims)
        if like and self.random() < 0.6:
            order, blocks = like
        else:
            order, blocks = self.layout(rank)
        if blocks or self.random() < 0.75:
            return MemoryDesc(dims, data_type, self.tag(order, blocks))
        strides, stride = [0] * rank, self.choice([1, 1, 1, 2])
        for dim in reversed(order):
            strides[dim] = stride * self.choice([1, 1, 1, 1, -1, 0 if is_input else 1])
            stride = stride * dims[dim] + self.choice([0, 0, 0, 1, 8, 16])
        return MemoryDesc(dims, data_type, strides=strides)

    def tag(self, order, blocks):
        blocked = {dim for dim, _ in blocks}
        tag = "".join(LETTERS[d].upper() if d in blocked else LETTERS[d] for d in order)
        return tag + "".join(f"{n}{LETTERS[d]}" for d, n in blocks)

    def layout(self, rank):
        count = self.choice([0, 0, 0, 0, 0, 1, 1, 2])
        sizes = [2, 4, 8, 16, 16, 3] if count == 1 else [2, 4, 4]
        blocks = [(self.randrange(rank), self.choice(sizes)) for _ in range(count)]
        return self.sample(range(rank), rank), blocks


def reorder(draw, dims, like):
    src, dst = draw.desc(dims), draw.desc(dims, False)
    if draw.random() < 0.6:
        return compare.reorder(src, dst)
    masks = {arg: draw.randrange(1 << len(dims)) for arg in (Arg.SRC, Arg.DST)}
    integers = [arg for arg, md in ((Arg.SRC, src), (Arg.DST, dst)) if md.data_type[0] in "su"]
    return compare.reorder(
        src,
        dst,
        scales_masks={arg: mask for arg, mask in masks.items() if draw.random() < 0.6},
        zero_points_masks={arg: masks[arg] for arg in integers if draw.random() < 0.6},
        post_ops=[post_ops.Sum(0.5, 2)][: draw.randrange(2)],
    )


def total(draw, dims, like):
    srcs = [draw.desc(dims, like=like) for _ in range(draw.choice([1, 2, 3]))]
    srcs = draw.choices(srcs, k=draw.choice([1, 2, 3, 8, 11]))
    scales = draw.choice([None, [1.0] * len(srcs)])
    return compare.total(srcs, draw.desc(dims, False, like), scales)


def prelu_forward(draw, dims, like):
    weights = draw.desc(draw.broadcast(dims), like=like)
    return compare.prelu_forward(draw.desc(dims, like=like), weights, draw.desc(dims, False, like))


def prelu_backward(draw, dims, like):
    kept = draw.broadcast(dims)
    inputs = [draw.desc(each, like=like) for each in (dims, kept)]
    if draw.random() < 0.5:
        return compare.prelu_backward(*inputs)
    outputs = [draw.desc(each, False, like) for each in (dims, kept)]
    return compare.prelu_backward(*inputs, *outputs, draw.desc(dims, like=like))


def reduction(draw, dims, like):
    kept = draw.broadcast(dims)
    chain = [post_ops.Sum(2), post_ops.Binary("sub", draw.desc(draw.broadcast(kept), like=like))]
    return compare.reduction(
        draw.choice(["sum", "sum", "sum", "max", "min", "mul"]),
        draw.desc(dims, like=like),
        draw.desc(kept, False, like),
        post_ops=chain[: draw.choice([0, 0, 0, 1, 2])],
    )


def _attributes(draw, dims, like):
    chain = [post_ops.Binary("add", draw.desc(draw.broadcast(dims), like=like)), post_ops.Sum(2)]
    if draw.random() < 0.6:
        return {}
    return {"post_ops": chain[: draw.randrange(3)], "scales_masks": {Arg.SRC: 0}}


def binary(draw, dims, like):
    algorithm = draw.choice(["add", "mul", "min", "gt", "select"])
    srcs = [draw.desc(draw.choice([dims, draw.broadcast(dims)]), like=like) for _ in range(3)]
    condition = srcs[2] if algorithm == "select" else None
    dst = draw.desc(dims, False, like)
    return compare.binary(algorithm, *srcs[:2], dst, condition, **_attributes(draw, dims, like))


def concat(draw, dims, like):
    axis, count = draw.randrange(len(dims)), draw.choice([1, 2, 2, 3, 5])
    extents = [draw.choice([0, 1, 3, 16, dims[axis], dims[axis]]) for _ in range(count)]
    shapes = [[*dims[:axis], extent, *dims[axis + 1 :]] for extent in (*extents, sum(extents))]
    if draw.random() < 0.5:
        data_type, tag = draw.choice(TYPES), draw.tag(*like)
        return compare.concat(axis, [MemoryDesc(each, data_type, tag) for each in shapes[:-1]])
    srcs = [draw.desc(each, like=like) for each in shapes[:-1]]
    scales = {Arg.MULTIPLE_SRC + i: 0 for i in range(count) if draw.random() < 0.2}
    return compare.concat(axis, srcs, draw.desc(shapes[-1], False, like), scales_masks=scales)


def softmax(draw, dims, like):
    axis, algorithm = draw.randrange(len(dims)), draw.choice(["accurate", "log"])
    src, dst = draw.desc(dims, like=like), draw.choice([None, draw.desc(dims, False, like)])
    if draw.random() < 0.3:
        return compare.softmax_backward(src, axis, dst, draw.desc(dims, like=like), algorithm)
    return compare.softmax(src, axis, dst, algorithm, **_attributes(draw, dims, like))


def normalization(draw, dims, like):
    like = draw.choice([like, (range(len(dims)), [])])
    flags = "".join(
        flag for flag, odds in zip("GCHM", (2, 7, 7, 3), strict=True) if draw.randrange(10) < odds
    )
    src, dst = draw.desc(dims, like=like), draw.choice([None, draw.desc(dims, False, like)])
    stat = draw.choice([None, draw.desc(dims[:-1] or [1], False)])
    if draw.random() < 0.5:
        return compare.norm_backward(src, flags, dst, draw.desc(dims, like=like), stat)
    return compare.norm(src, flags, dst, stat, **_attributes(draw, dims, like))


MAKERS = [reorder, total, prelu_forward, prelu_backward, reduction]
MAKERS += [binary, concat, softmax, normalization]
SEEDS = [pytest.param(seed, marks=[pytest.mark.sweep] * (seed >= 3)) for seed in range(400)]


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_implementation_matches_the_reference(request, maker, seed):
    gpu = request.getfixturevalue("small_gpu" if seed % 3 else "gpu")
    draw = Draw(f"{maker.__name__} {seed}")
    dims = draw.dims()
    case = maker(draw, dims, draw.layout(len(dims)))
    arguments = case.describe(gpu)._arguments
    shifts = draw.choice([0, 0, draw.randrange(16), {a: draw.randrange(4) for a in arguments}])
    compare.check(gpu, case, shifts, seed=seed)
