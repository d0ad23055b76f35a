// The tensor core product of a warpgroup: four warps, from a multiple of four. All of its threads
// must make each call.
#pragma once
#include "include/arch/named_barrier.cuh"
#include "include/arch/tma.cuh"
#include "include/arch/wgmma_operands.cuh"
#include "include/convert.cuh"

// The compiler is asked for sm_90a because the source names this macro.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "wgmma needs sm_90a"
#endif

constexpr int WARPGROUP = 4 * WARP;

// Rows of A or columns of B, here both called lines, in tiles of ROWS rows in TMA's swizzle. If
// K_MAJOR a row is 128 bytes of a line, and the next tile has more of K. Else a row is one K of 64
// lines, and the next tile has more lines.
template <class T, bool K_MAJOR, int ROWS = 64> struct SharedMatrix {
    static_assert(sizeof(T) == 2 || K_MAJOR);
    static constexpr u32 TILE_BYTES = ROWS * SWIZZLE_ROW;
    u32 start;  // in units of 16 bytes, and without the block's rank in its cluster
    // The stride offset leads from eight rows to the next. The leading offset leads from a row's
    // lines to the next as many, and is not used if K_MAJOR.
    u32 swizzle_and_stride = 1 << 30 | SWIZZLE_PERIOD / 16, leading = K_MAJOR ? 1 : TILE_BYTES / 16;

    static DEVICE SharedMatrix at(const void* tile) {
        return {shared_address(tile) % (1 << 18) / 16};
    }

    // For rows of any swizzle, with those offsets in bytes. A swizzle follows the bits of an
    // address, so a product may start at any row.
    template <int ROW_BYTES>
    static DEVICE SharedMatrix at(const void* tile, u32 stride, u32 leading = 16) {
        constexpr u32 SWIZZLE = ROW_BYTES == 128 ? 1 : ROW_BYTES == 64 ? 2 : 3;
        return {at(tile).start, SWIZZLE << 30 | stride / 16, leading / 16};
    }

    DEVICE SharedMatrix operator+(u32 bytes) const {
        return {start + bytes / 16, swizzle_and_stride, leading};
    }

    // A wgmma takes one such part, of 32 bytes of K.
    DEVICE SharedMatrix part(int k) const {
        return *this + (K_MAJOR ? k / 4 * TILE_BYTES + k % 4 * 32 : k * 16 * SWIZZLE_ROW);
    }

    DEVICE u64 descriptor() const {
        return u64(swizzle_and_stride) << 32 | (start + (leading << 16));
    }
};

#define WGMMA_TEXT(n, types, sums, a, b, adds, options)                                   \
    "{ .reg .pred p; setp.ne.u32 p, " adds ", 0;\n"                                       \
    "wgmma.mma_async.sync.aligned.m64n" n types " {" sums "}, " a ", " b ", p" options "; }"
// The options are the signs of A and B, and whether each is transposed.
#define WGMMA_INTEGERS(types, sums, n, b, adds, a, ...) WGMMA_TEXT(n, types, sums, a, b, adds, "")
#define WGMMA_FP8(types, sums, n, b, adds, a, ...) WGMMA_TEXT(n, types, sums, a, b, adds, ", 1, 1")
#define WGMMA_HALVES(types, sums, n, b, adds, a, turns_a, turns_b, ...) \
    WGMMA_TEXT(n, types, sums, a, b, adds, ", 1, 1, " turns_a ", " turns_b)
#define WGMMA_REGISTERS(types, sums, n, b, adds, a0, a1, a2, a3, turns_b) \
    WGMMA_TEXT(n, types, sums, "{" a0 "," a1 "," a2 "," a3 "}", b, adds, ", 1, 1, " turns_b)
#define WGMMA_B "n"(2 * COUNT), "l"(b.descriptor()), "r"(u32(adds))
#define WGMMA_SHARED WGMMA_B, "l"(a.descriptor()), "n"(int(!K_A)), "n"(int(!K_B))
#define WGMMA_OF_INTEGERS(TypeA, TypeB)                                                    \
    if constexpr (IS_SAME<A, TypeA> && IS_SAME<B, TypeB>) {                                \
        WGMMA(64, "+r", WGMMA_INTEGERS, "k32.s32." #TypeA "." #TypeB, WGMMA_SHARED);       \
        WGMMA(128, "+r", WGMMA_INTEGERS, "k32.s32." #TypeA "." #TypeB, WGMMA_SHARED);      \
    }
#define WGMMA_OF_FP8(TypeA, TypeB)                                                         \
    if constexpr (IS_SAME<A, f8_##TypeA> && IS_SAME<B, f8_##TypeB>)                        \
        WGMMA(64, "+f", WGMMA_FP8, "k32.f32." #TypeA "." #TypeB, WGMMA_SHARED)
#define WGMMA_OF_TF32(count) WGMMA(count, "+f", WGMMA_FP8, "k8.f32.tf32.tf32", WGMMA_SHARED)
#define WGMMA_OF_HALVES(Type, text, ...)                                                   \
    if constexpr (IS_SAME<B, Type>) {                                                      \
        WGMMA_ANY_COUNT("+f", text, "k16.f32." #Type "." #Type, __VA_ARGS__);              \
    }

template <class T> constexpr bool IS_FP8 = IS_SAME<T, f8_e4m3> || IS_SAME<T, f8_e5m2>;

// Starts d = a b, or with `adds` d += a b, for 64 rows, 2 COUNT columns and 32 bytes of K. The
// types are those of mma(). Sums of fp8 keep only about 14 bits.
//
// In lane 4g + t of warp w, d[i] is row 16w + g + 8 (i / 2 % 2), column 8 (i / 4) + 2t + i % 2.
template <class Acc, int COUNT, class A, bool K_A, int ROWS_A, class B, bool K_B, int ROWS_B>
DEVICE void wgmma(Acc (&d)[COUNT], SharedMatrix<A, K_A, ROWS_A> a, SharedMatrix<B, K_B, ROWS_B> b,
                  bool adds) {
    static_assert(sizeof(A) == 2   ? COUNT % 8 == 0 && COUNT <= 128
                  : sizeof(A) == 4 ? (COUNT % 32 == 0 && COUNT <= 128) || COUNT == 80
                                   : COUNT == 64 || (COUNT == 128 && !IS_FP8<A>));
    static_assert(IS_SAME<A, B> || (IS_INTEGER<A> && IS_INTEGER<B>) || (IS_FP8<A> && IS_FP8<B>));
    static_assert(IS_SAME<Acc, decltype(widen(A{}))>);
#ifdef __CUDA_ARCH__
    WGMMA_OF_HALVES(f16, WGMMA_HALVES, WGMMA_SHARED)
    WGMMA_OF_HALVES(bf16, WGMMA_HALVES, WGMMA_SHARED)
    if constexpr (IS_SAME<A, f32>) {
        WGMMA_OF_TF32(32); WGMMA_OF_TF32(64); WGMMA_OF_TF32(80); WGMMA_OF_TF32(96);
        WGMMA_OF_TF32(128);
    }
    WGMMA_OF_INTEGERS(s8, s8)
    WGMMA_OF_INTEGERS(s8, u8)
    WGMMA_OF_INTEGERS(u8, s8)
    WGMMA_OF_INTEGERS(u8, u8)
    WGMMA_OF_FP8(e4m3, e4m3);
    WGMMA_OF_FP8(e4m3, e5m2);
    WGMMA_OF_FP8(e5m2, e4m3);
    WGMMA_OF_FP8(e5m2, e5m2);
#else
    host_wgmma(d, 2 * COUNT, {a.descriptor(), HOST_TYPE<A>, K_A},
               {b.descriptor(), HOST_TYPE<B>, K_B}, adds);
#endif
}

// The same for f16 or bf16, where each warp holds its 16 rows of A as for mma(). Those registers
// are read until the wait, and a fence must come after they were written.
template <int COUNT, class B, bool K_B, int ROWS_B>
DEVICE void wgmma(f32 (&d)[COUNT], const u32 (&a)[4], SharedMatrix<B, K_B, ROWS_B> b, bool adds) {
    static_assert(sizeof(B) == 2 && COUNT % 8 == 0 && COUNT <= 128);
#ifdef __CUDA_ARCH__
#define WGMMA_HELD WGMMA_B, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(int(!K_B))
    WGMMA_OF_HALVES(f16, WGMMA_REGISTERS, WGMMA_HELD)
    WGMMA_OF_HALVES(bf16, WGMMA_REGISTERS, WGMMA_HELD)
#else
    host_wgmma(d, 2 * COUNT, {0, HOST_TYPE<B>, true, a}, {b.descriptor(), HOST_TYPE<B>, K_B}, adds);
#endif
}

// Keeps the compiler from moving other uses of these registers across a fence or a wait.
template <class T, int COUNT> DEVICE void wgmma_pin(T (&registers)[COUNT]) {
#ifdef __CUDA_ARCH__
    PRAGMA_UNROLL for (int i = 0; i < COUNT; ++i) {
        if constexpr (IS_SAME<T, f32>) asm volatile("" : "+f"(registers[i]) :: "memory");
        else if constexpr (sizeof(T) == 4) asm volatile("" : "+r"(registers[i]) :: "memory");
        else wgmma_pin(registers[i]);
    }
#endif
}

#ifdef __CUDA_ARCH__
// Comes before the first wgmma, and after any other use of the sums.
DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// For all of this warp's groups but the latest PENDING. Their sums and tiles are then free.
template <int PENDING> DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// These set the registers of each of a warpgroup's threads. A rise waits until others give some up.
template <int REGISTERS> DEVICE void setmaxnreg_dec() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(REGISTERS));
}
template <int REGISTERS> DEVICE void setmaxnreg_inc() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(REGISTERS));
}
#else
DEVICE void wgmma_fence() { host_wgmma_fence(); }
DEVICE void wgmma_commit() { host_wgmma_commit(); }
template <int PENDING> DEVICE void wgmma_wait() { host_wgmma_wait(PENDING); }
template <int REGISTERS> DEVICE void setmaxnreg_dec() {}
template <int REGISTERS> DEVICE void setmaxnreg_inc() {}
#endif
