"""What holds for every op: layouts, addresses and aliasing change no result.

Each primitive's own file checks its values in row-major. Here those are the expected ones.
"""

import inspect
from itertools import cycle, pairwise, permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dnnl
from dnnl import Arg, Memory, MemoryDesc, PrimitiveAttr
from dnnl.core.op import ALL_POST_OPS, OPS
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from dnnl.primitives.normalization import ChannelNormOp
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.primitive_desc import _CLASSES
from tests import strategies
from tests.helpers import Buffer, assert_same, emptied_cache, results, seeded, whole_numbers
from tests.primitives import formulas
from tests.primitives.calls import assert_close
from tests.primitives.layouts import DIMS, LAY_OUT

CPU = dnnl.Engine("cpu")
PLAIN = LAY_OUT["nchw"]
EVERY_OP = pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)
# Values to try for the parameters that are no tensors. Linear and `ge` make padding 1 if they can.
CHOICES = {
    "forward": ["forward"],
    "backward": ["backward"],
    "eltwise": ["linear", "square"],
    "binary": ["sub", "ge", "select"],
    "reduction": ["sum", "max"],
    "softmax": ["accurate", "log"],
    "alpha": [2],
    "beta": [1],
    "scales": [[2, -1]],
    "epsilon": [0.125],
    "group_size": [1],
    "flags": ["use_scale|use_shift", "use_global_stats|rms_norm"],
    "groups": [1],
    "convolution": ["direct"],
    "deconvolution": ["direct"],
    "pooling": ["max", "avg_exclude_padding"],
    "resampling": ["nearest", "linear"],
    "lrn": ["across_channels", "within_channel"],
    "local_size": [3],
    "k": [1],
}
# The same for each spatial dim. These windows keep the dims as they are.
WINDOW = {"strides": 1, "kernel": 3, "dilation": 0, "dilates": 0, "padding_l": 1, "padding_r": 1}
RANKS = {
    "convolution": range(3, 6),
    "deconvolution": range(3, 6),
    "pooling": range(3, 6),
    "resampling": range(3, 6),
    "lrn": range(2, 6),
    "matmul": range(2, 13),
    "sdpa": range(4, 5),
    "inner_product": range(2, 6),
}
CHOICES_OF = {
    "batch_normalization": {
        "flags": ["use_scale|use_shift", "use_global_stats|fuse_norm_add_relu"]
    },
    "group_normalization": {"flags": ["use_scale|use_shift", "use_global_stats"]},
}
# Those whose results on these values are rounded, and by how many steps they may differ.
STEPS = {
    "softmax": 16,
    "lrn": 16,
    "sdpa": 64,
    "pooling": 16,
    **{f"{it}_normalization": 16 for it in ("layer", "batch", "group")},
}


def variants(op, rank=4):
    known = CHOICES | CHOICES_OF.get(op.kind, {}) | {"axis": range(-1, -1 - rank, -1)}
    choices = {it.name: known[key] for it in op.params if (key := it.family or it.name) in known}
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def dims_of(op, field, dims):
    """Those of a tensor in a problem of `dims`. Those that may broadcast do."""
    narrow = [extent if (len(dims) - dim) % 2 else 1 for dim, extent in enumerate(dims)]
    if op.kind == "matmul" and field.name == "weights":
        return *narrow[:-2], dims[-1], dims[-1]
    if op.kind == "inner_product":
        return {"wei": (3, *dims[1:]), "dst": (dims[0], 3)}.get(field.label, dims)
    if op.kind.endswith("convolution"):
        weights = 3, dims[1], *[WINDOW["kernel"]] * (len(dims) - 2)
        return {"wei": weights, "dst": (dims[0], 3, *dims[2:])}.get(field.label, dims)
    is_narrow = field.dims and (field.dims.may_broadcast or field.dims.model == "weights")
    return narrow if is_narrow and field.name != "src0" else dims


def describe(op, engine, variant, dims, *layouts, **options):
    """A descriptor whose tensors take `layouts` in turn."""
    parameters = inspect.signature(_CLASSES[op]).parameters
    given = {name: engine for name in parameters if name.endswith("engine")} | variant
    given |= {name: [it] * (len(dims) - 2) for name, it in WINDOW.items() if name in parameters}
    fields = [each for each in op.tensor_fields if each.parameter in parameters]
    for field in fields:
        md = PLAIN(dims_of(op, field, dims))
        is_absent = field.default or (field.is_optional and variant.get("algorithm") != "select")
        is_absent = is_absent and op.kind != "resampling"  # whose default needs factors
        given[field.parameter] = None if is_absent else [md, md] if field.is_variadic else md
    problem, layouts = _CLASSES[op](**given)._problem, cycle(layouts)
    for field in fields:
        if mds := [next(layouts)(md.dims) for md in field.descs(problem)]:
            given[field.parameter] = mds if field.is_variadic else mds[0]
    return _CLASSES[op](**given, **options)


def values_for(pd):
    values = {arg: whole_numbers(pd.arg_desc(arg).dims, seed=arg) / 4 for arg in pd._problem.inputs}
    if pd.kind == "pooling" and Arg.WORKSPACE in values:
        values[Arg.WORKSPACE] = abs(4 * values[Arg.WORKSPACE])  # the number of a tap
    return {arg: abs(it) if arg == Arg.VARIANCE else it for arg, it in values.items()}


def assert_right(pd, result, expected):
    problem, expected = pd._problem, np.reshape(expected, result.shape)
    if problem.kind not in STEPS or not np.isfinite(expected).all():
        return assert_same(result, expected)
    is_relative = problem.kind == "softmax" and Arg.SRC in problem.inputs and not problem.is_log
    size = 0 if is_relative else np.abs(expected).max(initial=1)
    return assert_close(result, expected, STEPS[problem.kind], size=size)


def of_its_rank(op, dims):
    """The nearest dims that the op takes."""
    ranks = RANKS.get(op.kind, range(1 + issubclass(op, ChannelNormOp), 13))
    return (*dims, 1, 1, 1)[: min(max(len(dims), ranks[0]), ranks[-1])]


def check(op, engine, variant, dims, *layouts, inputs=None, in_place=None):
    """Against the reference engine in row-major, and at a low rank with one more dim of 1."""
    dims = of_its_rank(op, dims)
    pd = describe(op, engine, variant, dims, *layouts)
    inputs = inputs or values_for(pd)
    wider = (*dims, 1) if issubclass(op, ChannelNormOp) else (1, *dims)
    plain = describe(op, CPU, variant, dims if len(dims) >= 4 or op.kind in RANKS else wider, PLAIN)
    reshaped = {arg: it.reshape(plain.arg_desc(arg).dims) for arg, it in inputs.items()}
    expected = results(CPU, plain, reshaped)
    for arg, result in results(engine, pd, inputs, in_place).items():
        assert_right(pd, result, expected[arg])


@EVERY_OP
def test_the_public_signature_has_the_schemas_parameters(op):
    parameters = dict(inspect.signature(_CLASSES[op]).parameters)
    has_engines = any(field.engine for field in op.tensor_fields)
    common = {"attr", "impl"} | (set() if has_engines else {"engine"})
    if hasattr(_CLASSES[op], "_hint"):
        common.add("hint_fwd_pd")
    fields = {it.parameter: it for it in (*op.params, *op.tensor_fields) if it.parameter}
    fields = {name: it for name, it in fields.items() if not it.is_extension}
    assert set(parameters) == set(fields) | common
    for name, field in fields.items():
        annotation = str(parameters[name].annotation)
        if field in op.tensor_fields:
            assert "MemoryDesc" in annotation
            assert ("Iterable" in annotation) == field.is_variadic
            assert ("None" in annotation) == bool(field.default or field.is_optional)
        else:
            names = field.type.__name__.replace("tuple", "Iterable"), "Any"
            assert any(each in annotation for each in names)


@EVERY_OP
@pytest.mark.parametrize(("first", "second"), [("nchw", "nchw"), *pairwise([*LAY_OUT, "nchw"])])
def test_layouts(real_engine, op, first, second):
    for variant in variants(op):
        check(op, real_engine, variant, DIMS, LAY_OUT[first], LAY_OUT[second])


@EVERY_OP
@seeded(10)
@given(st.data(), strategies.shapes)
def test_drawn_layouts(op, data, dims):
    def drawn(dims):
        return data.draw(strategies.descs(dims, st.just("f32")))

    check(op, CPU, data.draw(st.sampled_from(variants(op, len(dims)))), dims, drawn)


@EVERY_OP
@pytest.mark.parametrize("dims", [(1,), (7,), (5, 1), (1, 5), (0,), (0, 3), (3, 0), (2, 0, 4)])
def test_low_ranks_and_empty_tensors(real_engine, op, dims):
    for variant in variants(op, len(dims)):
        check(op, real_engine, variant, dims, PLAIN)


@pytest.mark.slow
@EVERY_OP
def test_twelve_dims(engine, op):
    def tagged(tag):
        return lambda dims: MemoryDesc(dims, "f32", tag if len(dims) == 12 else None)

    layouts = tagged("lkjihgfedcba"), tagged("abCdefghijKl2c4k")
    for variant in variants(op)[: None if engine == CPU else 1]:
        check(op, engine, variant, (2, 1, 3, 2, 1, 2, 1, 2, 1, 2, 3, 2), *layouts)


@EVERY_OP
def test_an_input_that_repeats_its_values(real_engine, op):
    for variant in variants(op):
        inputs = values_for(describe(op, CPU, variant, DIMS, PLAIN))
        arg = next(iter(inputs))
        inputs[arg] = np.broadcast_to(inputs[arg][:1, :, :, :1], inputs[arg].shape)
        layouts = [PLAIN] * 9
        fields = [each for each in op.tensor_fields if each.parameter]
        place = next(index for index, each in enumerate(fields) if not each.is_output)
        layouts[place] = lambda dims: MemoryDesc(dims, "f32", strides=(0, 1, 10, 0))
        check(op, real_engine, variant, DIMS, *layouts, inputs=inputs)


@pytest.mark.slow
@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("op", [op for op in OPS if any(it.in_place for it in op.tensor_fields)])
@pytest.mark.parametrize("layout", ["nhwc", "nChw8c", "gapped", "flipped", "blocked part"])
def test_in_place(real_engine, op, layout):
    for variant in variants(op):
        problem = describe(op, CPU, variant, DIMS, LAY_OUT[layout])._problem
        pairs = [
            {output: source}
            for output, source in permutations(problem.own_tensors, 2)
            if problem.may_overwrite(output, source)
            and problem.own_tensors[output] == problem.own_tensors[source]
        ]
        assert pairs
        for in_place in pairs:
            check(op, real_engine, variant, DIMS, LAY_OUT[layout], in_place=in_place)


@pytest.mark.parametrize(
    "op", [op for op in OPS if any(it.post_ops == ALL_POST_OPS for it in op.tensor_fields)]
)
def test_the_src_scale_then_the_post_ops_then_the_dst_scale(real_engine, op):
    for variant in variants(op, 1):
        plain = describe(op, CPU, variant, of_its_rank(op, (4, 3)), PLAIN)
        inputs, dims = values_for(plain), plain.dst_desc().dims
        expected = results(CPU, plain, inputs)
        scales = {Arg.SRC: 0.25, Arg.DST: 8} if op.dst.scales != "none" else {}
        old, row = whole_numbers(dims), np.reshape([1, -2, 3], of_its_rank(op, (1, 3)))
        chain = [Eltwise("linear", 2, 3), Sum(0.5, 1), Binary("mul", PLAIN(row.shape)), Prelu(0)]
        attr = PrimitiveAttr(post_ops=chain, scales_masks=dict.fromkeys(scales, 0))
        inputs |= {Arg.ATTR_SCALES | arg: [scale] for arg, scale in scales.items()}
        inputs |= {Arg.DST: old, Arg.post_op(2) | Arg.SRC_1: row, Arg.post_op(3) | Arg.WEIGHTS: 0.5}
        y = 2 * expected[Arg.DST].astype("f8") * scales.get(Arg.SRC, 1) + 3 + (old - 1) / 2
        expected[Arg.DST] = formulas.prelu(y * row, 0.5) / scales.get(Arg.DST, 1)
        pd = describe(op, real_engine, variant, of_its_rank(op, (4, 3)), PLAIN, attr=attr)
        for arg, result in results(real_engine, pd, inputs).items():
            assert_right(pd, result, expected[arg])


@pytest.mark.slow
@EVERY_OP
def test_one_primitive_runs_on_aligned_buffers_and_on_slices(engine, op):
    dims = of_its_rank(op, (2, 16, 32)) if op.kind in RANKS else (2, 512)
    pd = describe(op, engine, variants(op)[0], dims, PLAIN)
    primitive, inputs = primitive_of(pd), values_for(pd)
    expected = results(CPU, describe(op, CPU, variants(op)[0], dims, PLAIN), inputs)
    for sliced in [None, *pd._arguments]:
        buffers, args = {}, {}
        for arg, md in pd._arguments.items():
            count = np.prod(md.dims)
            whole = MemoryDesc((count + 1,), md.data_type)
            part = whole.submemory_desc([count], [int(arg == sliced)])
            buffers[arg] = Buffer(part, engine, np.ravel(inputs.get(arg, 7)))
            args[arg] = Memory(md, engine, buffers[arg].memory)
        primitive.execute(dnnl.Stream(engine), args)
        for arg, values in expected.items():
            assert_right(pd, buffers[arg].result(), values)


@EVERY_OP
def test_the_cache_tells_parameters_and_layouts_apart(op):
    requests = list(product(variants(op), LAY_OUT.values()))
    with emptied_cache(100):
        for variant, lay_out in requests * 2:
            primitive_of(describe(op, CPU, variant, DIMS, lay_out))
        assert dnnl.cache_info().size == len(requests)


@pytest.mark.parametrize(
    "op", [op for op in OPS if any(it.post_ops == ALL_POST_OPS for it in op.tensor_fields)]
)
def test_a_select_post_op(engine, op):
    plain = describe(op, CPU, variants(op)[0], of_its_rank(op, (4, 3)), PLAIN)
    inputs, mask = values_for(plain), whole_numbers(plain.dst_desc().dims, 0, 1, seed=1)
    expected = np.where(mask, results(CPU, plain, inputs)[Arg.DST], 0.5)
    select = Binary("select", PLAIN((1,) * mask.ndim), MemoryDesc(mask.shape, "u8"))
    pd = describe(
        op,
        engine,
        variants(op)[0],
        of_its_rank(op, (4, 3)),
        PLAIN,
        attr=PrimitiveAttr(post_ops=[select]),
    )
    inputs |= {Arg.post_op(0) | Arg.SRC_1: 0.5, Arg.post_op(0) | Arg.SRC_2: mask}
    assert_right(pd, results(engine, pd, inputs)[Arg.DST], expected)
