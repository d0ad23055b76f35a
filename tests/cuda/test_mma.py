"""The wrappers of mma, ldmatrix and cp.async, against NumPy and the layouts of the PTX ISA."""

import itertools

import numpy as np
import pytest

from dnnl.engines.cuda.driver import compiler

from ..conftest import new_device
from ..helpers import DTYPES
from .raw import launch, source_of

PAIRS = [
    *((each, each) for each in ("f32", "f16", "bf16")),
    *itertools.product(("s8", "u8"), repeat=2),
    *itertools.product(("f8_e4m3", "f8_e5m2"), repeat=2),
]
SOURCE = source_of(
    "include/arch/mma.cuh",
    """
struct Parameters { const u32 *step, *in; u32* out; };

template <class A, class B> DEVICE void multiply(const u32* in, u32* out) {
    using Acc = decltype(widen(A{}));
    u32 a[4], b[2];
    Acc d[4];
    for (int i = 0; i < 6; ++i) {
        const u32 word = in[6 * threadIdx.x + i];
        (i < 4 ? a[i] : b[i - 4]) = IS_SAME<A, f32> ? to_tf32(bit_cast<f32>(word)) : word;
    }
    for (int i = 0; i < 4; ++i) d[i] = bit_cast<Acc>(out[4 * threadIdx.x + i]);
    mma<A, B>(d, a, b);
    for (int i = 0; i < 4; ++i) out[4 * threadIdx.x + i] = bit_cast<u32>(d[i]);
}

template <int COUNT, bool TRANSPOSE> DEVICE void load(const u32* in, u32* out) {
    for (int i = 0; i < 4; ++i) shared_at<u32>(0)[4 * threadIdx.x + i] = in[4 * threadIdx.x + i];
    __syncwarp();
    u32 words[COUNT];
    ldmatrix<COUNT, TRANSPOSE>(words, shared_at<uint4>(0) + threadIdx.x * 5 % 32);
    for (int i = 0; i < COUNT; ++i) out[COUNT * threadIdx.x + i] = words[i];
}

// Two groups, to the end of so many bytes of shared memory.
DEVICE void copy(const uint4* in, uint4* out, u32 bytes) {
    uint4* const slots = shared_at<uint4>(bytes) - 64;
    for (u32 i = threadIdx.x; i < 64; i += 32) {
        if (i % 2) cp_async_zfill(slots + i, in + i, i % 17, true);
        else cp_async_zfill(slots + i, in + i, i % 17);
        cp_async_commit();
    }
    cp_async_wait_group<1>();
    out[threadIdx.x] = slots[threadIdx.x];
    cp_async_wait_group<0>();
    out[threadIdx.x + 32] = slots[threadIdx.x + 32];
}

extern "C" __global__ void kernel(const Parameters p) {
    u32 step = *p.step;
    if (step >= 1024) return copy((const uint4*)p.in, (uint4*)p.out, step);
#define STEP(...) if (step-- == 0) return __VA_ARGS__(p.in, p.out);
    STEP(load<1, false>) STEP(load<2, false>) STEP(load<4, false>)
    STEP(load<1, true>) STEP(load<2, true>) STEP(load<4, true>)
    STEP(multiply<f32, f32>) STEP(multiply<f16, f16>) STEP(multiply<bf16, bf16>)
    STEP(multiply<s8, s8>) STEP(multiply<s8, u8>) STEP(multiply<u8, s8>) STEP(multiply<u8, u8>)
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 890
    STEP(multiply<f8_e4m3, f8_e4m3>) STEP(multiply<f8_e4m3, f8_e5m2>)
    STEP(multiply<f8_e5m2, f8_e4m3>) STEP(multiply<f8_e5m2, f8_e5m2>)
#endif
}
""",
)
# The PTX ISA's groupID and threadID_in_group, down the lanes.
GROUP, THREAD = np.divmod(np.arange(32)[:, None], 4)


@pytest.fixture(scope="module")
def device():
    if (device := new_device()).properties.architecture < 80:
        pytest.skip("needs sm_80")
    return device


def run(device, step, given, result, shared_bytes=512):
    return launch(device, SOURCE, [np.uint32([step]), given, result], shared_bytes=shared_bytes)[2]


def product(device, pair, a, b, c):
    """c + a @ b. A lane's i-th element is found as the PTX ISA says for each shape."""
    if a.shape[1] == 8:
        i, j = np.arange(4), np.arange(2)
        own = a[GROUP + i % 2 * 8, THREAD + (i >= 2) * 4], b[THREAD + j * 4, GROUP]
    elif a.shape[1] == 16:
        i, j = np.arange(8), np.arange(4)
        rows = GROUP + np.isin(i, [2, 3, 6, 7]) * 8
        own = a[rows, THREAD * 2 + i % 2 + (i >= 4) * 8], b[THREAD * 2 + j % 2 + j // 2 * 8, GROUP]
    else:
        i, j = np.arange(16), np.arange(8)
        rows = GROUP + ((i >= 4) & (i < 8) | (i >= 12)) * 8
        own = a[rows, THREAD * 4 + i % 4 + i // 8 * 16], b[THREAD * 4 + j % 4 + j // 4 * 16, GROUP]
    words = [it.astype(DTYPES[name], "C").view("u4") for it, name in zip(own, pair, strict=True)]
    places, d = (GROUP + np.arange(4) // 2 * 8, THREAD * 2 + np.arange(4) % 2), np.empty_like(c)
    d[places] = run(device, 6 + PAIRS.index(pair), np.hstack(words), c[places])
    return d


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_mma_adds_a_product(device, pair):
    if pair[0].startswith("f8") and device.properties.architecture < 89:
        pytest.skip("needs sm_89")
    random, k = np.random.default_rng(0), 32 // np.dtype(DTYPES[pair[0]]).itemsize
    ranges = [{"s8": (-128, 128), "u8": (0, 256)}.get(name, (-7, 8)) for name in pair]
    a, b = random.integers(*ranges[0], (16, k)), random.integers(*ranges[1], (k, 8))
    c = random.integers(-99, 99, (16, 8)).astype("i4" if pair[0] in ("s8", "u8") else "f4")
    assert np.array_equal(product(device, pair, a, b, c), c + a @ b)


def test_tf32_rounds_to_nearest_with_ties_away_from_zero(device):
    eighths = np.arange(128).reshape(16, 8)  # of tf32's last place
    signs = np.where(np.arange(16)[:, None] % 3, 1, -1)
    a, zeros = signs * (1 + eighths / 2**13), np.zeros((16, 8), "f4")
    rounded = signs * (1 + (eighths + 4) // 8 / 2**10)
    assert np.array_equal(product(device, PAIRS[0], a, np.eye(8), zeros), rounded)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix_deals_out_rows_or_columns(device, count, transpose):
    rows = np.arange(256, dtype="u2").reshape(32, 8)
    got = run(device, 3 * transpose + count // 2, rows, np.zeros((32, count, 2), "u2"))
    for index, matrix in enumerate(rows[np.arange(32) * 5 % 32].reshape(4, 8, 8)[:count]):
        dealt = (matrix.T if transpose else matrix)[GROUP, 2 * THREAD + np.arange(2)]
        assert np.array_equal(got[:, index], dealt)


def test_cp_async_fills_with_zeros_up_to_the_end_of_the_largest_shared_memory(device):
    given = np.random.default_rng(0).integers(1, 255, (64, 16), "u1")
    most = device.properties.max_shared_bytes
    got = run(device, most, given, np.ones_like(given), most)
    assert np.array_equal(got, given * (np.arange(16) < np.arange(64)[:, None] % 17))


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_wrappers_compile_without_a_warning(architecture):
    assert not compiler.compile_source(SOURCE, architecture)[1].strip("\0\n ")
