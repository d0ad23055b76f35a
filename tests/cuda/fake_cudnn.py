"""As much of the `cudnn` package as dnnl calls, on host memory, computed by PyTorch in f64."""

import ctypes
import enum
from functools import partialmethod
from types import SimpleNamespace

import torch
import torch.nn.functional as F

data_type = SimpleNamespace(FLOAT=torch.float32, HALF=torch.float16, BFLOAT16=torch.bfloat16)
heur_mode = enum.Enum("heur_mode", "A FALLBACK")
numerical_note = enum.Enum(
    "numerical_note",
    "TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION FFT NONDETERMINISTIC WINOGRAD",
)
graphs = []


def create_handle():
    return SimpleNamespace(stream=None)


def destroy_handle(handle):
    del handle.stream


def set_stream(handle, stream):
    handle.stream = stream


def _does_nothing(*_):
    pass


class _Tensor:
    def _set(self, name, value):
        setattr(self, name, value)
        return self

    set_output, set_dim = partialmethod(_set, "is_output"), partialmethod(_set, "dims")
    set_stride, set_uid = partialmethod(_set, "strides"), partialmethod(_set, "uid")
    set_data_type = partialmethod(_set, "dtype")

    def at(self, buffers):
        address = buffers[self.uid]
        assert address % 16 == 0
        assert len(self.dims) >= 4
        span = 1 + sum((n - 1) * stride for n, stride in zip(self.dims, self.strides, strict=True))
        memory = (ctypes.c_char * (span * self.dtype.itemsize)).from_address(address)
        return torch.frombuffer(memory, dtype=self.dtype).as_strided(self.dims, self.strides)


def _convolved(image, weight, pre_padding, post_padding, stride, dilation):
    pairs = reversed([*zip(pre_padding, post_padding, strict=True)])
    padded = F.pad(image, [n for pair in pairs for n in pair])
    convolve = F.conv2d if image.ndim == 4 else F.conv3d
    return convolve(padded, weight, None, stride, 0, dilation, image.shape[1] // weight.shape[1])


def _scores(q, k, attn_scale, use_causal_mask):
    scores = q @ _for_each_head(k, q).mT * attn_scale
    return scores + torch.full_like(scores, -torch.inf).triu(1) if use_causal_mask else scores


def _for_each_head(x, q):
    return x.repeat_interleave(q.shape[1] // x.shape[1], 1)


def _gradients(function, inputs, loss):
    return torch.autograd.functional.vjp(function, inputs, loss)[1]


class pygraph:
    validate = build_operation_graph = create_execution_plans = _does_nothing
    check_support = build_plans = deselect_workspace_greater_than = _does_nothing

    def __init__(self, intermediate_data_type, compute_data_type, handle):
        graphs.append(self)

    def deselect_numeric_notes(self, notes):
        self.notes = {each.name for each in notes}

    def tensor(self, dim, stride, data_type, uid):
        return _Tensor().set_dim(dim).set_stride(stride).set_data_type(data_type).set_uid(uid)

    def _node(self, count, compute, *inputs):
        self._compute, self._inputs = compute, inputs
        self._outputs = [_Tensor() for _ in range(count)]
        return self._outputs[0] if count == 1 else self._outputs

    def _zeros(self):
        return torch.zeros(self._outputs[0].dims, dtype=torch.float64)

    def conv_fprop(self, image, weight, **geometry):
        return self._node(1, lambda x, w: [_convolved(x, w, **geometry)], image, weight)

    def conv_dgrad(self, loss, filter, **geometry):
        def compute(dy, w):
            return [_gradients(lambda x: _convolved(x, w, **geometry), self._zeros(), dy)]

        return self._node(1, compute, loss, filter)

    def conv_wgrad(self, image, loss, **geometry):
        def compute(x, dy):
            return [_gradients(lambda w: _convolved(x, w, **geometry), self._zeros(), dy)]

        return self._node(1, compute, image, loss)

    def sdpa(self, q, k, v, generate_stats, **options):
        def compute(q, k, v):
            scores = _scores(q, k, **options)
            results = scores.softmax(-1) @ _for_each_head(v, q), scores.logsumexp(-1, keepdim=True)
            return results[: 1 + generate_stats]

        return self._node(1 + generate_stats, compute, q, k, v)

    def sdpa_backward(self, q, k, v, o, dO, stats, use_deterministic_algorithm, **options):
        def compute(q, k, v, o, do, stats):
            p = (_scores(q, k, **options) - stats).exp()
            ds = p * (do @ _for_each_head(v, q).mT - (do * o).sum(-1, keepdim=True))
            ds *= options["attn_scale"]
            dk, dv = (it.unflatten(1, (k.shape[1], -1)).sum(2) for it in (ds.mT @ q, p.mT @ do))
            return ds @ _for_each_head(k, q), dk, dv

        return self._node(3, compute, q, k, v, o, dO, stats)

    def execute(self, buffers, workspace, handle):
        assert handle.stream is not None
        results = self._compute(*(each.at(buffers).double() for each in self._inputs))
        for output, result in zip(self._outputs, results, strict=True):
            assert list(result.shape) == output.dims
            output.at(buffers).copy_(result)
