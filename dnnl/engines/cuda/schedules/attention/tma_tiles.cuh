// Tiles of attention's tensors, between global and shared memory by TMA.
//
// A tile of some rows is cut into panels, each 128 bytes wide and swizzled, one after another.
#pragma once
#include "include/arch/mma.cuh"
#include "include/arch/wgmma_operands.cuh"
#include "schedules/attention/online_softmax.cuh"
#include "schedules/gemm/tma_pipeline.cuh"

struct Place { s32 row, head, batch; };

// Where a byte of a row lies in a panel.
DEVICE u32 swizzled(u32 row, u32 byte) { return row * SWIZZLE_ROW + (byte ^ row % 8 * 16); }

// A tensor that is read in tiles of ROWS. Zeros fill a head up to its COLUMNS.
template <class T, int ROWS, int COLUMNS> struct TmaInput {
    using Type = T;
    static constexpr int HEIGHT = ROWS, WIDTH = COLUMNS, PANELS = (COLUMNS + 63) / 64;
    static constexpr u32 PANEL_BYTES = ROWS * SWIZZLE_ROW, BYTES = PANELS * PANEL_BYTES;
    // A tile as the factor of a product that sums along its rows, or down its columns.
    using Along = SharedMatrix<T, true, ROWS>;
    using Down = SharedMatrix<T, false, ROWS>;
    TensorMap map;

    DEVICE void load(u8* tile, Place at, Mbarrier& full) const {
        PRAGMA_UNROLL for (int p = 0; p < PANELS; ++p)
            map.load(tile + p * PANEL_BYTES, {64 * p, at.row, at.head, at.batch}, full);
    }

    DEVICE void prefetch(Place at) const {
        PRAGMA_UNROLL for (int p = 0; p < PANELS; ++p)
            map.prefetch_box({64 * p, at.row, at.head, at.batch});
    }
};

// These start d = a b, or with `adds` d += a b, as one group.
template <int PARTS, int N, class A, class B>
DEVICE void start_product(f32 (&d)[N], A a, B b, bool adds) {
    PRAGMA_UNROLL for (int k = 0; k < PARTS; ++k) wgmma(d, a.part(k), b.part(k), adds || k > 0);
    wgmma_commit();
}

template <int N, int PARTS, class B>
DEVICE void start_product(f32 (&d)[N], const u32 (&a)[PARTS][4], B b, bool adds) {
    PRAGMA_UNROLL for (int k = 0; k < PARTS; ++k) wgmma(d, a[k], b.part(k), adds || k > 0);
    wgmma_commit();
}

// A warpgroup's 64 rows of a tile, as the A of many products. If IS_HELD they are in registers,
// which spares shared memory's bandwidth and frees the tile.
template <class Input, bool IS_HELD> struct WarpgroupRows {
    static constexpr int PARTS = Input::WIDTH / 16;
    u32 held[PARTS][4];
    typename Input::Along shared;

    // `row` is the first of the warp's 16.
    DEVICE void take(const u8* tile, u32 row) {
        if constexpr (IS_HELD) {
            const u32 lane = threadIdx.x % WARP, own = swizzled(row + lane % 16, lane / 16 * 16);
            PRAGMA_UNROLL for (int k = 0; k < PARTS; ++k)
                ldmatrix<4, false>(held[k], tile + k / 4 * Input::PANEL_BYTES + (own ^ k % 4 * 32));
            wgmma_pin(held);
        } else {
            shared = Input::Along::at(tile) + row / 64 * 64 * SWIZZLE_ROW;
        }
    }

    template <int N, class B> DEVICE void start_times(f32 (&d)[N], B b) const {
        if constexpr (IS_HELD) {
            start_product(d, held, b, false);
        } else {
            u32 start[] = {shared.start};
            wgmma_pin(start);  // or the compiler keeps every part's descriptor in registers
            start_product<PARTS>(d, typename Input::Along{start[0]}, b, false);
        }
    }
};

// Writes four of the parts of a warp's A to a panel from `row` on, where TMA or wgmma can read it.
template <int PARTS>
DEVICE void store_operand(u8* panel, u32 row, const u32 (&parts)[PARTS][4], int first = 0) {
    const u32 lane = threadIdx.x % WARP, own = swizzled(row + lane % 16, lane / 16 * 16);
    PRAGMA_UNROLL for (int k = 0; k < 4; ++k)
        if (first + k < PARTS) stmatrix(panel + (own ^ k * 32), parts[first + k]);
    fence_proxy_async();
    __syncwarp();
}

// Until a warp's stores by TMA have read their tiles. That must happen before it ends.
DEVICE void wait_for_warps_stores() {
    bulk_wait_read();
    __syncwarp();
}

constexpr u32 PATCH_BYTES = 16 * SWIZZLE_ROW;

// A tensor that each warp writes 16 rows of, through PATCHES panels of its own.
template <class T, int PATCHES> struct TmaOutput {
    static constexpr u32 WARP_BYTES = PATCHES * PATCH_BYTES;
    TensorMap map;

    template <int N>
    DEVICE void store(const f32 (&sums)[N], u8* patches, Place at, s32 column = 0) const {
        u32 parts[N / 8][4];
        to_operand<T>(parts, sums);
        PRAGMA_UNROLL for (int p = 0; p < (N + 31) / 32; ++p) {
            u8* const patch = patches + p % PATCHES * PATCH_BYTES;
            if (p % PATCHES == 0) wait_for_warps_stores();
            store_operand(patch, 0, parts, 4 * p);
            if (elect_one()) {
                map.store(patch, {column + 64 * p, at.row, at.head, at.batch});
                bulk_commit();
            }
        }
        __syncwarp();  // or ptxas takes the caller's loop, and its descriptors, for divergent
    }
};

// A dense tensor that stands in for a TmaOutput, for parts of sums, which must not be rounded.
struct PartialSums {
    f32* data;
    s32 heads, rows, columns;

    template <int N> DEVICE void store(const f32 (&sums)[N], u8*, Place at, s32 column) const {
        const s32 lane = threadIdx.x % WARP, top = at.row + lane / 4, left = column + lane % 4 * 2;
        f32* const first = data + (u64(at.batch * heads + at.head) * rows + top) * columns + left;
        PRAGMA_UNROLL for (int i = 0; i < N; i += 2) {
            const s32 down = i / 2 % 2 * 8, across = i / 4 * 8;
            // Adding 0 makes copies. ptxas spills wgmma's registers if a store reads them.
            const Vec<f32, 2> pair{sums[i] + 0.f, sums[i + 1] + 0.f};
            if (top + down < rows && left + across < columns)
                store_vec(first + down * columns + across, pair);
        }
        __syncwarp();  // as above
    }
};

// As `Pipeline::fill`, with a description of work that arrives with the stage's bytes.
template <class Ring, class Work>
DEVICE Mbarrier& announce(const Ring& ring, Work* works, const Work& work, u32 bytes) {
    ring.wait_until_empty();
    works[ring.stage] = work;
    ring.full().arrive_and_expect_tx(bytes);
    return ring.full();
}

// A mask's tiles of QUERIES by KEYS, or if not PER_QUERY, the one row that all queries share.
template <class M, int QUERIES, int KEYS, bool PER_QUERY> struct TmaMask {
    static constexpr int ROWS = PER_QUERY ? QUERIES : 1, WIDTH = SWIZZLE_ROW / sizeof(M);
    static constexpr int PANELS = (KEYS + WIDTH - 1) / WIDTH;
    static constexpr u32 PANEL_BYTES = PER_QUERY ? ROWS * SWIZZLE_ROW : SWIZZLE_PERIOD;
    static constexpr u32 BYTES = PANELS * PANEL_BYTES, LOADED_BYTES = PANELS * ROWS * SWIZZLE_ROW;
    static constexpr bool SCALES = !IS_SAME<M, u8>;  // whether it also applies the scale
    TensorMap map;

    DEVICE void load(u8* tile, Place at, s32 key, Mbarrier& full) const {
        PRAGMA_UNROLL for (int p = 0; p < PANELS; ++p)
            map.load(tile + p * PANEL_BYTES,
                     {key + p * WIDTH, PER_QUERY ? at.row : 0, at.head, at.batch}, full);
    }

    static DEVICE f32 masked(f32 score, f32 scale, M mask) {
        if constexpr (SCALES) return fma(score, scale, f32(widen(mask)));
        else return mask ? score : minus_infinity();
    }

    // To a warp's scores, whose 16 rows are the queries from `query` on.
    template <int N>
    static DEVICE void apply(f32 (&scores)[N], f32 scale, const u8* tile, u32 query) {
        struct alignas(2 * sizeof(M)) Pair { M left, right; };
        const u32 lane = threadIdx.x % WARP;
        const u32 first = swizzled(PER_QUERY ? query + lane / 4 : 0, lane % 4 * sizeof(Pair));
        PRAGMA_UNROLL for (int i = 0; i < N; i += 2) {
            const u32 key = i / 4 * 8, down = PER_QUERY ? i / 2 % 2 * SWIZZLE_PERIOD : 0;
            const u32 byte = key / WIDTH * PANEL_BYTES + down + (first ^ key % WIDTH * sizeof(M));
            const Pair pair = *reinterpret_cast<const Pair*>(tile + byte);
            scores[i] = masked(scores[i], scale, pair.left);
            scores[i + 1] = masked(scores[i + 1], scale, pair.right);
        }
    }

    // The same where the rows are the keys from `key` on.
    template <int N>
    static DEVICE void apply_transposed(f32 (&scores)[N], f32 scale, const u8* tile, u32 key) {
        const u32 lane = threadIdx.x % WARP;
        PRAGMA_UNROLL for (int e = 0; e < 4; ++e) {
            const u32 own = key + lane / 4 + e / 2 * 8;
            const u32 query = PER_QUERY ? lane % 4 * 2 + e % 2 : 0;
            const u32 first = own / WIDTH * PANEL_BYTES + swizzled(query, own % WIDTH * sizeof(M));
            PRAGMA_UNROLL for (int i = e; i < N; i += 4) {
                const u32 byte = first + (PER_QUERY ? i / 4 * SWIZZLE_PERIOD : 0);
                scores[i] = masked(scores[i], scale, *reinterpret_cast<const M*>(tile + byte));
            }
        }
    }
};

struct alignas(8) NoMask {
    static constexpr u32 BYTES = 0, LOADED_BYTES = 0;
    static constexpr bool SCALES = false;
    DEVICE void load(u8*, Place, s32, Mbarrier&) const {}
    static DEVICE void apply(const f32*, f32, const u8*, u32) {}
    static DEVICE void apply_transposed(const f32*, f32, const u8*, u32) {}
};
