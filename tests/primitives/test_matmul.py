"""Matmul, against values worked out by hand and against NumPy's einsum."""

import numpy as np
import pytest

import dnnl
from dnnl import RUNTIME_DIM_VAL, Arg, Memory, MemoryDesc, PrimitiveAttr, Quantization
from dnnl.post_ops import Eltwise
from tests.helpers import Buffer, assert_same, broadcasts, desc, run, whole_numbers
from tests.primitives.layouts import LAY_OUT

R = RUNTIME_DIM_VAL
SCALES, ZERO_POINTS = Arg.ATTR_SCALES, Arg.ATTR_ZERO_POINTS


def matmul(engine, x, w, bias=None, types="f32 f32 f32", more=None, **attributes):
    """The result, which every implementation must agree on. `types` are specs, as in helpers."""
    x, w = np.asarray(x), np.asarray(w)
    src, weights, dst = map(desc, (x, w, x @ w), types.split())
    given = src, weights, None if bias is None else desc(bias), dst
    pd = dnnl.Matmul.PrimitiveDesc(engine, *given, attr=PrimitiveAttr(**attributes))
    inputs = {Arg.SRC: x, Arg.WEIGHTS: w, Arg.BIAS: bias, **(more or {})}
    first, *others = (run(engine, each, inputs) for each in pd.implementations())
    for each in others:
        assert_same(each, first)
    return first


def test_a_product_with_a_bias(engine):
    result = matmul(engine, [[1, 2, 3], [4, 5, 6]], [[1, 0], [0, 1], [2, -1]], [[10, 20]])
    assert_same(result, [[17, 19], [26, 19]])


def test_nothing_to_multiply(engine):
    x, w, dirty = np.ones((2, 0)), np.ones((0, 3)), {Arg.DST: np.nan}
    assert_same(matmul(engine, x, w, more=dirty), np.zeros((2, 3)))
    assert_same(matmul(engine, x, w, [[1, 2, 3]], more=dirty), [[1, 2, 3]] * 2)


def test_nothing_to_multiply_has_no_scales_or_zero_points_along_k(engine):
    masks = {Arg.SRC: 2, Arg.WEIGHTS: 3}
    none = {kind | arg: [] for kind in (SCALES, ZERO_POINTS) for arg in masks}
    x, w, attributes = (
        np.ones((2, 0)),
        np.ones((0, 3)),
        {"scales_masks": masks, "zero_points_masks": masks},
    )
    assert_same(matmul(engine, x, w, [[1, 2, 3]], "u8 s8 f32", none, **attributes), [[1, 2, 3]] * 2)


def test_a_sum_of_bytes_is_not_narrow(engine):
    result = matmul(engine, np.full((1, 67), 250), [[120, -128]] * 67, types="u8 s8 s32")
    assert_same(result, [[2010000, -2144000]])


def test_a_sum_of_bytes_keeps_the_bits_that_f32_would_lose(real_engine):
    result = matmul(real_engine, np.full((2, 1001), 255), [[127, 1]] * 1001, types="u8 s8 s32")
    assert_same(result, [[32417385, 255255]] * 2)


def test_nothing_is_rounded_before_the_scales(engine):
    more = {SCALES | Arg.SRC: 1 / 64, SCALES | Arg.WEIGHTS: 1 / 32}
    x, w, masks = np.full((3, 37), 320), np.full((37, 5), -96), {Arg.SRC: 0, Arg.WEIGHTS: 0}
    result = matmul(engine, x, w, None, "f8_e4m3 f8_e4m3 f16", more, scales_masks=masks)
    assert_same(result, np.full((3, 5), -555))


@pytest.mark.parametrize("shifted", [Arg.SRC, Arg.WEIGHTS, Arg.BIAS, Arg.DST])
def test_a_tensor_that_starts_one_element_into_its_buffer(engine, shifted):
    values = {
        Arg.SRC: np.arange(15).reshape(3, 5),
        Arg.WEIGHTS: np.ones((5, 7)),
        Arg.BIAS: np.arange(7).reshape(1, 7),
        Arg.DST: np.zeros((3, 7)),
    }
    descs, buffers = {arg: desc(it, "f16") for arg, it in values.items()}, {}
    for arg, it in values.items():
        part = MemoryDesc((it.size + 1,), "f16").submemory_desc([it.size], [int(arg == shifted)])
        buffers[arg] = Buffer(part, engine, it.ravel())
    args = {arg: Memory(descs[arg], engine, it.memory) for arg, it in buffers.items()}
    dnnl.Matmul(dnnl.Matmul.PrimitiveDesc(engine, *descs.values())).execute(
        dnnl.Stream(engine), args
    )
    assert_same(buffers[Arg.DST].result(), [*range(10, 17), *range(35, 42), *range(60, 67)])


def test_f32_is_not_tf32_unless_that_is_asked_for(engine):
    x = np.full((128, 128), 1 + 2.0**-12)
    assert_same(matmul(engine, x, np.eye(128)), np.full((128, 128), 1.000244140625))


def test_f64_keeps_its_digits(real_engine):
    result = matmul(real_engine, [[1, 2.0**-50]] * 2, [[1, 1], [1, -1]], types="f64 f64 f64")
    assert_same(result, [[1 + 2.0**-50, 1 - 2.0**-50]] * 2)


def test_a_half_sum_is_not_kept_in_halves(real_engine):
    result = matmul(real_engine, [[1] + [2.0**-11] * 64] * 2, np.ones((65, 2)), types="f16 f16 f16")
    assert_same(result, np.full((2, 2), 1.03125))


def test_inf_and_nan_reach_their_own_results_alone(real_engine):
    x, w = [[np.inf, 1, 1], [1, 1, 1], [np.nan, 1, 1]], [[1, 0, -1], [1, 1, 1], [1, 1, 1]]
    with np.errstate(invalid="ignore"):
        for types in ("f32 f32 f32", "bf16 bf16 f32"):
            result = matmul(real_engine, x, w, types=types)
            assert_same(result, [[np.inf, np.nan, -np.inf], [3, 2, 1], [np.nan] * 3])


def test_the_order_of_the_attributes(engine):
    """Sums of 5 and -10; then 0.5 * [4, 2] times that, + bias, relu, / 0.25 and - 3."""
    more = {
        ZERO_POINTS | Arg.SRC: 2,
        ZERO_POINTS | Arg.WEIGHTS: [1, -1],
        ZERO_POINTS | Arg.DST: -3,
        SCALES | Arg.SRC: 0.5,
        SCALES | Arg.WEIGHTS: [4, 2],
        SCALES | Arg.DST: 0.25,
    }
    masks = {Arg.SRC: 0, Arg.WEIGHTS: 2, Arg.DST: 0}
    attributes = {
        "scales_masks": masks,
        "zero_points_masks": masks,
        "post_ops": [Eltwise("relu", 0.5)],
    }
    x, w = [[3, 4]] * 2, [[2, -3], [3, -5]]
    result = matmul(engine, x, w, [[1, 2]], "u8 s8 s8", more, **attributes)
    assert_same(result, [[41, -19]] * 2)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("src_batch", broadcasts((2, 3)))
@pytest.mark.parametrize("weights_batch", broadcasts((2, 3)))
def test_either_side_broadcasts(real_engine, src_batch, weights_batch):
    x, w = whole_numbers((*src_batch, 4, 5)), whole_numbers((*weights_batch, 5, 35), seed=1)
    bias = whole_numbers((1, max(src_batch[1], weights_batch[1]), 4, 1), seed=2)
    assert_same(matmul(real_engine, x, w, bias), np.einsum("...mk,...kn->...mn", x, w) + bias)


def test_an_empty_batch_against_one_is_empty(real_engine):
    assert matmul(real_engine, np.ones((0, 2, 3)), np.ones((1, 3, 4))).shape == (0, 2, 4)


@pytest.mark.parametrize("layout", LAY_OUT)
def test_the_bias_in_every_layout(real_engine, layout):
    x, w, bias = (whole_numbers(it, seed=it[-1]) for it in [(3, 9, 2), (1, 2, 5), (3, 9, 5)])
    given = desc(x), desc(w), LAY_OUT[layout](bias.shape), desc(bias)
    inputs = {Arg.SRC: x, Arg.WEIGHTS: w, Arg.BIAS: bias}
    assert_same(
        run(real_engine, dnnl.Matmul.PrimitiveDesc(real_engine, *given), inputs), x @ w + bias
    )


def executed(engine, descs, values, **attributes):
    """Through `Memory`, which packs the 4-bit types. Returns every argument."""
    pd = dnnl.Matmul.PrimitiveDesc(engine, *descs, attr=PrimitiveAttr(**attributes))
    args = {arg: Memory(md, engine) for arg, md in pd._arguments.items()}
    for arg, each in values.items():
        args[arg].copy_from(np.reshape(each, args[arg].desc.dims))
    dnnl.Matmul(pd).execute(dnnl.Stream(engine), args)
    return {arg: each.numpy() for arg, each in args.items()}


@pytest.mark.parametrize("tag", ["ab", "any"])
def test_weights_of_four_bits_in_groups(engine, tag):
    """The weights stand for [[-4, 14], [3.5, -2], [0, 3], [-1, 0]]."""
    descs = (
        MemoryDesc((2, 4), "f16"),
        MemoryDesc((4, 2), "u4", tag),
        None,
        MemoryDesc((2, 2), "f16"),
    )
    values = {
        Arg.SRC: [[1, 2, 3, 4], [0, 0, 0, 1]],
        Arg.WEIGHTS: [[0, 9], [15, 1], [5, 15], [1, 12]],
        ZERO_POINTS | Arg.WEIGHTS: [[8, 2], [5, 12]],
        SCALES | Arg.WEIGHTS: [[0.5, 2], [0.25, 1]],
    }
    found = executed(
        engine,
        descs,
        values,
        scales={Arg.WEIGHTS: Quantization(3, (2, 1), "f16")},
        zero_points={Arg.WEIGHTS: Quantization(3, (2, 1), "u4")},
        fpmath_mode="f16",
        fpmath_apply_to_int=True,
    )
    assert_same(found[Arg.DST], [[-1, 19], [-1, 0]])


def test_groups_of_two_sizes_with_precomputed_reductions(real_engine):
    """The factors stand for [1, 2, 1.5, 2, -10] and [2, 4, 6, 8, -0.5], in short last groups."""
    descs = MemoryDesc((1, 5), "s8"), MemoryDesc((5, 1), "u8"), None, MemoryDesc((1, 1), "f32")
    values = {
        Arg.SRC: [1, 2, 3, 4, -5],
        SCALES | Arg.SRC: [1, 0.5, 2],
        Arg.ATTR_PRECOMPUTED_REDUCTIONS | Arg.SRC: [3, 7, -5],
        Arg.WEIGHTS: [201, 202, 203, 204, 8],
        ZERO_POINTS | Arg.WEIGHTS: [200, 10],
        SCALES | Arg.WEIGHTS: [2, 0.25],
    }
    found = executed(
        real_engine,
        descs,
        values,
        scales={
            Arg.SRC: Quantization(3, (1, 2), "bf16"),
            Arg.WEIGHTS: Quantization(3, (4, 1), "e8m0"),
        },
        zero_points={Arg.WEIGHTS: Quantization(3, (4, 1), "u8")},
        precomputed_reductions={Arg.SRC: Quantization(3, (1, 2))},
    )
    assert_same(found[Arg.DST], [[40]])


@pytest.mark.usefixtures("chunks")
def test_dynamic_scales_follow_each_groups_peak(real_engine):
    """f4_e2m1 goes up to 6, so peaks of 20 and 0.75 take scales of 16 / 4 and 0.5 / 4."""
    w = np.zeros((1, 64))
    w[0, [0, 1, 31, 32, 63]] = 10, -3, 1, 0.375, -0.125
    descs = MemoryDesc((1, 1), "f32"), desc(w), None, desc(w, "f4_e2m1")
    scales = {Arg.DST: Quantization(3, (1, 32), "e8m0", "dynamic_mx")}
    found = executed(real_engine, descs, {Arg.SRC: 2, Arg.WEIGHTS: w}, scales=scales)
    assert_same(found[SCALES | Arg.DST], [4, 0.125])
    assert_same(found[Arg.DST][0, [0, 1, 2, 31, 32, 63]], [4, -1.5, 0, 0.5, 6, -2])


def test_dropout_comes_between_the_bias_and_the_post_ops(real_engine):
    dst = MemoryDesc((20, 50), "f32")
    descs = MemoryDesc((20, 1), "f32"), *[MemoryDesc((1, 50), "f32")] * 2, dst
    values = {Arg.SRC: [2] * 20, Arg.WEIGHTS: [3] * 50, Arg.BIAS: [1] * 50}
    values |= {Arg.ATTR_DROPOUT_PROBABILITY: 0.75, Arg.ATTR_DROPOUT_SEED: 5}
    dropout = dnnl.Dropout(MemoryDesc(dst.dims, "u8"))
    found = executed(
        real_engine, descs, values, dropout=dropout, post_ops=[Eltwise("linear", 1, 100)]
    )
    assert 200 < found[Arg.ATTR_DROPOUT_MASK].sum() < 300
    assert_same(found[Arg.DST], np.where(found[Arg.ATTR_DROPOUT_MASK], 128, 100))


def test_one_primitive_serves_any_run_time_dims(real_engine):
    shapes = (R, R, R), (1, R, R), (1, 1, R), (R, R, R)
    pd = dnnl.Matmul.PrimitiveDesc(real_engine, *(MemoryDesc(it, "f32") for it in shapes))
    primitive = dnnl.Matmul(pd)

    def call(*arrays):
        buffers = [Buffer(desc(it), real_engine, it) for it in arrays]
        args = zip((Arg.SRC, Arg.WEIGHTS, Arg.BIAS, Arg.DST), buffers, strict=True)
        primitive.execute(dnnl.Stream(real_engine), {arg: it.memory for arg, it in args})
        return buffers[-1].result()

    for b, m, k, n in [(2, 3, 4, 5), (1, 1, 9, 2), (3, 2, 0, 4), (2, 3, 4, 5)]:
        x, w, bias = (whole_numbers(it, seed=1) for it in [(b, m, k), (1, k, n), (1, 1, n)])
        assert_same(call(x, w, bias, np.zeros((b, m, n))), x @ w + bias)
    with pytest.raises(
        dnnl.InvalidArgumentsError, match=r"Arg.WEIGHTS: expected dim 1 \(K\) to be 4"
    ):
        call(x, w[:, 1:], bias, x @ w)


@pytest.mark.parametrize(
    ("data_type", "strides"), [("f16", (12, 4, 1)), ("s8", (12, 1, 3)), ("u4", (12, 1, 3))]
)
def test_any_is_row_major_but_for_narrow_weights(cpu, data_type, strides):
    shapes = [((2, 5, 3), "f16"), ((2, 3, 4), data_type), ((1, 5, 4), "f32"), ((2, 5, 4), "f16")]
    pd = dnnl.Matmul.PrimitiveDesc(cpu, *(MemoryDesc(*each, "any") for each in shapes))
    assert pd.weights_desc().strides == strides
    assert [pd.src_desc(), pd.bias_desc(), pd.dst_desc()] == [
        MemoryDesc(*shapes[i]) for i in (0, 2, 3)
    ]


def describe(engine, specs, **attributes):
    """From four words such as "2x3:s8", or "-" for none."""

    def described(spec):
        dims, data_type, *tag = (spec if ":" in spec else f"{spec}:f32").split(":")
        return MemoryDesc([R if it == "*" else int(it) for it in dims.split("x")], data_type, *tag)

    descs = (None if spec == "-" else described(spec) for spec in specs.split())
    return dnnl.Matmul.PrimitiveDesc(engine, *descs, attr=PrimitiveAttr(**attributes))


@pytest.mark.parametrize(
    ("specs", "complaint"),
    [
        ("3 3 - 1", r"src_desc: expected at least 2 dims, \(..., M, K\), got 3"),
        (
            "2x2x3 3x4:f32:any - 2x2x4",
            "weights_desc: expected rank 3, as src_desc is 2x2x3, got rank 2",
        ),
        ("2x3 3x4 - 1x2x4:f32:any", "dst_desc: expected rank 2"),
        (
            "2x3 4x3 - 2x3",
            r"weights_desc: expected dim 0 \(K\) to be 3, as src_desc is 2x3, got 4x3",
        ),
        ("2x3 1x4 - 2x4", r"dim 0 \(K\) to be 3"),
        ("2x2x3 5x3x4 - 5x2x4", "weights_desc: expected batch dim 0 to be 1 or 2, .* got 5x3x4"),
        (
            "2x3 3x4 - 4x2",
            "dst_desc: expected 2x4, as src_desc is 2x3 and weights_desc 3x4, got 4x2",
        ),
        ("1x2x3 1x3x4 5x1x4 5x2x4", "dst_desc: expected 1x2x4"),
        ("2x3 3x4 4 2x4", "bias_desc: expected rank 2, as dst_desc is 2x4, got rank 1, 4"),
        ("2x3 3x4 1x2 2x4", "bias_desc: expected dim 1 to be 1 or 4"),
        ("2x* 3x4 - 2x4", r"dim 0 \(K\) to be \*"),
        ("*x3 3x4 - 2x4", r"dst_desc: expected \*x4"),
        ("2x3 - - 2x4", "weights_desc: expected a .*MemoryDesc"),
    ],
)
def test_dims_that_do_not_fit_are_named(cpu, specs, complaint):
    with pytest.raises(dnnl.InvalidArgumentsError, match=complaint):
        describe(cpu, specs)


@pytest.mark.parametrize(
    ("specs", "attributes", "complaint"),
    [
        ("2x3 3x4", {"zero_points_masks": {Arg.WEIGHTS: 0}}, "Arg.WEIGHTS: expected an integer"),
        ("2x3 3x4", {"scales_masks": {Arg.WEIGHTS: 4}}, "Arg.WEIGHTS: expected a mask below 4"),
        ("2x4 4x4", {"precomputed_reductions": {Arg.SRC: Quantization(3, (1, 2))}}, "an integer"),
        ("2x4:s8 4x4:s8", {"precomputed_reductions": {Arg.SRC: Quantization(2, (1, 2))}}, "mask 3"),
        (
            "2x4:s8 4x4:s8",
            {"precomputed_reductions": {Arg.SRC: Quantization(3, (2, 2))}},
            "only along K",
        ),
    ],
)
def test_attributes_that_do_not_fit(cpu, specs, attributes, complaint):
    with pytest.raises(dnnl.InvalidArgumentsError, match=complaint):
        describe(cpu, f"{specs} - 2x4", **attributes)


@pytest.mark.parametrize(
    ("specs", "complaint"),
    [
        ("2x3:s32 3x4:s8 - 2x4", "src_desc: matmul multiplies floats and integers of up to 8 bits"),
        ("2x3 3x4:e8m0 - 2x4", "weights_desc: .* got e8m0"),
        (
            "2x3:s8 3x4 - 2x4",
            "src_desc: matmul multiplies s8 only by integers, and weights_desc is f32",
        ),
    ],
)
def test_types_that_are_not_multiplied(cpu, specs, complaint):
    with pytest.raises(dnnl.UnimplementedError, match=complaint):
        describe(cpu, specs)
