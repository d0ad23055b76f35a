// A ring of stages in shared memory, which one thread fills by TMA and some warps empty.
#pragma once
#include "include/arch/math.cuh"
#include "include/arch/wgmma.cuh"
#include "schedules/gemm/multicast.cuh"

// A factor in global memory. Its tensor map's third dim has a place for each matrix of the batch.
template <class T, bool K_MAJOR, class BatchPlace> struct TmaMatrix {
    using Type = T;
    using Shared = SharedMatrix<T, K_MAJOR>;
    TensorMap map;
    BatchPlace batch_place;

    // Starts to copy a box, for the blocks of these `ranks`.
    DEVICE void load(u8* tile, s32 place, s32 line, s32 k, Mbarrier& full, u32 ranks = 0) const {
        map.load(tile, {K_MAJOR ? k : line, K_MAJOR ? line : k, place}, full, ranks);
    }

    DEVICE void store(const u8* tile, s32 place, s32 line, s32 k) const {
        static_assert(K_MAJOR);
        map.store(tile, {k, line, place});
    }
};

// Loads a tile of a TmaMatrix, or the like, in boxes of `piece` rows of shared memory. Across K,
// each 64 rows are a step of 64 lines. TMA takes several times as long for a line outside a tensor,
// so a box that the `extent` cuts is a shorter one.
//
// PIECE is 0 if blocks may share the tile, and each then loads its `share` of the rows.
template <int PIECE, u32 LINE_BYTES, class Matrix, class Edge> struct TmaPieces {
    using Type = typename Matrix::Type;
    using Shared = typename Matrix::Shared;
    static constexpr bool HAS_COEFFICIENTS = false, K_MAJOR = Shared::IS_K_MAJOR;
    template <int LINES> static constexpr u32 STAGED_BYTES = LINES * LINE_BYTES;
    Matrix whole;
    Edge edge;
    s32 extent, piece, share;

    DEVICE s32 box_rows() const { return PIECE ? PIECE : piece; }
    DEVICE s32 box_lines() const { return K_MAJOR ? box_rows() : 64; }

    DEVICE void prefetch() const { whole.map.prefetch(), edge.map.prefetch(); }

    // That arrive for so many lines. The rest of the tile is left as it is.
    DEVICE u32 bytes(s32 line, s32 lines) const {
        return smaller(larger(extent - line, 0), lines) * LINE_BYTES;
    }

    template <int LINES, class Place>
    DEVICE void load(u8* tile, Place place, s32 line, s32 k, Mbarrier& full, Sharers own) const {
        constexpr int UNROLL = PIECE ? 8 : 1;
        const s32 start = own.number * share, stop = PIECE ? LINES : start + share;
        _Pragma("unroll UNROLL") for (s32 row = start; row < stop; row += box_rows()) {
            const s32 deeper = K_MAJOR ? 0 : row & 63, first = line + row - deeper;
            if (first >= extent) break;
            (extent - first < box_lines() ? edge : whole)
                .load(tile + row * LINE_BYTES, place, first, k + deeper, full, own.ranks);
        }
    }
};

// Each thread walks the ring with its own copy of this. If it is SHARED, a block has `peers`, whose
// stages its producer writes to. So a stage is empty only when all of those have released it.
template <int STAGES, bool SHARED = false> struct Pipeline {
    Mbarrier* barriers;  // a stage's `full`, and after all of those its `empty`
    u32 stage = 0, phase = 0;
    u32 peers = 0;  // a bit for each one's rank, and for the block's own

    DEVICE void init(u32 releases, u32 producers = 1) const {
        PRAGMA_NO_UNROLL for (u32 s = 0; s < 2 * STAGES; s = opaque(s + 1))
            barriers[s].init(s < STAGES ? producers : releases);
    }

    DEVICE void advance() {
        stage = stage == STAGES - 1 ? 0 : stage + 1;
        phase ^= stage == 0;
    }

    DEVICE void skip(u32 steps) {
        phase ^= (stage + steps) / STAGES % 2;
        stage = (stage + steps) % STAGES;
    }

    DEVICE Mbarrier& full() const { return barriers[stage]; }
    DEVICE void wait_until_full() const { full().wait_or_trap(phase); }
    // The phase before an mbarrier's first counts as ended, so the first lap does not wait.
    DEVICE void wait_until_empty() const { barriers[STAGES + stage].wait_or_trap(phase ^ 1); }

    // By each warp that read the stage.
    DEVICE void release() const {
        const u32 lane = threadIdx.x % WARP;
        Mbarrier& empty = barriers[STAGES + stage];
        if constexpr (SHARED) {
            if (peers >> lane & 1) empty.arrive_in(lane);
        } else {
            if (lane == 0) empty.arrive();
        }
    }

    // By each thread, where lanes read the stage themselves. `init` must then count threads.
    DEVICE void release_and_advance() {
        static_assert(!SHARED);
        barriers[STAGES + stage].arrive();
        advance();
    }

    // Waits until the producer can fill the stage, and gives the mbarrier that counts its bytes.
    DEVICE Mbarrier& fill(u32 bytes) const {
        wait_until_empty();
        full().arrive_and_expect_tx(bytes);
        return full();
    }

    // By the producer, since a block must outlive the other blocks' arrivals in it.
    DEVICE void drain() {
        if (SHARED && (peers & (peers - 1)))
            PRAGMA_NO_UNROLL for (int s = 0; s < STAGES; ++s, advance()) wait_until_empty();
    }
};
