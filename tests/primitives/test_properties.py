"""The reference engine against plain Python, over drawn shapes, layouts, types and attributes."""

from fractions import Fraction
from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import dnnl
from dnnl import Arg
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from tests.helpers import (
    INTEGERS,
    assert_same,
    mask_of,
    reduce,
    reorder,
    seeded,
    whole_numbers,
)
from tests.primitives import formulas
from tests.primitives.exact import rounded
from tests.strategies import broadcast_shapes, descs, shapes

CPU = dnnl.Engine("cpu")
scales = st.sampled_from([1, 0.5, -2, 3])


def values_for(md, seed):
    """Integers that every type holds exactly."""
    return whole_numbers(md.dims, 0 if md.data_type == "u8" else -8, 8, seed)


def assert_stored(result, exact, md):
    assert_same(result, formulas.elementwise(partial(rounded, data_type=md.data_type), exact))


@seeded(100)
@given(st.data(), shapes)
def test_reorder(data, dims):
    src, dst = data.draw(descs(dims)), data.draw(descs(dims))
    given = {}
    for side, md in (("src", src), ("dst", dst)):
        for kind in ("scales", "zero_points")[: 1 + (md.data_type in INTEGERS)]:
            if data.draw(st.booleans()):
                shape = data.draw(broadcast_shapes(dims))
                given[f"{side}_{kind}"] = whole_numbers(shape, 1, 5, len(given))
    x, old, beta = values_for(src, 7), values_for(dst, 8), data.draw(st.just(0) | scales)
    result = reorder(CPU, x, src, dst, post_ops=[Sum(beta)] * bool(beta), before=old, **given)
    total = given.get("src_scales", 1) * (x - given.get("src_zero_points", 0)) + beta * old
    exact = formulas.elementwise(
        lambda total, scale, zero: Fraction(total) / scale + zero,
        *(total, given.get("dst_scales", 1), given.get("dst_zero_points", 0)),
    )
    assert_stored(result, exact, dst)


@seeded(120)
@given(st.data(), shapes, st.sampled_from(["sum", "max", "min", "norm_lp_power_p_sum"]))
def test_reduction_with_post_ops(data, dims, algorithm):
    kept = data.draw(broadcast_shapes(dims)) if 0 not in dims or algorithm == "sum" else dims
    src, dst = data.draw(descs(dims)), data.draw(descs(kept))
    x, old = values_for(src, 0), values_for(dst, 1)
    exact = formulas.grouped(partial(formulas.REDUCTIONS[algorithm], p=2, eps=0), x, kept)
    chain, more = [], {Arg.DST: old}
    names = st.sampled_from(["sum", "prelu", "linear", "add", "mul", "min", "ge"])
    for index, name in enumerate(data.draw(st.lists(names, max_size=3))):
        scale, md = data.draw(scales), data.draw(broadcast_shapes(kept).flatmap(descs))
        other = values_for(md, 2 + index)
        if name == "sum":
            post_op, exact = Sum(scale, 1), exact + scale * (old - 1)
        elif name == "linear":
            post_op, exact = Eltwise(name, scale, 1), scale * exact + 1
        elif name == "prelu":
            post_op, exact = Prelu(mask_of(md.dims)), formulas.prelu(exact, other)
            more[Arg.post_op(index) | Arg.WEIGHTS] = np.ravel(other)
        else:
            post_op = Binary(name, md)
            exact = formulas.elementwise(formulas.BINARY[name], exact, other) + 0.0
            more[Arg.post_op(index) | Arg.SRC_1] = other
        chain.append(post_op)
    assert_stored(reduce(CPU, algorithm, x, kept, src, dst, post_ops=chain, more=more), exact, dst)
