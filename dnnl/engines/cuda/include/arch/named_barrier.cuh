// Barriers for some whole warps of a block. __syncthreads() is number 0 of 16.
#pragma once
#include "include/base.cuh"

#ifdef __CUDA_ARCH__
DEVICE void named_barrier(u32 number, u32 threads) {
    asm volatile("bar.sync %0, %1;" :: "r"(number), "r"(threads) : "memory");
}

// Counts towards it, and does not wait.
DEVICE void named_barrier_arrive(u32 number, u32 threads) {
    asm volatile("bar.arrive %0, %1;" :: "r"(number), "r"(threads) : "memory");
}
#else
DEVICE void named_barrier(u32 number, u32 threads) { host_named_barrier(number, threads); }
DEVICE void named_barrier_arrive(u32 number, u32 threads) { host_named_arrive(number, threads); }
#endif
