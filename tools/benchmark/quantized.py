"""Times products of quantized factors, beside PyTorch's in bf16 and its own quantized kernels."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from dnnl import ops
from tools.benchmark.clocks import Call, device_time
from tools.benchmark.compiled import error_of
from tools.benchmark.measure import Row, each_measured

_GROUP = 128
_SETS = 4  # of weights, which together overflow L2
_MOST_ERROR = {"u4": 0.15, "s8": 0.03, "f8_e4m3": 0.06}  # against bf16, in the 2-norm


class Product(NamedTuple):
    rows: int
    inputs: int
    outputs: int
    data_type: str
    is_weight_only: bool = True

    def __str__(self) -> str:
        factors = "weights" if self.is_weight_only else "factors"
        return f"To {self.outputs}, {self.data_type} {factors}: bf16 {self.rows}x{self.inputs}"


PRODUCTS = [
    *(Product(rows, 8192, 28672, "u4") for rows in (1, 16, 64)),
    Product(1, 14336, 4096, "u4"),
    Product(8, 4096, 14336, "s8"),
    *(Product(8192, 4096, 4096, data_type, False) for data_type in ("s8", "f8_e4m3")),
]


def _ours(product: Product, x: Tensor, w: Tensor) -> Call:
    quantize = partial(ops.quantize, data_type=product.data_type)
    if product.is_weight_only:
        return partial(ops.matmul, x, quantize(w.T, axis=0, group=_GROUP))
    return partial(ops.matmul, quantize(x, axis=1), quantize(w.T, axis=0))


def _in_bf16(x: Tensor, w: Tensor) -> Call:
    return partial(torch.mm, x, w.T)


def _in_u4(x: Tensor, w: Tensor) -> Call:
    (outputs, inputs), device = w.shape, w.device
    pairs = torch.randint(256, (outputs, inputs // 2), dtype=torch.uint8, device=device)
    packed = torch._convert_weight_to_int4pack(pairs, 8)
    coefficients = torch.rand(inputs // _GROUP, outputs, 2, dtype=x.dtype, device=device)
    return partial(torch._weight_int4pack_mm, x, packed, _GROUP, coefficients)


def _in_fp8(x: Tensor, w: Tensor) -> Call:
    a, b = (each.to(torch.float8_e4m3fn) for each in (x, w))
    scales = torch.rand(len(x), 1, device=x.device), torch.rand(1, len(w), device=x.device)
    return partial(torch._scaled_mm, a, b.T, *scales, out_dtype=x.dtype)


# PyTorch's quantized kernels run on random values. It has none that scales s8.
_PEERS = {"u4": [_in_bf16, _in_u4], "s8": [_in_bf16], "f8_e4m3": [_in_bf16, _in_fp8]}


def _row(product: Product) -> Row:
    random = partial(torch.randn, dtype=torch.bfloat16, device="cuda")
    x = random(product.rows, product.inputs)
    weights = [random(product.outputs, product.inputs) / product.inputs**0.5 for _ in range(_SETS)]
    ours = [_ours(product, x, w) for w in weights]
    peers = [[peer(x, w) for w in weights] for peer in _PEERS[product.data_type]]
    error = error_of(lambda: [ours[0]()], lambda: [peers[0][0]()])
    if error > _MOST_ERROR[product.data_type]:
        raise ArithmeticError(f"dnnl differs from the product in bf16 by {error:.2g}")
    times = {"dnnl": device_time(ours), "PyTorch": min(map(device_time, peers))}
    return {"problem": str(product), **times}


def quantized_times() -> Iterator[Row]:
    return ({"suite": "Quantized", **row} for row in each_measured(_row, PRODUCTS))
