// The two ways in which conv_halo's weights come into shared memory, from its first tile on. A part
// has a row of some channels for each output, and there is one for each tap of each step.
//
// A lane's sums are every fourth pair of columns. So each 32 outputs are dealt out to the rows in
// such a way that those are eight neighbours in the results, and can be stored from where they are.
#pragma once
#include "schedules/gemm/tma_pipeline.cuh"
#include "schedules/implicit_gemm/gather.cuh"

// All of them stay, tap by tap.
template <class T, class Source> struct alignas(8) ResidentWeights {
    static constexpr int STAGES = 0;
    Source source;

    // By every thread of the first CONSUMERS warpgroups.
    template <int COLUMNS, int ROW_BYTES, int CONSUMERS>
    DEVICE void stage(u32 first_output, u32 slices) const {
        constexpr u32 CHUNKS = ROW_BYTES / 16, TEAM = CONSUMERS * WARPGROUP;
        const u32 count = source.taps * slices * COLUMNS * CHUNKS;
        _Pragma("unroll 2") for (u32 i = threadIdx.x; i < count; i += TEAM) {
            const u32 row = i / CHUNKS % COLUMNS, k = i / CHUNKS / COLUMNS * CHUNKS + i % CHUNKS;
            const u32 output = row / 32 * 32 + row / 2 % 4 * 8 + row / 8 % 4 * 2 + row % 2;
            const SourceChunk chunk = source.chunk(0, first_output + output, k * (16 / sizeof(T)));
            cp_async_zfill(first_tile() + (i ^ i / 8 % CHUNKS) * 16, chunk.address, chunk.bytes);
        }
        cp_async_wait();
        fence_proxy_async();
        named_barrier(1, TEAM);
    }
};

// They pass through a ring, once for each round of tiles. The tensor map's first dim runs through
// all of an output's weights, and the other four deal the outputs out.
template <int RING_STAGES, class TapOffset> struct StreamedWeights {
    static constexpr int STAGES = RING_STAGES;
    TensorMap map;
    TapOffset tap_offset;

    // The parts of a step.
    DEVICE void load(Pipeline<STAGES>& ring, u32 part_bytes, s32 first_output, u32 plane,
                     u32 taps, s32 channel) const {
        PRAGMA_NO_UNROLL for (u32 tap = 0; tap < taps; ++tap, ring.advance()) {
            ring.wait_until_empty();
            ring.full().arrive_and_expect_tx(part_bytes);
            const s32 k = tap_offset(plane * taps + tap) + channel;
            map.load(first_tile() + ring.stage * part_bytes, {k, 0, 0, 0, first_output / 32},
                     ring.full());
        }
    }
};
