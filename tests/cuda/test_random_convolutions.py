"""Seeded random convolutions like those of networks, which the fast kernels take.

The random cases of the schema have odd layouts and few channels, and seldom get to them.
"""

import math
import random

import pytest

import dnnl
from dnnl.core.data_type import INTEGERS
from dnnl.testing.values import Values, among, quarters

from .compare import case_of, check

CHAINS = ["", "", "relu", "sum+relu", "add:{dst}:per_tensor+relu", "mul:f32:per_oc", "prelu:per_oc"]
FLOATS = ["bf16", "bf16", "f16", "f16", "bf16:bf16:f32", "f32", "f32 --attr-fpmath=tf32"]
BYTES = [
    "s8:s8:s32",
    "u8:s8:s8 --attr-scales=src:common:0.25+wei:per_oc+dst:common:2",
    "u8:s8:f32 --attr-zero-points=src:common:3",
    "s8:s8:bf16 --attr-zero-points=src:per_dim_1+wei:common:-1",
    "f8_e4m3:f8_e4m3:bf16 --attr-scales=wei:per_oc",
    "f16:s8:f16 --attr-scales=wei:per_oc",
    "bf16:s4:bf16 --attr-scales=wei:per_oc",
]


def channels(draw):
    """The groups, and the input and output channels of each."""
    usual = [8, 16, 24, 32, 40, 64, 64, 96, 128, 136, 256, 320]
    few = draw.choice([2, 4, 4, 8, 16, 32])
    return draw.choice(
        [
            *[(1, draw.choice(usual), draw.choice(usual))] * 3,
            (1, draw.randint(1, 80), draw.randint(1, 80)),
            (1, draw.choice([1, 3, 3, 4]), draw.choice(usual)),
            (draw.choice([*usual, 3, 17, 50]), 1, draw.choice([1, 1, 1, 2])),
            (draw.choice([2, 3, 4, 8, 16, 32]), few, draw.choice([few, few, 2 * few])),
        ]
    )


def windows(draw, rank, side):
    """For each dim, benchdnn's keys of a convolution."""

    def window():
        k = draw.choice([1, 1, 2, 3, 3, 3, 3, 4] + [5, 7] * (rank < 3))
        s, d = draw.choice([1, 1, 1, 2, 2, 3, k]), draw.choice([0, 0, 0, 0, 1, 2])
        reach = (k - 1) * (d + 1) + 1
        before = draw.choice([(reach - 1) // 2] * 3 + [0, draw.randint(0, reach)])
        return k, s, d, reach, before, draw.choice([before] * 3 + [draw.randint(0, reach)])

    first, is_square = window(), draw.random() < 0.7
    for k, s, d, reach, before, after in (first if is_square else window() for _ in range(rank)):
        i = max(draw.randint(side // 2 + 1, side + 1), reach - before - after)
        yield {
            "i": i,
            "o": (i + before + after - reach) // s + 1,
            "k": k,
            "s": s,
            "d": d,
            "p": before,
        }


def random_line(seed, elements):
    """Its larger image has about so many."""
    draw = random.Random(seed)
    (groups, *own), rank = channels(draw), draw.choice([1, 2, 2, 2, 2, 3])
    batch, is_transposed = draw.choice([1, 2, 3, 8, 33]), draw.random() < 0.2
    side = int((elements / (batch * groups * max(own))) ** (1 / rank))
    (ic, oc), names = own[::-1] if is_transposed else own, str.maketrans("io", "oi")
    keys = "_".join(
        "".join(
            f"{key.translate(names) if is_transposed else key}{dim}{n}" for key, n in it.items()
        )
        for dim, it in zip("dhw"[-rank:], windows(draw, rank, side), strict=True)
    )
    direction = draw.choice(["FWD_B", "FWD_I", "FWD_I", "BWD_D", "BWD_W", "BWD_WB"])
    is_forward, tag = direction.startswith("FWD"), draw.choice(["axb", "axb", "axb", "abx"])
    types = draw.choice(BYTES if is_forward and draw.random() < 0.25 else FLOATS)
    chain = draw.choice(CHAINS).format(dst=types.split()[0].split(":")[-1]) * is_forward
    return (
        f"--{'de' * is_transposed}conv --dir={direction} --dt={types} --stag={tag}"
        f" --wtag={draw.choice(['any', 'any', 'abx'])} --dtag={draw.choice([tag] * 7 + ['any'])}"
        f" --attr-post-ops={chain} --attr-deterministic={draw.random() < 0.5}"
        f" {f'g{groups}' * (groups > 1)}mb{batch}_ic{groups * ic}oc{groups * oc}_{keys}"
    )


def rare_nans(problem):
    """A kernel that pads its weights with zeros must not let one reach another window or group."""
    arg = problem.y if problem.outputs[0] == problem.x else problem.x
    desc = problem.tensors[arg]
    # With groups, the weights' gradient multiplies by zeros past the border, as its page says.
    if desc.data_type in INTEGERS or (problem.outputs[0] == problem.w and problem.groups > 1):
        return None
    return {arg: Values(quarters(desc.data_type).common, among(math.nan), 3 / math.prod(desc.dims))}


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(600))
def test_every_implementation_matches_the_reference(request, seed):
    gpu = request.getfixturevalue("gpu" if seed % 3 else "small_gpu")
    line = random_line(seed, 4000 << seed % 5)
    data = rare_nans(case_of(line).describe(gpu)._problem) if seed % 4 == 3 else None
    check(gpu, line, data, shifts=int(seed % 7 == 6))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.sweep] * (n >= 8)) for n in range(600)]
)
def test_the_passes_of_a_large_one_match_pytorch(gpu, seed):
    """Every sum is of small integers, and so exact in f32. The paddings are made even."""
    torch = pytest.importorskip("torch")
    case = case_of(random_line(f"large {seed}", 100_000 << seed % 8))
    problem = case.describe(gpu)._problem
    dtype = {"bf16": torch.bfloat16, "f32": torch.float32}.get(case["dt"][0], torch.float16)
    generator = torch.Generator("cuda").manual_seed(seed)

    def integers(*dims):
        x = torch.randint(-1, 2, dims, generator=generator, device="cuda", dtype=dtype)
        return x.movedim(1, -1).contiguous().movedim(-1, 1) if case["stag"] == "axb" else x

    groups, rows, *others = problem.tensors[problem.w].dims
    tensors = integers(*problem.src_dims), integers(groups * rows, *others)
    tensors += (integers(problem.dst_dims[1], 1)[:, 0],)
    padding = (min if problem.is_transposed else max, problem.padding_l, problem.padding_r)
    options = {
        "stride": problem.strides,
        "padding": [max(each, 0) for each in map(*padding)],
        "dilation": [each + 1 for each in problem.dilates],
        "groups": groups,
    }
    name = f"conv{'_transpose' * problem.is_transposed}{problem.spatial_rank}d"
    ours = [each.detach().requires_grad_() for each in tensors]
    theirs = [each.detach().float().contiguous().requires_grad_() for each in tensors]
    with torch.backends.cudnn.flags(enabled=False, allow_tf32=seed % 2 == 0):
        y = getattr(dnnl.torch, name)(*ours, **options)
        exact, dy = getattr(torch.nn.functional, name)(*theirs, **options), integers(*y.shape)
        found = y, *torch.autograd.grad(y, ours, dy)
        expected = exact, *torch.autograd.grad(exact, theirs, dy.float().contiguous())
    for what, a, b in zip(["y", "dx", "dw", "db"], found, expected, strict=True):
        assert torch.equal(a, b.to(dtype)), f"{what} of {name} {options} in {dtype}: {case}"
