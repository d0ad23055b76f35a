"""Runs primitives and then a network, on the GPU or the reference engine, and checks them."""

import importlib
import io
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dnnl
import dnnl.ops
from dnnl import Arg, Memory, MemoryDesc

ACTIVATION = (16, 64, 56, 56)  # ResNet-50's first stage, at batch 16
F32_ROUNDING = 2.0**-24

engine = dnnl.Engine()
stream = dnnl.Stream(engine)
rng = np.random.default_rng(0)


def prelu() -> None:
    print("\nPReLU forward: 16x64x56x56 in nhwc, with a weight for each channel")
    src, x = random_tensor(ACTIVATION, "nhwc")
    weights, w = random_tensor((1, 64, 1, 1), "nhwc")
    any_data, any_weights = MemoryDesc(x.shape, "f32", "any"), MemoryDesc(w.shape, "f32", "any")
    with dispatch_shown():
        forward = dnnl.PreluForward.PrimitiveDesc(
            engine, "forward_training", src.desc, weights.desc, any_data
        )
    dst = Memory(forward.dst_desc(), engine)
    inputs = {Arg.SRC: src, Arg.WEIGHTS: weights}
    dnnl.PreluForward(forward).execute(stream, {**inputs, Arg.DST: dst})
    check("dst", dst.numpy(), np.where(x > 0, x, x * w))

    print("\nPReLU backward: both gradients in one pass")
    diff_dst, dy = random_tensor(ACTIVATION, "nhwc")
    with dispatch_shown():
        backward = dnnl.PreluBackward.PrimitiveDesc(
            engine, src.desc, weights.desc, any_data, any_weights, diff_dst.desc
        )
    diff_src = Memory(backward.diff_src_desc(), engine)
    diff_weights = Memory(backward.diff_weights_desc(), engine)
    gradients = {Arg.DIFF_DST: diff_dst, Arg.DIFF_SRC: diff_src, Arg.DIFF_WEIGHTS: diff_weights}
    dnnl.PreluBackward(backward).execute(stream, {**inputs, **gradients})
    check("diff_src", diff_src.numpy(), np.where(x > 0, dy, dy * w))
    check("diff_weights", diff_weights.numpy(), (dy * x.clip(max=0)).sum((0, 2, 3), keepdims=True))


def reduction() -> None:
    print("\nReduction with post-ops: sigmoid(mean over h and w + bias)")
    src, x = random_tensor(ACTIVATION, "nchw")
    bias, b = random_tensor((1, 64, 1, 1), "nchw")
    attr = dnnl.PrimitiveAttr(
        post_ops=[dnnl.post_ops.Binary("add", bias.desc), dnnl.post_ops.Eltwise("logistic")]
    )
    pooled = MemoryDesc((*ACTIVATION[:2], 1, 1), "f32", "any")
    with dispatch_shown():
        pd = dnnl.Reduction.PrimitiveDesc(engine, "mean", src.desc, pooled, attr=attr)
    dst = Memory(pd.dst_desc(), engine)
    args = {Arg.SRC: src, Arg.post_op(0) | Arg.SRC_1: bias, Arg.DST: dst}
    dnnl.Reduction(pd).execute(stream, args)
    check("dst", dst.numpy(), 1 / (1 + np.exp(-(x.mean((2, 3), keepdims=True) + b))))


def reorder() -> None:
    print("\nReorder: 16x60x56x56 from nchw to nChw16c, which pads 60 channels to 64")
    src, x = random_tensor((16, 60, 56, 56), "nchw")
    dst = Memory(MemoryDesc(x.shape, "f32", "nChw16c"), engine)
    with dispatch_shown():
        pd = dnnl.Reorder.PrimitiveDesc(engine, src.desc, engine, dst.desc)
    dnnl.Reorder(pd).execute(stream, {Arg.SRC: src, Arg.DST: dst})

    # A plain view of the same bytes shows where each element landed, the padding too.
    stored = Memory(MemoryDesc((16, 4, 56, 56, 16), "f32"), engine, dst)
    padded = np.pad(x, [(0, 0), (0, 4), (0, 0), (0, 0)])
    blocks = padded.reshape(16, 4, 16, 56, 56).transpose(0, 1, 3, 4, 2)
    check("dst's buffer", stored.numpy(), blocks, roundings=0)


def sum_of_many() -> None:
    print("\nSum: 20 scaled inputs of 8x32x28x28, in nchw, nhwc, nChw8c and nChw16c")
    tags = ["nchw", "nhwc", "nChw8c", "nChw16c"] * 5
    srcs, xs = zip(*(random_tensor((8, 32, 28, 28), tag) for tag in tags), strict=True)
    scales = [(i + 1) / 16 for i in range(len(srcs))]
    with dispatch_shown():
        pd = dnnl.Sum.PrimitiveDesc(engine, None, scales, [src.desc for src in srcs])
    for number, child in enumerate(pd.children()):
        count = sum(child.src_desc(i) is not None for i in range(len(srcs)))
        terms = f"the running total and {count - 1} more" if number else f"{count} inputs"
        show(f"child {number}", f"{child.impl_info_str()} adds {terms}")
    dst = Memory(pd.dst_desc(), engine)
    inputs = {Arg.MULTIPLE_SRC + i: src for i, src in enumerate(srcs)}
    dnnl.Sum(pd).execute(stream, {**inputs, Arg.DST: dst})
    check("dst", dst.numpy(), np.tensordot(scales, xs, axes=1))


def eltwise() -> None:
    print("\nEltwise: swish of 16x64x56x56, in place")
    data, x = random_tensor(ACTIVATION, "nhwc")
    with dispatch_shown():
        pd = dnnl.EltwiseForward.PrimitiveDesc(
            engine, "forward_inference", "swish", data.desc, data.desc, alpha=1
        )
    dnnl.EltwiseForward(pd).execute(stream, {Arg.SRC: data, Arg.DST: data})
    check("dst", data.numpy(), x / (1 + np.exp(-x)))


def binary() -> None:
    print("\nBinary: 16x64x56x56 times a gate for each image and channel")
    src, x = random_tensor(ACTIVATION, "nhwc")
    gate, g = random_tensor((*ACTIVATION[:2], 1, 1), "nhwc")
    with dispatch_shown():
        pd = dnnl.Binary.PrimitiveDesc(engine, "mul", src.desc, gate.desc, src.desc)
    dst = Memory(pd.dst_desc(), engine)
    dnnl.Binary(pd).execute(stream, {Arg.SRC_0: src, Arg.SRC_1: gate, Arg.DST: dst})
    check("dst", dst.numpy(), x * g)


def concat() -> None:
    print("\nConcat: 64 channels in nhwc and 32 in nchw")
    first, a = random_tensor((8, 64, 28, 28), "nhwc")
    second, b = random_tensor((8, 32, 28, 28), "nchw")
    with dispatch_shown():
        pd = dnnl.Concat.PrimitiveDesc(engine, None, 1, [first.desc, second.desc])
    dst = Memory(pd.dst_desc(), engine)
    inputs = {Arg.MULTIPLE_SRC: first, Arg.MULTIPLE_SRC + 1: second}
    dnnl.Concat(pd).execute(stream, {**inputs, Arg.DST: dst})
    check("dst", dst.numpy(), np.concatenate([a, b], 1), roundings=0)


def softmax() -> None:
    print("\nSoftmax: 16 rows of 50257 logits")
    src, x = random_tensor((16, 50257), "ab")
    with dispatch_shown():
        pd = dnnl.SoftmaxForward.PrimitiveDesc(
            engine, "forward_inference", "accurate", src.desc, src.desc, axis=-1
        )
    dst = Memory(pd.dst_desc(), engine)
    dnnl.SoftmaxForward(pd).execute(stream, {Arg.SRC: src, Arg.DST: dst})
    check("dst", dst.numpy(), np.exp(x) / np.exp(x).sum(-1, keepdims=True))


def layer_normalization() -> None:
    print("\nLayer normalization: 1024 rows of 768, with a scale and a shift")
    src, x = random_tensor((1024, 768), "ab")
    (scale, gamma), (shift, beta) = random_tensor((768,), "a"), random_tensor((768,), "a")
    with dispatch_shown():
        pd = dnnl.LayerNormalizationForward.PrimitiveDesc(
            engine, "forward_inference", src.desc, src.desc, 1e-5, "use_scale|use_shift"
        )
    dst = Memory(pd.dst_desc(), engine)
    args = {Arg.SRC: src, Arg.SCALE: scale, Arg.SHIFT: shift, Arg.DST: dst}
    dnnl.LayerNormalizationForward(pd).execute(stream, args)
    normalized = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    check("dst", dst.numpy(), normalized * gamma + beta)


def network() -> None:
    print("\nA whole network under ops.fuse: a small vision transformer, on 4 images of 3x32x32")
    width, heads, depth = 64, 4, 2

    def matrix(*dims: int) -> NDArray[np.float32]:
        return rng.standard_normal(dims, np.float32) / np.float32(np.sqrt(dims[0]))

    shapes = (width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)
    images = rng.standard_normal((4, 3, 32, 32), np.float32)
    weights = [matrix(3 * 8 * 8, width), matrix(width, 10)]
    weights += [matrix(*shape) for _ in range(depth) for shape in shapes]

    def classify(library: Any, images: Any, embedding: Any, head: Any, *layers: Any) -> Any:
        x = images.reshape(4, 3, 4, 8, 4, 8).transpose(0, 2, 4, 1, 3, 5).reshape(4, 16, -1)
        x = x @ embedding
        for first in range(0, len(layers), 4):
            project, mix, expand, contract = layers[first : first + 4]
            qkv = (library.layer_norm(x) @ project).reshape(4, 16, 3, heads, -1)
            q, k, v = qkv.transpose(2, 0, 3, 1, 4)
            attended = library.softmax(q @ k.swapaxes(2, 3) * (width / heads) ** -0.5) @ v
            x = x + attended.transpose(0, 2, 1, 3).reshape(x.shape) @ mix
            x = x + library.silu(library.layer_norm(x) @ expand) @ contract
        return library.layer_norm(x).mean(1) @ head

    in_numpy = SimpleNamespace(
        layer_norm=lambda x: (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1)[..., None] + 1e-5),
        softmax=lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
        silu=lambda x: x / (1 + np.exp(-x)),
    )
    expected = classify(in_numpy, *(each.astype(np.float64) for each in (images, *weights)))
    xp = importlib.import_module("cupy") if engine.kind == "gpu" else np
    fused, arrays = dnnl.ops.fuse(classify), [xp.asarray(each) for each in (images, *weights)]
    for line in fused.explain(dnnl.ops, *arrays).splitlines():
        if line.startswith("partition"):
            show("runs", line)
    check("the result", np.array(fused(dnnl.ops, *arrays).tolist()), expected, roundings=128)


def random_tensor(dims: tuple[int, ...], tag: str) -> tuple[Memory, NDArray[np.float64]]:
    """Random f32 memory on the engine, and the same values in f64 for NumPy."""
    values = rng.standard_normal(dims, np.float32)
    memory = Memory(MemoryDesc(dims, "f32", tag), engine)
    memory.copy_from(values)
    return memory, values.astype(np.float64)


@contextmanager
def dispatch_shown() -> Iterator[None]:
    """Prints the implementation and the verdict from each dispatch message of a block."""
    log = io.StringIO()
    with dnnl.verbose("dispatch", file=log):
        yield
    for line in log.getvalue().splitlines():
        if ",create:dispatch," in line:
            fields = line.split(",")
            implementation, verdict = fields[7], fields[-2]
            prefix = "" if verdict.startswith("chosen") else "declines: "
            show("dispatch", f"{implementation} {prefix}{verdict}")


def check(
    name: str, result: NDArray[np.float32], expected: NDArray[np.float64], roundings: int = 32
) -> None:
    """Exits unless the error is within so many f32 roundings of the largest expected value."""
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error <= roundings * F32_ROUNDING:
        sys.exit(f"MISMATCH: {name} differs from NumPy's, with a relative error of {error:.1e}")
    show("ok", f"{name} matches NumPy " + (f"(relative error {error:.1e})" if error else "exactly"))


def show(label: str, text: str) -> None:
    print(textwrap.fill(text, 100, initial_indent=f"  {label:10}", subsequent_indent=" " * 14))


if __name__ == "__main__":
    where = "the GPU" if engine.kind == "gpu" else "the reference engine, as there is no usable GPU"
    print(f"dnnl {dnnl.__version__} on {where} ({engine})")
    print("Each 'dispatch' line is the gist of a message that ONEDNN_VERBOSE=dispatch prints.")
    prelu()
    reduction()
    reorder()
    sum_of_many()
    eltwise()
    binary()
    concat()
    softmax()
    layer_normalization()
    network()
    print("\nEvery result matches NumPy.")
