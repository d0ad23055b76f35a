// Lets a kernel start while the one before it in the stream is still running, from sm_90 on.
#pragma once
#include "include/base.cuh"

// In a kernel that is launched to start early, a thread must call this before it reads or writes
// global memory, though it may prefetch into L2. Once all blocks have, the next such kernel may
// start.
DEVICE void wait_for_prior_grid() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
