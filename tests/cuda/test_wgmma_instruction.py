"""The wrapper of wgmma, on tiles that NumPy lays out as the PTX ISA says. No TMA runs."""

import itertools

import numpy as np
import pytest

import dnnl
from dnnl.engines.cuda.driver import compiler

from ..conftest import new_device
from ..helpers import DTYPES
from .raw import launch, source_of
from .test_mma import PAIRS

# The types, the columns, and whether each operand is K-major, or with 2 in registers.
ACCUMULATED = [
    (*pair, columns, *majors)
    for pair in PAIRS
    for columns in ([128] if pair[0].startswith("f8") else [128, 256])
    for majors in (itertools.product([1, 0], repeat=2) if "16" in pair[0] else [(1, 1)])
] + [("f16", "f16", 64, 1, 0), ("bf16", "bf16", 160, 1, 1), ("bf16", "bf16", 192, 0, 1)]
IN_VARIABLES = [
    (name, name, columns, *majors)
    for name, columns, majors in [
        ("f16", 16, (2, 1)),
        ("f16", 80, (2, 0)),
        ("f16", 128, (1, 0)),
        ("f16", 256, (0, 1)),
        ("bf16", 32, (0, 0)),
        ("bf16", 176, (1, 1)),
        ("bf16", 256, (2, 0)),
    ]
]
VARIANTS = [("accumulate", *it) for it in ACCUMULATED] + [("multiply", *it) for it in IN_VARIABLES]
STEPS = "\n".join(
    f"    if (*p.variant == {number}) {function}<{', '.join(map(str, arguments))}>(p.out);"
    for number, (function, *arguments) in enumerate(VARIANTS)
)
SOURCE = source_of(
    "include/arch/wgmma_accumulator.cuh",
    "include/arch/wgmma_operands.cuh",
    """
struct Parameters { const u32* variant; const uint4* tiles; u32* out; };
constexpr u32 A_BYTES = 64 * 128, BYTES = A_BYTES + 256 * 128;

// In braces, since two accumulators' registers have the same names.
#ifdef __CUDA_ARCH__
#define PTX(text) asm volatile(text)
#else
#define PTX(text)
#endif
template <class A, class B, int COLUMNS, bool K_A, bool K_B> DEVICE void accumulate(u32* out) {
    PTX("{");
    constexpr int LAST = COLUMNS <= 160;
    Accumulator<decltype(widen(A{})), LAST + 1, COLUMNS / 2> accumulator;
    const auto a = SharedMatrix<A, K_A>::at(first_tile());
    const auto b = SharedMatrix<B, K_B>::at(first_tile()) + A_BYTES;
    wgmma_fence();
    PRAGMA_UNROLL for (int k = 0; k < 4; ++k)
        accumulator.template multiply<LAST>(a.part(k), b.part(k), k > 0);
    if constexpr (LAST) accumulator.template multiply<0>(a, b, false);
    wgmma_commit();
    wgmma_wait<0>();
    typename decltype(accumulator)::Fragments d;
    accumulator.read(d);
    PTX("}");
    PRAGMA_UNROLL for (int i = 0; i < COLUMNS / 2; ++i)
        out[i * WARPGROUP + threadIdx.x] = bit_cast<u32>(d[LAST * COLUMNS / 8 + i / 4][i % 4]);
}

template <class A, class B, int COLUMNS, int K_A, bool K_B> DEVICE void multiply(u32* out) {
    const auto a = SharedMatrix<A, K_A != 0>::at(first_tile());
    const auto b = SharedMatrix<B, K_B>::at(first_tile()) + A_BYTES;
    f32 d[COLUMNS / 2];
    PRAGMA_UNROLL for (f32& sum : d) sum = 7;
    u32 held[4][4];
    PRAGMA_UNROLL for (u32 i = 0; i < 16; ++i) {
        const u32 row = threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4 + i % 2 * 8;
        const u32 word = row * 32 + (i / 2 ^ row % 8) * 4 + threadIdx.x % 4;
        held[i / 4][i % 4] = ((u32*)first_tile())[word];
    }
    wgmma_pin(held);
    wgmma_pin(d);
    wgmma_fence();
    PRAGMA_UNROLL for (int k = 0; k < 4; ++k) {
        if constexpr (K_A == 2) wgmma(d, held[k], b.part(k), k > 0);
        else wgmma(d, a.part(k), b.part(k), k > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    wgmma_pin(d);
    PRAGMA_UNROLL for (int i = 0; i < COLUMNS / 2; ++i)
        out[i * WARPGROUP + threadIdx.x] = bit_cast<u32>(d[i]);
}

extern "C" __global__ void __launch_bounds__(WARPGROUP, 1) kernel(const Parameters p) {
    for (u32 i = threadIdx.x; i < BYTES / 16; i += WARPGROUP)
        ((uint4*)first_tile())[i] = p.tiles[i];
    fence_proxy_async();
    __syncthreads();
STEPS
}
""".replace("STEPS", STEPS),
)


def tiles_of(lines, is_k_major):
    """The bytes of lines by K, in the 128-byte swizzle."""
    tiles = lines.reshape(-1, 64, lines.shape[1])
    rows = np.ascontiguousarray(tiles if is_k_major else tiles.transpose(0, 2, 1))
    plain = rows.view("u1").ravel()
    address = np.arange(plain.size)
    return plain[address ^ (address >> 7) % 8 << 4]


@pytest.fixture(scope="module")
def device():
    if (device := new_device()).properties.architecture != 90:
        pytest.skip("needs sm_90a")
    return device


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda it: "{}-{}-{}-n{}-k_major{}{}".format(*it))
def test_wgmma_multiplies(device, variant):
    _, a_type, b_type, columns, *majors = variant
    random, depth = np.random.default_rng(0), 128 // np.dtype(DTYPES[a_type]).itemsize
    a, b = (
        random.integers(*{"s8": (-128, 128), "u8": (0, 256)}.get(name, (-3, 4)), (lines, depth))
        for name, lines in [(a_type, 64), (b_type, 256)]
    )
    typed = a.astype(DTYPES[a_type]), b.astype(DTYPES[b_type])
    tiles = np.concatenate([*map(tiles_of, typed, majors)])
    out = np.zeros((columns // 2, 128), "i4" if a_type in ("s8", "u8") else "f4")
    arrays = [np.uint32([VARIANTS.index(variant)]), tiles, out]
    got = launch(device, SOURCE, arrays, threads=128, shared_bytes=tiles.size + 1024)[2]
    i, thread = np.indices(out.shape)
    rows = thread // 32 * 16 + thread % 32 // 4 + i // 2 % 2 * 8
    assert np.array_equal(got, (a @ b.T)[rows, i // 4 * 8 + thread % 4 * 2 + i % 2])


@pytest.mark.sweep
def test_every_variant_compiles_without_a_warning():
    assert not compiler.compile_source(SOURCE, 90)[1].strip("\0\n ")


def test_another_architecture_is_refused():
    with pytest.raises(dnnl.DeviceError, match="wgmma needs sm_90a"):
        compiler.compile_source(SOURCE, 100)
