// Each thread reduces one strip straight from global memory. Neighbours share loads through L1.
#pragma once
#include "schedules/window/strips.cuh"

// Overlapping and narrow loads leave few distinct bytes in flight. So each block also asks for a
// share of the source to be in L2, on behalf of a later block.
struct alignas(8) Prefetcher {
    static constexpr u32 SECTOR = 32;
    const u8* data;
    Index sectors, sectors_per_block, ahead;

    DEVICE void run() const {
        const Index first = blockIdx.x * sectors_per_block + ahead;
        const Index stop = smaller(first + sectors_per_block, sectors);
        PRAGMA_NO_UNROLL for (Index at = first + threadIdx.x; at < stop; at += THREADS)
            prefetch(data + u64(at) * SECTOR);
    }
};

template <class Prefetch, class Sources, class Inputs, class Outputs, class Work>
struct alignas(8) WindowStrips {
    Prefetch prefetcher;
    Sources sources;
    Inputs inputs;
    Outputs outputs;
    Work strips;

    DEVICE void run() const {
        if constexpr (!IS_SAME<Prefetch, Nothing>) prefetcher.run();
        const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
        if (item < strips.items) strips.run(item, sources, inputs, outputs);
    }
};
