// Finds the last of some blocks to finish, with no block waiting for another.
#pragma once
#include "include/arch/flag.cuh"

// Every thread must call this, and may then read what the other blocks wrote before their call.
// It overwrites the first word of shared memory. The last arrival leaves the ticket at zero.
DEVICE bool is_last_to_arrive(u32* ticket, u32 blocks) {
    __syncthreads();
    if (threadIdx.x == 0) *shared_at<u32>(0) = increment_acq_rel(ticket, blocks - 1);
    __syncthreads();
    return *shared_at<u32>(0) == blocks - 1;
}

// The same for some warps, which every lane must call. It needs no shared memory.
DEVICE bool is_last_warp_to_arrive(u32* ticket, u32 warps) {
    u32 earlier = 0;
    __syncwarp();
    if (threadIdx.x % WARP == 0) earlier = increment_acq_rel(ticket, warps - 1);
    __syncwarp();
    return __shfl_sync(~0u, earlier, 0) == warps - 1;
}
