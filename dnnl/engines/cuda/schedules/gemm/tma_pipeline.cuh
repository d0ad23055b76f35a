// A ring of stages in shared memory, which one thread fills by TMA and some warps empty.
#pragma once
#include "include/arch/math.cuh"
#include "include/arch/wgmma.cuh"

// A factor in global memory. Its tensor map's third dim has a place for each matrix of the batch.
template <class T, bool K_MAJOR, class BatchPlace> struct TmaMatrix {
    using Type = T;
    using Shared = SharedMatrix<T, K_MAJOR>;
    TensorMap map;
    BatchPlace batch_place;

    // Starts to copy LINES by a step of K, for each block of a CLUSTER.
    template <int LINES, int CLUSTER>
    DEVICE void load(u8* tiles, s32 place, s32 line, s32 k, Mbarrier& full) const {
        if constexpr (K_MAJOR) {
            map.load<CLUSTER>(tiles, {k, line, place}, full);
        } else {
            PRAGMA_UNROLL for (int i = 0; i < LINES; i += 64)
                map.load<CLUSTER>(tiles + i * SWIZZLE_ROW, {line + i, k, place}, full);
        }
    }

    DEVICE void store(const u8* tile, s32 place, s32 line, s32 k) const {
        static_assert(K_MAJOR);
        map.store(tile, {k, line, place});
    }
};

// Loads a tile of a TmaMatrix, or the like, PIECE lines at a time. TMA takes several times as long
// for a line outside a tensor, so a piece that the `extent` cuts has a shorter box of its own.
template <int PIECE, u32 LINE_BYTES, class Matrix, class Edge> struct TmaPieces {
    using Type = typename Matrix::Type;
    using Shared = typename Matrix::Shared;
    static constexpr bool HAS_COEFFICIENTS = false;
    template <int LINES> static constexpr u32 STAGED_BYTES = LINES * LINE_BYTES;
    Matrix whole;
    Edge edge;
    s32 extent;

    DEVICE void prefetch() const {
        if (extent >= PIECE) whole.map.prefetch();
        if (extent % PIECE) edge.map.prefetch();
    }

    // That arrive for so many lines. The rest of the tile is left as it is.
    DEVICE u32 bytes(s32 line, s32 lines) const {
        return smaller(larger(extent - line, 0), lines) * LINE_BYTES;
    }

    // The blocks of a CLUSTER take the pieces in turn.
    template <int LINES, int CLUSTER, class Place>
    DEVICE void load(u8* tile, Place place, s32 line, s32 k, Mbarrier& full, u32 rank) const {
        PRAGMA_UNROLL for (int turn = 0; turn < LINES; turn += CLUSTER * PIECE) {
            const s32 first = turn + rank * PIECE, left = extent - line - first;
            if (first >= LINES || left <= 0) break;
            (left < PIECE ? edge : whole).template load<PIECE, CLUSTER>(
                tile + first * LINE_BYTES, place, line + first, k, full);
        }
    }
};

// Each thread walks the ring with its own copy of this. If a cluster's blocks are `sharers`, each
// one's producer writes to every one's stages, so a stage is empty only when all have released it.
template <int STAGES, int CLUSTER> struct Pipeline {
    Mbarrier* barriers;  // a stage's `full`, and after all of those its `empty`
    u32 stage = 0, phase = 0, sharers = CLUSTER;

    DEVICE void init(u32 consumer_warps, u32 producers = 1) const {
        PRAGMA_NO_UNROLL for (u32 s = 0; s < 2 * STAGES; s = opaque(s + 1))
            barriers[s].init(s < STAGES ? producers : consumer_warps * sharers);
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
        if (lane >= sharers) return;
        if constexpr (CLUSTER > 1) empty.arrive_in(sharers > 1 ? lane : blockIdx.x % CLUSTER);
        else empty.arrive();
    }

    // By each thread, where lanes read the stage themselves. `init` must then count threads.
    DEVICE void release_and_advance() {
        static_assert(CLUSTER == 1);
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
        if (CLUSTER > 1 && sharers > 1)
            PRAGMA_NO_UNROLL for (int s = 0; s < STAGES; ++s, advance()) wait_until_empty();
    }
};
