import copy
import math
import pickle

import attrs
import pytest

from dnnl import Algorithm, Arg, InvalidArgumentsError, MemoryDesc, PrimitiveAttr, ScratchpadMode
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum

MD = MemoryDesc((1, 3), "f32")
POST_OPS = [
    *(Sum(), Sum(2), Sum(1, 3), Sum(0.0), Sum(-0.0), Sum(math.nan)),
    *(Eltwise("relu"), Eltwise("relu", 0.5), Eltwise("linear", 1, 2), Eltwise("linear", 1, 3)),
    *(Binary("add", MD), Binary("mul", MD), Binary("add", MemoryDesc((1, 3), "s8"))),
    *(Binary("select", MD, MD), Prelu(0), Prelu(2)),
]
ATTRS = [
    PrimitiveAttr(),
    PrimitiveAttr(post_ops=POST_OPS),
    PrimitiveAttr(post_ops=POST_OPS[::-1]),
    PrimitiveAttr(scales_masks={Arg.SRC: 0}),
    PrimitiveAttr(scales_masks={Arg.SRC: 1}),
    PrimitiveAttr(scales_masks={Arg.DST: 0}),
    PrimitiveAttr(zero_points_masks={Arg.SRC: 0}),
    PrimitiveAttr(deterministic=True),
    PrimitiveAttr(scratchpad_mode="user"),
    PrimitiveAttr(accumulation_mode="relaxed"),
    PrimitiveAttr(fpmath_mode="bf16"),
]


@pytest.mark.parametrize("values", [POST_OPS, ATTRS])
def test_they_are_distinct_frozen_values(values):
    for index, value in enumerate(values):
        for twin in (pickle.loads(pickle.dumps(value)), copy.deepcopy(value)):
            assert (values.index(twin), hash(twin)) == (index, hash(value))
        with pytest.raises(attrs.exceptions.FrozenInstanceError):
            setattr(value, attrs.fields(type(value))[0].name, None)


def test_spelling_does_not_matter():
    by_name = PrimitiveAttr(scales_masks={"dst": 0, "SRC": 2}, scratchpad_mode="USER")
    masks = {Arg.SRC: 2, Arg.DST: 0}
    by_member = PrimitiveAttr(scales_masks=masks, scratchpad_mode=ScratchpadMode.user)
    assert len({by_name, by_member}) == 1
    assert by_name.scales_masks == masks


def test_later_changes_to_the_inputs_do_not_reach_it():
    chain, masks = [Sum()], {Arg.SRC: 1}
    attr = PrimitiveAttr(post_ops=chain, scales_masks=masks)
    chain.clear()
    masks.clear()
    assert (attr.post_ops, attr.scales_masks) == ((Sum(),), {Arg.SRC: 1})
    with pytest.raises(TypeError):
        attr.scales_masks[Arg.SRC] = 0


def test_repr_shows_what_is_not_default():
    assert repr(PrimitiveAttr()) == "PrimitiveAttr()"
    assert repr(PrimitiveAttr(post_ops=[Prelu(2)], scales_masks={Arg.SRC: 1})) == (
        "PrimitiveAttr(post_ops=(Prelu(mask=2),), scales_masks={Arg.SRC: 1})"
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("post_ops", Sum()),
        ("post_ops", ["relu"]),
        ("scales_masks", [0]),
        ("scales_masks", {Arg.SRC: -1}),
        ("scales_masks", {Arg.SRC: 0.5}),
        ("scales_masks", {Arg.SRC: 0, "src": 1}),
        ("zero_points_masks", {Arg.SRC: 1 << 12}),
        ("deterministic", "no"),
        ("scratchpad_mode", "mine"),
        ("accumulation_mode", "fast"),
        ("fpmath_mode", None),
    ],
)
def test_a_bad_attribute_is_named(name, value):
    with pytest.raises(InvalidArgumentsError, match=name):
        PrimitiveAttr(**{name: value})


@pytest.mark.parametrize("algorithm", [a for a in Algorithm if a.startswith("eltwise")])
def test_alpha_and_beta_are_required_where_used_and_ignored_elsewhere(algorithm):
    name = algorithm.removeprefix("eltwise_").removesuffix("_use_dst_for_bwd")
    if name in ("linear", "clip", "clip_v2", "pow", "hardsigmoid", "hardswish"):
        with pytest.raises(InvalidArgumentsError, match="requires beta"):
            Eltwise(algorithm, 1)
        with pytest.raises(InvalidArgumentsError, match="requires alpha"):
            Eltwise(algorithm, beta=1)
    elif name in ("elu", "swish", "soft_relu"):
        with pytest.raises(InvalidArgumentsError, match="requires alpha"):
            Eltwise(algorithm)
        assert Eltwise(algorithm, 1, 5) == Eltwise(algorithm, 1) != Eltwise(algorithm, 2)
    elif name == "relu":
        assert Eltwise(algorithm) == Eltwise(algorithm, 0, 5) != Eltwise(algorithm, 1)
    else:
        assert Eltwise(algorithm) == Eltwise(algorithm, 3, 5)


@pytest.mark.parametrize(
    ("post_op", "parameters", "complaint"),
    [
        (Eltwise, ("clip", 2, 1), "alpha <= beta"),
        (Eltwise, ("clip_v2", math.nan, 1), "alpha <= beta"),
        (Eltwise, ("relu_use_dst_for_bwd", -1), "alpha >= 0"),
        (Eltwise, ("relu", "0.5"), "alpha: expected a real number"),
        (Binary, ("add", (1, 3)), "src1_desc"),
        (Binary, ("select", MD), "src2_desc: expected the condition"),
        (Binary, ("select", MD, 1), "src2_desc: expected a dnnl.MemoryDesc"),
        (Binary, ("add", MD, MD), "src2_desc: expected None"),
        (Binary, ("relu", MD), "algorithm"),
        (Sum, (1j,), "scale"),
        (Sum, (10**400,), "scale"),
        (Sum, (1, 0.5), "zero_point"),
        (Sum, (1, 2**31), "zero_point"),
        (Prelu, (-1,), "mask"),
    ],
)
def test_a_bad_post_op_is_named(post_op, parameters, complaint):
    with pytest.raises(InvalidArgumentsError, match=complaint):
        post_op(*parameters)
