"""What is particular to the depthwise and small-group kernels. Their paths are in paths.py."""

import random

import pytest

from dnnl.engines.cuda.diagnostics import offline_gpu

from .compare import case_of, check

LAST = "--stag=axb --dtag=axb"


def planned(line, architecture=90):
    return case_of(f"--conv {line}").describe(offline_gpu(architecture))


def random_line(seed):
    """Mostly within the reach of the two kernels, with every kind of window."""
    draw = random.Random(seed)
    is_grouped = seed % 3 == 0
    narrow = [(1, 1)] * 5 + [(1, 2), (2, 1), (2, 2), (1, 3), (3, 2), (4, 4), (1, 8)]
    wide = [(4, 4), (4, 4), (8, 8), (16, 16), (32, 32), (8, 4), (4, 8), (16, 32), (32, 16)]
    inputs, outputs = draw.choice(wide if is_grouped else narrow)
    groups = draw.choice([2, 3, 4, 6] if is_grouped else [2, 3, 4, 6, 8, 20, 36])
    names, shape = "dhw"[draw.choice([0, 1, 1, 1, 1, 2]) :], ""
    for name in names:
        most = {"d": 2, "h": 3 if inputs > 1 else 7, "w": 3 if inputs > 1 else 7}[name]
        kernel, stride = draw.randint(1, most), draw.choice([1, 1, 1, 2, 2, 3])
        dilation = draw.choice([0, 0, 0, 0, 1, 2])
        reach, padding = (kernel - 1) * (dilation + 1) + 1, draw.choice([kernel // 2] * 3 + [0, 4])
        sizes = {"d": [1, 2, 3], "h": range(1, 12), "w": [*range(1, 20), 8, 16, 24, 40, 70]}
        x = max(draw.choice(sizes[name]), reach - padding)
        y = (x + padding - reach) // stride + 1 + draw.choice([0, 1, 1, 3])
        keys = zip("ioksdp", (x, y, kernel, stride, dilation, padding), strict=True)
        shape += "_" + "".join(f"{key}{name}{value}" for key, value in keys)
    driver, direction = "conv", draw.choice(["FWD_B", "FWD_B", "BWD_D", "BWD_WB"])
    if draw.random() < 0.25:
        driver, shape = "deconv", shape.translate(str.maketrans("io", "oi"))
    types = ["bf16", "f16"] + ["f32", "f64"] * (not is_grouped)
    src, dst = draw.choice([("axb", "axb")] * 5 + [("abx", "abx")] * 4 + [("abx", "aBx8b")])
    attr = ""
    if direction == "FWD_B":
        types += ["u8:s8:s32"] * (not is_grouped)
        attr = draw.choice(["", "--attr-post-ops=sum:2+relu", "--attr-post-ops=mul:f32:3"])
    return (
        f"--{driver} --dir={direction} --dt={draw.choice(types)} --stag={src} --dtag={dst} {attr}"
        f" --wtag={draw.choice(['any', 'abx'])}"
        f" g{groups}mb{draw.randint(1, 4)}_ic{groups * inputs}oc{groups * outputs}{shape}"
    )


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(600))
def test_random_windows_match_the_reference(request, seed):
    gpu = request.getfixturevalue("gpu" if seed % 5 == 0 else "small_gpu")
    check(gpu, random_line(seed), shifts=(0, 0, 0, 0, 0, 1, 2)[seed % 7])
