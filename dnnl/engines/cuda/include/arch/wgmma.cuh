// The tensor core product of a warpgroup: four warps, from a multiple of four. All of its threads
// must make each call.
#pragma once
#include "include/arch/tma.cuh"
#include "include/convert.cuh"

// The compiler is asked for sm_90a because the source names this macro.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "wgmma needs sm_90a"
#endif

constexpr int WARPGROUP = 4 * WARP;

// Rows of A or columns of B, here both called lines, by 128 bytes of K, in TMA's swizzle. Each 64
// lines are a tile of 64 rows. If K_MAJOR a row is a line, and else it is one K of all 64 lines.
template <class T, bool K_MAJOR> struct SharedMatrix {
    static_assert(sizeof(T) == 2 || (sizeof(T) == 1 && K_MAJOR));
    static constexpr u32 TILE_BYTES = 64 * SWIZZLE_ROW;
    u32 start;  // in units of 16 bytes, and without the block's rank in its cluster

    static DEVICE SharedMatrix at(const void* tile) {
        return {shared_address(tile) % (1 << 18) / 16};
    }

    DEVICE SharedMatrix operator+(u32 bytes) const { return {start + bytes / 16}; }

    // One of the four parts of K that a wgmma takes.
    DEVICE SharedMatrix part(int k) const { return *this + k * (K_MAJOR ? 32 : 16 * SWIZZLE_ROW); }

    // The stride offset leads from eight rows to the next. The leading offset leads from 64 lines
    // to the next, and is not used if K_MAJOR.
    DEVICE u64 descriptor() const {
        constexpr u32 LEADING = K_MAJOR ? 1 : TILE_BYTES / 16, STRIDE = SWIZZLE_PERIOD / 16;
        constexpr u32 SWIZZLE_128B = 1;
        return u64(SWIZZLE_128B << 30 | STRIDE) << 32 | (start + (LEADING << 16));
    }
};

#define WGMMA_FIRST_64 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_NEXT_64 \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, " \
    "%77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, " \
    "%90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, " \
    "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, " \
    "%116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define WGMMA_4(sum, i) sum(d[i]), sum(d[i + 1]), sum(d[i + 2]), sum(d[i + 3])
#define WGMMA_16(s, i) WGMMA_4(s, i), WGMMA_4(s, i + 4), WGMMA_4(s, i + 8), WGMMA_4(s, i + 12)
#define WGMMA_64(s, i) WGMMA_16(s, i), WGMMA_16(s, i + 16), WGMMA_16(s, i + 32), WGMMA_16(s, i + 48)
#define WGMMA_INPUTS \
    "l"(a.descriptor()), "l"(b.descriptor()), "r"(u32(adds)), "n"(int(!K_A)), "n"(int(!K_B))
#define WGMMA_N128(TypeA, TypeB, types, sum, options)                                        \
    if constexpr (COUNT == 64 && IS_SAME<A, TypeA> && IS_SAME<B, TypeB>)                     \
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %66, 0;\n"                              \
                     "wgmma.mma_async.sync.aligned.m64n128" types " {" WGMMA_FIRST_64 "},"   \
                     " %64, %65, p" options "; }" : WGMMA_64(sum, 0) : WGMMA_INPUTS)
#define WGMMA_N256(TypeA, TypeB, types, sum, options)                                        \
    if constexpr (COUNT == 128 && IS_SAME<A, TypeA> && IS_SAME<B, TypeB>)                    \
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %130, 0;\n"                             \
                     "wgmma.mma_async.sync.aligned.m64n256" types                            \
                     " {" WGMMA_FIRST_64 ", " WGMMA_NEXT_64 "}, %128, %129, p" options "; }" \
                     : WGMMA_64(sum, 0), WGMMA_64(sum, 64) : WGMMA_INPUTS)

template <class T> constexpr bool IS_FP8 = IS_SAME<T, f8_e4m3> || IS_SAME<T, f8_e5m2>;

// Starts d = a b, or with `adds` d += a b, for 64 rows, 2 COUNT columns and 32 bytes of K. The
// types are those of mma(), without tf32. Sums of fp8 keep only about 14 bits.
//
// In lane 4g + t of warp w, d[i] is row 16w + g + 8 (i / 2 % 2), column 8 (i / 4) + 2t + i % 2.
template <class Acc, int COUNT, class A, bool K_A, class B, bool K_B>
DEVICE void wgmma(Acc (&d)[COUNT], SharedMatrix<A, K_A> a, SharedMatrix<B, K_B> b, bool adds) {
    static_assert(COUNT == 64 || (COUNT == 128 && !IS_FP8<A>));
    static_assert(IS_SAME<A, B> || (IS_INTEGER<A> && IS_INTEGER<B>) || (IS_FP8<A> && IS_FP8<B>));
    static_assert(IS_SAME<Acc, decltype(widen(A{}))>);
#ifdef __CUDA_ARCH__
    // The options are the signs of A and B, and whether each is transposed.
    WGMMA_N128(f16, f16, "k16.f32.f16.f16", "+f", ", 1, 1, %67, %68");
    WGMMA_N256(f16, f16, "k16.f32.f16.f16", "+f", ", 1, 1, %131, %132");
    WGMMA_N128(bf16, bf16, "k16.f32.bf16.bf16", "+f", ", 1, 1, %67, %68");
    WGMMA_N256(bf16, bf16, "k16.f32.bf16.bf16", "+f", ", 1, 1, %131, %132");
    WGMMA_N128(s8, s8, "k32.s32.s8.s8", "+r", "");
    WGMMA_N256(s8, s8, "k32.s32.s8.s8", "+r", "");
    WGMMA_N128(s8, u8, "k32.s32.s8.u8", "+r", "");
    WGMMA_N256(s8, u8, "k32.s32.s8.u8", "+r", "");
    WGMMA_N128(u8, s8, "k32.s32.u8.s8", "+r", "");
    WGMMA_N256(u8, s8, "k32.s32.u8.s8", "+r", "");
    WGMMA_N128(u8, u8, "k32.s32.u8.u8", "+r", "");
    WGMMA_N256(u8, u8, "k32.s32.u8.u8", "+r", "");
    WGMMA_N128(f8_e4m3, f8_e4m3, "k32.f32.e4m3.e4m3", "+f", ", 1, 1");
    WGMMA_N128(f8_e4m3, f8_e5m2, "k32.f32.e4m3.e5m2", "+f", ", 1, 1");
    WGMMA_N128(f8_e5m2, f8_e4m3, "k32.f32.e5m2.e4m3", "+f", ", 1, 1");
    WGMMA_N128(f8_e5m2, f8_e5m2, "k32.f32.e5m2.e5m2", "+f", ", 1, 1");
#else
    host_wgmma(d, 2 * COUNT, {a.descriptor(), HOST_TYPE<A>, K_A},
               {b.descriptor(), HOST_TYPE<B>, K_B}, adds);
#endif
}

// Keeps the compiler from moving other uses of these sums across a fence or a wait.
template <class Acc, int COUNT> DEVICE void wgmma_pin(Acc (&d)[COUNT]) {
#ifdef __CUDA_ARCH__
    PRAGMA_UNROLL for (int i = 0; i < COUNT; i += 64) {
        if constexpr (IS_INTEGER<Acc>) asm volatile("" : WGMMA_64("+r", i) :: "memory");
        else asm volatile("" : WGMMA_64("+f", i) :: "memory");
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

// A barrier for some whole warps of a block. __syncthreads() is number 0 of 16.
DEVICE void named_barrier(u32 number, u32 threads) {
    asm volatile("bar.sync %0, %1;" :: "r"(number), "r"(threads) : "memory");
}
#else
DEVICE void wgmma_fence() { host_wgmma_fence(); }
DEVICE void wgmma_commit() { host_wgmma_commit(); }
template <int PENDING> DEVICE void wgmma_wait() { host_wgmma_wait(PENDING); }
template <int REGISTERS> DEVICE void setmaxnreg_dec() {}
template <int REGISTERS> DEVICE void setmaxnreg_inc() {}
DEVICE void named_barrier(u32 number, u32 threads) { host_named_barrier(number, threads); }
#endif
