"""What oneDNN refuses, we refuse in the same way or accept on purpose."""

import pytest

from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from tests.onednn import oracle, ours
from tests.onednn.test_layouts import attempt

INVALID, UNIMPLEMENTED, ACCEPTED = "invalid_arguments", "unimplemented", "accepted"


def request(kind, *specs, **options):
    """`specs` read "2x3", "2x3:s8" or "2x3:f32:ba"; the keywords make the attributes."""

    def make(side):
        descs = []
        for spec in specs:
            dims, data_type, *tag = (spec if ":" in spec else spec + ":f32").split(":")
            descs.append(side.MemoryDesc([*map(int, dims.split("x"))], data_type, *tag))
        norm = {"p": options["p"]} if "p" in options else {}
        attr = PrimitiveAttr(**{name: value for name, value in options.items() if name != "p"})
        if kind == "add":
            return side.add(descs[0], [1] * len(descs[1:]), descs[1:], attr=attr)
        if hasattr(side, kind):
            return getattr(side, kind)(*descs, attr=attr)
        return side.reduction(kind, *descs, attr=attr, **norm)

    return pytest.param(make, id=" ".join([kind, *specs, *map(str, options.values())]))


def strided(strides):
    return pytest.param(lambda side: side.MemoryDesc((2, 3), "f32", strides=strides), id="strides")


def outcomes(make):
    results = (attempt(make, side) for side in (ours, oracle))
    return tuple(result if isinstance(result, str) else ACCEPTED for result in results)


@pytest.mark.parametrize(
    "make",
    [
        request("reorder", "x".join("1" * 13)),
        request("reorder", "2x-3"),
        request("reorder", "2x3:f32:abc"),
        request("reorder", "2x3", "2x3:f32:any"),
        request("reorder", "2x3:f32:any", "2x3"),
        request("reorder", "2x3", "3x2"),
        request("reorder", "2x3", "2x3:s8", zero_points_masks={Arg.SRC: 0}),
        request("reorder", "2x3:s8", "2x3", zero_points_masks={Arg.DST: 0}),
        request("add", "2x3"),
        request("add", "2x3", "2x3", "1x3"),
        request("add", "3x2", "2x3", "2x3"),
        request("add", "2x3", "2x3:f32:any", "2x3"),
        request("prelu_forward", "2x3", "3", "2x3"),
        request("prelu_forward", "2x4", "1x2", "2x4"),
        request("prelu_forward", "2x3", "1x3", "2x2"),
        request("prelu_forward", "2x3:f32:any", "1x3", "2x3"),
        request("prelu_backward", "2x3", "1x3", "2x3", "1x3", "2x2"),
        request("sum", "2x3", "2"),
        request("sum", "2x4", "2x2"),
        request("sum", "2x3:f32:any", "2x1"),
        request("norm_lp_sum", "2x3", "2x1", p=0.5),
        request("norm_lp_max", "2x3", "2x1", p=float("inf")),
        request("norm_lp_power_p_sum", "2x3", "2x1", p=float("nan")),
        request("sum", "2x3", "2x1", post_ops=[Binary("add", MemoryDesc((2,), "f32"))]),
    ],
)
def test_malformed_for_both(make):
    assert outcomes(make) == (INVALID, INVALID)


@pytest.mark.parametrize(
    "make",
    [
        request("reorder", "2x3", "2x3", post_ops=[Sum(), Sum()]),
        request("reorder", "2x3", "2x3", post_ops=[Eltwise("relu")]),
        request("add", "2x3", "2x3", "2x3", post_ops=[Eltwise("relu")]),
        request("add", "2x3", "2x3", "2x3", scales_masks={Arg.DST: 0}),
        request("prelu_forward", "2x3", "1x3", "2x3", post_ops=[Sum()]),
        request("prelu_forward", "2x3", "1x3", "2x3", scales_masks={Arg.SRC: 0}),
        request("sum", "2x3", "2x1", scales_masks={Arg.SRC: 0}),
        request("sum", "2x3:s8", "2x1:s8", zero_points_masks={Arg.DST: 0}),
    ],
)
def test_unimplemented_in_both(make):
    assert outcomes(make) == (UNIMPLEMENTED, UNIMPLEMENTED)


@pytest.mark.parametrize(
    "make",
    [
        strided((-3, 1)),
        strided((2, 1)),
        request("prelu_forward", *["2x2x2x2x2x2"] * 3),
        request("prelu_forward", "2x3", "1x3", "2x3:f32:ba"),
        request("prelu_forward", "2x3", "1x3", "2x3:s8"),
        request("sum", "2x3", "2x3"),
        request("sum", "2x3:f64", "2x1:f64"),
        request("norm_lp_sum", "2x3:s8", "2x1"),
        request("sum", "2x3", "2x1", post_ops=[Sum(1, 4)]),
        request("sum", "2x3", "2x1", post_ops=[Prelu(1)]),
        request("sum", "2x3", "2x1", accumulation_mode="f32"),
    ],
)
def test_accepted_by_us_alone(make):
    assert outcomes(make) in [(ACCEPTED, INVALID), (ACCEPTED, UNIMPLEMENTED)]


@pytest.mark.parametrize(
    "make",
    [
        request("prelu_backward", "2x3", "1x3", "2x3", "2x1", "2x3"),
        request("sum", "2x3", "2x1", post_ops=[Binary("add", MemoryDesc((2, 3), "f32"))]),
    ],
)
def test_unchecked_by_onednn(make):
    assert outcomes(make) == (INVALID, ACCEPTED)
