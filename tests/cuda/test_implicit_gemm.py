"""Convolutions on matmul's mainloops, and conv_halo."""

import random
import re

import pytest

from ..conftest import new_device, serving
from .compare import check

OURS = "conv_halo", "conv_wgmma", "conv_mma", "conv_simt"


def run(line, multiprocessors=4, **changes):
    """The plans that were checked."""
    device = new_device(multiprocessors=multiprocessors, tunings=())
    if re.search("halo|wgmma", line) and device.properties.architecture != 90:
        pytest.skip("needs sm_90a")
    with serving(device) as engine:
        return [pd._plan.describe() for pd in check(engine, line, **changes)]


def random_problem(seed):
    """Most have enough channels for tensor cores, and some have a first layer's few."""
    rng = random.Random(seed)
    rank, groups = rng.choice([1, 2, 2, 2, 3]), rng.choice([1, 1, 1, 1, 2, 3])
    is_deconv, direction = rng.random() < 0.25, rng.choice(["FWD_B", "FWD_B", "BWD_D", "BWD_WB"])
    channels = [1, 3, 4, 8, 12, 16, 24, 32, 35, 48, 64, 64, 72, 128, 136]
    sizes = f"g{groups}mb{rng.randint(1, 3)}"
    sizes += "".join(f"{key}{groups * rng.choice(channels)}" for key in ("ic", "oc"))
    for name in "dhw"[3 - rank :]:
        k, d = rng.choice([1, 2, 3, 3, 3, 4, 7][: 9 - 2 * rank + 2]), rng.choice([0, 0, 0, 1, 2])
        s, reach = rng.choice([1, 1, 1, 2, 2, 3, 9][: 8 - rank]), (k - 1) * (d + 1) + 1
        o = rng.choice(
            [rng.randint(1, [0, 150, 17, 7][rank]), 8 * rng.randint(1, [0, 16, 2, 1][rank])]
        )
        p = rng.randint(0, reach)
        i = max((o - 1) * s + reach - p - rng.randint(1 - s, reach), 1)
        o = max(o, (i + p - reach) // s + 1)
        i, o = (o, i) if is_deconv else (i, o)
        sizes += f"_i{name}{i}o{name}{o}k{name}{k}s{name}{s}d{name}{d}p{name}{p}"
    types = ["f16", "bf16", "bf16", "bf16:bf16:f32", "f32 --attr-fpmath=tf32", "f32"]
    if direction == "FWD_B":
        types += ["u8:s8:f32", "s8:s8:s8 --attr-zero-points=src:common:2", "f8_e4m3:f8_e4m3:f16"]
    options = [f"--dt={rng.choice(types if direction == 'FWD_B' else types[:3] + types[4:])}"]
    options += (f"--{it}tag={rng.choice(['axb'] * 5 + ['abx', 'abx', 'aBx16b'])}" for it in "sd")
    options.append(f"--wtag={rng.choice(['any', 'any', 'abx'])}")
    if direction == "FWD_B" and rng.random() < 0.5:
        options.append(f"--attr-post-ops={rng.choice(['relu', 'sum', 'add:f16:per_tensor:axb'])}")
    return f"--{'de' * is_deconv}conv --dir={direction} {' '.join(options)} {sizes}"


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(200))
def test_a_random_problem_matches_the_reference(seed):
    run(random_problem(seed), (4, 132)[seed % 2], shifts=int(seed % 5 == 0))
