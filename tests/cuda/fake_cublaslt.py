"""What we use of `nvmath.bindings.cublasLt`, in NumPy, for the host device.

It follows cublasLt.h, and is strict wherever the library might be silent.
"""

import ctypes as ct
import enum
import itertools
from types import SimpleNamespace

import ml_dtypes
import numpy as np


class MatmulDescAttribute(enum.IntEnum):
    TRANSA, TRANSB, EPILOGUE, BIAS_POINTER = 3, 4, 7, 8


class MatrixLayoutAttribute(enum.IntEnum):
    BATCH_COUNT, STRIDED_BATCH_OFFSET = 5, 6


class MatmulPreferenceAttribute(enum.IntEnum):
    MAX_WORKSPACE_BYTES, REDUCTION_SCHEME_MASK = 1, 3
    MIN_ALIGNMENT_A_BYTES, MIN_ALIGNMENT_B_BYTES = 5, 6
    MIN_ALIGNMENT_C_BYTES, MIN_ALIGNMENT_D_BYTES = 7, 8


class Epilogue(enum.IntEnum):
    DEFAULT, BIAS = 1, 4


class ReductionScheme(enum.IntEnum):
    COMPUTE_TYPE, MASK = 2, 7


# Each attribute has its C type and its default.
ATTRIBUTES = {
    "TRANSA": np.int32(0),
    "TRANSB": np.int32(0),
    "EPILOGUE": np.uint32(Epilogue.DEFAULT),
    "BIAS_POINTER": np.intp(0),
    "BATCH_COUNT": np.int32(1),
    "STRIDED_BATCH_OFFSET": np.int64(0),
    "MAX_WORKSPACE_BYTES": np.uint64(0),
    "REDUCTION_SCHEME_MASK": np.uint32(ReductionScheme.MASK),
    **{f"MIN_ALIGNMENT_{each}_BYTES": np.uint32(256) for each in "ABCD"},
}
_F32, _F64, _F16, _BF16 = 0, 1, 2, 14
_DTYPES = {_F32: np.float32, _F64: np.float64, _F16: np.float16, _BF16: ml_dtypes.bfloat16}
_32F, _64F, _FAST_TF32 = 68, 70, 77
# The types of the computation, of alpha and beta, of A and B, and of C and D.
_SUPPORTED = {
    (_64F, _F64, _F64, _F64),
    (_FAST_TF32, _F32, _F32, _F32),
    *((_32F, _F32, own, result) for own in (_F32, _F16, _BF16) for result in (own, _F32)),
}

alive = {}  # descriptors and handles, by their numbers
_numbers = itertools.count(1)
_algos = {}


class MatmulHeuristicResult:
    def __init__(self, size=1):
        self._data = np.zeros((size, 12), np.uint64)
        self.ptr = self._data.ctypes.data


def _new(kind, **fields):
    defaults = {each.name: int(ATTRIBUTES[each.name]) for each in kind}
    alive[number := next(_numbers)] = SimpleNamespace(kind=kind, **defaults, **fields)
    return number


def _get(number, kind):
    assert alive[number].kind is kind
    return alive[number]


def _set(kind, number, attr, buf, size):
    assert type(attr) is kind
    dtype = ATTRIBUTES[attr.name].dtype
    assert size == dtype.itemsize
    setattr(_get(number, kind), attr.name, int(_at(buf, dtype)[0]))


def _at(address, dtype, count=1):
    assert type(address) is int
    return np.frombuffer(
        (ct.c_char * (count * np.dtype(dtype).itemsize)).from_address(address), dtype
    )


def create():
    return _new(())


def matmul_desc_create(compute_type, scale_type):
    return _new(MatmulDescAttribute, types=(compute_type, scale_type))


def matrix_layout_create(type, rows, cols, ld):
    assert ld >= rows > 0 < cols
    return _new(MatrixLayoutAttribute, type=type, shape=(rows, cols), ld=ld)


def matmul_preference_create():
    return _new(MatmulPreferenceAttribute)


def matmul_desc_set_attribute(matmul_desc, attr, buf, size_in_bytes):
    _set(MatmulDescAttribute, matmul_desc, attr, buf, size_in_bytes)


def matrix_layout_set_attribute(mat_layout, attr, buf, size_in_bytes):
    _set(MatrixLayoutAttribute, mat_layout, attr, buf, size_in_bytes)


def matmul_preference_set_attribute(pref, attr, buf, size_in_bytes):
    _set(MatmulPreferenceAttribute, pref, attr, buf, size_in_bytes)


def matmul_desc_destroy(matmul_desc):
    assert alive.pop(matmul_desc).kind is MatmulDescAttribute


def matrix_layout_destroy(mat_layout):
    assert alive.pop(mat_layout).kind is MatrixLayoutAttribute


def matmul_preference_destroy(pref):
    assert alive.pop(pref).kind is MatmulPreferenceAttribute


def _problem(handle, operation, layouts):
    """All that an algorithm is chosen for."""
    _get(handle, ())
    operation = _get(operation, MatmulDescAttribute)
    a, b, c, d = (_get(each, MatrixLayoutAttribute) for each in layouts)
    assert (a.type, c.type, c.shape) == (b.type, d.type, d.shape)
    assert (*operation.types, a.type, d.type) in _SUPPORTED
    assert a.BATCH_COUNT == b.BATCH_COUNT == c.BATCH_COUNT == d.BATCH_COUNT
    return {**vars(operation), "BIAS_POINTER": operation.BIAS_POINTER % 16}, a, b, c, d


def matmul_algo_get_heuristic(
    light_handle,
    operation_desc,
    adesc,
    bdesc,
    cdesc,
    ddesc,
    preference,
    requested_algo_count,
    heuristic_results_array,
    return_algo_count,
):
    problem = _problem(light_handle, operation_desc, (adesc, bdesc, cdesc, ddesc))
    _algos[number := next(_numbers)] = problem, _get(preference, MatmulPreferenceAttribute)
    _at(heuristic_results_array, np.uint64, 12 * requested_algo_count)[::12] = number
    _at(return_algo_count, np.int32)[0] = requested_algo_count


def _matrices(address, layout, alignment):
    assert address % alignment == 0
    shape, strides = (
        (layout.BATCH_COUNT, *layout.shape),
        (layout.STRIDED_BATCH_OFFSET, 1, layout.ld),
    )
    first = _at(address, _DTYPES[layout.type])
    bits = first.view(f"u{first.itemsize}")
    steps = [each * first.itemsize for each in strides]
    return np.lib.stride_tricks.as_strided(bits, shape, steps).view(first.dtype)


def matmul(
    light_handle,
    compute_desc,
    alpha,
    a,
    adesc,
    b,
    bdesc,
    beta,
    c,
    cdesc,
    d,
    ddesc,
    algo,
    workspace,
    workspace_size_in_bytes,
    stream,
):
    problem, preference = _algos[int(_at(algo, np.uint64)[0])]
    assert problem == _problem(light_handle, compute_desc, (adesc, bdesc, cdesc, ddesc))
    assert workspace % 256 == 0 < preference.MAX_WORKSPACE_BYTES <= workspace_size_in_bytes
    assert type(stream) is int
    ct.memset(workspace, 0xFF, workspace_size_in_bytes)
    operation = alive[compute_desc]
    alignments = (getattr(preference, f"MIN_ALIGNMENT_{each}_BYTES") for each in "ABCD")
    a, b, c, d = map(_matrices, (a, b, c, d), problem[1:], alignments)
    compute_type, number = operation.types[0], _DTYPES[operation.types[1]]
    if compute_type == _FAST_TF32:
        a, b = ((each.view(np.uint32) & np.uint32(0xFFFFE000)).view(number) for each in (a, b))
    a, b = (
        (each.swapaxes(1, 2) if transposes else each).astype(number)
        for each, transposes in ((a, operation.TRANSA), (b, operation.TRANSB))
    )
    half = a.shape[2] // 2
    parts = a[..., :half] @ b[:, :half], a[..., half:] @ b[:, half:]
    if preference.REDUCTION_SCHEME_MASK & ~ReductionScheme.COMPUTE_TYPE:
        parts = [each.astype(d.dtype).astype(number) for each in parts]
    result = _at(alpha, number) * (parts[0] + parts[1])
    assert result.shape == d.shape
    if scale := _at(beta, number)[0]:
        result += scale * c.astype(number)
    if operation.EPILOGUE == Epilogue.BIAS:
        result += _at(operation.BIAS_POINTER, d.dtype, d.shape[1]).astype(number)[:, None]
    d[...] = result
