"""The functions, with PyTorch's rules for shapes and result types."""

import numbers
import warnings
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from dnnl import InvalidArgumentsError
from dnnl.torch import autocast
from dnnl.torch.checks import (
    listed,
    require_device,
    require_dim,
    require_eps,
    require_floats,
    require_parameter,
    require_tensor,
    trailing_shape,
)
from dnnl.torch.operators.add_n import add_n as add_n_operator
from dnnl.torch.operators.gelu import ALGORITHMS
from dnnl.torch.operators.gelu import gelu as gelu_operator
from dnnl.torch.operators.normalization import arithmetic_type, normalize
from dnnl.torch.operators.prelu import prelu as prelu_operator
from dnnl.torch.operators.softmax import softmax as softmax_operator


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`torch.nn.functional.prelu`: `weight` is one slope, or one for each channel (dim 1)."""
    require_tensor("input", input)
    require_tensor("weight", weight)
    input, weight = autocast.lowered(input), autocast.lowered(weight)
    channels = input.shape[1] if input.dim() > 1 else 1
    if weight.dim() > 1 or (weight.numel() != 1 and weight.numel() != channels):
        raise InvalidArgumentsError(
            f"weight: expected one slope, or a 1-D tensor of {channels} as input has shape"
            f" {tuple(input.shape)}, got shape {tuple(weight.shape)}"
        )
    if weight.dtype != input.dtype:
        raise InvalidArgumentsError(f"weight: expected input's {input.dtype}, got {weight.dtype}")
    require_device("weight", weight, input)
    return prelu_operator(input, weight)


def add_n(tensors: Iterable[Tensor], scales: Iterable[float] | None = None) -> Tensor:
    """The sum of `scales[i] * tensors[i]`, rounded once. The tensors have one shape.

    The scales are constants. The result has the type that PyTorch gives that expression.
    """
    terms = listed("tensors", tensors)
    if not terms:
        raise InvalidArgumentsError("tensors: expected at least one tensor, got none")
    factors = [True] * len(terms) if scales is None else listed("scales", scales)
    if len(factors) != len(terms):
        expected = f"one for each of {len(terms)} tensors"
        raise InvalidArgumentsError(f"scales: expected {expected}, got {len(factors)}")
    dtypes = []
    for index, (term, factor) in enumerate(zip(terms, factors, strict=True)):
        name = f"tensors[{index}]"
        require_tensor(name, term)
        require_device(name, term, terms[0])
        if term.shape != terms[0].shape:
            expected = f"shape {tuple(terms[0].shape)}"
            raise InvalidArgumentsError(f"{name}: expected {expected}, got {tuple(term.shape)}")
        dtypes.append(_scaled_type(term, factor))
    dtype = dtypes[0]
    for other in dtypes:
        dtype = torch.promote_types(dtype, other)
    dtype = {torch.bool: torch.uint8, torch.int16: torch.int32}.get(dtype, dtype)
    return add_n_operator(terms, [float(factor) for factor in factors], dtype)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`torch.nn.functional.gelu`: exact, or with `approximate="tanh"` as in GPT-2."""
    require_floats("input", input)
    if not isinstance(approximate, str) or approximate not in ALGORITHMS:
        raise InvalidArgumentsError(f"approximate: expected 'none' or 'tanh', got {approximate!r}")
    return gelu_operator(input, approximate)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """`torch.nn.functional.softmax`. With `dtype`, the input is first cast to that type."""
    return _softmax("softmax.int", "accurate", input, dim, _stacklevel, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """`torch.nn.functional.log_softmax`. With `dtype`, the input is first cast to that type."""
    return _softmax("log_softmax.int", "log", input, dim, _stacklevel, dtype)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`torch.nn.functional.layer_norm`, over the last dims, which are `normalized_shape`."""
    require_floats("input", input)
    return _normalized("layer_norm", input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`torch.nn.functional.rms_norm`. By default `eps` is that of f32, or for f64 that of f64."""
    require_floats("input", input)
    eps = torch.finfo(arithmetic_type(input)).eps if eps is None else eps
    return _normalized("rms_norm", input, normalized_shape, weight, None, eps)


def _softmax(
    operator: str,
    algorithm: str,
    input: Tensor,
    dim: int | None,
    stacklevel: int,
    dtype: torch.dtype | None,
) -> Tensor:
    if dtype is None:
        require_floats("input", input)
        dtype = autocast.result_type(operator, input)
    else:
        require_tensor("input", input)
        if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
            raise InvalidArgumentsError(f"dtype: expected a floating-point type, got {dtype!r}")
        if not input.is_floating_point() or input.dtype.itemsize >= dtype.itemsize:
            input = input.to(dtype)  # a wider type changes no value, and so needs no copy
    if dim is None:
        dim = 0 if input.dim() in (0, 1, 3) else 1
        if not torch.compiler.is_compiling():
            message = f"Implicit dimension choice is deprecated in PyTorch: pass dim={dim}"
            warnings.warn(message, stacklevel=stacklevel)
    require_dim(dim, input)
    return softmax_operator(input, algorithm, dim, dtype)


def _normalized(
    operator: str,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    shape = trailing_shape(normalized_shape, input)
    require_eps(eps)
    for name, parameter in (("weight", weight), ("bias", bias)):
        if parameter is not None:
            require_parameter(name, parameter, shape, input)
    if weight is not None and bias is not None and weight.dtype != bias.dtype:
        common = torch.promote_types(weight.dtype, bias.dtype)
        weight, bias = weight.to(common), bias.to(common)
    rows, weight, bias = (_joined(each, len(shape)) for each in (input, weight, bias))
    dtype = autocast.result_type(operator, input)
    result, _, _ = normalize(rows, weight, bias, eps, operator == "rms_norm", dtype)
    return result if len(shape) == 1 else result.view(input.shape)


def _joined(tensor: Tensor | None, dims: int) -> Tensor | None:
    """`tensor`, with its last dims made one."""
    return tensor if tensor is None or dims == 1 else tensor.flatten(-dims)


def _scaled_type(term: Tensor, factor: object) -> torch.dtype:
    """The type of `factor * term`."""
    if not isinstance(factor, (numbers.Real, torch.SymInt, torch.SymFloat)):
        raise InvalidArgumentsError(f"scales: expected numbers, got a {type(factor).__name__}")
    if term.is_floating_point() or isinstance(factor, bool):
        return term.dtype
    if isinstance(factor, (numbers.Integral, torch.SymInt)):
        return torch.int64 if term.dtype == torch.bool else term.dtype
    return torch.get_default_dtype()
