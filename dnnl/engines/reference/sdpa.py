"""Scaled dot-product attention, forward and backward."""

from collections.abc import Callable, Iterator

import numpy as np

from dnnl.core.data_type import Array, DataType
from dnnl.core.enums import Arg
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, reduced_axes, whole
from dnnl.primitives.sdpa import SdpaBackwardOp, SdpaForwardOp, SdpaOp

Results = Iterator[tuple[int, Chunk, Array]]  # chunks of outputs


class Heads:
    """Some heads of the keys and values, whole, and the query heads that use them.

    Arrays are (B, Hkv, H / Hkv, rows, columns). `rows` is a chunk of (B, H, Sq).
    """

    def __init__(self, problem: SdpaOp, tensors: Tensors, heads: Chunk) -> None:
        self.problem, self._tensors, self._heads = problem, tensors, heads
        self._group = problem.query.dims[1] // problem.key.dims[1]
        self.key, self.value = (
            tensors[arg].read_float(self.chunk_of(arg))[:, :, None]
            for arg in (Arg.KEYS, Arg.VALUES)
        )

    @classmethod
    def of(cls, problem: SdpaOp, tensors: Tensors) -> Iterator["Heads"]:
        (_, heads, queries, size), (batch, kv_heads, keys, _), value = problem.head_dims
        rows = max(heads // max(kv_heads, 1) * queries, keys, 1)
        for part in chunks(whole((batch, kv_heads)), rows * max(keys, size, value[3], 1)):
            yield cls(problem, tensors, part)

    def chunk_of(self, arg: int) -> Chunk:
        """Of the keys or the values."""
        return *self._heads, *whole(self._tensors[arg].dims[2:])

    def row_chunks(self) -> Iterator[Chunk]:
        batch, kv_heads = self._heads
        heads = range(kv_heads.start * self._group, kv_heads.stop * self._group)
        copies = len(batch) * len(heads) * max(*self.key.shape[3:], self.value.shape[4], 1)
        for (queries,) in chunks((range(self.problem.query.dims[2]),), copies) if heads else ():
            yield batch, heads, queries

    def read(self, arg: int, rows: Chunk) -> Array:
        tensor = self._tensors[arg]
        columns = range(self.key.shape[3] if arg == Arg.ATTN_MASK else tensor.dims[3])
        x = np.broadcast_to(tensor.read_float((*rows, columns)), [*map(len, rows), len(columns)])
        return x.reshape(*map(len, self._heads), self._group, *x.shape[2:])

    def scores(self, rows: Chunk) -> Array:
        """-inf for a key that is hidden."""
        problem = self.problem
        x: Array = problem.scale * (self.read(Arg.QUERIES, rows) @ transposed(self.key))
        if problem.mask:
            mask = self.read(Arg.ATTN_MASK, rows)
            x = np.where(mask, x, -np.inf) if problem.mask.data_type is DataType.u8 else x + mask
        if problem.diagonal is not None:
            last = np.array(rows[2])[:, None] + problem.diagonal
            x = np.where(np.arange(x.shape[-1]) <= last, x, -np.inf)
        return x


def transposed(x: Array) -> Array:
    return x.swapaxes(-1, -2)


def of_rows(rows: Chunk, x: Array) -> tuple[Chunk, Array]:
    """An array of `Heads`, as a chunk of a tensor."""
    return (*rows, range(x.shape[-1])), x.reshape(*map(len, rows), x.shape[-1])


def weights(scores: Array, offset: Array) -> Array:
    """Zeros for a row that sees nothing, whose offset is -inf."""
    return np.asarray(np.exp(scores - np.where(offset == -np.inf, 0, offset)))


def softmax(scores: Array) -> tuple[Array, Array]:
    """And each row's log-sum-exp."""
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    total = (terms := weights(scores, top)).sum(-1, keepdims=True)
    return terms / np.where(total, total, 1), top + np.log(total)


def forward(problem: SdpaOp, tensors: Tensors) -> Results:
    for heads in Heads.of(problem, tensors):
        for rows in heads.row_chunks():
            p, log_sum_exp = softmax(heads.scores(rows))
            yield Arg.DST, *of_rows(rows, np.where(log_sum_exp == -np.inf, 0, p @ heads.value))
            yield Arg.WORKSPACE, *of_rows(rows, log_sum_exp)


def score_gradients(heads: Heads, rows: Chunk) -> tuple[Array, Array]:
    """The probabilities, and the gradient of the scores."""
    p = weights(heads.scores(rows), heads.read(Arg.WORKSPACE, rows))
    dy = heads.read(Arg.DIFF_DST, rows)
    mean = (dy * heads.read(Arg.DST, rows)).sum(-1, keepdims=True)
    return p, p * (dy @ transposed(heads.value) - mean)


def backward(
    problem: SdpaBackwardOp,
    tensors: Tensors,
    terms: Callable[[Heads, Chunk], tuple[Array, Array]] = score_gradients,
    factor: Callable[[Array], Array] = np.asarray,
) -> Results:
    """The gradients are linear in `terms`. So with errors and `abs`, this gives their errors."""
    diff_mask = np.zeros(problem.diff_mask.dims if problem.diff_mask else 0)
    for heads in Heads.of(problem, tensors):
        diff_key, diff_value = np.zeros_like(heads.key), np.zeros_like(heads.value)
        key = factor(problem.scale * heads.key)
        for rows in heads.row_chunks():
            p, ds = terms(heads, rows)
            query = factor(problem.scale * heads.read(Arg.QUERIES, rows))
            dy = factor(heads.read(Arg.DIFF_DST, rows))
            yield Arg.DIFF_QUERIES, *of_rows(rows, ds @ key)
            diff_key += (transposed(ds) @ query).sum(2, keepdims=True)
            diff_value += (transposed(p) @ dy).sum(2, keepdims=True)
            if problem.diff_mask:
                _add_broadcast(diff_mask, *of_rows(rows, ds))
        yield Arg.DIFF_KEYS, heads.chunk_of(Arg.KEYS), diff_key[:, :, 0]
        yield Arg.DIFF_VALUES, heads.chunk_of(Arg.VALUES), diff_value[:, :, 0]
    yield Arg.DIFF_ATTN_MASK, whole(diff_mask.shape), diff_mask


def _add_broadcast(total: Array, chunk: Chunk, x: Array) -> None:
    pairs = zip(chunk, total.shape, strict=True)
    part = total[tuple(slice(None) if n == 1 else slice(it.start, it.stop) for it, n in pairs)]
    part += x.sum(reduced_axes(x.shape, part.shape), keepdims=True)


def _write(problem: SdpaOp, tensors: Tensors, results: Results) -> None:
    for arg, chunk, x in results:
        if arg in problem.outputs and x.size:
            tensors[arg].write(chunk, x)


@routines.of(SdpaForwardOp)
def sdpa_forward(problem: SdpaForwardOp, tensors: Tensors) -> None:
    _write(problem, tensors, forward(problem, tensors))


@routines.of(SdpaBackwardOp)
def sdpa_backward(problem: SdpaBackwardOp, tensors: Tensors) -> None:
    _write(problem, tensors, backward(problem, tensors))
