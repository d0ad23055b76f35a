"""Layers of real networks, functions to fuse, and whole models, each as PyTorch's user has it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Layer(NamedTuple):
    name: str
    function: Callable[..., Any]  # a module gets the type and the layout of its inputs
    # A type and each input's dims, then any of `nhwc`, `train`, and `tokens` for integer inputs.
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}: {self.arguments}"


class Joined(nn.Module):
    """A layer whose result meets a second input, and then an activation."""

    def __init__(self, layer: nn.Module, join: Callable[..., Tensor], *after: nn.Module) -> None:
        super().__init__()
        self.layer, self.join, self.after = layer, join, nn.Sequential(*after)

    def forward(self, x: Tensor, other: Tensor) -> Tensor:
        return self.after(self.join(self.layer(x), other))


def windows() -> Iterator[Layer]:
    stem, bilinear = nn.MaxPool2d(3, 2, 1), partial(nn.Upsample, mode="bilinear")
    yield Layer("Max pool 3, stride 2", stem, "bf16 256x64x112x112 nhwc")
    yield Layer("Max pool 3, stride 2", stem, "f32 128x64x112x112")
    yield Layer("Max pool 3, stride 2", stem, "bf16 256x64x112x112 nhwc train")
    yield Layer("Max pool 5, stride 1", nn.MaxPool2d(5, 1, 2), "f16 512x512x20x20 nhwc")
    yield Layer("Max pool 2", nn.MaxPool3d(2), "bf16 8x64x32x112x112")
    yield Layer("Average pool 3, stride 1", nn.AvgPool2d(3, 1, 1), "f16 512x288x35x35")
    yield Layer("Average pool 2", nn.AvgPool2d(2), "f32 256x128x56x56 train")
    yield Layer("Nearest x2", nn.Upsample(scale_factor=2), "f16 32x512x64x64 nhwc")
    yield Layer("Bilinear x2", bilinear(scale_factor=2), "f32 32x256x64x64")
    yield Layer("Bilinear x4", bilinear(scale_factor=4), "f32 4x150x128x128 train")
    yield Layer("Bilinear to 67x101", bilinear((67, 101)), "bf16 32x256x100x152 nhwc")
    yield Layer("LRN of 5", nn.LocalResponseNorm(5), "f32 256x96x55x55")
    yield Layer("Channel shuffle", nn.ChannelShuffle(2), "f16 1024x116x28x28 nhwc")


def norms() -> Iterator[Layer]:
    yield Layer("Batch norm", nn.BatchNorm2d(256), "bf16 256x256x56x56 nhwc")
    yield Layer("Batch norm", nn.BatchNorm2d(256), "bf16 256x256x56x56 nhwc train")
    yield Layer("Batch norm", nn.BatchNorm2d(256), "f32 64x256x56x56 train")
    yield Layer("Batch norm", nn.BatchNorm2d(2048), "f16 512x2048x7x7 train")
    yield Layer("Batch norm", nn.BatchNorm1d(1024), "bf16 131072x1024 train")
    yield Layer("32 groups", nn.GroupNorm(32, 320), "f16 32x320x128x128")
    yield Layer("32 groups", nn.GroupNorm(32, 320), "f16 32x320x128x128 nhwc")
    yield Layer("32 groups", nn.GroupNorm(32, 640), "bf16 64x640x64x64 nhwc train")
    yield Layer("32 groups", nn.GroupNorm(32, 128), "bf16 2x128x1024x1024")


def matmuls() -> Iterator[Layer]:
    def plain(data_type: str, rows: int, inputs: int, outputs: int) -> Layer:
        layer = nn.Linear(inputs, outputs, bias=False)
        return Layer(f"To {outputs}", layer, f"{data_type} {rows}x{inputs}")

    yield plain("bf16", 8192, 8192, 8192)
    yield plain("f16", 1024, 1024, 1024)
    expand = nn.Sequential(nn.Linear(768, 3072), nn.GELU())
    yield Layer("To 3072, bias, GELU", expand, "bf16 32768x768")
    residual = Joined(nn.Linear(768, 768), torch.add)
    yield Layer("To 768, bias, residual", residual, "bf16 32768x768 32768x768")
    gated = Joined(nn.Sequential(nn.Linear(4096, 14336, bias=False), nn.SiLU()), torch.mul)
    yield Layer("To 14336, SiLU, gate", gated, "bf16 8192x4096 8192x14336")
    yield plain("bf16", 8192, 768, 50257)
    yield plain("f16", 4097, 4095, 4099)
    yield Layer("Batches of scores", lambda q, k: q @ k.mT, "bf16 512x512x64 512x512x64")
    yield plain("f32", 4096, 4096, 4096)
    yield plain("bf16", 256, 262144, 256)
    yield plain("bf16", 1, 4096, 14336)
    residual = Joined(nn.Linear(14336, 4096, bias=False), torch.add)
    yield Layer("To 4096, residual", residual, "bf16 16x14336 16x4096")


def _conv(
    arguments: str, outputs: int, kernel: int, *after: nn.Module, stride: int = 1, groups: int = 1
) -> Layer:
    """It has a bias if something comes after it."""
    _, inputs, *image = map(int, arguments.split()[1].split("x"))
    kind = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(image) - 1]
    conv = kind(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=bool(after))
    words = [f"To {outputs}", f"kernel {kernel}", *[f"stride {stride}"] * (stride > 1)]
    words += [*[f"{groups} groups"] * (groups > 1), *(type(each).__name__ for each in after)]
    return Layer(", ".join(words), nn.Sequential(conv, *after), arguments)


def convolutions() -> Iterator[Layer]:
    yield _conv("bf16 256x3x224x224 nhwc", 64, 7, nn.ReLU(), stride=2)
    yield _conv("bf16 256x64x56x56 nhwc", 64, 3, nn.ReLU())
    last = Joined(nn.Conv2d(64, 256, 1), torch.add, nn.ReLU())
    yield Layer("To 256, kernel 1, residual, ReLU", last, "bf16 256x64x56x56 256x256x56x56 nhwc")
    yield _conv("bf16 256x256x14x14 nhwc", 256, 3, nn.ReLU())
    yield _conv("bf16 256x128x28x28 nhwc train", 128, 3)
    yield _conv("f16 16x320x64x64 nhwc", 320, 3)
    yield _conv("f16 64x128x56x56", 128, 3)
    yield _conv("bf16 256x128x56x56 nhwc", 128, 3, nn.ReLU(), groups=32)
    yield _conv("f16 16x32x32x64x64 nhwc", 32, 3)
    upsample = nn.ConvTranspose2d(256, 128, 4, 2, 1, bias=False)
    yield Layer("Transposed to 128, kernel 4, stride 2", upsample, "f16 32x256x64x64 nhwc")
    yield _conv("f16 64x512x3000", 512, 3, nn.GELU(), stride=2)


def depthwise() -> Iterator[Layer]:
    yield _conv("bf16 256x144x56x56 nhwc", 144, 3, nn.SiLU(), groups=144)
    yield _conv("f16 256x96x112x112 nhwc", 96, 3, nn.ReLU(), stride=2, groups=96)
    yield _conv("bf16 256x96x56x56 nhwc", 96, 7, groups=96)
    yield _conv("f32 128x240x28x28", 240, 5, groups=240)
    yield _conv("bf16 256x144x56x56 nhwc train", 144, 3, groups=144)


def attention() -> Iterator[Layer]:
    full = partial(functional.scaled_dot_product_attention, enable_gqa=True)
    causal = partial(full, is_causal=True)
    yield Layer("Causal", causal, "bf16 8x32x2048x128 8x8x2048x128 8x8x2048x128")
    yield Layer("Full", full, "bf16 256x12x197x64 256x12x197x64 256x12x197x64")
    yield Layer("Causal", causal, "bf16 8x16x2048x64 8x16x2048x64 8x16x2048x64 train")
    yield Layer("Decoding", full, "bf16 32x32x1x128 32x8x4096x128 32x8x4096x128")
    yield Layer("Decoding", full, "bf16 1x32x1x128 1x8x65536x128 1x8x65536x128")


def _residual_and_norm(x: Tensor, residual: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    wide = (total := x + residual).float()
    return total, gain * (wide * (wide.square().mean(-1, True) + 1e-6).rsqrt()).type_as(x)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin


def _masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return torch.softmax(scores / 8 + mask, -1)


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -torch.sum(targets * torch.log_softmax(logits.float(), -1), -1)


def _in_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, True).float() / torch.finfo(torch.float8_e4m3fn).max
    return (x / scale).to(torch.float8_e4m3fn), scale


def _norm_of_channels(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    x = x - x.mean(1, True)
    return x * (x.square().mean(1, True) + 1e-6).rsqrt() * gain + shift


def _adam(weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> tuple[Tensor, ...]:
    mean, square = mean.lerp(gradient, 0.1), square.abs().lerp(gradient.square(), 0.001)
    return weights - 0.001 * mean / (square.sqrt() + 1e-8), mean, square


def fusions() -> Iterator[Layer]:
    for pass_ in ("", " train"):
        arguments = f"bf16 16384x4096 16384x4096 4096{pass_}"
        yield Layer("Residual and RMS norm", _residual_and_norm, arguments)
    yield Layer("SwiGLU", Joined(nn.SiLU(), torch.mul), "bf16 8192x14336 8192x14336 train")
    yield Layer("Rotary embedding", _rotated, "bf16 16x32x2048x128 2048x128 2048x128")
    yield Layer("Masked softmax", _masked_softmax, "bf16 16x16x1024x1024 16x1x1x1024")
    yield Layer("Cross entropy", _cross_entropy, "bf16 4096x50257 4096x50257")
    yield Layer("Rows to fp8", _in_fp8, "bf16 32768x8192")
    normalize = nn.Sequential(nn.GroupNorm(32, 320), nn.SiLU())
    yield Layer("Group norm and SiLU", normalize, "bf16 32x320x128x128 nhwc")
    yield Layer("Norm of channels", _norm_of_channels, "f32 256x96x56x56 96x1x1 96x1x1")
    yield Layer("Adam", _adam, "f32" + " 33554432" * 4)


def models() -> Iterator[Layer]:
    """With random weights."""
    import timm
    import transformers

    for name, model, batch in [
        ("ResNet-50", "resnet50", "1x3x224x224 nhwc"),
        ("ResNet-50", "resnet50", "128x3x224x224 nhwc"),
        ("ResNet-50", "resnet50", "128x3x224x224 nhwc train"),
        ("ConvNeXt-T", "convnext_tiny", "128x3x224x224 nhwc"),
        ("ViT-B", "vit_base_patch16_224", "64x3x224x224 nhwc"),
    ]:
        yield Layer(name, timm.create_model(model), f"bf16 {batch}")
    bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)
    yield Layer("BERT", bert, "bf16 1x512 tokens")
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_key_value_heads": 8}
    llama = transformers.LlamaConfig(num_hidden_layers=8, use_cache=False, **sizes)
    yield Layer("Llama of 8 layers", transformers.LlamaModel(llama), "bf16 8x512 tokens train")


SUITES = {
    "Windows": windows,
    "Norms": norms,
    "Matmul": matmuls,
    "Convolution": convolutions,
    "Depthwise": depthwise,
    "Attention": attention,
    "Fusion": fusions,
}
