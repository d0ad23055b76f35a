"""Classifies a picture with pretrained ResNet-50, through descriptors, reorders and post-ops alone.

Each batch normalization is folded into the convolution before it, and each residual sum and ReLU
is a post-op. The primitives choose their layouts, and the weights are reordered once. PyTorch only
computes the original's logits, which ours must match within rounding.

It needs `transformers` and `scikit-image`, and downloads the model (100 MB) the first time.
The arguments may name a picture, in place of scikit-image's cat, and a folder that holds the model.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import skimage.data
import torch
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.numpy import load_file
from transformers import ResNetForImageClassification

import dnnl
from dnnl import Arg, Memory, MemoryDesc, PrimitiveAttr, post_ops

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
BLOCKS = 3, 4, 6, 3  # in each stage
EPSILON = 1e-5
INFERENCE = "forward_inference"
# Rounding is what separates the original from itself in f64. Two f32 runs each have that much.
ROUNDINGS = 4


def any_layout(*dims: int) -> MemoryDesc:
    return MemoryDesc(dims, "f32", "any")


class ResNet50:
    """Making one binds every primitive, so a call only launches."""

    def __init__(self, engine: dnnl.Engine, weights: dict[str, np.ndarray]) -> None:
        self.engine, self.stream, self.weights = engine, dnnl.Stream(engine), weights
        self.steps: list[Callable[[], None]] = []
        self.pixels = Memory(MemoryDesc((1, 3, 224, 224), "f32", "nchw"), engine)
        x = self.convolution(self.pixels, "resnet.embedder.embedder", stride=2)
        x = self.pooling(x, "max", kernel=3, stride=2, padding=1)
        for stage, count in enumerate(BLOCKS):
            for block in range(count):
                name = f"resnet.encoder.stages.{stage}.layers.{block}"
                x = self.bottleneck(x, name, stride=2 if stage and not block else 1)
        x = self.pooling(x, "avg_include_padding", kernel=7, stride=1, padding=0)
        self.logits = self.classifier(x, "classifier.1")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        self.pixels.copy_from(pixels)
        for step in self.steps:
            step()
        self.stream.wait()
        return self.logits.numpy()

    def bottleneck(self, x: Memory, name: str, stride: int) -> Memory:
        y = self.convolution(x, f"{name}.layer.0")
        y = self.convolution(y, f"{name}.layer.1", stride)
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.convolution(x, f"{name}.shortcut", stride, relu=False)
        return self.convolution(y, f"{name}.layer.2", residual=x)

    def convolution(
        self,
        x: Memory,
        name: str,
        stride: int = 1,
        relu: bool = True,
        residual: Memory | None = None,
    ) -> Memory:
        scale, shift, mean, variance = (
            self.weights[f"{name}.normalization.{each}"].astype(np.float64)
            for each in ("weight", "bias", "running_mean", "running_var")
        )
        scale /= np.sqrt(variance + EPSILON)
        weights = self.weights[f"{name}.convolution.weight"] * scale[:, None, None, None]
        channels, padding = len(weights), [weights.shape[2] // 2] * 2
        sizes = (-(-size // stride) for size in x.desc.dims[2:])
        chain: list[post_ops.Binary | post_ops.Eltwise] = []
        chain += [post_ops.Binary("add", residual.desc)] if residual else []
        chain += [post_ops.Eltwise("relu")] if relu else []
        pd = dnnl.ConvolutionForward.PrimitiveDesc(
            self.engine,
            INFERENCE,
            "auto",
            any_layout(*x.desc.dims),
            any_layout(*weights.shape),
            any_layout(channels),
            any_layout(1, channels, *sizes),
            strides=[stride] * 2,
            dilates=None,
            padding_l=padding,
            padding_r=padding,
            attr=PrimitiveAttr(post_ops=chain),
        )
        args = self.parameters(pd, weights, shift - mean * scale)
        args |= {Arg.post_op(0) | Arg.SRC_1: residual} if residual else {}
        return self.layer(dnnl.ConvolutionForward(pd), pd, x, args)

    def pooling(self, x: Memory, algorithm: str, kernel: int, stride: int, padding: int) -> Memory:
        sizes = ((size + 2 * padding - kernel) // stride + 1 for size in x.desc.dims[2:])
        descs = x.desc, any_layout(*x.desc.dims[:2], *sizes)
        window = [stride] * 2, [kernel] * 2, None, [padding] * 2, [padding] * 2
        pd = dnnl.PoolingForward.PrimitiveDesc(self.engine, INFERENCE, algorithm, *descs, *window)
        return self.layer(dnnl.PoolingForward(pd), pd, x, {})

    def classifier(self, x: Memory, name: str) -> Memory:
        weights, bias = (
            self.weights[f"{name}.weight"][..., None, None],
            self.weights[f"{name}.bias"],
        )
        descs = any_layout(*weights.shape), any_layout(len(bias)), any_layout(1, len(bias))
        pd = dnnl.InnerProductForward.PrimitiveDesc(self.engine, INFERENCE, x.desc, *descs)
        return self.layer(dnnl.InnerProductForward(pd), pd, x, self.parameters(pd, weights, bias))

    def parameters(
        self, pd: dnnl.PrimitiveDesc, weights: np.ndarray, bias: np.ndarray
    ) -> dict[int, Memory]:
        """On the engine, in the types and layouts that the primitive chose."""
        found: dict[int, Memory] = {}
        for arg, values in (Arg.WEIGHTS, weights), (Arg.BIAS, bias):
            found[arg] = Memory(pd.arg_desc(arg), self.engine)
            found[arg].copy_from(values)
        return found

    def layer(
        self, primitive: dnnl.Primitive, pd: dnnl.PrimitiveDesc, x: Memory, args: dict[int, Memory]
    ) -> Memory:
        """Adds a step, after a reorder if it chose another layout than x has."""
        if x.desc != pd.src_desc():
            reorder = dnnl.Reorder.PrimitiveDesc(self.engine, x.desc, self.engine, pd.src_desc())
            x = self.layer(dnnl.Reorder(reorder), reorder, x, {})
        y = Memory(pd.dst_desc(), self.engine)
        self.steps.append(primitive.bind(self.stream, {**args, Arg.SRC: x, Arg.DST: y}))
        return y


def pixels_of(picture: Image.Image) -> np.ndarray:
    """The middle 224 of 256, normalized as in training."""
    ratio = 256 / min(picture.size)
    width, height = (round(side * ratio) for side in picture.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    scaled = picture.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
    colours = np.asarray(scaled.crop((left, top, left + 224, top + 224)), np.float32) / 255
    return ((colours - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def main(picture: str = "", model: str = "") -> None:
    files = ["config.json", "model.safetensors"]
    folder = Path(model or snapshot_download("microsoft/resnet-50", allow_patterns=files))
    labels = json.loads((folder / files[0]).read_text("utf-8"))["id2label"]
    pixels = pixels_of(Image.open(picture) if picture else Image.fromarray(skimage.data.chelsea()))

    network = ResNet50(dnnl.Engine(), load_file(folder / files[1]))
    start = time.perf_counter()
    [logits] = network(pixels)
    milliseconds = (time.perf_counter() - start) * 1000
    print(f"{len(network.steps)} primitives ran on {network.engine} in {milliseconds:.1f} ms")
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-odds)[:3]:
        print(f"{odds[index] / odds.sum():7.1%}  {labels[str(index)]}")

    original = ResNetForImageClassification.from_pretrained(folder).requires_grad_(False)
    theirs, exact = (
        original.to(dtype)(torch.tensor(pixels, dtype=dtype)).logits[0].numpy()
        for dtype in (torch.float32, torch.float64)
    )
    difference, rounding = abs(logits - theirs).max(), abs(theirs - exact).max()
    print(f"Logits reach {abs(theirs).max():.1f}, and differ by at most {difference:.1e}")
    our_rounding = abs(logits - exact).max()
    print(f"Against f64, the original's error is {rounding:.1e} and dnnl's {our_rounding:.1e}")
    if not difference <= ROUNDINGS * rounding:
        sys.exit("the logits differ by more than rounding")


if __name__ == "__main__":
    main(*sys.argv[1:])
