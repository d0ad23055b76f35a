"""Matmul: a Dot of the factors, and whatever does not vary along K in its epilogue."""

from collections.abc import Callable
from functools import partial
from math import prod

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.lowerings.attributes import results, roundings_of
from dnnl.engines.cuda.lowerings.lowering import (
    REDUCE,
    Arguments,
    implementations,
    lazy_schedules,
    lazy_vendor,
    pinned,
    scheduled,
    starting_early,
)
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceTuning
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.dot import dot
from dnnl.ir.operands import AffineIndex, IndexMap
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Value
from dnnl.primitives.matmul import MatmulOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Plan

_K_DIMS = {Arg.SRC: -1, Arg.WEIGHTS: -2}


def _varies_along_k(args: Arguments, kind: int, arg: Arg) -> bool:
    return kind | arg in args and args.problem.tensors[kind | arg].dims[_K_DIMS[arg]] != 1


def _sum_type(problem: MatmulOp, args: Arguments) -> DataType:
    types = {problem.src.data_type, problem.weights.data_type}
    if types <= INTEGERS and not any(_varies_along_k(args, Arg.ATTR_SCALES, it) for it in _K_DIMS):
        return DataType.s32
    return DataType.f64 if DataType.f64 in types else DataType.f32


def _factor(args: Arguments, arg: Arg, sum_type: DataType) -> Value:
    x = args.load(arg)
    if (zero_points := Arg.ATTR_ZERO_POINTS | arg) in args:
        x = x.to(sum_type) - args.load(zero_points, sum_type)
    if _varies_along_k(args, Arg.ATTR_SCALES, arg):
        x = x.to(sum_type) * args.load(Arg.ATTR_SCALES | arg, sum_type)
    return x


def _integer_product(problem: MatmulOp, args: Arguments) -> Value:
    """Multiplies (a - za)(b - zb) out, so that tensor cores can take a and b as they are."""
    a, b, rank = args.load(Arg.SRC), args.load(Arg.WEIGHTS), problem.rank
    total, zero_points = dot(a, b, problem.k, DataType.s32), Arg.ATTR_ZERO_POINTS
    za, zb = (
        args.load(zero_points | arg, DataType.s32) if zero_points | arg in args else None
        for arg in _K_DIMS
    )
    if za:
        total -= za * sum_of(b.to(DataType.s32), [rank - 2])
    if zb:
        row_sums = sum_of(a.to(DataType.s32), [rank - 1])
        total -= zb * (row_sums - za * problem.k if za else row_sums)
    return total


def _lower(problem: MatmulOp, args: Arguments) -> dict[int, Value]:
    sum_type, attr = _sum_type(problem, args), problem.attr
    is_shifted_along_k = any(_varies_along_k(args, Arg.ATTR_ZERO_POINTS, it) for it in _K_DIMS)
    if sum_type is DataType.s32 and not is_shifted_along_k:
        return _results(_integer_product(problem, args), args)
    a, b = (_factor(args, arg, sum_type) for arg in _K_DIMS)
    roundings = roundings_of(attr, problem.weights.data_type)
    return _results(dot(a, b, problem.k, sum_type, roundings), args)


def _vector_and_matrix(problem: MatmulOp) -> tuple[Arg, Arg]:
    require(1 in (problem.m, problem.n), "neither factor is a vector")
    vector, matrix = _K_DIMS if problem.m == 1 else reversed(_K_DIMS)
    is_read_once = problem.tensors[matrix].dims[:-2] == problem.batch
    require(is_read_once, "several vectors share one matrix")
    return vector, matrix


def _lower_gemv(problem: MatmulOp, args: Arguments) -> dict[int, Value]:
    """With one row or column, a product is a reduction of the other factor."""
    (vector, _), rank = _vector_and_matrix(problem), problem.rank
    order = [*range(rank - 2), rank - 1, rank - 2]
    transposed = [AffineIndex(tuple(int(dim == own) for dim in range(rank))) for own in order]
    for kind in (0, Arg.ATTR_SCALES, Arg.ATTR_ZERO_POINTS):
        if (desc := problem.tensors.get(kind | vector)) is not None:
            args.index(kind | vector, IndexMap(tuple(desc.dims[dim] for dim in order), transposed))
    sum_type = _sum_type(problem, args)
    a, b = (_factor(args, arg, sum_type).to(sum_type) for arg in _K_DIMS)
    return _results(sum_of(a * b, [rank - 2 if vector is Arg.SRC else rank - 1]), args)


def _results(total: Value, args: Arguments) -> dict[int, Value]:
    x = total.to(args.problem.float_arithmetic)
    for arg in _K_DIMS:
        if Arg.ATTR_SCALES | arg in args and not _varies_along_k(args, Arg.ATTR_SCALES, arg):
            x *= args[Arg.ATTR_SCALES | arg]
    if Arg.BIAS in args:
        x += args[Arg.BIAS]
    return results(x, args)


_WEIGHT_ONLY = lazy_schedules(gemm_weight_only="gemm.weight_only")
_PORTABLE = lazy_schedules(
    gemm_mma="gemm.mma",
    gemm_block_scaled="gemm.block_scaled",
    gemm_dmma="gemm.simt",
    gemm_simt="gemm.simt",
)
_GEMM = lazy_schedules(gemm_wgmma="gemm.wgmma") | _PORTABLE
_WGMMA: Callable[..., list[Kernel]] = _GEMM["cuda:gemm_wgmma"]
_CUBLASLT = lazy_vendor("cublaslt")
(_GEMV,) = scheduled(
    _lower_gemv, {"cuda:gemv": partial(starting_early, REDUCE["cuda:reduce_ordered"])}
)


def _unpinned_gemv(problem: MatmulOp, engine: Engine) -> Plan:
    """A reduction loads the vector again for each result, and singly if the two lie differently."""
    factors, gpu = _vector_and_matrix(problem), cuda_device(engine).properties
    vector, matrix = (layout_of(problem.tensors[arg]) for arg in factors)
    is_small = max(problem.m, problem.n) < gpu.tuning(InPlaceTuning).min_gemv_results
    if is_small or vector.blocks or matrix.blocks or problem.attr.scales or problem.k == 1:
        return _GEMV.plan(problem, engine)
    vector_k, matrix_k = (_K_DIMS[arg] for arg in factors)
    is_spread = abs(matrix.strides[matrix_k]) == 1 < abs(vector.strides[vector_k])
    require(not is_spread, "unless pinned, it takes no vector with gaps by lines along K")
    types = {problem.src.data_type, problem.weights.data_type}
    if types in ({DataType.f16}, {DataType.bf16}) and gpu.architecture >= 80:
        sides = zip(map(abs, matrix.strides[-2:]), matrix.dims[-2:], strict=True)
        (step, length), (pitch, _) = sorted(sides)
        is_odd = length % 2 and prod(matrix.dims) > gpu.tuning(InPlaceTuning).max_odd_gemv
        reason = "unless pinned, it leaves a matrix with misaligned lines to cuda:gemm_mma"
        require(step != 1 or not (pitch % 8 or is_odd), reason)
    return _GEMV.plan(problem, engine)


implementations[MatmulOp] = [
    *scheduled(_lower, _WEIGHT_ONLY | _GEMM)[:1],
    _GEMV._replace(plan=_unpinned_gemv),
    *scheduled(_lower, _GEMM)[:1],
    *scheduled(_lower, {"cuda:cublaslt": _CUBLASLT, **_PORTABLE}),
    # Only `impl=` gets this far.
    *scheduled(_lower, {"cuda:cublaslt": pinned(_CUBLASLT), **_PORTABLE})[:1],
    *scheduled(_lower, {"cuda:gemm_wgmma": pinned(_WGMMA), **_PORTABLE})[:1],
    _GEMV,
]
