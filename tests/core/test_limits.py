"""Input past a limit is refused at once, even if it never ends."""

from itertools import repeat

import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Sum
from tests.core.examples import MD, concat_pd, sum_pd

PAST_A_LIMIT = {
    "a 13th dim": lambda: MemoryDesc([1] * 13, "f32"),
    "a 13th dim by reshape": lambda: MD.reshape([6] + [1] * 12),
    "endless dims": lambda: MemoryDesc(repeat(1), "f32"),
    "a long range of dims": lambda: MemoryDesc(range(10**18), "f32"),
    "endless strides": lambda: MemoryDesc((2,), "f32", strides=repeat(1)),
    "a dim of 2^63": lambda: MemoryDesc((2**63,), "u8"),
    "a dim too long to print": lambda: MemoryDesc((10**5000,), "u8"),
    "2^63 bytes": lambda: MemoryDesc((2**61,), "f32"),
    "2^63 bytes in any": lambda: MemoryDesc((2**32, 2**32), "u8", "any"),
    "2^63 bytes by gaps": lambda: MemoryDesc((3,), "u8", strides=(-(2**62),)),
    "2^63 bytes by broadcast": lambda: MemoryDesc((2**40, 2**40), "u8", strides=(0, 0)),
    "2^63 bytes by padding": lambda: MemoryDesc((1, 1), "u8", f"AB{2**32}a{2**32}b"),
    "an empty tensor's strides": lambda: MemoryDesc((0, 2**40, 2**40), "u8"),
    "an empty tensor's strides in any": lambda: MemoryDesc((0, 2**40, 2**40), "u8", "any"),
    "an empty tensor's blocks": lambda: MemoryDesc((0, 0), "u8", f"AB{2**32}a{2**32}b"),
    "a block too long to read": lambda: MemoryDesc((1,), "u8", f"A{'9' * 5000}a"),
    "a 13th block": lambda: MemoryDesc((1,), "u8", "A" + "2a" * 13),
    "a 33rd post-op": lambda: PrimitiveAttr(post_ops=[Sum()] * 33),
    "the argument of a 33rd post-op": lambda: Arg.post_op(32),
    "endless post-ops": lambda: PrimitiveAttr(post_ops=repeat(Sum())),
    "a 3073rd input": lambda: sum_pd(dnnl.Engine("cpu"), 3073),
    "endless inputs": lambda: dnnl.Sum.PrimitiveDesc(dnnl.Engine("cpu"), MD, [1], repeat(MD)),
    "a 3073rd input to join": lambda: concat_pd(dnnl.Engine("cpu"), srcs=[MD] * 3073),
    "endless inputs to join": lambda: concat_pd(dnnl.Engine("cpu"), srcs=repeat(MD)),
    "2^63 bytes by joining": lambda: concat_pd(
        dnnl.Engine("cpu"), srcs=[MemoryDesc((2**62,), "u8")] * 2
    ),
    "endless scales": lambda: dnnl.Sum.PrimitiveDesc(dnnl.Engine("cpu"), MD, repeat(1), [MD]),
}


@pytest.mark.parametrize("make", PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_past_a_limit(make):
    with pytest.raises(InvalidArgumentsError, match="expected") as caught:
        make()
    assert len(str(caught.value)) < 300


def test_at_a_limit(engine):
    assert MemoryDesc((2**63 - 1,), "u8").size == 2**63 - 1
    assert len(PrimitiveAttr(post_ops=[Sum()] * 32).post_ops) == 32
    assert sum_pd(engine, 3072).src_desc(3071) == MD
    assert dnnl.Memory(MemoryDesc((0, 2**30, 2**30), "f32"), engine).numpy().size == 0


def test_a_chain_of_narrow_inputs_near_the_size_limit_declines_rather_than_blames_the_caller(cpu):
    with pytest.raises(dnnl.UnimplementedError, match="running total"):
        sum_pd(cpu, 9, MemoryDesc((2**62,), "s8"))
