// A ring of stages in shared memory, which one thread fills by TMA and some warps empty.
#pragma once
#include "include/arch/math.cuh"
#include "include/arch/wgmma.cuh"
#include "schedules/gemm/multicast.cuh"

// A factor in global memory. Its tensor map's third dim has a place for each matrix of the batch.
template <class T, bool K_MAJOR, class BatchPlace> struct TmaMatrix {
    using Type = T;
    using Shared = SharedMatrix<T, K_MAJOR>;
    static constexpr u32 PRODUCERS = 2;  // warps that it takes to keep up with the smallest tiles
    TensorMap map;
    BatchPlace batch_place;

    DEVICE Box<3> box(s32 place, s32 line, s32 k) const {
        return {{K_MAJOR ? k : line, K_MAJOR ? line : k, place}};
    }

    DEVICE void store(const u8* tile, s32 place, s32 line, s32 k) const {
        static_assert(K_MAJOR);
        map.store(tile, {k, line, place});
    }
};

// Loads tiles of LINES from a TmaMatrix, or the like. A block that shares them loads its `share`:
// of the lines if K_MAJOR, and else of K. TMA takes several times as long for a line outside a
// tensor, so a box that the `extent` cuts is a shorter one.
template <int LINES, int BOXES, u32 LINE_BYTES, class Matrix, class Edge> struct TmaPieces {
    using Type = typename Matrix::Type;
    using Shared = typename Matrix::Shared;
    static constexpr bool HAS_COEFFICIENTS = false, K_MAJOR = Shared::IS_K_MAJOR;
    static constexpr u32 BYTES = LINES * LINE_BYTES, PRODUCERS = Matrix::PRODUCERS;
    Matrix whole;
    Edge edge;
    s32 extent, box_lines, share, edge_lines;

    // All that a tile's steps have in common, as each instruction in their loop takes ten cycles.
    struct Lines {
        const TensorMap* maps[BOXES];  // null outside the tensor
        decltype(whole.batch_place(0)) place;
        s32 line, k;
        u32 first_byte, ranks;
        u32 bytes;  // that arrive from all the sharers. The rest of the tile is left as it is.
    };

    DEVICE void prefetch() const {
        if (extent >= box_lines) whole.map.prefetch();
        if (edge_lines) edge.map.prefetch();
    }

    DEVICE Lines lines(Index batch, s32 line, Sharers sharers) const {
        const s32 start = sharers.number * share;
        Lines own{{}, whole.batch_place(batch), line + K_MAJOR * start, !K_MAJOR * start,
                  start * LINE_BYTES, sharers.ranks,
                  smaller(larger(extent - line, 0), LINES) * LINE_BYTES};
        PRAGMA_UNROLL for (int i = 0; i < BOXES; ++i) {
            const s32 left = extent - own.line - i * (LINES / BOXES);
            own.maps[i] = left <= 0 ? nullptr : left < box_lines ? &edge.map : &whole.map;
        }
        return own;
    }

    // A convolution's take a thousand cycles, which must not delay a stage that has come free.
    DEVICE auto boxes(const Lines& own, s32 k) const {
        return generated<BOXES>([&](int i) {
            auto box = whole.box(own.place, own.line + i * (LINES / BOXES), k + own.k);
            return box.pin(), box;
        });
    }

    template <class Boxes>
    static DEVICE void load(const Lines& own, const Boxes& boxes, u8* tile, Mbarrier& full) {
        PRAGMA_UNROLL for (int i = 0; i < BOXES; ++i) {
            if (!own.maps[i]) break;
            u8* const target = tile + own.first_byte + i * (BYTES / BOXES);
            boxes[i].load(*own.maps[i], target, full, own.ranks);
        }
    }
};

// Each thread walks the ring with its own copy of this.
template <int STAGES> struct Pipeline {
    Mbarrier* barriers;  // a stage's `full`, and after all of those its `empty`
    u32 stage = 0, phase = 0;

    DEVICE void init(u32 releases, u32 producers = 1) const {
        PRAGMA_NO_UNROLL for (u32 s = 0; s < 2 * STAGES; s = opaque(s + 1))
            barriers[s].init(s < STAGES ? producers : releases);
    }

    DEVICE void advance() {
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }

    // To the next of the stages `first`, `first + N` and so on. Says how many steps away that is.
    template <u32 N> DEVICE u32 advance_among(u32 first) {
        const u32 last = stage;
        if ((stage += N) < STAGES) return N;
        stage = first, phase ^= 1;
        return STAGES % N ? STAGES + first - last : N;
    }

    DEVICE void skip(u32 steps) {
        phase ^= (stage + steps) / STAGES % 2;
        stage = (stage + steps) % STAGES;
    }

    DEVICE Mbarrier& full() const { return barriers[stage]; }
    DEVICE Mbarrier& empty() const { return barriers[STAGES + stage]; }
    DEVICE void wait_until_full() const { full().wait_or_trap(phase); }
    // The phase before an mbarrier's first counts as ended, so the first lap does not wait.
    DEVICE void wait_until_empty() const { empty().wait_or_trap(phase ^ 1); }

    // By each warp that read the stage.
    DEVICE void release() const {
        if (threadIdx.x % WARP == 0) empty().arrive();
    }

    // By each thread, where lanes read the stage themselves. `init` must then count threads.
    DEVICE void release_and_advance() {
        empty().arrive();
        advance();
    }

    // Waits until the producer can fill the stage, and gives the mbarrier that counts its bytes.
    DEVICE Mbarrier& fill(u32 bytes) const {
        wait_until_empty();
        full().arrive_and_expect_tx(bytes);
        return full();
    }
};
