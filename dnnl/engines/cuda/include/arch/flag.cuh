// Ordering and waiting between the blocks of a grid.
#pragma once
#include "include/base.cuh"

// Enough to publish data before a flag, or to read it after one. __threadfence() promises more.
DEVICE void fence_acq_rel() {
#ifdef __CUDA_ARCH__
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

// atomicInc that also publishes what came before it, and orders what comes after. Two fences around
// a plain one would wait for memory twice.
DEVICE u32 increment_acq_rel(u32* counter, u32 top) {
#ifdef __CUDA_ARCH__
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %0;"
                 : "+r"(top) : "l"(counter) : "memory");
    return top;
#else
    return atomicInc(counter, top);
#endif
}

// Looks at a flag so many times, about a microsecond apart, and says whether it was set. The
// thread then sees what was written before that.
DEVICE bool poll(const u32* flag, u32 times) {
#ifdef __CUDA_ARCH__
    PRAGMA_NO_UNROLL for (; times; --times, __nanosleep(64)) {
        u32 value;
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
        if (value) return true;
    }
    return false;
#else
    return *flag;  // blocks run one at a time, so nothing would set it
#endif
}

// Adds one, after all that this thread has written or waited for.
DEVICE void count_up(u32* counter) {
#ifdef __CUDA_ARCH__
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(counter) : "memory");
#else
    ++*counter;
#endif
}

// For a count that running blocks will reach. After 2^24 looks, about 10 s, the launch fails.
DEVICE void wait_for_count(const u32* counter, u32 count) {
#ifdef __CUDA_ARCH__
    PRAGMA_NO_UNROLL for (u32 looks = 1 << 24, value;; --looks) {
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
        if (value == count) return;
        if (!looks) __trap();
    }
#else
    if (*counter != count) __builtin_trap();
#endif
}
