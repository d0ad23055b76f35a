// The tensor core product of a warpgroup: four warps, from a multiple of four. All of its threads
// must make each call. It is started in wgmma_operands.cuh or wgmma_accumulator.cuh.
//
// In lane 4g + t of warp w, sum i is row 16w + g + 8 (i / 2 % 2), column 8 (i / 4) + 2t + i % 2.
#pragma once
#include "include/arch/named_barrier.cuh"
#include "include/arch/tma.cuh"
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
    static constexpr bool IS_K_MAJOR = K_MAJOR;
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
    DEVICE SharedMatrix part(u32 k) const {
        return *this + (K_MAJOR ? k / 4 * TILE_BYTES + k % 4 * 32 : k * 16 * SWIZZLE_ROW);
    }

    DEVICE u64 descriptor() const {
        return u64(swizzle_and_stride) << 32 | (start + (leading << 16));
    }
};

// The options are the signs of A and B, and whether each is transposed.
#define WGMMA_TEXT(n, types, sums, a, b, adds, options)                                   \
    "{ .reg .pred p; setp.ne.u32 p, " adds ", 0;\n"                                       \
    "wgmma.mma_async.sync.aligned.m64n" n types " {" sums "}, " a ", " b ", p" options "; }"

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
