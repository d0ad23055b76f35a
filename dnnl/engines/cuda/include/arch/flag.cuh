// Waiting for another block.
#pragma once
#include "include/base.cuh"

// Returns once the flag is not 0. The thread then sees what was written before it was set.
DEVICE void wait_for(const u32* flag) {
#ifdef __CUDA_ARCH__
    for (;; __nanosleep(64)) {
        u32 value;
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
        if (value) return;
    }
#else
    if (!*flag) __builtin_trap();  // blocks run one at a time, so nothing would set it
#endif
}
