// Finds the last of some blocks to finish, with no block waiting for another.
#pragma once
#include "include/arch/flag.cuh"

// Every thread must call this, and may then read what the other blocks wrote before their call.
// It overwrites the first word of shared memory. The last arrival leaves the ticket at zero.
DEVICE bool is_last_to_arrive(u32* ticket, u32 blocks) {
    __syncthreads();
    if (threadIdx.x == 0) {
        fence_acq_rel();
        *shared_at<u32>(0) = atomicInc(ticket, blocks - 1);
        fence_acq_rel();
    }
    __syncthreads();
    return *shared_at<u32>(0) == blocks - 1;
}
